"""A full-resolution disparity map from SweepNet's two half-resolution layers.

The layers bound the disparity around each pixel. Of a few candidates derived from them, each pixel
takes the one at which the views best match the central view.
"""

import cv2
import numpy as np

from viewfill.core.cell import OFFSET_STRIDE, get_bilinear_weights
from viewfill.core.matching import apply_box_filter, compute_exposure_gain, make_region_grid
from viewfill.core.options import RuntimeOptions
from viewfill.core.pixels import LUMA_OFFSET, compute_luma, count_color_channels, to_float
from viewfill.core.threads import get_worker_count_for_memory, map_threads
from viewfill.geometry.flow import warp_plane
from viewfill.pipelines.densify.sweepnet.pyramid import CellGeometry, resize_planes
from viewfill.pipelines.disparity import smoothing

_MAX_VIEWS_PER_ROW = 5
_MAX_VIEWS_PER_GRID_AXIS = 3  # 5 take three times as long, and are no more accurate
_SEARCH_SIZES = 5, 13  # px: windows whose extreme disparities are candidates too
_NOISE_FLOOR = 0.004
_FILTER_RADIUS = 2
_FILTER_EPSILON = 1e-3
_STRIP_HEIGHT = 128  # a multiple of OFFSET_STRIDE, as is the margin
_STRIP_MARGIN = 16


def _apply_guided_filter(plane: np.ndarray, guide: np.ndarray) -> np.ndarray:
    """Smooth `plane` but not across the edges of `guide` (He, Sun and Tang, 2010)."""
    mean, guide_mean, product, square = (
        apply_box_filter(term, _FILTER_RADIUS) for term in (plane, guide, plane * guide, guide**2)
    )
    slope = (product - mean * guide_mean) / (square - guide_mean**2 + _FILTER_EPSILON)
    intercept = apply_box_filter(mean - slope * guide_mean, _FILTER_RADIUS)
    return apply_box_filter(slope, _FILTER_RADIUS) * guide + intercept


def _list_candidates(maximum: np.ndarray, minimum: np.ndarray) -> np.ndarray:
    candidates = [(maximum + minimum) / 2, maximum, minimum]
    for size in _SEARCH_SIZES:
        kernel = np.ones((size, size), np.uint8)
        candidates += [cv2.dilate(maximum, kernel), cv2.erode(minimum, kernel)]
    return np.stack(candidates)


def _sample_view_positions(rows: int, columns: int) -> dict[tuple[int, int], np.ndarray]:
    """Evenly spaced views other than the central one, each with its (x, y) in 0..1."""
    max_count = _MAX_VIEWS_PER_ROW if rows == 1 else _MAX_VIEWS_PER_GRID_AXIS
    indices = [np.linspace(0, n - 1, min(n, max_count)).round() for n in (rows, columns)]
    return {
        (int(row), int(column)): np.array(
            [column / (columns - 1), row / max(1, rows - 1)], np.float32
        )
        for row in indices[0]
        for column in indices[1]
        if (2 * row + 1, 2 * column + 1) != (rows, columns)
    }


def _compute_cost(
    disparity: np.ndarray,
    reference: np.ndarray,
    lumas: list[np.ndarray],
    origins: list[np.ndarray],
    steps: list[list[float]],
) -> np.ndarray:
    """The log of the mean error, [h, w], of the half of `lumas` that best matches `reference`.

    A view is sampled at its origin, [2 (x, y), h, w], plus `disparity` times its (x, y) step.
    """
    errors = np.empty((len(lumas), *reference.shape), np.float32)
    for error, luma, origin, step in zip(errors, lumas, origins, steps, strict=True):
        x, y = (cv2.scaleAdd(disparity, step[axis], origin[axis]) for axis in (0, 1))
        cv2.absdiff(warp_plane(luma, x, y), reference, error)
    by_pixel, count = cv2.transpose(errors.reshape(len(lumas), -1)), len(lumas) // 2
    by_pixel.sort()  # the worse half of the views may be occluded
    means = np.einsum("pk->p", by_pixel[:, :count]) / count
    return np.log(means + _NOISE_FLOOR).reshape(reference.shape)


def refine_disparity(
    views: np.ndarray,
    center: np.ndarray,
    geometry: CellGeometry,
    baseline: np.ndarray,
    options: RuntimeOptions,
) -> tuple[np.ndarray, float]:
    """Return the disparity [H, W] of `center` in px across the cell, and the mean matching cost.

    Args:
        views: [rows, columns, H, W, C] in canonical order. Their corners are the cell.
        center: [H, W, C].
        geometry: Of the cell.
        baseline: The (x, y) displacement across the cell per unit of disparity.
        options: The thread count and the memory limit.
    """
    height, width = center.shape[:2]
    reference = compute_luma(center) - np.float32(LUMA_OFFSET)
    reference *= (gain := compute_exposure_gain(reference))
    positions = _sample_view_positions(*views.shape[:2])
    lumas = [compute_luma(views[index]) - np.float32(LUMA_OFFSET) for index in positions]
    for luma in lumas:  # exposures differ
        luma *= reference.mean() / max(luma.mean(), 1e-6)

    def select_strip(top: int) -> tuple[np.ndarray, float]:
        start, stop = max(0, top - _STRIP_MARGIN), top + _STRIP_HEIGHT + _STRIP_MARGIN
        guide = reference[start:stop]
        layers, offsets = (
            resize_planes(planes[..., start // n : stop // n, :], n)[..., : len(guide), :width]
            for planes, n in ((geometry.disparity, 2), (geometry.offsets, OFFSET_STRIDE))
        )
        candidates = _list_candidates(*layers)
        pixel_grid = np.stack(cv2.split(make_region_grid((height, width), np.s_[start:stop, :])))
        origins = [
            pixel_grid + np.einsum("k,kahw->ahw", np.subtract(weights, 0.25, dtype="f4"), offsets)
            for weights in (get_bilinear_weights(*position) for position in positions.values())
        ]
        steps = [((position - 0.5) * baseline).tolist() for position in positions.values()]
        costs = np.stack([_compute_cost(c, guide, lumas, origins, steps) for c in candidates])
        best = np.argmin([_apply_guided_filter(cost, guide) for cost in costs], axis=0)
        disparity = cv2.medianBlur(np.take_along_axis(candidates, best[None], 0)[0], 3)
        return disparity[top - start :][:_STRIP_HEIGHT], float(costs.min(0).mean())

    def smooth_strip(top: int) -> np.ndarray:
        start, stop = max(0, top - smoothing.RADIUS), top + _STRIP_HEIGHT + smoothing.RADIUS
        color = to_float(center[start:stop, :, : count_color_channels(center.shape[-1])]) * gain
        smoothed = smoothing.smooth_disparity(selected[start:stop], np.ascontiguousarray(color))
        return smoothed[top - start :][:_STRIP_HEIGHT]

    strip_bytes = (_STRIP_HEIGHT + 2 * _STRIP_MARGIN) * width * 4 * (4 * len(lumas) + 50)
    workers = get_worker_count_for_memory(options.threads, options.memory, strip_bytes)
    tops = range(0, height, _STRIP_HEIGHT)
    strips, strip_costs = zip(*map_threads(select_strip, tops, workers), strict=True)
    selected = np.concatenate(strips)
    return np.concatenate(map_threads(smooth_strip, tops, workers)), float(np.mean(strip_costs))
