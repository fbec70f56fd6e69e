"""The inputs of the fusion network: a cell's corners, warped by flow and by a plane sweep."""

from dataclasses import dataclass

import cv2
import numpy as np

from viewfill.core.channel_layout import GUIDED_LAYOUT
from viewfill.core.grid import Grid
from viewfill.core.matching import apply_box_filter, make_region_grid
from viewfill.core.pixels import compute_luma
from viewfill.core.region import Region
from viewfill.geometry.disparity_map import compute_occlusion_mask
from viewfill.geometry.flow import (
    CellFlows,
    ViewPosition,
    backward_warp,
    blend_warped_views,
    compute_sampling_grids,
    get_corner_weights,
)
from viewfill.geometry.plane_sweep import estimate_disparity

SIZE_MULTIPLE = 4  # of a region's start, so that the network's blocks do not depend on the tiling
_CONTEXT_SIZE = 16  # px that the fusion network reads around a region
_ARTIFACT_THRESHOLD = 0.008  # the luma residual above which chroma is corrected


@dataclass(frozen=True)
class GuidanceFeatures:
    """The guidance for a region of one output view."""

    pixels: np.ndarray  # [h, w, C]: the corners, warped by flow and blended
    base_luma: np.ndarray  # [h, w]: the luma of `pixels`
    planes: np.ndarray  # the network's input at half size, in `GUIDED_LAYOUT`
    sweep_grids: dict[Grid, np.ndarray]  # each corner's sampling grid, from the plane sweep


def pad_region(region: Region, size: Grid) -> Region:
    """Add the fusion network's context to `region`, within (height, width) `size`."""
    top, left = (max(0, s.start - _CONTEXT_SIZE) // SIZE_MULTIPLE * SIZE_MULTIPLE for s in region)
    bottom, right = map(min, (span.stop + _CONTEXT_SIZE for span in region), size, strict=True)
    return slice(top, bottom), slice(left, right)


def pixel_unshuffle(image: np.ndarray, output: np.ndarray) -> None:
    """Write the four 2×2 phases of `image`, [h, w], into `output`, [4, h/2, w/2] or larger."""
    for plane, (y, x) in zip(output, np.ndindex(2, 2), strict=True):
        phase = image[y::2, x::2]
        plane[: len(phase), : phase.shape[1]] = phase


def _average_pool(image: np.ndarray) -> np.ndarray:
    """Average each block of 2×2 px. An odd size is padded by replication."""
    height, width = image.shape[:2]
    if height % 2 or width % 2:
        image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_LINEAR)


class GuidanceBuilder:
    """Builds guidance for one float32 cell [1 or 2, 1 or 2, H, W, C]. `gain` scales `planes`."""

    def __init__(self, cell: np.ndarray, flows: CellFlows, gain: float = 1.0) -> None:
        self.cell, self.flows, self.gain = cell, flows, gain
        self.lumas = compute_luma(cell)
        self.disparity_map = estimate_disparity(self.lumas * gain, flows)
        self._disparities = {c: self.disparity_map.forward_warp_disparity(c) for c in flows}
        # One row or column is treated as a cell whose opposite sides are identical.
        self._corners = [(r % len(cell), c % cell.shape[1]) for r, c in np.ndindex(2, 2)]

    def build_features(
        self, position: ViewPosition, region: Region, confidence: np.ndarray
    ) -> GuidanceFeatures:
        """`confidence`: [h, w] in 0..1, the weight of the Prex-Net prediction in `region`."""
        flow_grids = compute_sampling_grids(self.flows, position, region)
        warps = {c: backward_warp(self.cell[c], grid) for c, grid in flow_grids.items()}
        pixels = blend_warped_views(warps, flow_grids, position, self.cell.shape[2:4])
        base, pixel_grid = compute_luma(pixels), make_region_grid(self.cell.shape[2:], region)
        disparity = self.disparity_map.forward_warp_disparity(position, region)
        coarse = _average_pool(disparity)

        flow_residuals, sweep_residuals, occlusions, sweep_grids = {}, {}, {}, {}
        for corner, warp in warps.items():
            step = np.subtract(corner, position)
            grid = self.disparity_map.parallax.project_pixels(pixel_grid, disparity, step)
            sweep_grids[corner] = grid
            flow_residuals[corner] = compute_luma(warp) - base
            sweep_residuals[corner] = backward_warp(self.lumas[corner], grid)[..., 0] - base
            occlusions[corner] = compute_occlusion_mask(
                self._disparities[corner], _average_pool(grid), coarse, step
            )
        images = {
            "detail": [0.3 * (base - apply_box_filter(base, 1))],
            "flow_warps": [flow_residuals[corner] for corner in self._corners],
            "sweep_warps": [sweep_residuals[corner] for corner in self._corners],
        }
        auxiliary: dict[str, list[np.ndarray | float]] = {
            "occlusion": [occlusions[corner] for corner in self._corners],
            "disparity_contrast": [np.tanh((coarse - apply_box_filter(coarse, 2)) / 2)],
            "position": [2 * position[0] - 1, 2 * position[1] - 1],
            "confidence": [_average_pool(confidence)],
            "phases": [],
        }
        for corner in self._corners[::3]:
            for shift in cv2.split(_average_pool(flow_grids[corner] - pixel_grid)):
                auxiliary["phases"] += cv2.polarToCart(None, shift * np.float32(2 * np.pi))  # type: ignore[call-overload]

        size = [-(-extent // SIZE_MULTIPLE) * SIZE_MULTIPLE // 2 for extent in base.shape]
        planes = np.zeros((GUIDED_LAYOUT.channel_count, *size), np.float32)
        for name, group in images.items():
            outputs = planes[GUIDED_LAYOUT[name]].reshape(-1, 4, *size)
            for output, image in zip(outputs, group, strict=True):
                pixel_unshuffle(image if self.gain == 1 else image * self.gain, output)
        for name, channels in auxiliary.items():
            for plane, values in zip(planes[GUIDED_LAYOUT[name]], channels, strict=True):
                plane[: len(coarse), : coarse.shape[1]] = values
        return GuidanceFeatures(pixels, base, planes, sweep_grids)

    def correct_chroma(
        self, position: ViewPosition, features: GuidanceFeatures, residual: np.ndarray
    ) -> None:
        """Correct `features.pixels` in place where a large luma `residual` shows a flow artifact.

        The sweep warps that match the target luma are blended in, and `residual` is updated.
        """
        artifact_mask = np.abs(residual) > _ARTIFACT_THRESHOLD / self.gain
        indices = np.unravel_index(np.flatnonzero(artifact_mask), residual.shape)
        if not (count := len(indices[0])):
            return
        samples, priors = [features.pixels[indices]], [1.0]
        for corner, weight in get_corner_weights(position).items():
            # cv2.remap accepts at most 32,767 coordinates per row.
            grid = np.resize(features.sweep_grids[corner][indices], (-(-count // 256), 256, 2))
            warp = backward_warp(self.cell[corner], grid)
            samples.append(warp.reshape(-1, self.cell.shape[-1])[:count])
            priors.append(weight)
        target, candidates = features.base_luma[indices] + residual[indices], np.stack(samples)
        errors = np.square((compute_luma(candidates) - target) * self.gain)
        weights = np.array(priors, np.float32)[:, None] / (errors + _ARTIFACT_THRESHOLD**2)
        blend = np.einsum("kn,knc->nc", weights / weights.sum(0), candidates)
        features.pixels[indices], residual[indices] = blend, target - compute_luma(blend)
