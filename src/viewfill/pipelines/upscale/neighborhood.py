"""Guidance for `multiview`: the error of a view's interpolation, measured by its neighbors.

A neighbor's pixels fall between those of the view, at subpixel offsets that the disparity gives.
Their difference from the view's own interpolation at those offsets is the interpolation error.
"""

from dataclasses import astuple
from itertools import product

import cv2
import numpy as np

from viewfill.core.channel_layout import MULTIVIEW_LAYOUT as LAYOUT
from viewfill.core.grid import Grid
from viewfill.core.matching import apply_box_filter, compute_exposure_gain, make_region_grid
from viewfill.core.pixels import LUMA_OFFSET, compute_luma
from viewfill.core.region import Region
from viewfill.geometry.flow import backward_warp, estimate_view_flows, warp_plane
from viewfill.geometry.plane_sweep import estimate_disparity

NEIGHBORHOOD_SIZE = 5  # views along each axis
_ADJACENT_STEPS = [(r, c) for r in (-1, 0, 1) for c in (-1, 0, 1) if r or c]
_NOISE_FLOOR = 0.002
_WINDOW_SIZE = 64
_MAX_CALIBRATION_STEPS = 4
_CONVERGED_STEP = 0.04  # px
_REGULARIZATION = 0.3  # towards the ideal geometry, for views with little texture
_STRIP_SAMPLES = 36_000  # of all neighbors together; keeps them in the cache


