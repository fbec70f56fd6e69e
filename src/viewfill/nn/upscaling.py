"""The FSRCNN architecture without its nonlinear mapping (Fig. 13 of the AFBNet paper)."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewfill.nn.base import Graph, Network, resolve_scale
from viewfill.nn.layers import DETAIL_GAIN, MEAN_WINDOW, PReLU, make_conv, subtract_local_mean


class UpscalingNetwork(Network):
    """Images [N, colours, H, W] in 0..1 to [N, colours, H × scale, W × scale]; see `AFBNet`."""

    task, dataset_name = "upscale", "images"
    receptive_radius: int  # of `map_features`, in px
    guidance_channels = 0  # input channels that follow the image

    def __init__(self, scales: Sequence[int], colours: int, d: int, s: int, lean: bool) -> None:
        super().__init__()
        if not scales or min(scales) < 2 or min(d, s) < 1:
            raise ValueError("scales must be at least 2, and d and s at least 1")
        if colours not in (1, 3) or (lean and colours != 1):
            raise ValueError("colours must be 3 for RGB or 1 for luma, and lean requires 1")
        self.scales, self.colours, self.feature_channels = sorted(scales), colours, d
        self.bias_free_residual, bias = lean, not lean
        self.extract = nn.Sequential(make_conv(colours, d, 5, bias=bias), PReLU())  # Eq. 24
        self.shrink = nn.Sequential(make_conv(d, s, 1, bias=bias), PReLU())  # Eq. 25
        self.expand = nn.Sequential(make_conv(s, d, 1, bias=bias), PReLU())  # Eq. 27
        self.heads = nn.ModuleDict({str(scale): self._build_head(scale) for scale in self.scales})

    def _build_head(self, scale: int) -> nn.Sequential:
        """Eq. 28. No activation separates its two convolutions, so `lean` merges them."""
        channels, shuffle = self.feature_channels, nn.PixelShuffle(scale)
        if not self.bias_free_residual:
            conv = make_conv(channels, channels * scale**2)
            return nn.Sequential(conv, shuffle, make_conv(channels, self.colours))
        conv = make_conv(channels, scale**2, bias=False)
        nn.init.zeros_(conv.weight)
        return nn.Sequential(conv, shuffle)

    def extract_features(self, x: Tensor) -> Tensor:
        return self.shrink(self.extract(x * DETAIL_GAIN if self.bias_free_residual else x))

    def map_features(self, x: Tensor, scale: int, routing_weights: Tensor | None) -> Tensor:
        """Apply the nonlinear mapping of Eq. 26 to [N, s, H, W]."""
        raise NotImplementedError

    def forward(self, x: Tensor, scale: int | Tensor | None = None) -> Tensor:
        """`scale` is one of `scales`, by default the largest; a batch has one scale."""
        scale = resolve_scale(scale, self.scales)
        if not self.bias_free_residual:
            return self.forward_body(scale, x)
        residual = self.forward_body(scale, torch.cat([subtract_local_mean(x[:, :1]), x[:, 1:]], 1))
        return F.interpolate(x[:, :1], scale_factor=scale, mode="bicubic") + residual

    def forward_body(self, scale: int, x: Tensor, routing_weights: Tensor | None = None) -> Tensor:
        """Run the learned layers: `forward` without mean subtraction and bicubic skip."""
        x = self.expand(self.map_features(self.extract_features(x), scale, routing_weights))
        return self.heads[str(scale)](x / DETAIL_GAIN if self.bias_free_residual else x)

    def get_training_module(self) -> nn.Module:
        return self.to(memory_format=torch.channels_last)

    def get_graphs(self) -> dict[str, Graph]:
        inputs = (torch.zeros(1, self.colours + self.guidance_channels, 16, 16),)
        return {f"x{s}": Graph(partial(self.forward_body, s), inputs) for s in self.scales}

    def get_inference_spec(self) -> dict[str, Any]:
        trunk_values = 4 * self.feature_channels + 12 * self.guidance_channels
        head_values = 8 if self.bias_free_residual else 3 * self.feature_channels
        return {
            "overlap": self.receptive_radius + 6,
            "values_per_pixel": trunk_values + self.scales[-1] ** 2 * head_values,
            "mean_window": MEAN_WINDOW if self.bias_free_residual else None,
            "scales": self.scales,
            "colours": self.colours,
            "clues": self.guidance_channels,
        }
