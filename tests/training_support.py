"""Small datasets and runs of the bundled recipes."""

from dataclasses import replace
from functools import cache

import viewfill
from support import make_disc_scene, make_texture
from viewfill.data.batch_random import CPU
from viewfill.data.sources import TrainingData
from viewfill.nn.registry import build_network
from viewfill.training.recipe import DATASETS, load_recipe

# One recipe for each dataset, with `[data]` keys that use all of its sources.
_SMALL_SETTINGS = {
    "prexnet": {"patch": 16},
    "sweepnet": {"patch": 32, "generated": 0.5, "disparity": 2.0},
    "guided": {"patch": 16, "views": 2, "wide_views": 1},
    "multiview": {"patch": 8},
    "fast": {"patch": 16},
    "restore": {"patch": 16, "line_art": 0.25, "screens": 0.25},
}
RECIPE_NAMES = list(_SMALL_SETTINGS)


@cache
def make_training_data():
    images = [make_texture(90, 100).astype("uint8"), make_texture(120, 85, 1).astype("uint8")]
    return TrainingData([make_disc_scene(size=(96, 100))], images)


def create_small_dataset(name, device=CPU, *, data=None, seed=0, rank=0, world_size=1, **keys):
    """Return the dataset of the recipe `name`, with small patches and the `[data]` `keys`."""
    recipe = load_recipe(name)
    network = build_network(recipe.network)
    settings = replace(recipe.data, **{"batch": 4, **_SMALL_SETTINGS[name], **keys})
    data = data or make_training_data()
    return DATASETS[network.dataset_name](settings, network, data, seed, device, rank, world_size)


def fine_tune_model(cli, directory, model, recipe_name, data, data_keys):
    """Train `model` on the image or light field `data` for two steps, and return the run."""
    path = viewfill.write(data, directory / ("data.png" if data.ndim == 3 else "data.npy"))
    recipe, run = directory / "small.toml", directory / "run"
    recipe.write_text(f'extends = "{recipe_name}"\ntrain.optimiser = "adam"\n[data]\n{data_keys}')
    result = cli("train", recipe, "--from", model, "--data", path, "--out", run, "--steps", 2)
    assert result.code == 0, result.err
    return run
