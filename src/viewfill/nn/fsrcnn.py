"""FSRCNN (Dong, Loy and Tang 2016) with sub-pixel upsampling, the baseline of the AFBNet paper."""

from collections.abc import Sequence

from torch import Tensor, nn

from viewfill.nn.layers import make_conv
from viewfill.nn.upscaling import UpscalingNetwork


class FSRCNN(UpscalingNetwork):
    """`AFBNet` with `m` plain 3×3 convolutions instead of its blocks, and the same arguments."""

    def __init__(
        self,
        scales: Sequence[int] = (4,),
        *,
        colours: int = 3,
        d: int = 56,
        s: int = 12,
        m: int = 4,
        lean: bool = False,
    ) -> None:
        super().__init__(scales, colours, d, s, lean)
        self.receptive_radius = m
        layers = [nn.Sequential(make_conv(s, s, bias=not lean), nn.PReLU()) for _ in range(m)]
        self.layers = nn.Sequential(*layers)

    def map_features(self, x: Tensor, scale: int, routing_weights: Tensor | None) -> Tensor:
        return self.layers(x)
