"""A run's initial weights, and the checks that a resumed run matches its checkpoint."""

import hashlib
from pathlib import Path
from typing import Any

import torch

from viewfill.core.errors import InputError
from viewfill.models.custom_network import CustomNetwork
from viewfill.models.registry import ModelInfo, find_model
from viewfill.models.serialization import load_network
from viewfill.nn.base import Network
from viewfill.training.checkpoint import RunState, format_restart_advice

_IGNORED_KEYS = {"description", "workers", "reuse"}  # a resumed run may change these recipe keys


def _hash_weights(model: ModelInfo) -> str:
    digest = hashlib.sha256()
    for key, array in sorted(model.load_weights().items()):
        digest.update(key.encode() + array.tobytes())
    return digest.hexdigest()


def load_initial_weights(source: str | Path, network: Network, state: RunState) -> None:
    """Copy the weights of the model `source` into `network`, and record their origin in `state`."""
    model = find_model(source, network.task)
    try:
        if model.directory and isinstance(network, CustomNetwork):
            network.load_state_dict({k: torch.tensor(x) for k, x in model.load_weights().items()})
        else:
            network.load_pretrained(load_network(model))
    except RuntimeError:
        raise InputError(
            f"the weights of '{source}' do not match the recipe's network; "
            f"their network is {model.card['recipe']['network']}"
        ) from None
    state.earlier = model.card.get("training", [])
    state.origin |= {"source": str(source), "weights_sha256": _hash_weights(model)}


def _is_initial_model(source: str | Path, directory: Path, state: RunState) -> bool:
    try:
        model = find_model(source)
    except InputError:
        if str(source) == state.origin.get("source"):  # deleted since, and no longer needed
            return True
        raise
    if model.directory is None:
        return False
    if model.directory.samefile(directory):
        return True
    if not state.origin:
        return model.card.get("training", []) == state.earlier
    return _hash_weights(model) == state.origin.get("weights_sha256")


def check_same_initial_model(source: str | Path, directory: Path, state: RunState) -> None:
    """Reject a `source` other than the model that the run of `state` started from."""
    if not _is_initial_model(source, directory, state):
        raise InputError(
            f"{directory} was not started from the weights of '{source}'; omit `initial_model` "
            "to resume it, or choose another `output_directory`"
        )


def _list_differences(previous: Any, current: Any, path: str = "") -> list[str]:
    if isinstance(previous, dict) and isinstance(current, dict):
        keys = sorted((previous.keys() | current.keys()) - _IGNORED_KEYS)
        nested = (_list_differences(previous.get(k), current.get(k), f"{path} {k}") for k in keys)
        return [difference for differences in nested for difference in differences]
    return [] if previous == current else [path.strip()]


def check_same_run(directory: Path, previous: RunState, current: RunState) -> None:
    """Reject another recipe, seed or data set than those of the checkpoint's state `previous`."""
    differences = _list_differences(previous.identity, current.identity)
    if "data" not in differences and previous.data_sha256 not in (None, current.data_sha256):
        differences.append("data set (the names match, but the pixels differ)")
    if differences:
        raise InputError(
            f"{directory} was started with another {', '.join(differences)}; to continue from "
            f"its weights with the new one, {format_restart_advice(directory)}"
        )
