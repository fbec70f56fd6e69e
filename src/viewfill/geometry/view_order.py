"""The view order that a light-field display needs: horizontal parallax, the leftmost view first."""

from dataclasses import replace
from itertools import combinations

import cv2
import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.light_field import LightField
from viewfill.core.limits import log_warning
from viewfill.core.matching import create_thumbnail, find_correspondences
from viewfill.core.pixels import to_float
from viewfill.core.threads import map_threads
from viewfill.geometry.flow import estimate_view_flows
from viewfill.geometry.plane_sweep import estimate_disparity

_THUMBNAIL_SIZE = 480
_MIN_MATCH_COUNT = 64
_MIN_PARALLAX = 0.05  # px of a thumbnail
_MIN_CONFIDENCE = 0.65
_DECISIVE_SCORE = 1.0  # if two pairs of views reach it, the third is not measured


def orient_for_quilt(light_field: LightField) -> LightField:
    """`light_field` with horizontal parallax along its rows, and the leftmost view first.

    Occlusions give the depth order, and thus the view order. An order that the file or the caller
    specified is kept. The views are not copied.

    Raises:
        InputError: The only parallax is vertical.
    """
    views, metadata = light_field.views, light_field.metadata
    if light_field.grid == (1, 1) or (metadata.quilt_grid and len(views) == 1):
        return light_field
    views = _align_rows_with_parallax(views)
    if not metadata.view_order_is_explicit:
        confidence = measure_order_confidence(_get_central_row(views))
        if confidence is not None and confidence <= -_MIN_CONFIDENCE:
            views = views[:, ::-1]
            log_warning(
                "the views ran from right to left and were reversed; --flip none prevents that"
            )
        elif confidence is not None and confidence < _MIN_CONFIDENCE:
            log_warning(
                "cannot tell which view is leftmost, so their order is kept; "
                "if the depth is inverted, add --flip columns"
            )
    return LightField(views, replace(metadata, view_order_is_explicit=True))


def _get_central_row(views: np.ndarray) -> np.ndarray:
    return views[(len(views) - 1) // 2]


def _align_rows_with_parallax(views: np.ndarray) -> np.ndarray:
    """`views`, transposed if it is their columns that have the horizontal parallax."""
    transposed = views.swapaxes(0, 1)
    candidates = [candidate for candidate in (views, transposed) if candidate.shape[1] > 1]
    for candidate in candidates:
        if not _has_vertical_parallax(_get_central_row(candidate)):
            return candidate
    raise InputError(
        "a quilt or an anaglyph needs horizontal parallax, but these views differ only vertically; "
        "rotate the images by 90 degrees, or write another format"
    )


def _select_views(row: np.ndarray) -> list[np.ndarray]:
    """Thumbnails of two or three views that span the middle half of a long row, or a short one."""
    margin = len(row) // 4 if len(row) > 9 else 0
    indices = sorted({margin, (len(row) - 1) // 2, len(row) - 1 - margin})
    return map_threads(lambda index: create_thumbnail(row[index], _THUMBNAIL_SIZE), indices)


def _measure_parallax(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean absolute (x, y) displacement without its affine part, and with it.

    A misaligned lens adds affine motion. Both results are zero if too few points match.
    """
    match = find_correspondences(first, second)
    if match.valid_mask.sum() < _MIN_MATCH_COUNT:
        return np.zeros(2), np.zeros(2)
    displacements, points = match.displacements[match.valid_mask], match.points[match.valid_mask]
    terms = np.column_stack([points, np.ones(len(points))])
    residuals = displacements - terms @ np.linalg.lstsq(terms, displacements)[0]
    return np.abs(residuals).mean(0), np.abs(displacements).mean(0)


def _has_vertical_parallax(row: np.ndarray) -> bool:
    first, second, *_ = _select_views(row)
    residual, total = _measure_parallax(first, second)
    if residual.max() > max(2 * residual.min(), _MIN_PARALLAX):
        return bool(residual[1] > residual[0])
    return bool(total[1] > 5 * max(total[0], _MIN_PARALLAX))  # a planar scene


def measure_order_confidence(row: np.ndarray) -> float | None:
    """Positive for left to right, negative for the reverse; None for a scene without depth."""
    thumbnails = _select_views(row)
    pairs = list(combinations(thumbnails, 2))
    if all(_measure_parallax(*pair)[0][0] < _MIN_PARALLAX for pair in pairs[:2]):
        return None
    scores = map_threads(_measure_pair_order, pairs[:2])
    if min(scores) < _DECISIVE_SCORE and max(scores) > -_DECISIVE_SCORE:
        scores += map(_measure_pair_order, pairs[2:])
    return float(np.mean(scores))


def _measure_pair_order(pair: tuple[np.ndarray, np.ndarray]) -> float:
    """Positive if the first view is the left one, from occlusions and the layout of the scene.

    The occlusion cue uses windows of a fixed size, so it has less weight in very small views.
    """
    size = max(pair[0].shape)
    zoom = 2 if size < _THUMBNAIL_SIZE // 2 else 1
    cell = to_float(np.array([[cv2.resize(view, None, fx=zoom, fy=zoom) for view in pair]]))
    flows = estimate_view_flows(cell[..., None], fine=False, threads=1)
    disparity_map = estimate_disparity(cell, flows)
    occlusion_score = disparity_map.depth_order_confidence * min(1, size / 160) ** 2
    score = occlusion_score + 0.5 * _score_center_disparity(disparity_map.disparity)
    return -score if disparity_map.is_reversed else score


def _score_center_disparity(disparity: np.ndarray) -> float:
    """How much nearer the center is than the top and side borders, in standard deviations.

    Subjects are usually framed in the center, in front of their background.
    """
    cells = cv2.resize(disparity, (6, 6), interpolation=cv2.INTER_AREA)
    border = np.concatenate([cells[0], cells[1:4, 0], cells[1:4, -1]])
    difference = cells[2:4, 2:4].mean() - border.mean()
    return float(np.clip(difference / (disparity.std() + 0.01), -2, 2))
