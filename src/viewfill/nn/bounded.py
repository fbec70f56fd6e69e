"""A stack of plain convolutions whose activations are bounded to the range of int8 inference."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewfill.nn.base import Graph, Network, resolve_scale
from viewfill.nn.layers import DETAIL_GAIN, MEAN_WINDOW, PReLU, make_conv, subtract_local_mean
from viewfill.nn.quantization import Convolution, convolve_quantized

# 256 levels in steps of 1/32. OpenVINO would treat a symmetric range as signed bytes, for which
# CPUs without VNNI drop one bit of each weight.
_NEGATIVE_LIMIT, _POSITIVE_LIMIT = 96 / 32, 159 / 32
_FIRST_KERNEL_SIZE = 5


class _BoundedActivation(PReLU):
    """A PReLU with a learned breakpoint that maps 0 to 0, followed by a clamp.

    It acts as a bias, yet a flat region, whose input is 0, still has no residual.
    """

    def __init__(self, channels: int) -> None:
        super().__init__(channels, 0.7)
        self.shift = nn.Parameter(torch.zeros(channels))

    def forward(self, input: Tensor) -> Tensor:
        shift = self.shift.view(1, -1, 1, 1)
        x = super().forward(input + shift) - super().forward(shift)
        return x.clamp(-_NEGATIVE_LIMIT, _POSITIVE_LIMIT)


class _Stack(nn.Module):
    """The layers for one scale. Each hidden kernel starts near the identity, in place of a skip."""

    def __init__(self, scale: int, width: int, kernel_sizes: Sequence[int]) -> None:
        super().__init__()
        self.first = make_conv(1, width, _FIRST_KERNEL_SIZE, bias=False)
        hidden = [
            make_conv(width, width, size, bias=False).weight.detach() for size in kernel_sizes
        ]
        kernels = [kernel / 2 + nn.init.dirac_(torch.empty_like(kernel)) for kernel in hidden]
        self.kernels = nn.ParameterList([*kernels, torch.zeros(scale**2, width, 3, 3)])
        self.activations = nn.ModuleList(_BoundedActivation(width) for _ in self.kernels)

    def forward(self, detail: Tensor, convolve: Convolution) -> Tensor:
        x = self.first(detail * DETAIL_GAIN)
        *hidden, head = self.kernels
        for index, kernel in enumerate([*hidden, head / DETAIL_GAIN]):
            x = convolve(index, self.activations[index](x), kernel)
        return x


def _convolve_float(index: int, x: Tensor, weight: Tensor) -> Tensor:
    return F.conv2d(x, weight, padding=weight.shape[-1] // 2)


class BoundedConvSR(Network):
    """Luma [N, 1, H, W] in 0..1 to [N, 1, H × scale, W × scale], as a residual over bicubic.

    Training simulates int8. In float it computes the same function, without the rounding.

    Args:
        scales: One separate stack for each.
        width: Channels of every layer; an even number.
        kernel_sizes: The odd kernel size of each hidden layer.
    """

    task, dataset_name = "upscale", "images"

    def __init__(
        self,
        scales: Sequence[int] = (2, 3, 4),
        width: int = 32,
        kernel_sizes: Sequence[int] = (3,) * 13,
    ) -> None:
        super().__init__()
        if min(scales, default=0) < 2 or width < 2 or width % 2:
            raise ValueError("scales must be at least 2, and width must be positive and even")
        if any(size < 1 or size % 2 == 0 for size in kernel_sizes):
            raise ValueError(f"kernel_sizes must be positive and odd, not {kernel_sizes}")
        self.scales, self.width, self.kernel_sizes = sorted(scales), width, kernel_sizes
        self.stacks = nn.ModuleDict({str(s): _Stack(s, width, kernel_sizes) for s in self.scales})
        self.log_limits = nn.Module()  # read by the int8 backend
        limits = torch.tensor([_NEGATIVE_LIMIT, _POSITIVE_LIMIT] * (len(kernel_sizes) + 1))
        for scale in self.stacks:
            self.log_limits.register_buffer(scale, limits.log())

    def forward(self, x: Tensor, scale: int | Tensor | None = None) -> Tensor:
        """`scale` is one of `scales`, by default the largest; a batch has one scale."""
        scale = resolve_scale(scale, self.scales)
        compute_residual = self.simulate_int8 if self.training else self.forward_body
        upsampled = F.interpolate(x, scale_factor=scale, mode="bicubic")
        return upsampled + compute_residual(scale, subtract_local_mean(x))

    def forward_body(self, scale: int, detail: Tensor) -> Tensor:
        """Map the input minus its local mean to the residual over bicubic interpolation."""
        return F.pixel_shuffle(self.stacks[str(scale)](detail, _convolve_float), scale)

    def simulate_int8(self, scale: int, detail: Tensor) -> Tensor:
        """`forward_body` with the rounding of int8 inference."""
        limits = self.log_limits.get_buffer(str(scale)).exp().view(-1, 2)
        with torch.autocast(detail.device.type, enabled=False):
            blocks = self.stacks[str(scale)](detail.float(), partial(convolve_quantized, limits))
        return F.pixel_shuffle(blocks, scale)

    def get_training_module(self) -> nn.Module:
        return self.to(memory_format=torch.channels_last)

    def get_graphs(self) -> dict[str, Graph]:
        inputs = (torch.zeros(1, 1, 16, 16),)
        return {f"x{s}": Graph(partial(self.forward_body, s), inputs) for s in self.scales}

    def get_inference_spec(self) -> dict[str, Any]:
        sizes = MEAN_WINDOW, _FIRST_KERNEL_SIZE, *self.kernel_sizes, 3
        return {
            "overlap": sum(size // 2 for size in sizes),
            "values_per_pixel": 4 * self.width + 8 * self.scales[-1] ** 2,
            "mean_window": MEAN_WINDOW,
            "scales": self.scales,
            "colours": 1,
            "int8": True,
        }
