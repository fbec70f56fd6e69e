"""`restore`: a blind RGB upscaler for compressed, noisy and drawn images."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewfill.nn.base import Graph, Network, resolve_scale
from viewfill.nn.layers import make_conv
from viewfill.nn.unet import UNet

_MEAN_WINDOW = 9
_DETAIL_GAIN = 8
_HEAD_CHANNELS = 64


class RestorationNet(Network):
    """RGB [N, 3, H, W] in 0..1 to [N, 3, H × scale, W × scale], as a residual over bicubic.

    It has no biases and takes each channel minus its local mean, so constant color is preserved.

    Args:
        scales: One output head for each.
        widths, depths: Channels and layers of each of the three levels of its U-Net.
    """

    task, dataset_name = "upscale", "degraded images"

    def __init__(
        self,
        scales: Sequence[int] = (2, 3, 4),
        widths: Sequence[int] = (32, 64, 96),
        depths: Sequence[int] = (8, 6, 4),
    ) -> None:
        super().__init__()
        if not scales or len(widths) != 3:
            raise ValueError("scales must not be empty, and widths must have 3 entries")
        self.scales, self.width = sorted(scales), widths[0]
        conv = partial(make_conv, bias=False)
        self.conv_in = conv(3, self.width, 5)
        self.unet = UNet(widths, depths, bias=False)
        self.expand = nn.ModuleDict({str(s): conv(self.width, _HEAD_CHANNELS) for s in scales})
        heads = {str(s): conv(_HEAD_CHANNELS + self.width, 3 * s**2, 1) for s in scales}
        for head in heads.values():
            nn.init.zeros_(head.weight)
        self.heads = nn.ModuleDict(heads)

    def forward(self, x: Tensor, scale: int | Tensor | None = None) -> Tensor:
        """`scale` is one of `scales`, by default the largest; a batch has one scale."""
        scale = resolve_scale(scale, self.scales)
        mean = F.avg_pool2d(F.pad(x, [_MEAN_WINDOW // 2] * 4, mode="replicate"), _MEAN_WINDOW, 1)
        upsampled = F.interpolate(x, scale_factor=scale, mode="bicubic")
        return upsampled + self.forward_body(scale, x - mean)

    def forward_body(self, scale: int, detail: Tensor) -> Tensor:
        """Map the input minus its local mean to the residual over bicubic interpolation."""
        height, width = detail.shape[2:]
        padded = F.pad(_DETAIL_GAIN * detail, [0, -width % 4, 0, -height % 4], mode="replicate")
        features = self.unet(self.conv_in(padded))
        features = torch.cat([F.relu(self.expand[str(scale)](features)), features], 1)
        blocks = self.heads[str(scale)](features)[..., :height, :width] / (2 * _DETAIL_GAIN)
        return F.pixel_shuffle(blocks, scale)

    def get_training_module(self) -> nn.Module:
        return self.to(memory_format=torch.channels_last)

    def get_graphs(self) -> dict[str, Graph]:
        inputs = (torch.zeros(1, 3, 17, 18),)
        return {f"x{s}": Graph(partial(self.forward_body, s), inputs) for s in self.scales}

    def get_inference_spec(self) -> dict[str, Any]:
        return {
            "multiple": 4,
            "overlap": 24,
            "values_per_pixel": 2 * (_HEAD_CHANNELS + 2 * self.width) + 9 * self.scales[-1] ** 2,
            "mean_window": _MEAN_WINDOW,
            "scales": self.scales,
            "colours": 3,
        }
