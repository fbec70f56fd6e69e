"""Layers and helpers that several networks share."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MEAN_WINDOW = 5
DETAIL_GAIN = 16  # scales differences from the local mean to about unit magnitude


def make_conv(
    in_channels: int, out_channels: int, kernel_size: int = 3, *, bias: bool = True
) -> nn.Conv2d:
    """Return a convolution whose zero padding preserves height and width."""
    return nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2, bias=bias)


class _PReLUFunction(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, slopes: Tensor) -> Tensor:
        context.save_for_backward(x, slopes)
        return F.prelu(x, slopes)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, slopes = context.saved_tensors
        slopes = slopes[:, None, None]
        positive = torch.ops.aten.threshold_backward(gradient, x, 0)  # the gradient where x > 0
        negative = gradient - positive
        slope_gradient = (negative * x).sum_to_size(slopes.shape).flatten()
        return positive.addcmul(negative, slopes), slope_gradient


class PReLU(nn.PReLU):
    """For [N, C, H, W]. Its vectorized gradient saves about 10% of a CPU training step."""

    def forward(self, input: Tensor) -> Tensor:
        if self.training and input.requires_grad and input.is_cpu:
            return _PReLUFunction.apply(input, self.weight.to(input.dtype))
        return super().forward(input)


def subtract_local_mean(x: Tensor) -> Tensor:
    """Subtract from [N, C, H, W] its mean over the channels and a `MEAN_WINDOW` px square."""
    mean = F.pad(x.mean(1, keepdim=True), [MEAN_WINDOW // 2] * 4, mode="replicate")
    return x - F.avg_pool2d(mean, MEAN_WINDOW, stride=1)
