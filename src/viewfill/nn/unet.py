"""A plain residual U-Net."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from viewfill.nn.layers import make_conv


class ResidualStack(nn.Module):
    """`depth` layers of x + relu(conv3x3(x))."""

    def __init__(self, channels: int, depth: int, bias: bool) -> None:
        super().__init__()
        self.convs = nn.ModuleList(make_conv(channels, channels, bias=bias) for _ in range(depth))

    def forward(self, x: Tensor) -> Tensor:
        for conv in self.convs:
            x = x + F.relu(conv(x))
        return x


class UNet(nn.Module):
    """[N, widths[0], H, W] to the same shape. H and W are multiples of 2 ** (len(widths) - 1).

    Level k has `depths[k]` 3×3 convolutions of `widths[k]` channels, split around level k + 1.
    """

    def __init__(self, widths: Sequence[int], depths: Sequence[int], bias: bool = True) -> None:
        super().__init__()
        if len(widths) != len(depths) or min(widths, default=0) < 1:
            raise ValueError("widths must be positive and have one entry for each of depths")
        self.encoder = ResidualStack(widths[0], depths[0] // 2, bias)
        self.decoder = ResidualStack(widths[0], depths[0] - depths[0] // 2, bias)
        self.inner = None
        if len(widths) > 1:
            self.down = nn.Conv2d(widths[0], widths[1], 2, stride=2, bias=bias)
            self.inner = UNet(widths[1:], depths[1:], bias)
            self.up = nn.Conv2d(widths[1], widths[0], 1, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        x = self.encoder(x)
        if self.inner is not None:
            x = x + F.interpolate(self.up(self.inner(self.down(x))), scale_factor=2).to(x.dtype)
        return self.decoder(x)
