"""Prex-Net: four corner views to a 7×7 light field. Equation numbers are the paper's."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewfill.core.grid import DEFAULT_GRID, DEFAULT_GRID_SIZE, compute_blend_weights
from viewfill.nn.base import Graph, Network, copy_with_shared_weights
from viewfill.nn.folded import fold_fusion_blocks
from viewfill.nn.fusion_blocks import DownFusion, UpFusion
from viewfill.nn.layers import DETAIL_GAIN, MEAN_WINDOW, make_conv, subtract_local_mean
from viewfill.nn.winograd import WINOGRAD_ROWS, run_with_winograd

_VIEW_COUNT = DEFAULT_GRID_SIZE**2


class Stem3d(nn.Module):
    """Section 3.2: 3D convolutions over the stacked corner views; the last spans the stack."""

    def __init__(self, in_channels: int, widths: Sequence[int], out_channels: int) -> None:
        super().__init__()
        channels = [in_channels, *widths]
        self.convs = nn.ModuleList(nn.Conv3d(a, b, 3, padding=1) for a, b in pairwise(channels))
        self.convs.append(nn.Conv3d(channels[-1], out_channels, (4, 3, 3), padding=(0, 1, 1)))

    def forward(self, x: Tensor) -> Tensor:
        x = x.unflatten(1, (4, -1)).transpose(1, 2)
        for index, conv in enumerate(self.convs):
            x = F.relu(conv(x)) if index else F.leaky_relu(conv(x))
        return x.squeeze(2)


def _build_2d_stem(channels_per_view: int, widths: Sequence[int]) -> nn.Sequential:
    """The corner views are input channels. The first kernel is 5×5, to span their disparity."""
    stem = nn.Sequential(make_conv(4 * channels_per_view, widths[0], 5), nn.PReLU())
    for in_channels, out_channels in pairwise(widths):
        stem.extend([make_conv(in_channels, out_channels), nn.PReLU()])
    return stem


def _normalize_local_contrast(x: Tensor) -> Tensor:
    """Divide [N, C, H, W] by its RMS over 5×5 px, with a floor at the level of faint noise."""
    power = F.avg_pool2d(x.square().mean(1, keepdim=True), 5, 1, 2, count_include_pad=False)
    return x * (power + 0.02).rsqrt()


class GatedFilterBank(nn.Module):
    """Linear 5×5 filters of `x`, each multiplied per pixel by a gate computed from `features`."""

    def __init__(self, in_channels: int, feature_channels: int, filter_count: int) -> None:
        super().__init__()
        self.filters = make_conv(in_channels, filter_count, 5, bias=False)
        self.gates = make_conv(feature_channels, filter_count, 1)

    def forward(self, x: Tensor, features: Tensor) -> Tensor:
        return self.filters(2 * x) * self.gates(features).sigmoid()


class PrexNet(Network):
    """Luma corner views [N, 4, H, W] in 0..1, row-major, to all views [N, 49, H, W].

    The defaults are the paper's network.

    Args:
        groups: Number of up- and down-fusion pairs (Table 2).
        kernel: Kernel size of the fusion convolutions: 4, 6 or 8 (Table 4).
        width: Channels of the low-resolution feature maps.
        up_width: Channels of the high-resolution feature maps; `width` by default.
        stem: `"2d"` replaces the 3D convolutions with much cheaper 2D ones.
        stem_widths: Channels of the stem's hidden layers.
        skip: Predict the residual over the corners' bilinear blend, from the corners minus their
            local mean. Absolute brightness then bypasses the network.
        stride: Pixel-unshuffle the input by this factor.
        gates: Requires `skip`. The fusion blocks take contrast-normalized input, and their output
            gates this many linear filters of the corners before Eq. 15. The blocks then only
            select a disparity, and need not carry the texture.
    """

    task, dataset_name = "densify", "views"
    blend_weights: Tensor

    def __init__(
        self,
        groups: int = 12,
        kernel: int = 6,
        *,
        width: int = 49,
        up_width: int | None = None,
        stem: Literal["3d", "2d"] = "3d",
        stem_widths: Sequence[int] = (256, 128, 64),
        skip: bool = False,
        stride: int = 1,
        gates: int = 0,
    ) -> None:
        super().__init__()
        up_width = width if up_width is None else up_width
        if kernel not in (4, 6, 8):
            raise ValueError(f"kernel must be 4, 6 or 8, not {kernel}")
        if stem not in ("3d", "2d"):
            raise ValueError(f"stem must be '3d' or '2d', not {stem!r}")
        if not stem_widths or min(groups, width, up_width, stride, *stem_widths) < 1:
            raise ValueError("groups, stride and every width must be at least 1")
        if gates and not skip:
            raise ValueError(f"gates={gates} requires skip")
        self.skip, self.stride = skip, stride
        phases, is_3d = stride * stride, stem == "3d"
        self.stem: nn.Module = (
            Stem3d(phases, stem_widths, width) if is_3d else _build_2d_stem(phases, stem_widths)
        )
        stem_channels, sizes = width if is_3d else stem_widths[-1], (width, up_width, kernel)
        self.refine = nn.Sequential(make_conv(stem_channels, width), nn.PReLU())
        self.ups = nn.ModuleList(UpFusion(index, *sizes) for index in range(groups))
        self.downs = nn.ModuleList(DownFusion(index + 1, *sizes) for index in range(groups))
        self.bank = GatedFilterBank(4 * phases, groups * width, gates) if gates else None
        self.output = make_conv(gates or groups * width, _VIEW_COUNT * phases, bias=not gates)
        blend_weights = torch.from_numpy(compute_blend_weights((2, 2), DEFAULT_GRID))
        self.register_buffer("blend_weights", blend_weights[:, :, None, None], persistent=False)
        if skip:  # the initial output is the bilinear blend
            for module in self.modules():
                if isinstance(module, nn.Conv2d | nn.Conv3d) and module.bias is not None:
                    nn.init.zeros_(module.bias)
            nn.init.zeros_(self.output.weight)
        self._supports_winograd = is_3d and kernel < 8 and stride == 1 and not gates
        stem_values = (4 if is_3d else 1) * max(map(sum, pairwise([0, *stem_widths])))
        fusion_values = (groups + 3) * (4 * up_width + width) + 2 * gates
        self._values_per_pixel = max(stem_values, fusion_values) // phases + 4 * _VIEW_COUNT

    def forward(self, corners: Tensor) -> Tensor:
        height, width = corners.shape[2:]
        x = F.pad(corners, [0, -width % self.stride, 0, -height % self.stride], mode="replicate")
        if not self.skip:
            return self.forward_body(x)[..., :height, :width]
        residual = self.forward_body(subtract_local_mean(x))
        with torch.autocast(corners.device.type, enabled=False):
            return F.conv2d(corners, self.blend_weights) + residual[..., :height, :width]

    def forward_body(self, x: Tensor) -> Tensor:
        """Run the learned layers: `forward` without padding, mean subtraction and skip."""
        x = x.mul(DETAIL_GAIN) if self.skip else x
        x = F.pixel_unshuffle(x, self.stride) if self.stride > 1 else x
        stem_output = self.refine(self.stem(_normalize_local_contrast(x) if self.bank else x))
        up_outputs: list[Tensor] = []
        down_outputs: list[Tensor] = []
        for up, down in zip(self.ups, self.downs, strict=True):
            up_outputs.append(up(down_outputs or [stem_output]))
            down_outputs.append(down(up_outputs))
        features = torch.cat(down_outputs, 1)
        views = self.output(self.bank(x, features) if self.bank else features)  # Eq. 15
        views = views.div(DETAIL_GAIN) if self.skip else views
        return F.pixel_shuffle(views, self.stride) if self.stride > 1 else views

    def load_pretrained(self, source: Network) -> None:
        if isinstance(source, PrexNet) and source.skip != self.skip:  # the shapes would match
            raise RuntimeError(f"skip is {source.skip} in the source, and {self.skip} here")
        super().load_pretrained(source)

    def get_training_module(self) -> PrexNet:
        """Return the faster form of `viewfill.nn.folded`, which shares these parameters."""
        folded = copy_with_shared_weights(self)
        fold_fusion_blocks(folded.ups, folded.downs)
        return folded

    def get_graphs(self) -> dict[str, Graph]:
        body = self.get_training_module().forward_body
        inputs = (torch.zeros(1, 4, 8 * self.stride, 8 * self.stride),)
        graphs = {"body": Graph(body, inputs)}
        if self._supports_winograd:
            graphs["body-rows"] = Graph(partial(run_with_winograd, body), inputs)
        return graphs

    def get_inference_spec(self) -> dict[str, Any]:
        return {
            "multiple": self.stride,
            "overlap": 8 + 8 * self.stride,
            "values_per_pixel": self._values_per_pixel,
            "mean_window": MEAN_WINDOW if self.skip else None,
            "rows": WINOGRAD_ROWS if self._supports_winograd else None,
        }
