"""Rewrite the shipped models' rows in the tables that also hold other people's results.

python benchmarks/published.py DATA [--only TABLE...] [--model NAME...]

Run it after quality.py: figures under the default protocols are read from the cards, and only those
under the papers' protocols are computed. DATA holds, at any depth, directories named as the
columns; the cells of a missing one are kept. The other people's rows are stored in the page.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from quality import find_sets
from tables import publish_table

import viewfill
from viewfill.models.registry import ModelInfo, list_models

SCENES = ["bikes", "bedroom", "bicycle"]
ANGULAR_SETS = ["30Scenes", "Occlusions", "Reflective", "HCI new", "HCI old", *SCENES]
SPATIAL_SETS = ["EPFL", "HCI new", *SCENES]
IMAGE_COLUMNS = [("Set5", 2), ("Set5", 4), ("Set14", 4)]


def get_card_psnr(model: ModelInfo, protocol: str, set_name: str) -> str | None:
    score = model.card.get("scores", {}).get(protocol, {}).get(set_name)
    return score and f"{score['psnr']:.2f}"


def publish_rows(table: str, columns: list[str], cells: dict[str, list[str | None]]) -> None:
    """Publish a row for each model name in `cells` that has a figure."""
    rows = [[f"`{name}`", "Ours", *row] for name, row in cells.items() if any(row)]
    publish_table(table, ["Model", "Source", *columns], rows)


def compute_mean_psnr(
    path: Path, function: Callable[..., Any], names: list[str], protocol: str, **options: int
) -> dict[str, float]:
    """Score `function`, `densify` or `upscale`, with each model. As functions, they run once."""
    models = {name: partial(function, model=name, **options) for name in names}
    (result,) = viewfill.evaluate(path, models, protocol=protocol, **options).sets.values()
    return {name: mean.score.psnr for name, mean in result.means.items()}


def publish_card_scores(data: Path, models: list[ModelInfo]) -> None:
    cells = {m.name: [get_card_psnr(m, "angular", scene) for scene in SCENES] for m in models}
    publish_rows("peer-weights-densifying", SCENES, cells)
    cells = {
        model.name: [get_card_psnr(model, f"image x{s}", name) for name, s in IMAGE_COLUMNS]
        for model in models
    }
    publish_rows("peer-weights-upscaling", [f"{name} ×{s}" for name, s in IMAGE_COLUMNS], cells)


def measure_densifying(data: Path, models: list[ModelInfo]) -> None:
    if not (names := [model.name for model in models if model.task == "densify"]):
        return
    cells: dict[str, list[str | None]] = {name: [None] * len(ANGULAR_SETS) for name in names}
    for set_name, path in find_sets(data, ANGULAR_SETS).items():
        for name, psnr in compute_mean_psnr(path, viewfill.densify, names, "prexnet").items():
            cells[name][ANGULAR_SETS.index(set_name)] = f"{psnr:.2f}"
    publish_rows("published-densifying", ANGULAR_SETS, cells)


def measure_upscaling(data: Path, models: list[ModelInfo]) -> None:
    """Measure the gain over bicubic of the models that quality.py scores on light fields."""
    if not (names := [m.name for m in models if "spatial x2" in m.card.get("scores", {})]):
        return
    cells: dict[str, list[str | None]] = {name: [None] * len(SPATIAL_SETS) for name in names}
    # In this benchmark, HCI new includes `origami`, which the models were trained on.
    for set_name, path in find_sets(data, ["EPFL", *SCENES]).items():
        psnr_by_scale = [
            compute_mean_psnr(path, viewfill.upscale, [*names, "bicubic"], "basiclfsr", scale=scale)
            for scale in (2, 4)
        ]
        for name in names:
            gains = (f"{psnr[name] - psnr['bicubic']:+.2f}" for psnr in psnr_by_scale)
            cells[name][SPATIAL_SETS.index(set_name)] = " / ".join(gains)
    publish_rows("published-upscaling", SPATIAL_SETS, cells)


def main() -> None:
    tables = {
        "cards": publish_card_scores,
        "densify": measure_densifying,
        "light-fields": measure_upscaling,
    }
    models = {model.name: model for model in list_models() if model.directory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--model", nargs="+", choices=models, default=list(models))
    options = parser.parse_args()
    for name in options.only:
        tables[name](options.data, [models[model] for model in options.model])


if __name__ == "__main__":
    main()
