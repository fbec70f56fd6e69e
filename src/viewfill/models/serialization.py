"""Saving and loading PyTorch networks as model directories, and exporting their ONNX graphs."""

import json
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save

from viewfill.core.atomic import atomic_write
from viewfill.core.errors import InputError
from viewfill.core.extras import require_extra
from viewfill.models.card import CARD_FORMAT
from viewfill.models.network_config import build_validated_network
from viewfill.models.registry import (
    CARD_FILENAME,
    GRAPH_FILENAME,
    WEIGHTS_FILENAME,
    ModelInfo,
    list_models,
)
from viewfill.nn.base import Graph, Network, use_evaluation_mode


def replace_file(path: Path, content: bytes) -> None:
    with atomic_write(path, overwrite=True) as temporary_path:
        temporary_path.write_bytes(content)


def load_network(model: ModelInfo) -> Network:
    """Return the model's network with its weights, on the CPU and in evaluation mode."""
    if model.is_custom:
        raise InputError(f"'{model.name}' is a custom model, not one of viewfill's networks")
    if model.directory is None:
        raise InputError(f"'{model.name}' is a baseline with no weights")
    weights = {key: torch.tensor(array) for key, array in model.load_weights().items()}
    try:
        with torch.random.fork_rng(devices=[]):
            network = build_validated_network(model.card["recipe"]["network"])
        network.load_state_dict(weights)
    except ValueError as error:
        raise InputError(f"{model.card_path} is invalid: {error}") from None
    except RuntimeError:
        path = model.directory / WEIGHTS_FILENAME
        raise InputError(f"{path} does not match the [network] of its card") from None
    return network.eval()


def get_graph(network: Network, name: str) -> Graph:
    if name not in (graphs := network.get_graphs()):
        requirement = f"the [traits] of the model's card (scales, rows) require a graph '{name}'"
        raise InputError(f"{requirement}, but its [network] has only {', '.join(graphs)}")
    return graphs[name]


def copy_to_host(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Contiguous copies on the CPU: safetensors rejects tied weights, which share memory."""
    layout = torch.contiguous_format
    return {key: x.to("cpu", memory_format=layout, copy=True) for key, x in tensors.items()}


def save_card(path: Path, card: dict[str, Any]) -> None:
    text = json.dumps(card, indent=1, ensure_ascii=False) + "\n"
    replace_file(path, text.encode(errors="backslashreplace"))  # undecodable file names


def save_model(directory: Path, network: Network, recipe: dict[str, Any], **entries: Any) -> None:
    """Write the weights and the card with its additional `entries`, and delete stale graphs."""
    for name in network.get_graphs():
        (directory / GRAPH_FILENAME.format(name)).unlink(missing_ok=True)
    replace_file(directory / WEIGHTS_FILENAME, save(copy_to_host(network.state_dict())))
    card = {
        "format": CARD_FORMAT,
        "task": network.task,
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "recipe": recipe,
        "traits": network.get_inference_spec(),
    }
    save_card(directory / CARD_FILENAME, card | entries)


def serialize_graph(network: Network, name: str) -> bytes:
    """Export the graph `name` of a network on the CPU to ONNX, without its weights."""
    require_extra("Exporting a network", "train", "onnx", "onnxscript")
    from viewfill.models.onnx_graph import export_graph

    with use_evaluation_mode(network):
        graph = export_graph(network.get_weight_module(), partial(get_graph, network, name))
    return graph.SerializeToString()


def get_serialized_graph(table: dict[str, Any], name: str) -> bytes:
    """Return a graph of the built-in network with the `[network]` `table`.

    An export takes seconds and does not depend on the weights, so a pretrained model's graph or an
    earlier export is reused.
    """
    for model in list_models():
        is_same_network = model.card and model.card["recipe"]["network"] == table
        if is_same_network and (path := model.get_graph_path(name)).is_file():
            return path.read_bytes()
    return _export_untrained_graph(json.dumps(table, sort_keys=True), name)


@cache
def _export_untrained_graph(table_json: str, name: str) -> bytes:
    with torch.random.fork_rng(devices=[]):
        return serialize_graph(build_validated_network(json.loads(table_json)), name)


def save_graphs(directory: Path, network: Network) -> None:
    """Write the ONNX graphs, without weights, that let the model run without PyTorch."""
    for name in network.get_graphs():
        replace_file(directory / GRAPH_FILENAME.format(name), serialize_graph(network, name))
