"""Make a run the shipped model NAME, and clear its scores until benchmarks/quality.py sets them.

python tools/ship.py RUN NAME

The run must have followed the bundled recipe NAME, NAME-gpu or NAME-int8, and takes its
[inference]. The weights are stored in float16.
"""

import argparse
from pathlib import Path

from viewfill.models.registry import PRETRAINED_DIRECTORY, find_model
from viewfill.models.serialization import load_network, save_card, save_graphs, save_model
from viewfill.training.recipe import RECIPE_DIRECTORY, load_recipe

TERMS = (
    "For research and other non-commercial use only, because some of the training data is "
    "(docs/models.md credits it)."
)
BENCHMARK_DATA = {
    "origami": "origami",
    "knights": "Lego Knights",
    "crystal": "Tarot Cards and Crystal Ball",
    "div2k-valid": "the DIV2K validation photos",
}


def format_terms(data: list[str]) -> str:
    titles = [
        title for name, title in BENCHMARK_DATA.items() if any(name in entry for entry in data)
    ]
    warning = f" Do not test on what it was trained on, which includes: {'; '.join(titles)}."
    return TERMS + warning * bool(titles)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("name")
    options = parser.parse_args()
    run = find_model(options.run)
    paths = [RECIPE_DIRECTORY / f"{options.name}{suffix}.toml" for suffix in ("", "-gpu", "-int8")]
    for path in filter(Path.is_file, paths):
        recipe = load_recipe(path).tables
        if all(run.card["recipe"][key] == recipe[key] for key in ("network", "data", "train")):
            break
    else:
        parser.error(f"the run followed no bundled recipe of {options.name}")
    terms = format_terms([entry for stage in run.card["training"] for entry in stage["data"]])
    stages = [stage | {"terms": terms} for stage in run.card["training"]]
    network, directory = load_network(run), PRETRAINED_DIRECTORY / options.name
    directory.mkdir(exist_ok=True)
    save_model(directory, network.half(), recipe, training=stages)
    save_graphs(directory, network.float())
    card = find_model(options.name).card
    for path in directory.glob("card-*.json"):  # models that share these weights
        variant = load_recipe(options.name + path.stem.removeprefix("card"))
        save_card(path, card | {"recipe": variant.tables})


if __name__ == "__main__":
    main()
