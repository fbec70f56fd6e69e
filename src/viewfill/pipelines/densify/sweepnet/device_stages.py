"""The stages of SweepNet's pipeline as functions of tensors on one device.

A cell is [2 or 4, H, W, C] in the input's dtype. `encoding` [C, C] maps its pixels to planes, of
which the first is luma. Only tiled geometry synchronizes, so a CUDA graph can capture the rest.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from viewfill.backends.tiling import Tile, plan_tiles
from viewfill.core.cell import CORNER_POSITIONS, OFFSET_STRIDE
from viewfill.core.region import Region
from viewfill.nn.sweepnet import SweepNet, pad_to_stride
from viewfill.nn.sweepnet.fusion import blend_candidates
from viewfill.nn.sweepnet.geometry import Geometry, build_matching_inputs
from viewfill.nn.sweepnet.projection import project_views
from viewfill.nn.sweepnet.sampling import upsample_twice
from viewfill.pipelines.densify.sweepnet.pyramid import (
    SWEEP_MARGIN,
    TILE_SPEC,
    expand_region,
    scale_region,
)

_GEOMETRY_SPEC = replace(TILE_SPEC, values_per_pixel=420)
_FIELD_STRIDES = 2, 2, OFFSET_STRIDE, OFFSET_STRIDE  # px per sample, by field of `Geometry`


def plan_geometry_tiles(size: tuple[int, ...], memory: int) -> list[Tile]:
    """The same tiles for `size` with and without its padding."""
    padded_size = tuple(extent + -extent % OFFSET_STRIDE for extent in size)
    return plan_tiles(padded_size, _GEOMETRY_SPEC, memory)


def crop_geometry(geometry: Geometry, region: Region) -> Geometry:
    """`region`, in px and at multiples of `OFFSET_STRIDE`, of `geometry`. Not a copy."""
    fields = zip(geometry, _FIELD_STRIDES, strict=True)
    return Geometry(*(field[..., *scale_region(region, stride)] for field, stride in fields))


def _mix_channels(channels: Tensor, matrix: Tensor) -> Tensor:
    """[K, ...] and [M, K] to float32 [M, ...]. A matrix product would be rounded to TF32."""
    columns = matrix.T.reshape(*matrix.T.shape, *[1] * (channels.ndim - 1))
    result = columns[0] * channels[0].float()
    for column, channel in zip(columns[1:], channels[1:], strict=True):
        result.addcmul_(column, channel.float())
    return result


def _repeat_corners(corners: Tensor) -> Tensor:
    """[2 or 4, ...] to [1, 4, ...]: the network takes the two views of a row twice."""
    return (corners if len(corners) == len(CORNER_POSITIONS) else torch.cat([corners] * 2))[None]


def _refine_tiles(
    network: SweepNet,
    memory: int,
    luma: Tensor,
    disparity: Tensor,
    offsets: Tensor,
    baseline: Tensor,
) -> Geometry:
    """`SweepNet.refine_level` within `memory` bytes."""
    size = luma.shape[2:]
    if len(tiles := plan_geometry_tiles(size, memory)) == 1:
        return network.refine_level(luma, disparity, offsets, baseline)
    means, result = luma.mean((2, 3), keepdim=True), None
    for tile in tiles:
        blocks, samples = (scale_region(tile.input_region, stride) for stride in (2, OFFSET_STRIDE))
        initial = disparity[..., *blocks], offsets[..., *samples]
        reach = initial[0].abs().max() * baseline[0] / 2 + initial[1].abs().max()
        window = expand_region(tile.input_region, np.array(reach.tolist()) + SWEEP_MARGIN, size)
        inner = Tile(window, tile.input_region).locate_valid_region()
        images, brightness = build_matching_inputs(luma[..., *window], means)
        origin = baseline.new_tensor([[inner[1].start, inner[0].start]])
        brightness = brightness[..., *scale_region(inner, 2)]
        geometry = network.geometry(images, brightness, *initial, baseline, origin)
        result = result or Geometry(
            *(
                field.new_empty(*field.shape[:-2], size[0] // stride, size[1] // stride)
                for field, stride in zip(geometry, _FIELD_STRIDES, strict=True)
            )
        )
        valid = crop_geometry(geometry, tile.locate_valid_region())
        for target, source in zip(crop_geometry(result, tile.valid_region), valid, strict=True):
            target.copy_(source)
    assert result is not None
    return result


def estimate_geometry(
    cell: Tensor,
    encoding: Tensor,
    baseline: Tensor,
    initial_disparity: Tensor,
    *,
    network: SweepNet,
    memory: int,
) -> Geometry:
    """The geometry of `cell` at its finest level, padded to a multiple of 8 px."""
    luma = _repeat_corners(_mix_channels(cell.movedim(-1, 0), encoding[:1])[0].contiguous())
    refine_level = partial(_refine_tiles, network, memory)
    return network.estimate_geometry(luma, baseline, None, initial_disparity, refine_level)[-1]


def upsample_corners(cell: Tensor, encoding: Tensor) -> tuple[Tensor]:
    """The planes [1, 4, C, 2H, 2W] of `cell`, with H and W padded to multiples of 8 px."""
    planes = _mix_channels(cell.movedim(-1, 0), encoding).transpose(0, 1).contiguous()
    return (_repeat_corners(upsample_twice(pad_to_stride(planes))),)


def render_views(
    images: Tensor,
    baseline: Tensor,
    positions: Tensor,
    decoding: Tensor,
    *geometry: Tensor,
    head: torch.nn.Module,
    blocks: Region,
) -> tuple[Tensor]:
    """The region `blocks` of the views at `positions` [T, 2], as float32 [T, H, W, C]."""
    arguments = images, Geometry(*geometry), baseline, positions[None], blocks
    candidates, guidance = project_views(*arguments)
    weights, residual = head(candidates[:, 0], *guidance)
    del guidance
    residuals = F.pad(residual[:, None], [0] * 7 + [candidates.shape[1] - 1])  # only for luma
    planes = blend_candidates(candidates, weights, residuals)
    return (_mix_channels(planes.transpose(0, 1), decoding).movedim(0, -1),)
