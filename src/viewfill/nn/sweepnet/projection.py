"""Projection of a cell's geometry to new views, which gives eight candidates for each pixel.

This is the differentiable reference of the OpenCV implementation that the CPU pipeline uses.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from viewfill.core.cell import (
    MIN_CORNER_PRIOR,
    OFFSET_STRIDE,
    OUTSIDE_PRIOR,
    get_bilinear_weights,
    get_coma_weights,
)
from viewfill.core.region import FULL_REGION, Region
from viewfill.nn.sweepnet.geometry import Geometry
from viewfill.nn.sweepnet.sampling import (
    get_block_centers,
    get_corner_steps,
    resize_offsets,
    warp_blocks,
)

_EMPTY = -1e4  # marks a block that no splat reached


class ViewGuidance(NamedTuple):
    """What `FusionNet` is told of M views, besides their candidates."""

    prior: Tensor  # [M, 8, h, w]: the positive weight of each (corner, layer)
    features: Tensor  # [M, 16, h, w]: those of the two layers
    disparity: Tensor  # [M, 2, h, w]
    holes: Tensor  # [M, 2, h, w]: 1 where no splat of a layer arrived
    mismatch: Tensor  # [M, 2, h, w]: the sampled disparity less the splatted one
    phasors: Tensor  # [M, 8, h, w]: sin and cos of 2π × (x, y) × the shift of corners 0 and 3
    viewpoint: Tensor  # [M, 3]: the position (x, y), and the vertical baseline


@torch.no_grad()
def splat_layers(disparity: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
    """Forward-warp the layers [N, 2, h, w] by `steps` [N, T, 2]; the more extreme disparity wins.

    Returns the disparity of each view and its hole mask, both [N, T, 2, h, w].
    """
    count, _, height, width = disparity.shape
    sign = 1 - 2 * torch.arange(2, device=disparity.device)[:, None, None]
    shifts = disparity[:, None, ..., None] * steps[:, :, None, None, None]
    x, y = ((get_block_centers(disparity) - 1 + shifts) / 2).round().long().unbind(-1)
    index = (y.clamp(0, height - 1) * width + x.clamp(0, width - 1)).flatten(3)
    signed = disparity * sign
    values = signed[:, None].expand(-1, steps.shape[1], -1, -1, -1).flatten(3)
    splatted = torch.full_like(values, _EMPTY).scatter_reduce(3, index, values, "amax")
    splatted = splatted.reshape(count, -1, height, width)
    splatted = -F.max_pool2d(-F.max_pool2d(splatted, 3, 1, 1), 3, 1, 1)  # closes one-block cracks
    splatted = splatted.reshape(count, -1, 2, height, width)
    fallback = F.interpolate(F.max_pool2d(F.max_pool2d(signed, 4), 5, 1, 2), scale_factor=4)
    holes = splatted == _EMPTY
    return torch.where(holes, fallback[:, None], splatted) * sign, holes


def _sample_layers(geometry: Geometry, points: Tensor) -> Tensor:
    """Disparity, then features, of each layer at `points` [N, T, 2, h, w, 2] in -1..1."""
    count, view_count, _, height, width, _ = points.shape
    features = geometry.features.reshape(count, 2, -1, *geometry.features.shape[2:])
    layers = F.grid_sample(
        torch.cat([geometry.disparity[:, :, None], features], 2).flatten(0, 1),
        points.transpose(1, 2).reshape(2 * count, -1, width, 2),
        padding_mode="border",
        align_corners=False,
    )
    return layers.reshape(count, 2, -1, view_count, height, width).permute(0, 3, 1, 2, 4, 5)


def project_views(
    images: Tensor,
    geometry: Geometry,
    baseline: Tensor,
    positions: Tensor,
    blocks: Region = FULL_REGION,
) -> tuple[Tensor, ViewGuidance]:
    """Warp `images` [N, 4, C, 2H, 2W], from `upsample_twice`, to `positions` [N, T, 2].

    Returns the candidates [N × T, C, 32, h, w], ordered (corner, layer, pixel of the block), and
    their guidance. Both cover only the region `blocks` of the h × w blocks.
    """
    centers = get_block_centers(geometry.disparity)
    half_size = (centers[-1, -1] + 1) / 2
    view_steps = (positions - 0.5) * baseline[:, None]
    splatted, holes = (x[..., *blocks] for x in splat_layers(geometry.disparity, view_steps))
    centers = centers[blocks]
    points = centers - splatted[..., None] * view_steps[:, :, None, None, None]
    layers = _sample_layers(geometry, points / half_size - 1)
    mismatch = layers[:, :, :, 0] - splatted
    disparity = splatted + mismatch.clamp(-1, 1)

    weights = torch.stack(get_bilinear_weights(*positions.unbind(-1)), -1)
    coma_weights = torch.stack(get_coma_weights(*positions.unbind(-1)), -1)
    offsets = resize_offsets(geometry.offsets, OFFSET_STRIDE // 2)
    coma = F.interpolate(geometry.coma, scale_factor=OFFSET_STRIDE // 2, mode="bilinear")
    offsets, coma = offsets[..., *blocks], coma[..., *blocks]
    view_offsets = (weights[..., None, None, None] * offsets[:, None]).sum(2)
    view_offsets = view_offsets + coma_weights[..., None, None] * coma[:, None]
    offsets = (offsets[:, :, None] - view_offsets[:, None]).permute(0, 1, 2, 4, 5, 3)
    steps = get_corner_steps(baseline)[:, :, None] - view_steps[:, None]
    candidates = warp_blocks(images, centers + offsets, disparity, steps)
    candidates = candidates.permute(0, 3, 2, 1, 4, 5, 6, 7).flatten(3, 5).flatten(0, 1)

    shifts = (
        offsets[:, :, :, None] + disparity[:, None, ..., None] * steps[:, :, :, None, None, None]
    )
    shifts = shifts.detach().transpose(1, 2)  # [N, T, corner, layer, h, w, 2]
    is_outside = ((centers + shifts - half_size).abs() > half_size).any(-1)
    prior = (weights + MIN_CORNER_PRIOR)[..., None, None, None]
    angles = 2 * torch.pi * shifts[:, :, ::3].mean(3).permute(0, 1, 5, 2, 3, 4).flatten(2, 3)
    guidance = (
        torch.where(is_outside, prior * OUTSIDE_PRIOR, prior).flatten(2, 3),
        layers[:, :, :, 1:].flatten(2, 3),
        disparity.detach(),
        holes.float(),
        mismatch.detach(),
        torch.cat([angles.sin(), angles.cos()], 2),
        torch.cat([positions, baseline[:, None, 1:].expand(-1, positions.shape[1], -1)], 2),
    )
    return candidates, ViewGuidance(*(planes.flatten(0, 1) for planes in guidance))
