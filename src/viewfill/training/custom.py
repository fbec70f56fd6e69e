"""The recipe of a user's own network."""

import logging
from collections.abc import Callable
from typing import Any

from torch import nn

from viewfill.core.errors import InputError
from viewfill.core.grid import DEFAULT_GRID_SIZE
from viewfill.models.custom_network import CustomNetwork
from viewfill.models.imports import import_model, is_import_name, unwrap_module
from viewfill.models.serialization import serialize_graph

type NetworkArgument = str | Callable[..., Any]

_DEFAULT_TABLES: dict[str, dict[str, Any]] = {
    "data": {"patch": 32, "batch": 8, "augment": True},
    "train": {"rate": 1e-3, "decay": 0.5},
}
_DEFAULT_STEP_COUNT = 10_000


def describe_network(network: NetworkArgument) -> dict[str, Any]:
    """Return the `[network]` table of an argument. For a module, the name is only a record."""
    if isinstance(network, nn.Module):
        module_class = type(unwrap_module(network))
        return {"name": f"{module_class.__module__}:{module_class.__qualname__}"}
    if not is_import_name(network):
        raise InputError(
            f"network must be a torch module instance or package.module:Class, not {network!r}"
        )
    return {"name": network}


def build_custom_network(table: dict[str, Any], source: NetworkArgument | None) -> CustomNetwork:
    """Wrap the module `source`, or else import the one that `table`, the user's own, names."""
    arguments = dict(table)
    name = arguments.pop("name")
    module = source if isinstance(source, nn.Module) else import_model(name, arguments)
    if not isinstance(module, nn.Module):
        raise InputError(f"'{name}' is not a torch module, so it cannot be trained")
    network = CustomNetwork(unwrap_module(module).float().cpu(), name)
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise InputError(f"'{name}' has no parameters to train")
    expected = DEFAULT_GRID_SIZE**2 if network.task == "densify" else network.input_shape[1]
    if (actual := network.output_shape[1]) != expected:
        raise InputError(f"'{name}' returns {actual} channels, but training requires {expected}")
    return network


def add_default_settings(tables: dict[str, Any]) -> dict[str, Any]:
    """Complete the `[data]` and `[train]` tables of a custom network's recipe."""
    tables = tables | {key: table | tables.get(key, {}) for key, table in _DEFAULT_TABLES.items()}
    if "epochs" not in tables["train"]:
        tables["train"].setdefault("steps", _DEFAULT_STEP_COUNT)
    return tables


def export_custom_graphs(network: CustomNetwork) -> dict[str, bytes]:
    """Return the ONNX graphs by name; none, with a warning, if the module cannot be exported."""
    try:
        return {name: serialize_graph(network, name) for name in network.get_graphs()}
    except InputError as error:
        logging.getLogger("viewfill").warning(
            f"{error}; the run will hold weights for load_state_dict, but not work as a model"
        )
        return {}
