"""The files of the pretrained models."""

import json
import shutil

import numpy as np
import onnx
import pytest
import torch

import viewfill
from model_support import (
    PRETRAINED_NAMES,
    assert_graphs_match_cpu,
    count_parameters,
    perturb_weights,
)
from viewfill import InputError
from viewfill.models.registry import PRETRAINED_DIRECTORY, find_model
from viewfill.models.serialization import load_network, save_graphs, save_model
from viewfill.nn.registry import build_network
from viewfill.training.recipe import RECIPE_DIRECTORY, load_recipe

MAX_GRAPH_BYTES = 150_000
MAX_GRAPH_CONSTANT_VALUES = 4000


@pytest.mark.parametrize("name", PRETRAINED_NAMES)
def test_pretrained_graphs_contain_no_weights(name):
    model = find_model(name)
    paths = list(model.directory.glob("*.onnx"))
    assert paths
    for path in paths:
        graph = onnx.load(path).graph
        constants = [node.attribute[0].t for node in graph.node if node.op_type == "Constant"]
        constants += graph.initializer
        assert sum(np.prod(tensor.dims) for tensor in constants) < MAX_GRAPH_CONSTANT_VALUES
        assert path.stat().st_size < max(MAX_GRAPH_BYTES, model.card["parameters"] / 10)


@pytest.mark.parametrize(
    "table",
    [
        {"name": "afbnet", "scales": [2, 3], "colours": 1, "d": 8, "s": 4, "m": 2, "lean": True},
        {"name": "slim", "scales": [2], "d": 8, "s": 4, "m": 2, "apart": True},
    ],
    ids=["afbnet", "slim"],
)
def test_save_graphs_derived_weights_follow_replaced_weights_file(tmp_path, table):
    torch.manual_seed(0)
    network = build_network(table)
    graph_directory, model_directory = tmp_path / "graphs", tmp_path / "model"
    graph_directory.mkdir()
    model_directory.mkdir()
    save_graphs(graph_directory, network)
    save_model(model_directory, perturb_weights(network).float(), {"network": table})
    model = find_model(shutil.copytree(graph_directory, model_directory, dirs_exist_ok=True))
    assert_graphs_match_cpu(model, "cpu")


@pytest.mark.parametrize("name", PRETRAINED_NAMES)
def test_pretrained_card_matches_its_network(name):
    model = find_model(name)
    network = load_network(model)
    assert model.card["traits"].items() <= network.get_inference_spec().items()
    assert model.card["parameters"] == count_parameters(network)


@pytest.mark.parametrize("name", PRETRAINED_NAMES)
def test_pretrained_card_states_recipe_training_and_terms(cli, name):
    card = json.loads(cli("models", name).out)
    paths = [RECIPE_DIRECTORY / f"{name}{suffix}.toml" for suffix in ("", "-gpu", "-int8")]
    assert card["recipe"] in [load_recipe(path).tables for path in paths if path.exists()]
    assert card["training"]
    assert all(stage["data"] and "research" in stage["terms"] for stage in card["training"])
    assert f"{name}: {card['task']}" in cli("models").out


def test_find_model_variant_card_shares_weights_and_selects_other_head():
    model, variant = find_model("sweepnet"), find_model("sweepnet-fast")
    assert variant.directory == model.directory
    assert variant.inference.head in set(model.spec.heads) - {model.inference.head}


@pytest.mark.parametrize(
    ("filename", "content", "message"),
    [
        ("card.json", '{"format": 2}', "format 2"),
        ("card.json", "{", "card.json is invalid"),
        ("graph-body.onnx", "junk", "graph-body.onnx is corrupt"),
        ("model.safetensors", "junk", "model.safetensors is missing or corrupt"),
    ],
)
def test_densify_corrupt_or_newer_model_raises_input_error(tmp_path, filename, content, message):
    directory = shutil.copytree(PRETRAINED_DIRECTORY / "prexnet", tmp_path / "model")
    (directory / filename).write_text(content)
    with pytest.raises(InputError, match=message):
        viewfill.densify(np.zeros((2, 2, 8, 8)), model=directory)
