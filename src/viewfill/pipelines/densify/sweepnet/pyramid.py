"""A cell's geometry, from SweepNet's geometry graph run coarse to fine and tile by tile."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from viewfill.backends.sessions import InferenceSession
from viewfill.backends.tiling import plan_tiles
from viewfill.core.cell import CORNER_POSITIONS, OFFSET_STRIDE, count_pyramid_levels
from viewfill.core.region import Region
from viewfill.models.registry import InferenceSpec

TILE_SPEC = InferenceSpec(multiple=OFFSET_STRIDE, overlap=24, values_per_pixel=350)
_MAX_TILE_BYTES = 320 * 10**6
SWEEP_MARGIN = 16  # px beyond the initial displacement that the sweep and its filters read
_BINOMIAL = np.array([1, 3, 3, 1], np.float32) / 8


@dataclass(frozen=True)
class CellGeometry:
    """The fields of `viewfill.nn.sweepnet.Geometry` for one cell, as float32 arrays."""

    disparity: np.ndarray  # [2, H/2, W/2]
    features: np.ndarray  # [16, H/2, W/2]
    offsets: np.ndarray  # [4, 2, H/8, W/8]
    coma: np.ndarray  # [2, H/8, W/8]

    @cached_property
    def max_disparity(self) -> float:
        return float(max(self.disparity.max(), -self.disparity.min()))


def scale_region(region: Region, stride: int) -> Region:
    """`region` in a map that has one sample for each `stride` px."""
    rows, columns = (slice(span.start // stride, span.stop // stride) for span in region)
    return rows, columns


def expand_region(region: Region, margins: np.ndarray, size: tuple[int, ...]) -> Region:
    """`region` with (x, y) `margins`, widened to multiples of `OFFSET_STRIDE`, within `size`."""
    rows, columns = (
        slice(
            max(0, math.floor((span.start - margin) / OFFSET_STRIDE) * OFFSET_STRIDE),
            min(extent, math.ceil((span.stop + margin) / OFFSET_STRIDE) * OFFSET_STRIDE),
        )
        for span, margin, extent in zip(region, margins[::-1], size, strict=True)
    )
    return rows, columns


def resize_planes(planes: np.ndarray, factor: int) -> np.ndarray:
    """Upsample [..., h, w] bilinearly by `factor`."""
    flat = planes.reshape(-1, *planes.shape[-2:])
    resized = np.stack([cv2.resize(plane, None, fx=factor, fy=factor) for plane in flat])
    return resized.reshape(*planes.shape[:-2], *resized.shape[1:])


def upsample_twice(image: np.ndarray) -> np.ndarray:
    """Lanczos-4 upsampling of [H, W] or [H, W, C], after which bilinear sampling is accurate."""
    return cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_LANCZOS4)


def _pad_to_stride(planes: np.ndarray) -> np.ndarray:
    return np.pad(planes, [(0, 0), *((0, -n % OFFSET_STRIDE) for n in planes.shape[1:])], "edge")


def _downsample_twice(plane: np.ndarray) -> np.ndarray:
    filtered = cv2.sepFilter2D(
        plane, -1, _BINOMIAL, _BINOMIAL, anchor=(1, 1), borderType=cv2.BORDER_REPLICATE
    )
    return filtered[::2, ::2]


def _build_matching_images(window: np.ndarray) -> np.ndarray:
    """Zero-mean luma [2 or 4, H, W] to the high-passed [4, 2H, 2W] that the sweep samples."""

    def sum_box(plane: np.ndarray) -> np.ndarray:
        return cv2.boxFilter(plane, -1, (7, 7), normalize=False, borderType=cv2.BORDER_CONSTANT)

    weight = 0.7 / sum_box(np.ones_like(window[0]))
    images = [upsample_twice(plane - weight * sum_box(plane)) for plane in window]
    return np.stack(images * (len(CORNER_POSITIONS) // len(images)))


def _refine_level(
    session: InferenceSession,
    luma: np.ndarray,
    disparity: np.ndarray,
    offsets: np.ndarray,
    baseline: np.ndarray,
    memory: int,
) -> CellGeometry:
    size = luma.shape[1:]
    luma -= luma.mean((1, 2), np.float64, keepdims=True)
    brightness = cv2.resize(luma.mean(0), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    strides = 2, 2, OFFSET_STRIDE, OFFSET_STRIDE
    results: list[np.ndarray] = []
    for tile in plan_tiles(size, TILE_SPEC, min(memory, _MAX_TILE_BYTES)):
        blocks, samples = (scale_region(tile.input_region, stride) for stride in (2, OFFSET_STRIDE))
        initial = disparity[:, *blocks], offsets[..., *samples]
        reach = np.abs(initial[0]).max() * baseline / 2 + np.abs(initial[1]).max()
        window = expand_region(tile.input_region, reach + SWEEP_MARGIN, size)
        starts = [tile.input_region[axis].start - window[axis].start for axis in (1, 0)]
        origin = np.array(starts, np.float32)
        images = _build_matching_images(luma[:, *window])
        inputs = images, brightness[None, *blocks], *initial, baseline, origin
        outputs = session(*(array[None] for array in inputs))
        results = results or [
            np.empty((*output.shape[1:-2], size[0] // stride, size[1] // stride), np.float32)
            for output, stride in zip(outputs, strides, strict=True)
        ]
        for result, output, stride in zip(results, outputs, strides, strict=True):
            valid = output[0, ..., *scale_region(tile.locate_valid_region(), stride)]
            result[..., *scale_region(tile.valid_region, stride)] = valid
    return CellGeometry(*results)


def get_initial_disparity(median: float, size: tuple[int, ...]) -> int:
    """`median` in whole px of the coarsest pyramid level of views of `size`."""
    return math.trunc(median / (1 << count_pyramid_levels(*size) - 1))


def estimate_cell_geometry(
    session: InferenceSession,
    luma: list[np.ndarray],
    baseline: np.ndarray,
    median: float,
    memory: int,
) -> CellGeometry:
    """The geometry of two or four corners, each [H, W], padded to a multiple of 8 px.

    The search starts at the `median` disparity, since the coarsest levels may lack texture.
    """
    pyramid = [_pad_to_stride(np.stack(luma))]
    for _ in range(count_pyramid_levels(*luma[0].shape) - 1):
        pyramid.append(_pad_to_stride(np.stack([_downsample_twice(p) for p in pyramid[-1]])))
    height, width = pyramid[-1].shape[1:]
    initial = get_initial_disparity(median, luma[0].shape)
    disparity = np.full((2, height // 2, width // 2), initial, np.float32)
    shape = len(CORNER_POSITIONS), 2, height // OFFSET_STRIDE, width // OFFSET_STRIDE
    offsets = np.zeros(shape, np.float32)
    while True:
        geometry = _refine_level(session, pyramid.pop(), disparity, offsets, baseline, memory)
        if not pyramid:
            return geometry
        whole = slice(0, pyramid[-1].shape[1]), slice(0, pyramid[-1].shape[2])
        disparity = 2 * resize_planes(geometry.disparity, 2)[:, *scale_region(whole, 2)]
        offsets = 2 * resize_planes(geometry.offsets, 2)[..., *scale_region(whole, OFFSET_STRIDE)]
