"""SweepNet: view interpolation within a cell of four corner views, at any position and disparity.

Once for each cell, `GeometryNet` runs from coarse to fine. For each new view, both layers of its
result are splatted to the view, all four corners are warped with each, and a `FusionNet` blends the
eight candidates. Disparity may have either sign, and so may the direction that means "nearer".
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewfill.core.cell import OFFSET_STRIDE, count_pyramid_levels
from viewfill.core.pixels import LUMA_RANGE, RGB_TO_YCBCR
from viewfill.nn.base import Graph, Network
from viewfill.nn.sweepnet.fusion import FusionNet, blend_candidates
from viewfill.nn.sweepnet.geometry import (
    LAYER_FEATURES,
    Geometry,
    GeometryNet,
    build_matching_inputs,
)
from viewfill.nn.sweepnet.objective import SweepNetObjective
from viewfill.nn.sweepnet.projection import project_views
from viewfill.nn.sweepnet.sampling import resize_offsets, upsample_twice

HEADS = {
    "micro": ((8, 16), (1, 2), 8),
    "tiny": ((16, 16), (1, 2), 8),
    "small": ((16, 32), (2, 2), 8),
    "medium": ((32, 48), (2, 2), 16),
}


def pad_to_stride(images: Tensor) -> Tensor:
    height, width = images.shape[-2:]
    padding = [0, -width % OFFSET_STRIDE, 0, -height % OFFSET_STRIDE]
    return F.pad(images, padding, mode="replicate")


def pad_corners(corners: Tensor) -> Tensor:
    """`pad_to_stride` for [N, 4, C, H, W]."""
    return pad_to_stride(corners.flatten(0, 1)).unflatten(0, (-1, 4))


def _get_luma_weights(corners: Tensor) -> Tensor:
    return corners.new_tensor(RGB_TO_YCBCR[0, :3] if corners.shape[2] == 3 else [1])[:, None, None]


def compute_corner_luma(corners: Tensor) -> Tensor:
    """[N, 4, C, H, W] to [N, 4, H, W], without the offset of studio range."""
    return (corners * _get_luma_weights(corners)).sum(2)


def downsample_level(luma: Tensor) -> Tensor:
    """The next pyramid level: the separable filter [1, 3, 3, 1] / 8 at stride 2, then padding."""
    padded = F.pad(luma, [1] * 4, mode="replicate")
    return pad_to_stride(F.avg_pool2d(F.avg_pool2d(F.avg_pool2d(padded, 2, 1), 2, 1), 2))


def initialize_geometry(luma: Tensor, disparity: Tensor | float = 0.0) -> tuple[Tensor, Tensor]:
    """The initial disparity and offsets of the coarsest level, `luma`."""
    count, _, height, width = luma.shape
    offsets = luma.new_zeros(count, 4, 2, height // OFFSET_STRIDE, width // OFFSET_STRIDE)
    return luma.new_zeros(count, 2, height // 2, width // 2) + disparity, offsets


def upsample_geometry(luma: Tensor, disparity: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
    """The initial disparity and offsets of the level `luma`, from those of the coarser one."""
    height, width = luma.shape[2:]
    disparity = 2 * F.interpolate(disparity.detach(), scale_factor=2, mode="bilinear")
    offsets = 2 * resize_offsets(offsets.detach(), 2)
    offsets = offsets[..., : height // OFFSET_STRIDE, : width // OFFSET_STRIDE]
    return disparity[..., : height // 2, : width // 2], offsets


class SweepNet(Network):
    """Corner views and positions within their cell to the views at those positions.

    Args:
        widths, depths: Channels and layers of each of the three levels of the geometry's U-Net.
        heads: Names from `HEADS`. They share the geometry, and trade time for quality.
    """

    task, dataset_name = "densify", "cells"

    def __init__(
        self,
        widths: Sequence[int] = (48, 80, 128),
        depths: Sequence[int] = (6, 4, 6),
        heads: Sequence[str] = ("micro", "tiny"),
    ) -> None:
        super().__init__()
        if len(widths) > 3 or not heads or not set(heads) <= set(HEADS):
            raise ValueError(f"widths has at most 3 entries, and heads are from {list(HEADS)}")
        self.geometry = GeometryNet(widths, depths)
        self.heads = nn.ModuleDict({name: FusionNet(*HEADS[name]) for name in heads})

    def refine_level(
        self, luma: Tensor, disparity: Tensor, offsets: Tensor, baseline: Tensor
    ) -> Geometry:
        """Refine the initial `disparity` and `offsets` of one pyramid level, [N, 4, H, W]."""
        inputs = *build_matching_inputs(luma), disparity, offsets, baseline
        return self.geometry(*inputs, torch.zeros_like(baseline))

    def estimate_geometry(
        self,
        luma: Tensor,
        baseline: Tensor,
        level_count: int | None = None,
        initial_disparity: Tensor | float = 0.0,
        refine_level: Callable[[Tensor, Tensor, Tensor, Tensor], Geometry] | None = None,
    ) -> list[Geometry]:
        """The geometry of corners [N, 4, H, W] at each pyramid level, the coarsest first.

        Each level is padded to a multiple of 8 px. The scalar `initial_disparity` is in px of the
        coarsest level. `refine_level` replaces the method of that name, as for tiled inference.
        """
        pyramid = [pad_to_stride(luma)]
        for _ in range((level_count or count_pyramid_levels(*luma.shape[2:])) - 1):
            pyramid.append(downsample_level(pyramid[-1]))
        disparity, offsets = initialize_geometry(pyramid[-1], initial_disparity)
        levels: list[Geometry] = []
        for corners in reversed(pyramid):
            if levels:
                coarser = levels[-1]
                disparity, offsets = upsample_geometry(corners, coarser.disparity, coarser.offsets)
            refine = refine_level or self.refine_level
            levels.append(refine(corners, disparity, offsets, baseline))
        return levels

    def forward(
        self,
        corners: Tensor,
        positions: Tensor,
        baseline: Tensor | None = None,
        head: str | None = None,
    ) -> Tensor:
        """Make the views [N, T, C, H, W], not clipped.

        Args:
            corners: [N, 4, C, H, W] in 0..1, row-major. C is 1 for luma or 3 for RGB.
            positions: [N, T, 2]: the (x, y) of each view, in 0..1 across the cell.
            baseline: [N, 2]; by default (1, 1). For a row, give its two views twice, the baseline
                (1, 0), and y = 0.5.
            head: One of `heads`; by default the last.
        """
        count, _, _, height, width = corners.shape
        baseline = corners.new_ones(count, 2) if baseline is None else baseline
        geometry = self.estimate_geometry(compute_corner_luma(corners), baseline)[-1]
        views = self.render_views(pad_corners(corners), geometry, positions, baseline, head)
        return views[..., :height, :width]

    def render_views(
        self,
        corners: Tensor,
        geometry: Geometry,
        positions: Tensor,
        baseline: Tensor,
        head: str | None = None,
    ) -> Tensor:
        """`forward`, for the result of `pad_corners` and its finest geometry."""
        count, luma_weights = corners.shape[0], _get_luma_weights(corners)
        images = upsample_twice(corners.flatten(0, 1)).unflatten(0, (count, 4))
        candidates, guidance = project_views(images, geometry, baseline, positions)
        luma = (candidates * luma_weights[..., None]).sum(1)
        weights, residual = self.heads[head or list(self.heads)[-1]](luma, *guidance)
        luma_span = LUMA_RANGE if corners.shape[2] == 3 else 1
        views = blend_candidates(candidates, weights, residual[:, None] / luma_span)
        return views.unflatten(0, (count, -1))

    def get_training_module(self) -> nn.Module:
        return SweepNetObjective(self)

    def get_graphs(self) -> dict[str, Graph]:
        def make_planes(channels: int) -> Tensor:
            return torch.ones(1, channels, 12, 16)

        level = torch.ones(1, 4, 56, 72), make_planes(1), make_planes(2), torch.ones(1, 4, 2, 3, 4)
        view = *map(make_planes, (32, 8, 2 * LAYER_FEATURES, 2, 2, 2, 8)), torch.ones(1, 3)
        graphs = {name: Graph(head, view) for name, head in self.heads.items()}
        return {"geometry": Graph(self.geometry, (*level, *torch.ones(2, 1, 2)))} | graphs

    def get_inference_spec(self) -> dict[str, Any]:
        return {"multiple": 2, "overlap": 8, "values_per_pixel": 200, "heads": list(self.heads)}