def plan_neighborhoods(grid: Grid) -> list[tuple[Region, list[Grid]]]:
    """Square blocks of views, or runs of a row or column, each with the views that it upscales."""
    size = min(NEIGHBORHOOD_SIZE, *(count for count in grid if count > 1))
    spans = []
    for count in grid:
        length = min(size, count)
        starts = np.linspace(0, count - length, -(-count // length)).round().astype(int)
        nearest = np.abs(np.arange(count)[:, None] - starts - (length - 1) / 2).argmin(1)
        assigned = ((np.flatnonzero(nearest == i) - s).tolist() for i, s in enumerate(starts))
        spans.append(
            [(slice(s, s + length), views) for s, views in zip(starts, assigned, strict=True)]
        )
    return [
        ((rows, columns), [(r, c) for r in y_values for c in x_values])
        for rows, y_values in spans[0]
        for columns, x_values in spans[1]
    ]


def _sample_windows(extent: int) -> list[slice]:
    """Up to three evenly spaced windows along an axis."""
    count = min(3, -(-extent // _WINDOW_SIZE))
    starts = np.linspace(0, max(0, extent - _WINDOW_SIZE), count).astype(int)
    return [slice(start, start + _WINDOW_SIZE) for start in starts]


def _build_normalization(disparity: np.ndarray) -> np.ndarray:
    """The 4×4 matrix that centers and scales (x, y, disparity, 1) to about unit variance."""
    height, width = disparity.shape
    matrix = np.diag([3.5 / width, 3.5 / height, 1 / max(1, disparity.std()), 1])
    matrix[:3, 3] = -matrix[:3, :3] @ [width / 2, height / 2, disparity.mean()]
    return matrix


def _compute_tent_weights(offsets: np.ndarray) -> np.ndarray:
    """[K, h, w] in ±0.5 to their linear weights, [3, K, h, w], at -0.5, 0 and 0.5."""
    tents = np.empty((3, *offsets.shape), np.float32)
    np.multiply(offsets, 2, out=tents[1])
    np.maximum(tents[1], 0, out=tents[2])
    np.subtract(tents[2], tents[1], out=tents[0])
    np.subtract(1, tents[0] + tents[2], out=tents[1])
    return tents


def _accumulate_errors(errors: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[2, 9, h, w]: the weighted mean error at 3×3 offsets in each pixel, and its support."""
    x_values, y_values = map(_compute_tent_weights, offsets)
    sums = np.einsum("akhw,bkhw->abhw", y_values * (weights * errors), x_values)
    support = np.einsum("akhw,bkhw->abhw", y_values * y_values * weights, x_values * x_values)
    planes = sums / (support + 0.2), np.sqrt(support / (support + 1))
    return np.reshape(planes, (2, 9, *errors.shape[1:]))


class ViewNeighborhood:
    """The luma of a few views, [rows, columns, H, W], in canonical order, and their geometry.

    `gain` normalizes their exposure.
    """

    def __init__(self, lumas: np.ndarray, threads: int | None, gain: float = 1.0) -> None:
        self.gain, self.last_index = gain, np.maximum(1, np.subtract(lumas.shape[:2], 1))
        self.lumas = lumas = lumas if gain == 1 else (lumas - LUMA_OFFSET) * gain
        corners = np.ascontiguousarray(lumas[:: self.last_index[0], :: self.last_index[1]])
        flows = estimate_view_flows(corners[..., None], fine=True, threads=threads)
        self.disparity_map = estimate_disparity(corners, flows)
        steps = np.moveaxis(np.indices(lumas.shape[:2]), 0, -1) / self.last_index
        # Each view's displacement of a point, as a 2×4 matrix on its (x, y, disparity, 1).
        self.motion = np.zeros((*lumas.shape[:2], 2, 4))
        self.motion[..., 2] = steps @ self.disparity_map.parallax.axis
        self.motion[..., 3] = steps @ self.disparity_map.parallax.offset
        normalization = _build_normalization(self.disparity_map.disparity)
        for _ in range(_MAX_CALIBRATION_STEPS):
            if self._calibrate_motion(normalization) < _CONVERGED_STEP:
                break

    @classmethod
    def from_views(cls, views: np.ndarray, threads: int | None) -> ViewNeighborhood:
        """From pixels [rows, columns, H, W, C]."""
        lumas = np.empty(views.shape[:4], np.float32)
        for index in np.ndindex(views.shape[:2]):
            lumas[index] = compute_luma(views[index])
        return cls(lumas, threads, compute_exposure_gain(lumas[0, 0] - LUMA_OFFSET))

    def _compare_views(
        self, index: Grid, neighbors: list[Grid], pixels: np.ndarray, disparity: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The errors [K, h, w], (x, y) offsets [2, K, h, w] and weights [K, h, w] of the pixel of
        each of K neighbors that falls nearest to each of `pixels`."""
        errors = np.empty((len(neighbors), *disparity.shape), np.float32)
        offsets, residuals = np.empty((2, *errors.shape), np.float32), np.empty_like(errors)
        points, (x, y) = cv2.merge([pixels, disparity]), cv2.split(pixels)
        for k, neighbor in enumerate(neighbors):
            matrix, nearest = np.eye(2, 4) + self.motion[neighbor] - self.motion[index], []
            for row, offset in zip(matrix, offsets[:, k], strict=True):
                coordinates = cv2.transform(points, row[None])  # vectorized for one row only
                nearest.append(np.rint(coordinates))
                np.subtract(nearest[-1], coordinates, out=offset)
            columns, rows = nearest
            error = cv2.remap(self.lumas[neighbor], columns, rows, cv2.INTER_NEAREST, borderValue=9)
            error -= warp_plane(self.lumas[index], x + offsets[0, k], y + offsets[1, k])
            residuals[k] = apply_box_filter(np.abs(error), 1)
            np.clip(error, -0.3, 0.3, out=error)
            np.subtract(error, apply_box_filter(error, 2), out=errors[k])  # exposures differ
        # A residual far above the typical one indicates an occlusion.
        typical = len(neighbors) / sum(1 / (plane + _NOISE_FLOOR) for plane in residuals)
        threshold = 1.4 * np.minimum(apply_box_filter(np.asarray(typical), 1), 0.1)
        for plane in residuals:  # becomes the weight, in place and within the cache
            np.reciprocal(1 + np.square(np.square(plane / threshold)), out=plane)
        return errors, offsets, residuals

    def _compute_gradients(self, index: Grid, pixels: np.ndarray) -> np.ndarray:
        """The image gradient [2 (x, y), h, w] of the view `index`."""
        view = backward_warp(self.lumas[index], pixels, cv2.INTER_NEAREST)[..., 0]
        return np.stack(
            [cv2.Sobel(view, -1, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1))]
        )

    def _refine_disparity(
        self, index: Grid, neighbors: list[Grid], pixels: np.ndarray, disparity: np.ndarray
    ) -> np.ndarray:
        """`disparity` after one Gauss-Newton step over `neighbors`."""
        errors, _, weights = self._compare_views(index, neighbors, pixels, disparity)
        motion = np.array(
            [self.motion[neighbor] - self.motion[index] for neighbor in neighbors], np.float32
        )
        jacobian = np.einsum("kc,chw->khw", motion[..., 2], self._compute_gradients(index, pixels))
        weights *= jacobian
        gradient, hessian = (
            cv2.GaussianBlur(np.einsum("khw,khw->hw", weights, x), (0, 0), 1.5)
            for x in (errors, jacobian)
        )
        return disparity - np.clip(gradient / (hessian + 1e-4), -0.5, 0.5)

    def _project_disparity(
        self, index: Grid, region: Region
    ) -> tuple[list[Grid], np.ndarray, np.ndarray]:
        """The neighbors of the view `index`, and the (x, y) and disparity of its `region`."""
        neighbors = [neighbor for neighbor in np.ndindex(self.lumas.shape[:2]) if neighbor != index]
        pixels = make_region_grid(self.lumas.shape[2:], region)
        disparity = self.disparity_map.forward_warp_disparity(
            tuple(index / self.last_index), region
        )
        return (
            neighbors,
            pixels,
            self._refine_disparity(index, neighbors[:: -(-len(neighbors) // 8)], pixels, disparity),
        )

    def _calibrate_motion(self, normalization: np.ndarray) -> float:
        """One Gauss-Newton step on `motion`, since lenses are neither ideal nor evenly spaced.

        Returns the mean size of the views' steps, in px.
        """
        rows, columns, height, width = self.lumas.shape
        index = rows // 2, columns // 2
        gradient, hessian = np.zeros((rows * columns - 1, 8, 1)), _REGULARIZATION * np.eye(8)
        for region in product(_sample_windows(height), _sample_windows(width)):
            neighbors, pixels, disparity = self._project_disparity(index, region)
            errors, _, weights = self._compare_views(index, neighbors, pixels, disparity)
            terms = cv2.transform(cv2.merge([pixels, disparity]), normalization).reshape(-1, 4)
            gradients = np.reshape(
                [s - apply_box_filter(s, 2) for s in self._compute_gradients(index, pixels)],
                (2, 1, -1),
            )
            jacobian = (gradients * terms.T).reshape(8, -1)
            weighted = jacobian * weights.reshape(len(neighbors), 1, -1)
            gradient += weighted @ errors.reshape(len(neighbors), -1, 1)
            hessian = hessian + weighted @ jacobian.T
        steps = np.linalg.solve(hessian, gradient)
        for neighbor, step in zip(neighbors, steps, strict=True):
            self.motion[neighbor] -= step.reshape(2, 4) @ normalization
        return float(np.linalg.norm(steps, axis=1).mean())

    def build_guidance(self, index: Grid, region: Region, gain: float = 1.0) -> np.ndarray:
        """The guidance channels of `viewfill.nn.multiview` for `region` of the view `index`."""
        neighbors, pixels, disparity = self._project_disparity(index, region)
        errors, offsets, weights = self._compare_views(index, neighbors, pixels, disparity)

        planes = np.zeros((LAYOUT.channel_count, *disparity.shape), np.float32)
        residuals = planes[LAYOUT["subpixel_residuals"]]
        coverage = planes[LAYOUT["subpixel_coverage"]]
        rows = max(1, _STRIP_SAMPLES // errors[:, 0].size)
        for top in range(0, len(disparity), rows):
            strip = np.s_[:, top : top + rows]
            residuals[strip], coverage[strip] = _accumulate_errors(
                errors[strip], offsets[:, *strip], weights[strip]
            )
        for plane, step in zip(planes[LAYOUT["neighbor_residuals"]], _ADJACENT_STEPS, strict=True):
            if (neighbor := (index[0] + step[0], index[1] + step[1])) in neighbors:
                plane[:] = errors[neighbors.index(neighbor)]
        planes[: LAYOUT["neighbor_residuals"].stop] *= gain / self.gain
        axis, offset = (
            float(np.trace(x[::-1]) / self.last_index.sum())
            for x in astuple(self.disparity_map.parallax)
        )
        planes[LAYOUT["disparity"]] = np.tanh(offset + axis * disparity)
        planes[LAYOUT["visibility"]] = weights.sum(0) / (NEIGHBORHOOD_SIZE * NEIGHBORHOOD_SIZE - 1)
        return planes
