"""Simulated int8 convolutions for quantization-aware training, with learned activation ranges."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from viewfill.core.quantization import (
    MAX_ACTIVATION_LEVEL,
    compute_activation_steps,
    compute_weight_steps,
)

_FLOAT_SAMPLE_INTERVAL = 8
_CALIBRATION_CONTRAST = 0.6
_MIN_LIMIT = 1e-4

Convolution = Callable[[int, Tensor, Tensor], Tensor]
"""Takes a layer's index, its input [N, C, H, W] and its kernel; preserves height and width."""


def _round_straight_through(x: Tensor) -> Tensor:
    """Round, with the gradient of the identity."""
    return x + (x.round() - x).detach()


def convolve_quantized(limits: Tensor, index: int, x: Tensor, weight: Tensor) -> Tensor:
    """Convolve in int8, with `x` saturated at the (negative, positive) magnitudes `limits[index]`.

    Every eighth sample keeps its float inputs, so that the network also learns to run in float32.
    """
    step, zero_point = compute_activation_steps(limits[index])
    zero_point = _round_straight_through(zero_point)
    levels = (x / step).maximum(-zero_point).minimum(MAX_ACTIVATION_LEVEL - zero_point)
    is_float = (torch.arange(len(x), device=x.device) + 1) % _FLOAT_SAMPLE_INTERVAL == 0
    x = torch.where(is_float[:, None, None, None], x, _round_straight_through(levels) * step)
    weight_steps = compute_weight_steps(weight.detach(), torch.amax)
    weight = _round_straight_through(weight / weight_steps) * weight_steps
    return F.conv2d(x, weight, padding="same")


def convolve_and_calibrate(log_limits: Tensor, index: int, x: Tensor, weight: Tensor) -> Tensor:
    """Convolve in float, and write the logarithms of the range of `x` to `log_limits[index]`."""
    log_limits[index] = torch.stack([-x.min(), x.max()]).clamp_min(_MIN_LIMIT).log()
    return F.conv2d(x, weight, padding="same")


def make_calibration_image() -> Tensor:
    """Luma [1, 1, 64, 64] of two-tone shapes with antialiased edges at every angle."""
    noise = torch.randn(1, 1, 12, 12, generator=torch.Generator().manual_seed(0))
    shapes = F.interpolate(noise, 256, mode="bicubic") > 0
    return F.avg_pool2d(_CALIBRATION_CONTRAST * shapes, 4)
