"""3×3 convolutions with half the multiplications, for CPUs without bfloat16.

This is Winograd's F(4, 3) (Lavin and Gray 2016) along the vertical axis: four output rows take six
1×3 convolutions of linear combinations of input rows, instead of twelve. The combinations amplify
rounding errors too much for bfloat16.
"""

from collections.abc import Callable, Sequence
from functools import partialmethod
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

WINOGRAD_ROWS = 4

# For the interpolation points 0, 1, -1, 2, -2 and infinity.
_INPUT_TRANSFORM = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_KERNEL_TRANSFORM = [
    [1 / 4, 0, 0],
    [-1 / 6, -1 / 6, -1 / 6],
    [-1 / 6, 1 / 6, -1 / 6],
    [1 / 24, 1 / 12, 1 / 6],
    [1 / 24, -1 / 12, 1 / 6],
    [0, 0, 1],
]
_OUTPUT_TRANSFORM = [
    [1, 1, 1, 1, 1, 0],
    [0, 1, -1, 2, -2, 0],
    [0, 1, 1, 4, 4, 0],
    [0, 1, -1, 8, -8, 1],
]


def _compute_weighted_sum(weights: Sequence[float], tensors: Sequence[Tensor]) -> Tensor:
    """Return Σ weights × tensors, as a chain of operations that OpenVINO fuses into one pass."""
    terms = [(weight, x) for weight, x in zip(weights, tensors, strict=True) if weight]
    total = terms[0][1]
    for (previous, _), (weight, x) in pairwise(terms):
        total = (total if previous == weight else total * (previous / weight)) + x
    return total if terms[-1][0] == 1 else total * terms[-1][0]


class _RowPhases:
    """A tensor-like proxy for [..., H, W], stored as four phases of every fourth row.

    Operations that do not mix rows are applied to each phase. Kernels must be 1 or 3 rows high.
    """

    def __init__(self, phases: list[Tensor]) -> None:
        self.phases = phases

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Tensor], types: Any, args: Any = (), kwargs: Any = None
    ) -> _RowPhases:
        kwargs = kwargs or {}
        if function in (F.conv2d, F.conv3d) and args[1].shape[-2] != 1:
            return args[0]._convolve(function, *args[1:], **kwargs)

        def select_phase(value: Any, index: int) -> Any:
            if isinstance(value, list | tuple):
                return type(value)(select_phase(item, index) for item in value)
            return value.phases[index] if isinstance(value, _RowPhases) else value

        return cls([function(*select_phase(args, i), **kwargs) for i in range(WINOGRAD_ROWS)])

    def _call_method(self, name: str, *args: Any) -> _RowPhases:
        return self.__torch_function__(getattr(Tensor, name), (), (self, *args))

    def __getattr__(self, name: str) -> Callable[..., _RowPhases]:
        return lambda *args: self._call_method(name, *args)

    __add__ = partialmethod(_call_method, "add")
    __sub__ = partialmethod(_call_method, "sub")

    def _convolve(
        self,
        convolve: Callable[..., Tensor],
        weight: Tensor,
        bias: Tensor | None,
        stride: Any = 1,
        padding: Any = 1,
        *unused: Any,
    ) -> _RowPhases:
        above = F.pad(self.phases[-1], [0, 0, 1, -1])
        below = F.pad(self.phases[0], [0, 0, -1, 1])
        inputs = [_compute_weighted_sum(w, [above, *self.phases, below]) for w in _INPUT_TRANSFORM]
        kernels = (torch.tensor(_KERNEL_TRANSFORM).to(weight) @ weight).split(1, -2)
        padding = (*([] if isinstance(padding, int) else padding[:-2]), 0, 1)
        # The second product enters every output row once, so it carries the bias.
        products = [
            convolve(x, kernel, bias if index == 1 else None, padding=padding)
            for index, (x, kernel) in enumerate(zip(inputs, kernels, strict=True))
        ]
        return _RowPhases([_compute_weighted_sum(row, products) for row in _OUTPUT_TRANSFORM])


def run_with_winograd(function: Callable[[Any], Any], x: Tensor) -> Tensor:
    """Return `function(x)`. H must be a multiple of 4, and every convolution 1×1 or 3×3."""
    rows = _RowPhases(list(x.unflatten(-2, (-1, WINOGRAD_ROWS)).unbind(-2)))
    return torch.stack(function(rows).phases, -2).flatten(-3, -2)
