"""The int8 format of a convolution, for both NumPy arrays and torch tensors.

Activations are unsigned bytes with one step and one zero point for the whole tensor. Weights are
signed bytes with one step for each output channel.
"""

from collections.abc import Callable
from typing import Any

LIMITS_PREFIX = "log_limits."  # of the `state_dict` keys of the activation ranges
MAX_ACTIVATION_LEVEL = 255
_MAX_WEIGHT_LEVEL = 127
_MIN_WEIGHT_STEP = 1e-8


def compute_weight_steps(weight: Any, amax: Callable[..., Any]) -> Any:
    """The steps [out, 1, 1, 1] of `weight` [out, in, k, k]. `amax` is NumPy's or torch's.

    Without VNNI, x86 adds the products of two adjacent input channels in 16 bits, with saturation.
    The limit therefore applies to the sum of each pair of weights.
    """
    pairs = abs(weight[:, ::2]) + abs(weight[:, 1::2])
    return (amax(pairs, (1, 2, 3)) / _MAX_WEIGHT_LEVEL).clip(_MIN_WEIGHT_STEP)[:, None, None, None]


def compute_activation_steps(limits: Any) -> tuple[Any, Any]:
    """The steps and the unrounded zero points for [..., 2] magnitudes (negative, positive)."""
    steps = limits.sum(-1) / MAX_ACTIVATION_LEVEL
    return steps, limits[..., 0] / steps
