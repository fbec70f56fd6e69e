"""Optical flow between the corners of a cell, and view synthesis by warping along it."""

from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

from viewfill.core.grid import Grid
from viewfill.core.matching import compute_optical_flow, convert_to_grayscale, make_region_grid
from viewfill.core.region import FULL_REGION, Region
from viewfill.core.threads import get_worker_count_for_memory, map_threads

ViewPosition = tuple[float, float]  # (vertical, horizontal) within a cell, each in 0..1
type CellFlows = dict[Grid, ViewFlow]  # by corner

MAX_WARP_SIZE = 32_000  # px per side; cv2.remap uses 16-bit coordinates
_WIDE_BASELINE_FLOW = 12  # px between adjacent views
_FLOW_BYTES_PER_PIXEL = 250


@dataclass(frozen=True)
class ViewFlow:
    """The displacement of one view's pixels with the viewpoint."""

    flow: np.ndarray  # [H, W, 4]: (x, y) for a vertical step of one cell, then a horizontal one
    iteration_count: int  # fixed-point iterations that invert the flow; they matter at depth edges

    def compute_sampling_grid(
        self, step: np.ndarray, pixel_grid: np.ndarray, region: Region
    ) -> np.ndarray:
        """Return this view's (x, y) for `pixel_grid`, `region` of the view that is `step` away."""

        def subtract_flow(flow: np.ndarray) -> np.ndarray:
            vertical, horizontal = np.moveaxis(flow.view(np.complex64), -1, 0)  # x + iy
            shift = vertical * np.float32(step[0]) + horizontal * np.float32(step[1])
            return cv2.subtract(pixel_grid, shift[..., None].view(np.float32))

        grid = subtract_flow(self.flow[region])
        for _ in range(self.iteration_count):
            grid = subtract_flow(backward_warp(self.flow, grid, cv2.INTER_LINEAR))
        return grid


def backward_warp(
    image: np.ndarray, grid: np.ndarray, interpolation: int = cv2.INTER_CUBIC
) -> np.ndarray:
    """Sample `image` at the (x, y) of `grid`, [h, w, 2], replicating borders; return [h, w, C]."""
    samples = cv2.remap(image, grid, None, interpolation, borderMode=cv2.BORDER_REPLICATE)
    return samples.reshape(*grid.shape[:2], -1)


def warp_plane(plane: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """`backward_warp` of one channel, [H, W], with the coordinates as two [h, w] planes."""
    return cv2.remap(plane, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def estimate_view_flows(
    cell: np.ndarray, *, fine: bool, threads: int | None, memory: int | None = None
) -> CellFlows:
    """Estimate each corner's flow in `cell`, [1 or 2, 1 or 2, H, W, C], within `memory` bytes."""
    gray = convert_to_grayscale(cell)

    def estimate_flow(corner: Grid) -> ViewFlow:
        flow = np.zeros((*gray.shape[2:], 4), np.float32)
        for axis, other in enumerate([(1 - corner[0], corner[1]), (corner[0], 1 - corner[1])]):
            if cell.shape[axis] == 2:
                shifts = compute_optical_flow(gray[corner], gray[other], fine=fine)
                flow[..., 2 * axis : 2 * axis + 2] = -shifts if corner[axis] else shifts
        is_wide = np.percentile(np.abs(flow[::8, ::8]).max(-1), 95) > _WIDE_BASELINE_FLOW
        return ViewFlow(flow, 2 if is_wide else int(fine))

    if memory:
        worker_bytes = _FLOW_BYTES_PER_PIXEL * gray[0, 0].size
        threads = get_worker_count_for_memory(threads, memory, worker_bytes)
    corners = [(row, column) for row, column in np.ndindex(cell.shape[:2])]
    return dict(zip(corners, map_threads(estimate_flow, corners, threads), strict=True))


def get_corner_weights(position: ViewPosition) -> dict[Grid, float]:
    """Return the nonzero bilinear weights of a cell's corners at `position`."""
    y, x = position
    weights = {(r, c): abs(1 - r - y) * abs(1 - c - x) for r, c in np.ndindex(2, 2)}
    return {corner: weight for corner, weight in weights.items() if weight > 1e-9}


def compute_sampling_grids(
    flows: CellFlows, position: ViewPosition, region: Region
) -> dict[Grid, np.ndarray]:
    """Return each corner's sampling grid for `region` of the view at `position`."""
    pixel_grid = make_region_grid(next(iter(flows.values())).flow.shape, region)
    steps = {corner: np.subtract(position, corner) for corner in flows}
    return {
        c: flows[c].compute_sampling_grid(step, pixel_grid, region) for c, step in steps.items()
    }


def blend_warped_views(
    warps: dict[Grid, np.ndarray], grids: dict[Grid, np.ndarray], position: ViewPosition, size: Grid
) -> np.ndarray:
    """Blend bilinearly the corners of (height, width) `size` that were warped with `grids`."""
    weights = get_corner_weights(position)
    blend = np.zeros_like(next(iter(warps.values())))
    for corner, weight in weights.items():
        cv2.scaleAdd(warps[corner], weight, blend, blend)

    # A corner has almost no weight where its samples are out of bounds.
    masks = {corner: cv2.inRange(grids[corner], (-1, -1), size[::-1]) for corner in weights}
    edge = np.unravel_index(np.flatnonzero(reduce(cv2.min, masks.values()) == 0), blend.shape[:2])
    masked = np.array([(masks[corner][edge] + 1e-3) * w for corner, w in weights.items()])
    masked /= masked.sum(0)
    blend[edge] = sum(warps[c][edge] * w[:, None] for c, w in zip(weights, masked, strict=True))
    return blend


def render_flow_view(
    cell: np.ndarray, flows: CellFlows, position: ViewPosition, region: Region = FULL_REGION
) -> np.ndarray:
    """Warp and blend the float32 corners `cell` into `region` of the view at `position`."""
    flows = {corner: flows[corner] for corner in get_corner_weights(position)}
    grids = compute_sampling_grids(flows, position, region)
    warps = {corner: backward_warp(cell[corner], grid) for corner, grid in grids.items()}
    return blend_warped_views(warps, grids, position, cell.shape[2:4])
