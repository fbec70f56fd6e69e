"""Disparity estimation for one cell by a coarse-to-fine plane sweep.

Optical flow is smooth, so it extends the foreground's motion into the background. A sweep decides
each pixel separately, from the views that agree on it, and keeps depth edges sharp.
"""

import math
from collections.abc import Sequence
from itertools import combinations

import cv2
import numpy as np

from viewfill.core.grid import Grid
from viewfill.core.matching import apply_box_filter, make_region_grid, translate_image
from viewfill.core.region import FULL_REGION
from viewfill.geometry.disparity_map import DisparityMap, resolve_depth_order
from viewfill.geometry.flow import CellFlows, backward_warp, compute_sampling_grids
from viewfill.geometry.parallax import Parallax, extend_disparity_range, fit_parallax

_PLANE_SPACING = 1.25  # px of disparity between opposite sides of a cell
_MAX_PLANE_COUNT = 32
_MAX_PIXEL_COUNT = 300_000  # of the coarsest level, which evaluates every plane


def _compute_median(images: Sequence[np.ndarray]) -> np.ndarray:
    """Return the per-pixel median of two or four images."""
    if len(images) == 4:
        a, b, c, d = images
        images = cv2.max(cv2.min(a, b), cv2.min(c, d)), cv2.min(cv2.max(a, b), cv2.max(c, d))
    return cv2.addWeighted(images[0], 0.5, images[1], 0.5, 0)


class _PyramidLevel:
    """A cell's luma and `prior` disparity at 1/`scale` size. Disparities are in full-size px."""

    def __init__(self, luma: np.ndarray, prior: np.ndarray, parallax: Parallax, scale: int) -> None:
        self.size = [-(-extent // scale) for extent in prior.shape[::-1]]
        factors = np.divide(self.size, prior.shape[::-1])
        self.parallax = Parallax(parallax.axis * factors, parallax.offset * factors)
        self.scale, self.center = scale, (np.array(luma.shape[:2]) - 1) / 2
        self.prior = cv2.resize(prior, self.size, interpolation=cv2.INTER_NEAREST_EXACT)
        self.pixel_grid = make_region_grid(self.prior.shape)
        self.views = {}
        for corner in np.ndindex(luma.shape[:2]):
            view = cv2.resize(luma[corner], self.size, interpolation=cv2.INTER_AREA)
            view = cv2.GaussianBlur(view, (0, 0), 0.65)
            self.views[corner] = view - 0.3 * apply_box_filter(view, 3) - 0.7 * view.mean()

    def warp_views(self, disparity: np.ndarray) -> dict[Grid, np.ndarray]:
        """Warp each view to the cell's center. `disparity` is a scalar or a map."""
        warps = {}
        for corner, view in self.views.items():
            step = corner - self.center
            if disparity.ndim:
                grid = self.parallax.project_pixels(self.pixel_grid, disparity, step)
                warps[corner] = backward_warp(view, grid, cv2.INTER_LINEAR)[..., 0]
            else:
                shift = self.parallax.compute_shift(disparity, step)
                warps[corner] = translate_image(view, -shift, subpixel=True)
        return warps

    def compute_cost(self, disparity: np.ndarray) -> np.ndarray:
        """Return the matching cost. The best pair has extra weight, as others may be occluded."""
        warps = self.warp_views(disparity)
        pairs = [
            apply_box_filter(np.minimum(cv2.absdiff(warps[a], warps[b]), 0.15), 2)
            for a, b in combinations(warps, 2)
            if a[0] == b[0] or a[1] == b[1]
        ]
        cost = apply_box_filter(0.4 * np.min(pairs, axis=0) + 0.6 * np.mean(pairs, axis=0), 1)
        cost += cv2.erode(cost, np.ones((5, 5)))  # shiftable windows, which avoid depth edges
        cost += 0.5 * apply_box_filter(cost, 6)
        return cost + np.minimum(np.abs(self.prior - disparity) * (0.0027 / self.scale), 0.008)

    def sweep_planes(self, start: np.ndarray, plane_count: int) -> np.ndarray:
        """Return the subpixel disparity of minimum cost among `plane_count` planes from `start`."""
        spacing = np.float32(_PLANE_SPACING * self.scale)
        costs = np.stack([self.compute_cost(start + spacing * i) for i in range(plane_count)])
        index = costs.argmin(0).clip(1, plane_count - 2)
        low, mid, high = (np.take_along_axis(costs, index[None] + k, 0)[0] for k in (-1, 0, 1))
        offset = np.clip((low - high) / np.maximum(2 * (np.maximum(low, high) - mid), 1e-9), -1, 1)
        return cv2.medianBlur(start + spacing * (index.astype(np.float32) + offset), 3)

    def refine_disparity(self, coarse: np.ndarray) -> np.ndarray:
        """Upsample the disparity of the next coarser level, and relocate its edges."""
        coarse = cv2.resize(coarse, self.size, interpolation=cv2.INTER_NEAREST_EXACT)
        kernel = np.ones((5, 5))
        candidates = np.stack([coarse, cv2.erode(coarse, kernel), cv2.dilate(coarse, kernel)])
        index = np.argmin([self.compute_cost(candidate) for candidate in candidates], axis=0)
        best = np.take_along_axis(candidates, index[None], 0)[0]
        return self.sweep_planes(best - np.float32(_PLANE_SPACING * self.scale), 3)


def _convert_flows_to_disparity(
    flows: CellFlows, parallax: Parallax, center: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the disparity at `center`, and a mask: out of bounds in at least half the views."""
    size = flows[0, 0].flow.shape[:2]
    pixel_grid, estimates, outside_count = make_region_grid(size), [], np.zeros(size, np.uint8)
    for corner, grid in compute_sampling_grids(flows, tuple(center), FULL_REGION).items():
        axis, offset = (corner - center) @ parallax.axis, (corner - center) @ parallax.offset
        projection = np.array([[*axis, -offset @ axis]]) / (axis @ axis)
        estimates.append(cv2.transform(cv2.subtract(grid, pixel_grid), projection))
        outside_count += cv2.inRange(grid, (-1, -1), size[::-1]) == 0
    return _compute_median(estimates), 2 * outside_count >= len(flows)


def estimate_disparity(luma: np.ndarray, flows: CellFlows) -> DisparityMap:
    """Estimate the disparity of `luma`, [1 or 2, 1 or 2, H, W], in canonical or reversed order."""
    parallax, low, high = fit_parallax(flows, luma.shape[:2])
    low, high = extend_disparity_range(luma, parallax, low, high)
    center = (np.array(luma.shape[:2]) - 1) / 2
    prior, is_outside = _convert_flows_to_disparity(flows, parallax, center)
    step_count = (high - low) / _PLANE_SPACING
    min_scale = max(1, step_count / _MAX_PLANE_COUNT, math.sqrt(prior.size / _MAX_PIXEL_COUNT))
    level = _PyramidLevel(luma, prior, parallax, 2 ** math.ceil(math.log2(min_scale)))
    plane_count = max(3, math.ceil(step_count / level.scale) + 1)
    disparity = level.sweep_planes(np.array(low, np.float32), plane_count)
    while level.scale > 1:
        level = _PyramidLevel(luma, prior, parallax, level.scale // 2)
        disparity = level.refine_disparity(disparity)
    # Flow is more precise where the two agree, and more reliable where few views see a pixel.
    disparity = np.where((np.abs(disparity - prior) < 0.8) | is_outside, prior, disparity)
    return resolve_depth_order(parallax, center, disparity, level.warp_views(disparity))
