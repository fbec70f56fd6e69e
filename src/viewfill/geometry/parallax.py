"""A linear model that reduces the four flow components of a point to one disparity."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from viewfill.core.grid import Grid
from viewfill.core.matching import (
    MAX_SHIFT_FRACTION,
    apply_box_filter,
    downsample_to_fit,
    translate_image,
)
from viewfill.geometry.flow import CellFlows

_THUMBNAIL_SIZE = 112


@dataclass(frozen=True)
class Parallax:
    """For a (vertical, horizontal) step, a point moves by step @ (offset + disparity × axis)."""

    axis: np.ndarray  # 2×2: (x, y) rows of about unit length, which allow for unequal baselines
    offset: np.ndarray  # 2×2: the displacement of every point, as from nonparallel lenses

    def compute_shift(self, disparity: float | np.ndarray, step: np.ndarray) -> np.ndarray:
        """Return the (x, y) displacement of the plane at a scalar `disparity`."""
        return step @ (self.offset + disparity * self.axis)

    def project_pixels(
        self, pixel_grid: np.ndarray, disparity: np.ndarray, step: np.ndarray
    ) -> np.ndarray:
        """Return the (x, y) of `pixel_grid`, [h, w, 2], in the view that is `step` away."""
        shift = disparity * np.complex64(complex(*step @ self.axis))  # x + iy
        shift += np.complex64(complex(*step @ self.offset))
        return cv2.add(pixel_grid, shift[..., None].view(np.float32))


def fit_parallax(flows: CellFlows, grid: Grid) -> tuple[Parallax, float, float]:
    """Robustly fit a `Parallax` to `flows`; return it with the minimum and maximum disparity."""
    stride = max(4, round(math.sqrt(flows[0, 0].flow.size / 10_000)))
    samples = np.concatenate([f.flow[::stride, ::stride].reshape(-1, 4) for f in flows.values()])
    ideal = np.array([0.0, grid[0] - 1, grid[1] - 1, 0])
    disparity = samples @ ideal / (ideal @ ideal)
    terms = np.stack([disparity, np.ones_like(disparity)], 1)
    residuals = samples - np.outer(disparity, ideal)
    fit = np.stack([np.zeros(4), np.median(residuals, axis=0)])
    for _ in range(6):
        errors = np.square(residuals - terms @ fit).sum(1)
        weighted = terms.T / (errors + 0.01) / (1 / (errors + 0.01)).sum()
        fit = np.linalg.solve(weighted @ terms + np.diag([0.05, 1e-6]), weighted @ residuals)
    low, high = np.percentile(disparity[errors <= max(1, np.median(errors))], [0.1, 99.9])
    margin = 2 + 0.15 * (high - low)
    parallax = Parallax((ideal + fit[0]).reshape(2, 2), fit[1].reshape(2, 2))
    return parallax, low - margin, high + margin


def extend_disparity_range(
    luma: np.ndarray, parallax: Parallax, low: float, high: float
) -> tuple[float, float]:
    """Extend `low`..`high` to layers that optical flow missed, by a plane sweep of thumbnails."""
    views = {}
    for corner in np.ndindex(luma.shape[:2]):
        view = downsample_to_fit(luma[corner], _THUMBNAIL_SIZE)
        views[corner] = cv2.GaussianBlur(view - apply_box_filter(view, 3), (0, 0), 0.6)
    scale, center = view.shape[1] / luma.shape[3], (np.array(luma.shape[:2]) - 1) / 2
    max_shift = round(MAX_SHIFT_FRACTION * max(view.shape))
    planes = np.arange(-max_shift, max_shift + 1) / scale
    in_range = (planes > low - 1 / scale) & (planes < high + 1 / scale)
    if in_range.all() or not in_range.any() or min(view.shape) < 24:
        return low, high
    costs = np.ones((len(planes), *view.shape), view.dtype)
    for cost, plane in zip(costs, planes, strict=True):
        shifts = {c: scale * parallax.compute_shift(plane, c - center) for c in views}
        first, *others = (translate_image(views[c], -shifts[c], subpixel=True) for c in views)
        difference = apply_box_filter(np.abs(first - others).sum(0), 3)
        contrast = apply_box_filter((np.abs(first) + np.abs(others)).sum(0), 3)
        x, y = np.abs(list(shifts.values())).max(0).astype(int) + 1
        cost[y:-y, x:-x] = ((difference + 0.003) / (contrast + 0.003))[y:-y, x:-x]
    inside, outside = costs[in_range], costs[~in_range]
    # The threshold is lower for two views, which match by chance far more often than four.
    is_match = (outside < 0.16 + 0.07 * len(views)) & (outside < 0.6 * inside.min(0))
    layers = planes[~in_range][is_match.mean((1, 2)) > 0.003]
    return (layers - 1 / scale).min(initial=low), (layers + 1 / scale).max(initial=high)
