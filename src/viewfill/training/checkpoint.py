"""Checkpoints: the state of a run in one safetensors file, written atomically with a CRC-32."""

import json
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from viewfill.core.errors import InputError
from viewfill.models.serialization import copy_to_host, replace_file

CHECKPOINT_FILENAME = "checkpoint.safetensors"
CHECKPOINT_FORMAT = 1


@dataclass
class RunState:
    """The progress of a run. The attribute names are keys of the checkpoint's JSON header.

    Attributes:
        identity: The `recipe`, `seed` and `data`, which must not change on resume.
        earlier: The training stages in the card of the initial model.
        history: Rows of `step`, `minutes` and `psnr`; after step 0 also `rate` and `loss`.
        data_sha256: The digest of the training pixels. None in checkpoints of version 0.1.0.
        origin: `source`, the initial model as the user named it (None for random weights), and
            its `weights_sha256`. Empty in checkpoints of version 0.1.0.
    """

    identity: dict[str, Any]
    earlier: list[dict[str, Any]] = field(default_factory=list)
    history: list[dict[str, float]] = field(default_factory=list)
    step: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    data_sha256: str | None = None
    origin: dict[str, str | None] = field(default_factory=dict)


def format_restart_advice(directory: Path) -> str:
    return f"use `initial_model` {directory} and another `output_directory`"


def _compute_checksum(tensors: dict[str, Tensor], state_json: str) -> str:
    checksum = zlib.crc32(state_json.encode())
    for key in sorted(tensors):
        checksum = zlib.crc32(tensors[key].numpy().tobytes(), checksum)
    return str(checksum)


def save_checkpoint(
    directory: Path, state: RunState, network: nn.Module, optimizer: torch.optim.Optimizer
) -> None:
    tensors = {f"network/{key}": value for key, value in network.state_dict().items()}
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(
            f"the weights are not finite at step {state.step}; the last checkpoint is kept. "
            "Check the data, or lower the recipe's rate"
        )
    for index, parameter_state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{key}": value for key, value in parameter_state.items()}
    tensors = copy_to_host(tensors)
    header = {"format": str(CHECKPOINT_FORMAT), "state": json.dumps(asdict(state))}
    header["crc32"] = _compute_checksum(tensors, header["state"])
    replace_file(directory / CHECKPOINT_FILENAME, save(tensors, header))


def read_checkpoint(directory: Path) -> tuple[RunState, dict[str, Tensor]]:
    path = directory / CHECKPOINT_FILENAME
    advice = f"to continue from the weights, {format_restart_advice(directory)}"
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
            tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
        if (version := header["format"]) != str(CHECKPOINT_FORMAT):
            raise InputError(f"{path} has format {version}; expected {CHECKPOINT_FORMAT}")
        if header["crc32"] != _compute_checksum(tensors, header["state"]):
            raise InputError(f"{path} is corrupt (checksum mismatch); {advice}")
    except SafetensorError, KeyError:
        raise InputError(f"{path} is corrupt; {advice}") from None
    return RunState(**json.loads(header["state"])), tensors


def restore_checkpoint(
    tensors: dict[str, Tensor], network: nn.Module, optimizer: torch.optim.Optimizer
) -> None:
    weights: dict[str, Tensor] = {}
    states: dict[int, dict[str, Tensor]] = {}
    for key, value in tensors.items():
        prefix, *index, name = key.split("/")
        (weights if prefix == "network" else states.setdefault(int(index[0]), {}))[name] = value
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        raise InputError(
            "the run's checkpoint has other weights than this network; choose another "
            "`output_directory`"
        ) from None
    optimizer.load_state_dict(optimizer.state_dict() | {"state": states})
