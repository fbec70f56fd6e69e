"""The view order and disparity of a light field, estimated from a few of its views."""

from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from viewfill.core.grid import Grid
from viewfill.core.light_field import LightField
from viewfill.core.matching import (
    compute_optical_flow,
    convert_to_grayscale,
    downsample_to_fit,
    find_correspondences,
)
from viewfill.core.threads import map_threads

Tracks = dict[Grid, np.ndarray]  # by view index, the reference first: (x, y) of N points, [N, 2]
_MAX_SAMPLE_COUNT = 8000  # tracks, which suffice for medians and percentiles
_MAX_SPAN = 6  # view steps; more distant views match less reliably, closer ones less precisely


@dataclass(frozen=True)
class Analysis:
    """The geometry of a light field. Disparities are in px per view step."""

    parallax: np.ndarray  # 2×2: the (x, y) shift is disparity × parallax @ (column step, row step)
    disparity: tuple[float, float] = 0.0, 0.0  # the 2nd and 98th percentiles
    median_disparity: float = 0.0
    axes_agree: bool | None = None  # whether `parallax` is the identity; None for a row or column
    baseline_ratio: float = 1.0  # vertical over horizontal; 1 unless they clearly differ

    def to_canonical_order(self, views: np.ndarray) -> np.ndarray:
        """Reorder [rows, columns, ...], without a copy, so that `parallax` becomes the identity."""
        views = views[::-1] if self.parallax.min() < 0 else views
        return views if self.parallax[0, 0] else views.swapaxes(0, 1)

    @property
    def advice(self) -> str | None:
        """The command-line options that are equivalent to `to_canonical_order`."""
        options = {"--flip rows": self.parallax.min() < 0, "--transpose": not self.parallax[0, 0]}
        return " ".join(option for option, is_needed in options.items() if is_needed) or None


def track_points(light_field: LightField) -> Tracks:
    """Match a reference view with one view in its row and one in its column, where they exist."""
    grid = light_field.grid
    span = min([_MAX_SPAN, *(count - 1 for count in grid if count > 1)])
    if 1 in grid:
        span = 1 if max(grid) <= 4 else 2  # a single row tends to have a wide baseline
    row, column = (max(0, (count - 1 - span) // 2) for count in grid)
    others = [(row, column + span)] * (grid[1] > 1) + [(row + span, column)] * (grid[0] > 1)
    if not others:
        return {}
    indices = [(row, column), *others]
    reference, *images = convert_to_grayscale(np.stack([light_field.views[i] for i in indices]))
    matches = map_threads(partial(find_correspondences, reference), images)
    mask = np.logical_and.reduce([match.valid_mask for match in matches])
    points = matches[0].points[mask].astype(float)
    tracks = [points, *(points + match.displacements[mask] for match in matches)]
    return dict(zip(indices, tracks, strict=True))


def _estimate_view_order(shifts: dict[int, np.ndarray]) -> np.ndarray:
    """Return `Analysis.parallax` for [N, 2] `shifts` along a row (key 0) and a column (key 1)."""
    # Lens offsets shift all points equally, so the median has less weight than the variation.
    centered = {axis: shift - 0.8 * np.median(shift, axis=0) for axis, shift in shifts.items()}
    energy = {axis: np.abs(shift).mean(0) for axis, shift in centered.items()}
    is_transposed = sum(e[1 - axis] - 1.2 * e[axis] for axis, e in energy.items()) > 1e-3
    parallax = np.eye(2)[::-1].copy() if is_transposed else np.eye(2)
    if len(shifts) == 2:
        product = (centered[0] @ parallax[:, 0]) * (centered[1] @ parallax[:, 1])
        votes = np.sign(product) * np.sqrt(np.abs(product))
        if votes.sum() < -0.1 * np.abs(votes).sum():
            parallax[:, 1] *= -1
    return parallax


def _estimate_baseline_ratio(disparities: np.ndarray) -> float:
    """Return the ratio of the rows of [(horizontal, vertical), N], where both vary by 0.5 px."""
    horizontal, vertical = disparities - np.median(disparities, axis=1, keepdims=True)
    is_distinct = np.minimum(horizontal * np.sign(vertical), vertical * np.sign(horizontal)) > 0.5
    if is_distinct.mean() < 0.05:
        return 1.0
    low, ratio, high = np.percentile(vertical[is_distinct] / horizontal[is_distinct], [25, 50, 75])
    is_consistent = high < 1.3 * low and 1 / 5 < ratio < 5  # mismatches give scattered ratios
    return float(ratio) if is_consistent and not 0.88 < ratio < 1 / 0.88 else 1.0


def analyze_tracks(tracks: Tracks) -> Analysis:
    """Estimate the geometry. Fewer than 16 points give canonical order and zero disparity."""
    has_both_axes = len(tracks) == 3 or None
    if not tracks or len(tracks[min(tracks)]) < 16:
        return Analysis(np.eye(2), axes_agree=has_both_axes)
    first, *others = tracks
    span = sum(others[0]) - sum(first)
    sample = np.s_[:: -(-len(tracks[first]) // _MAX_SAMPLE_COUNT)]
    shifts = {int(i[0] > first[0]): tracks[i][sample] - tracks[first][sample] for i in others}
    shifts = {axis: shift.astype(np.float32) / span for axis, shift in shifts.items()}
    parallax = _estimate_view_order(shifts)
    disparities = np.stack([shift @ parallax[:, axis] for axis, shift in shifts.items()])
    low, median, high = map(float, np.percentile(disparities.mean(0), [2, 50, 98]))
    axes_agree = has_both_axes and np.array_equal(parallax, np.eye(2))
    ratio = _estimate_baseline_ratio(np.abs(parallax) @ disparities * span) if has_both_axes else 1
    return Analysis(parallax, (low, high), median, axes_agree, float(ratio))


def analyze_light_field(light_field: LightField) -> Analysis:
    """Estimate the disparity range and the view order from up to three views."""
    return analyze_tracks(track_points(light_field))


def estimate_flow_disparity(
    light_field: LightField, parallax: np.ndarray | None = None, max_size: int | None = None
) -> np.ndarray:
    """Return the central view's disparity in px per view step, float32 [H, W].

    With `max_size`, the views are downsampled to it, and the result is in their size and px.
    """
    parallax = analyze_light_field(light_field).parallax if parallax is None else parallax
    grid, views = np.array(light_field.grid), light_field.views
    center, radius = (grid - 1) // 2, np.minimum(_MAX_SPAN // 2, grid // 2)
    steps = [sign * radius * axis for axis in np.eye(2, dtype=int) for sign in (1, -1)]
    steps = [s for s in steps if s.any() and (center + s >= 0).all() and (center + s < grid).all()]
    if not steps:
        return np.zeros(views.shape[2:4], np.float32)
    images = convert_to_grayscale(np.stack([views[*center + s] for s in [0, *steps]]))
    first, *others = (downsample_to_fit(image, max_size) if max_size else image for image in images)
    estimates = []
    for step, other in zip(steps, others, strict=True):
        direction = (parallax @ step[::-1] / (step @ step)).astype(np.float32)
        estimates.append(compute_optical_flow(first, other, fine=False) @ direction)
    return cv2.medianBlur(np.median(estimates, axis=0), 5)
