"""`multiview`: an upscaler for light fields that also takes features from neighboring views."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from viewfill.core.channel_layout import MULTIVIEW_LAYOUT
from viewfill.nn.layers import DETAIL_GAIN, make_conv
from viewfill.nn.slim import PlainConvSR

_RESIDUAL_CHANNELS = MULTIVIEW_LAYOUT["neighbor_residuals"].stop


class Multiview(PlainConvSR):
    """A view's luma and guidance features, [N, 29, H, W], to [N, 1, H × scale, W × scale].

    `MULTIVIEW_LAYOUT` lists the 28 guidance channels. Those after the residuals only drive gates,
    so constant regions stay constant. The arguments are those of `viewfill.nn.slim.PlainConvSR`.
    """

    dataset_name, guidance_channels = "neighborhoods", MULTIVIEW_LAYOUT.channel_count

    def __init__(
        self,
        scales: Sequence[int] = (2, 3, 4),
        *,
        d: int = 64,
        s: int = 48,
        m: int = 8,
        apart: bool = False,
    ) -> None:
        super().__init__(scales, d=d, s=s, m=m, apart=apart)
        self.errors = make_conv(_RESIDUAL_CHANNELS, d, bias=False)
        self.gates = nn.Sequential(
            make_conv(1 + self.guidance_channels, 32, 1),
            nn.ReLU(),
            make_conv(32, 16),
            nn.ReLU(),
            make_conv(16, 2 * d, 1),
            nn.Sigmoid(),
        )
        self.receptive_radius += 8  # for the filter windows of the guidance features

    def extract_features(self, x: Tensor) -> Tensor:
        signals = x[:, : 1 + _RESIDUAL_CHANNELS] * DETAIL_GAIN
        auxiliary = x[:, 1 + _RESIDUAL_CHANNELS :]
        luma, residuals = signals[:, :1], signals[:, 1:] * 4
        gates = self.gates(torch.cat([signals.abs().sqrt(), auxiliary], 1))
        (luma_gate, residual_gate), (conv, activation) = gates.chunk(2, 1), self.extract
        features = conv(luma) * luma_gate + self.errors(residuals) * residual_gate
        return self.shrink(activation(2 * features))
