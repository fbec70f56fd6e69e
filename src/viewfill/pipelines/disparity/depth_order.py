"""Whether the higher or the lower disparity is nearer, from occlusions."""

import math

import cv2
import numpy as np

from viewfill.core.matching import convert_to_grayscale, make_region_grid
from viewfill.geometry.flow import backward_warp

_MIN_OVERLAP = 1.0  # px of relative displacement at which one point occludes another
_PRIOR_ERROR = 0.02  # gray levels for each pixel of a view; it damps the score of a few pixels


def measure_occlusion_order(views: np.ndarray, center: np.ndarray, disparity: np.ndarray) -> float:
    """Positive if points of a higher disparity occlude those of a lower one; a log ratio.

    Where two points of the central view move to one pixel of an outer view, that pixel matches the
    nearer point only.

    Args:
        views: [rows, columns, H, W, C] in canonical order.
        center: The central view, [H, W, C].
        disparity: Of that view, [H, W] in px per view step.
    """
    last_index, (height, width) = np.subtract(views.shape[:2], 1), disparity.shape
    corners = list(np.ndindex(*np.minimum(views.shape[:2], 2)))
    images = np.stack([center, *(views[*corner * last_index] for corner in corners)])
    reference, *others = convert_to_grayscale(images).astype(np.float32)
    sums, counts = np.zeros(2), np.zeros(2)
    for corner, view in zip(corners, others, strict=True):
        step_y, step_x = (np.subtract(corner, 0.5) * last_index).tolist()
        grid = make_region_grid(disparity.shape) + cv2.merge(
            [disparity * step_x, disparity * step_y]
        )
        error = backward_warp(view, grid)[..., 0] - reference
        error = np.abs(error - np.median(error[::4, ::4]))
        x, y = np.moveaxis(np.rint(grid).astype(np.int32), -1, 0)
        is_inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        targets, error = (y * width + x)[is_inside], error[is_inside]
        for index, sign in enumerate((1, -1)):
            inverse_depth = disparity[is_inside] * (sign * math.hypot(step_x, step_y))
            z_buffer = np.full(disparity.size, -np.inf, np.float32)
            np.maximum.at(z_buffer, targets, inverse_depth)
            is_occluded = z_buffer[targets] > inverse_depth + _MIN_OVERLAP
            sums[index] += error[is_occluded].sum()
            counts[index] += is_occluded.sum()
    errors = sums / np.maximum(counts, 1) * counts.min() + _PRIOR_ERROR * disparity.size
    return math.log(errors[0] / errors[1])
