"""A deep, narrow stack of plain convolutions, for high quality at few multiply-adds."""

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewfill.core.quantization import LIMITS_PREFIX
from viewfill.nn.base import Network
from viewfill.nn.layers import DETAIL_GAIN, PReLU, make_conv, subtract_local_mean
from viewfill.nn.quantization import (
    Convolution,
    convolve_and_calibrate,
    convolve_quantized,
    make_calibration_image,
)
from viewfill.nn.upscaling import UpscalingNetwork

_INITIAL_LIMIT = 5.0


class _ResidualConv(nn.Module):
    """A 3×3 convolution with the skip connection folded into its kernel, and a PReLU."""

    def __init__(self, channels: int, kernel_scales: Sequence[int]) -> None:
        super().__init__()
        self.weight = nn.Parameter(make_conv(channels, channels).weight.detach() / 2)
        self.own = nn.ParameterDict({str(s): torch.zeros_like(self.weight) for s in kernel_scales})
        self.act = PReLU(channels, 0.5)

    def compute_kernel(self, scale: int, identity_kernel: Tensor) -> Tensor:
        weight = self.weight + identity_kernel
        return weight + self.own[str(scale)] / 2 if self.own else weight


class PlainConvSR(UpscalingNetwork):
    """Luma [N, 1, H, W] in 0..1 to [N, 1, H × scale, W × scale], like `AFBNet` with `lean`.

    Args:
        scales: One output head for each.
        d: Channels of the first and last feature maps.
        s: Channels of the stack.
        m: Number of layers in the stack.
        apart: Add a per-scale kernel to each layer's shared kernel.
        int8: Train with simulated int8 arithmetic after the first layer, and learn the range of
            each convolution's input. `d` and `s` must be even.
    """

    def __init__(
        self,
        scales: Sequence[int] = (2, 3, 4),
        *,
        d: int = 32,
        s: int = 16,
        m: int = 13,
        apart: bool = False,
        int8: bool = False,
    ) -> None:
        super().__init__(scales, 1, d, s, lean=True)
        self.receptive_radius, self.hidden_channels = m, s
        self.layers = nn.ModuleList(_ResidualConv(s, scales if apart else ()) for _ in range(m))
        if int8 and (d % 2 or s % 2):
            raise ValueError(f"int8 requires even d and s, not {d} and {s}")
        # For each scale, [2 × convolutions]: the logarithms of (negative, positive) input limits.
        limits = torch.tensor([_INITIAL_LIMIT] * (m + 2) + [_INITIAL_LIMIT / DETAIL_GAIN])
        self.log_limits = nn.ParameterDict(
            {str(scale): limits.log().repeat_interleave(2) for scale in scales if int8}
        )

    def load_pretrained(self, source: Network) -> None:
        """`source` may differ in `int8`; its function is preserved."""
        weights, initial = source.state_dict(), self.state_dict()
        limits = {k: weights.get(k, x) for k, x in initial.items() if k.startswith(LIMITS_PREFIX)}
        weights = {k: x for k, x in weights.items() if not k.startswith(LIMITS_PREFIX)}
        self.load_state_dict(weights | limits)
        if not getattr(source, "log_limits", None):
            self._calibrate_limits()

    def _compute_kernels(self, scale: int) -> list[Tensor]:
        # Derived from a parameter: the exporter would store a copy of a constant for each layer.
        one, channels = torch.ones_like(self.get_parameter("shrink.1.weight")), self.hidden_channels
        identity = one * torch.eye(channels, device=one.device)[:, :, None, None]
        identity_kernel = F.pad(identity, [1] * 4).reshape(channels, channels, 3, 3)
        return [layer.compute_kernel(scale, identity_kernel) for layer in self._get_layers()]

    def _get_layers(self) -> list[_ResidualConv]:
        return cast(list[_ResidualConv], list(self.layers))

    def map_features(self, x: Tensor, scale: int, routing_weights: Tensor | None) -> Tensor:
        for layer, kernel in zip(self._get_layers(), self._compute_kernels(scale), strict=True):
            x = layer.act(F.conv2d(x, kernel, padding=1))
        return x

    def forward_body(self, scale: int, x: Tensor, routing_weights: Tensor | None = None) -> Tensor:
        if self.training and self.log_limits:
            with torch.autocast(x.device.type, enabled=False):  # bfloat16 cannot count to 255
                return self.simulate_int8(scale, x.float())
        return super().forward_body(scale, x)

    def _run_layers(self, scale: int, x: Tensor, convolve: Convolution) -> Tensor:
        """`forward_body`, with `convolve` in place of each convolution after the first."""
        names = "shrink.0.weight", "expand.0.weight", f"heads.{scale}.0.weight"
        first, last, head = map(self.get_parameter, names)
        kernels = first, *self._compute_kernels(scale), last
        activations = self.shrink[1], *(layer.act for layer in self._get_layers()), self.expand[1]
        x = self.extract(x * DETAIL_GAIN)
        for index, (kernel, activation) in enumerate(zip(kernels, activations, strict=True)):
            x = activation(convolve(index, x, kernel))
        return F.pixel_shuffle(convolve(len(kernels), x / DETAIL_GAIN, head), scale)

    def simulate_int8(self, scale: int, x: Tensor) -> Tensor:
        """`forward_body` with the rounding and the saturation of int8 inference."""
        limits = self.log_limits[str(scale)].exp().reshape(-1, 2)
        return self._run_layers(scale, x, partial(convolve_quantized, limits))

    @torch.no_grad()
    def _calibrate_limits(self) -> None:
        """Set each range to that of the activations for a pattern of sharp edges."""
        detail = subtract_local_mean(make_calibration_image())
        for scale, log_limits in self.log_limits.items():
            convolve = partial(convolve_and_calibrate, log_limits.view(-1, 2))
            self._run_layers(int(scale), detail, convolve)

    def get_inference_spec(self) -> dict[str, Any]:
        return super().get_inference_spec() | ({"int8": True} if self.log_limits else {})
