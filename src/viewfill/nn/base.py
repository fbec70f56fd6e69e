"""The interface that training and inference require of every network."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Graph:
    """A function that a backend runs. Inputs with 4 or more axes have dynamic height and width."""

    function: Callable[..., Any]
    example_inputs: tuple[Tensor, ...]
    dynamic_axes: tuple[tuple[int, int], ...] = ()  # further ones, as (input index, axis)


class Network(nn.Module):
    """A torch module that also declares how it is trained, exported and run."""

    task: str
    dataset_name: str  # selects the training dataset

    def load_pretrained(self, source: Network) -> None:
        """Copy the weights of `source`. Raise RuntimeError if they are incompatible."""
        self.load_state_dict(source.state_dict())

    def get_training_module(self) -> nn.Module:
        """Return the module that training calls, which shares these parameters."""
        return self

    def get_export_module(self) -> Network:
        """Return the subnetwork that `viewfill export` writes, which runs without viewfill."""
        return self

    def get_weight_module(self) -> nn.Module:
        """Return the module whose attribute paths are the keys of `state_dict`."""
        return self

    def get_graphs(self) -> dict[str, Graph]:
        """Return the inference graphs by name. The exporter traces this call too."""
        raise NotImplementedError

    def get_inference_spec(self) -> dict[str, Any]:
        """Return the fields of `InferenceSpec`, which the card stores as `traits`."""
        raise NotImplementedError


@contextmanager
def use_evaluation_mode(module: nn.Module) -> Iterator[None]:
    """Put a torch module in evaluation mode, then restore the flag of each submodule."""
    training_flags = {submodule: submodule.training for submodule in module.modules()}
    with suppress(NotImplementedError):  # the mode of a `torch.export` module is fixed
        module.eval()
    try:
        yield
    finally:
        for submodule, is_training in training_flags.items():
            submodule.training = is_training


def copy_with_shared_weights[T: nn.Module](module: T) -> T:
    """Copy the module tree, but share its parameters and buffers with the original."""
    return deepcopy(module, {id(x): x for x in (*module.parameters(), *module.buffers())})


def resolve_scale(scale: int | Tensor | None, scales: Sequence[int]) -> int:
    """Return the one scale of a batch, by default the largest of `scales`."""
    scale = max(scales) if scale is None else int(torch.as_tensor(scale).flatten()[0])
    if scale not in scales:
        raise ValueError(f"scale must be one of {scales}, not {scale}")
    return scale
