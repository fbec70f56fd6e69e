"""Validation of hand-edited cards and recipes."""

import json
import shutil
import tomllib
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
import torch

import viewfill
from viewfill import InputError
from viewfill.models.card import InferenceSpec, get_implied_spec
from viewfill.models.registry import PRETRAINED_DIRECTORY, find_model
from viewfill.models.serialization import load_network
from viewfill.nn.registry import build_network
from viewfill.training.recipe import RECIPE_DIRECTORY, load_recipe
from viewfill.training.trainer import get_learning_rate

DELETE = object()


def copy_with_edited_card(tmp_path, key_path, value):
    directory = shutil.copytree(PRETRAINED_DIRECTORY / "fsrcnn", tmp_path / "model")
    card = json.loads((directory / "card.json").read_bytes())
    *parents, key = key_path.split(".")
    table = reduce(getitem, parents, card)
    if value is DELETE:
        del table[key]
    else:
        table[key] = value
    (directory / "card.json").write_text(json.dumps(card))
    return directory


@pytest.mark.parametrize(
    ("key_path", "value", "message"),
    [
        ("traits.overlap", "19", "overlap cannot be '19'"),
        ("traits.overlap", -1, "overlap cannot be -1"),
        ("traits.overlap", DELETE, "no key 'overlap'"),
        ("traits.values_per_pixel", 0, "values_per_pixel cannot be 0"),
        ("traits.multiple", 0, "multiple cannot be 0"),
        ("traits.scales", [], "scales must list"),
        ("traits.scales", [2, 5], "scales .* must be among"),
        ("traits.mean_window", DELETE, "mean_window must be 5"),
        ("traits.mean_window", 7, "mean_window must be 5"),
        ("traits.colours", 3, "colours must be 1"),
        ("traits.pooled", True, "pooled must be false"),
        ("traits.overlpa", 1, "did you mean 'overlap'"),
        ("parameters", DELETE, "no key 'parameters'"),
        ("parameters", "many", "parameters cannot be"),
        ("task", "sharpen", "task cannot be"),
        ("recipe", [], "recipe cannot be"),
        ("recipe.network.name", {}, "name cannot be"),
        ("recipe.description", 1, "description cannot be"),
        ("recipe.inference", {"reach": float("nan")}, "reach cannot be nan"),
        ("training", [{"steps": "1"}], "steps cannot be"),
    ],
)
def test_upscale_invalid_card_value_names_key(tmp_path, key_path, value, message):
    model = copy_with_edited_card(tmp_path, key_path, value)
    with pytest.raises(InputError, match=message):
        viewfill.upscale(np.zeros((8, 8, 3), np.uint8), 2, model=model)


@pytest.mark.parametrize(("key", "value"), [("name", "other"), ("d", "56"), ("m", 257)])
def test_load_network_invalid_network_value_names_key(tmp_path, key, value):
    model = find_model(copy_with_edited_card(tmp_path, f"recipe.network.{key}", value))
    with pytest.raises(InputError, match=rf"\[network\]:? {key} "):
        load_network(model)


@pytest.mark.parametrize("content", ["[]", "[" * 10**6], ids=["list", "deep"])
def test_find_model_card_without_object_raises_input_error(tmp_path, content):
    (tmp_path / "card.json").write_text(content)
    with pytest.raises(InputError, match="is invalid"):
        find_model(tmp_path)


def test_get_implied_spec_matches_every_bundled_network():
    for path in RECIPE_DIRECTORY.glob("*.toml"):
        table = load_recipe(path.stem).network
        with torch.device("meta"):
            network = build_network(table)
        actual = vars(InferenceSpec(**network.get_inference_spec())) | {"task": network.task}
        implied = get_implied_spec(table)
        assert implied["task"] == network.task
        assert implied == {key: actual[key] for key in implied}, path.stem


def test_load_recipe_steps_over_parent_without_train_table_loads(tmp_path):
    (tmp_path / "parent.toml").write_text('[network]\nname = "fsrcnn"')
    (tmp_path / "child.toml").write_text('extends = "parent.toml"\n[train]\nsteps = 7')
    assert load_recipe(tmp_path / "child.toml").train.steps == 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("description = 3", "description cannot be 3"),
        ("format = true", "format cannot be True"),
        ("[network]\nd = 4096", "d cannot be"),
        ("[network]\nscales = [2, 17]", "scales cannot be"),
        ("[network]\nd = 2048\nscales = [16]", "parameters; the limit"),
        ("[data]\nreuse = 0", "reuse cannot be"),
        ("[data]\nblur = 1e30", "blur cannot be"),
        ("[train]\nrate = 1e300", "rate cannot be"),
        ("[inference]\nreach = 1e300", "reach cannot be"),
    ],
)
def test_load_recipe_out_of_range_value_names_key(tmp_path, text, message):
    (tmp_path / "recipe.toml").write_text(f'extends = "fsrcnn-x4"\n{text}')
    with torch.device("meta"), pytest.raises(InputError, match=message):
        load_recipe(tmp_path / "recipe.toml")


def test_learning_rate_after_2000_halvings_is_zero():
    assert get_learning_rate(load_recipe("fsrcnn-x4").train, 50 * 2000, 1, 0) == 0


def test_find_model_non_path_raises_input_error():
    with pytest.raises(InputError, match="model"):
        find_model(3)


def test_package_license_declares_non_commercial_weights():
    root = Path(viewfill.__file__).parents[2]
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    assert "non-commercial" in project["license"]
    assert any("non-commercial" in (root / name).read_text() for name in project["license-files"])
