"""A cell's disparity map: forward warping, occlusion, and the depth order."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from viewfill.core.grid import Grid
from viewfill.core.matching import make_region_grid, translate_image
from viewfill.core.region import FULL_REGION, Region
from viewfill.geometry.flow import ViewPosition
from viewfill.geometry.parallax import Parallax

_EMPTY = np.float32(-1e6)  # marks a pixel that no splat reached


@dataclass(frozen=True)
class DisparityMap:
    """The disparity of a cell's scene, seen from the cell's center."""

    parallax: Parallax
    center: np.ndarray  # the `ViewPosition` of the map
    disparity: np.ndarray  # [H, W] in px; a larger value occludes a smaller one
    background_disparity: np.ndarray  # [H, W]: the local minimum, which fills disocclusions
    disparity_range: tuple[float, float]
    depth_order_confidence: float = 0.0  # in 0..1, that near and far are not swapped

    @property
    def is_reversed(self) -> bool:
        """Whether near points move with the viewpoint; in canonical order they move against it."""
        return bool(np.trace(self.parallax.axis[::-1]) > 0)

    def forward_warp_disparity(
        self, position: ViewPosition, region: Region = FULL_REGION
    ) -> np.ndarray:
        """Return the disparity in `region` of the view at `position`, by z-buffered splatting."""
        step, size = position - self.center, self.disparity.shape
        shifts = np.array([self.parallax.compute_shift(d, step) for d in self.disparity_range])
        min_shift, max_shift = np.floor(shifts.min(0)[::-1]) - 1, np.ceil(shifts.max(0)[::-1]) + 1
        starts, stops, _ = np.transpose(list(map(slice.indices, region, size, strict=True)))
        first = np.clip(starts - max_shift, 0, np.subtract(size, 1)).astype(int)
        last = np.clip(stops - min_shift, first + 1, size).astype(int)
        source = slice(first[0], last[0]), slice(first[1], last[1])

        origin = np.minimum(first + min_shift, starts).astype(int)
        canvas = np.full(np.maximum(last + max_shift, stops).astype(int) - origin, _EMPTY)
        disparity = np.ascontiguousarray(self.disparity[source])
        grid = self.parallax.project_pixels(make_region_grid(size, source), disparity, step)
        x, y = np.moveaxis(np.rint(grid).astype(np.int32), -1, 0)
        index = y * canvas.shape[1] + x - (origin[0] * canvas.shape[1] + origin[1])
        np.maximum.at(canvas.ravel(), index.ravel(), disparity.ravel())
        (top, left), (bottom, right) = starts - origin, stops - origin
        warped = cv2.medianBlur(canvas, 3)[top:bottom, left:right]  # closes one-pixel holes
        background = translate_image(self.background_disparity, shifts.mean(0))[region]
        return np.where(warped == _EMPTY, background, warped)


def compute_occlusion_mask(
    source_disparity: np.ndarray, grid: np.ndarray, disparity: np.ndarray, step: np.ndarray
) -> np.ndarray:
    """Return 0..1: whether points of `disparity` are occluded at `grid` of a view `step` away."""
    sampled = cv2.remap(source_disparity, grid, None, cv2.INTER_LINEAR, borderValue=-float(_EMPTY))
    return np.clip((sampled - disparity) * np.float32(0.7 * math.hypot(*step)) - 0.2, 0, 1)


def _score_depth_order(candidate: DisparityMap, warps: dict[Grid, np.ndarray]) -> float:
    """Score higher if the depth order is correct. `warps`: the corners, warped to the center."""
    disparity, pixel_grid = candidate.disparity, make_region_grid(candidate.disparity.shape)
    # A contour moves with the foreground, so the near side of a depth edge has the contrast.
    edge_mask = disparity - cv2.erode(disparity, np.ones((15, 15))) > 2.5
    first, *_, last = warps.values()
    contrast = cv2.min(*(cv2.morphologyEx(w, cv2.MORPH_GRADIENT, None) for w in (first, last)))  # type: ignore[call-overload]
    edge_score = contrast[edge_mask].sum() / (edge_mask.sum() + 1)

    # Where a point is occluded in some views, the other views agree.
    masks = []
    for corner in warps:
        step, source_disparity = corner - candidate.center, candidate.forward_warp_disparity(corner)
        grid = candidate.parallax.project_pixels(pixel_grid, disparity, step)
        masks.append(compute_occlusion_mask(source_disparity, grid, disparity, step) < 0.5)
    visible_count = np.sum(masks, axis=0, dtype=np.uint8)
    indices = np.nonzero((visible_count >= 2) & (visible_count < len(warps)))
    values, is_visible = (np.array([x[indices] for x in maps]) for maps in (warps.values(), masks))
    agreement = (values.std(0).sum() + 1) / (values.std(0, where=is_visible).sum() + 1)

    # The disparity of a ground plane increases toward the bottom of the image.
    rows = disparity.mean(1) - disparity.mean()
    ramp = np.linspace(-1, 1, len(rows))
    ground_score = rows @ ramp / (np.linalg.norm(rows) * np.linalg.norm(ramp) + 1e-3)
    return math.log((edge_score + 1e-6) * agreement) + 0.2 * ground_score * abs(ground_score)


def resolve_depth_order(
    parallax: Parallax, center: np.ndarray, disparity: np.ndarray, warps: dict[Grid, np.ndarray]
) -> DisparityMap:
    """Select `disparity` or its negative, since reversing the views swaps near and far."""
    candidates = []
    for sign in (-1, 1):
        signed, signed_parallax = sign * disparity, replace(parallax, axis=sign * parallax.axis)
        low, high = float(signed.min()), float(signed.max())
        size = 2 * round((high - low) * np.abs(parallax.axis).max() / 4) + 3
        background = cv2.erode(signed, np.ones((size, size)))
        candidates.append(DisparityMap(signed_parallax, center, signed, background, (low, high)))
    canonical_score, reversed_score = (_score_depth_order(c, warps) for c in candidates)
    best = candidates[int(reversed_score > canonical_score)]
    return replace(best, depth_order_confidence=min(1, abs(canonical_score - reversed_score) / 0.3))
