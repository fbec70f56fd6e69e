"""Depth strength: moving the views of one row closer together or farther apart."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from viewfill.core.grid import compute_view_positions
from viewfill.core.light_field import LightField
from viewfill.core.matching import compute_optical_flow, create_thumbnail, make_region_grid
from viewfill.core.pixels import from_float, to_float
from viewfill.geometry.registration import compute_valid_area, crop_to_valid_area

_FLOW_SIZE = 640


def scale_baseline(light_field: LightField, factor: float, view_count: int) -> LightField:
    """Return one row of `view_count` views that spans `factor` times the middle row's baseline.

    Each is the nearest view, warped by its disparity, and all are cropped to the area that they
    cover. The leftmost view must be first.
    """
    row = light_field.views[(light_field.grid[0] - 1) // 2]
    center, size = (len(row) - 1) / 2, (light_field.width, light_field.height)
    positions = center + (compute_view_positions(len(row), view_count) - center) * factor

    @cache
    def estimate_disparity(index: int) -> np.ndarray:
        """The horizontal motion of a view's pixels in px per view step, float32 [H, W]."""
        step = max(1, int(center)) * (1 if index < center else -1)
        first, second = (create_thumbnail(row[i], _FLOW_SIZE) for i in (index, index + step))
        flow = cv2.medianBlur(compute_optical_flow(first, second, fine=False)[..., 0], 5)
        return cv2.resize(flow, size) * (size[0] / first.shape[1] / step)

    views, borders = np.empty((1, view_count, *row.shape[1:]), row.dtype), np.zeros((2, 2))
    for view, position in zip(views[0], positions.tolist(), strict=True):
        index = min(max(round(position), 0), len(row) - 1)
        if position == index:
            view[:] = row[index]
            continue
        shifts = estimate_disparity(index) * (position - index)
        view[:] = _warp_rows(row[index], shifts, moves_right=position > index)
        uncovered = np.percentile([shifts[:, 0], -shifts[:, -1]], 95, axis=1)
        borders[:, 0] = np.maximum(borders[:, 0], uncovered)
    metadata = replace(light_field.metadata, valid_area=compute_valid_area(borders, np.array(size)))
    return crop_to_valid_area(LightField(views, metadata))


def _warp_rows(view: np.ndarray, shifts: np.ndarray, *, moves_right: bool) -> np.ndarray:
    """Move each pixel right by `shifts` [H, W], stretching the view across disocclusions.

    Where pixels overlap, the nearer is kept: if the viewpoint `moves_right`, the right one.
    """
    grid, columns = make_region_grid(view.shape), np.arange(view.shape[1])
    targets = columns + shifts
    if moves_right:
        targets = np.minimum.accumulate(targets[:, ::-1], axis=1)[:, ::-1]
    else:
        targets = np.maximum.accumulate(targets, axis=1)
    grid[..., 0] = [np.interp(columns, target, columns) for target in targets]
    warped = cv2.remap(to_float(view), grid, None, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)
    return from_float(warped.reshape(view.shape), view.dtype)
