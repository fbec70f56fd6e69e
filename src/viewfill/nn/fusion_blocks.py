"""Prex-Net's up- and down-fusion blocks. Equation and figure numbers are the paper's.

Low-resolution maps have `width` channels. High-resolution maps have `up_width` channels and twice
the height and width.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewfill.nn.layers import make_conv


class Squeeze(nn.Module):
    """φ(p(CAT(·))): a 1×1 convolution over `input_count` feature maps (Eq. 2–3 and 9–10)."""

    def __init__(self, input_count: int, width: int) -> None:
        super().__init__()
        self.conv, self.act = make_conv(input_count * width, width, 1), nn.PReLU()

    def forward(self, feature_maps: list[Tensor]) -> Tensor:
        return self.act(self.conv(torch.cat(feature_maps, 1)))


class Expand(nn.Module):
    """φ(PS₂(q(·))): a 3×3 convolution and a pixel shuffle to high resolution (Eq. 4–5)."""

    def __init__(self, width: int, up_width: int) -> None:
        super().__init__()
        self.conv, self.act = make_conv(width, 4 * up_width), nn.PReLU()

    def forward(self, x: Tensor) -> Tensor:
        return self.act(F.pixel_shuffle(self.conv(x), 2))


class Fuse(nn.Module):
    """φ(g(·)): a convolution of stride 2, back to low resolution."""

    def __init__(self, width: int, up_width: int, kernel_size: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(up_width, width, kernel_size, stride=2, padding=kernel_size // 2 - 1)
        self.act = nn.PReLU()

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.conv(x))


class UpFusion(nn.Module):
    """Fig. 2: `input_count` down-fusion outputs to one high-resolution map."""

    def __init__(self, input_count: int, width: int, up_width: int, kernel_size: int) -> None:
        super().__init__()
        self.squeeze = Squeeze(input_count, width) if input_count > 1 else None
        self.expand = Expand(width, up_width)
        self.fuse = Fuse(width, up_width, kernel_size)
        self.correct = Expand(width, up_width)

    def forward(self, down_outputs: list[Tensor]) -> Tensor:
        u0 = self.squeeze(down_outputs) if self.squeeze else down_outputs[0]  # Eq. 2–3
        u1 = self.expand(u0)  # Eq. 5
        u2 = u0 - self.fuse(u1)  # Eq. 6
        return self.correct(u2) + u1  # Eq. 7–8


class DownFusion(nn.Module):
    """Fig. 3: `input_count` up-fusion outputs to one low-resolution map."""

    def __init__(self, input_count: int, width: int, up_width: int, kernel_size: int) -> None:
        super().__init__()
        self.squeeze = Squeeze(input_count, up_width) if input_count > 1 else None
        self.fuse = Fuse(width, up_width, kernel_size)
        self.expand = Expand(width, up_width)
        self.correct = Fuse(width, up_width, kernel_size)

    def forward(self, up_outputs: list[Tensor]) -> Tensor:
        d0 = self.squeeze(up_outputs) if self.squeeze else up_outputs[0]  # Eq. 9–10
        d1 = self.fuse(d0)  # Eq. 11
        d2 = d0 - self.expand(d1)  # Eq. 12
        return self.correct(d2) + d1  # Eq. 13–14
