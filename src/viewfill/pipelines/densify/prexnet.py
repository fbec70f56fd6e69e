"""Densifying with Prex-Net. It predicts 7×7 luma views; color and alpha come from optical flow."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from viewfill.backends.sessions import InferenceSession, open_session, subtract_local_mean
from viewfill.backends.tiling import Tile, plan_tiles
from viewfill.core.grid import DEFAULT_GRID, DEFAULT_GRID_SIZE, compute_blend_weights
from viewfill.core.matching import compute_exposure_gain, make_region_grid, translate_image
from viewfill.core.options import release_freed_memory
from viewfill.core.pixels import (
    LUMA_OFFSET,
    LUMA_RANGE,
    compute_luma,
    count_color_channels,
    from_float,
    to_float,
)
from viewfill.core.progress import ProgressCallback, scale_progress
from viewfill.core.region import Region
from viewfill.core.threads import get_worker_count_for_memory, map_threads
from viewfill.geometry.flow import (
    CellFlows,
    ViewPosition,
    backward_warp,
    estimate_view_flows,
    get_corner_weights,
    render_flow_view,
)
from viewfill.models.registry import ModelInfo
from viewfill.pipelines.densify.base import Densifier, Targets

_STEP_COUNT = DEFAULT_GRID_SIZE - 1
_RENDER_BYTES_PER_PIXEL = 600
# For each self-ensemble pass: the axes of [rows, columns, H, W] to flip, and whether to transpose.
# Each maps a light field to a valid light field.
_SYMMETRIES = [
    ((), False),
    ((0, 2, 1, 3), True),
    ((2, 3), True),
    ((0, 1), False),
    ((0, 2), False),
    ((1, 3), True),
    ((0, 3), True),
    ((1, 2), False),
]
_PADDINGS = [(0, 0), (1, 1), (0, 1), (1, 0)]  # shift the stride phase, to decorrelate the passes


def _predict_luma(session: InferenceSession, model: ModelInfo, corners: np.ndarray) -> np.ndarray:
    """Map luma [2, 2, H, W] to [7, 7, H, W], averaged over the self-ensemble."""
    size, window = corners.shape[2:], model.spec.mean_window
    centered = subtract_local_mean(corners, window) if window else corners
    total = None
    for index, (axes, is_transposed) in enumerate(_SYMMETRIES[: model.inference.passes]):
        order = (1, 0, 3, 2) if is_transposed else (0, 1, 2, 3)
        top, left = _PADDINGS[index % 4] if model.spec.multiple == 2 else (0, 0)
        inputs = np.pad(centered, [(0, 0), (0, 0), (top, top), (left, left)], mode="edge")
        inputs = np.flip(inputs, axes).transpose(order)
        views = session(inputs.reshape(1, 4, *inputs.shape[2:]))
        views = np.flip(views.reshape(*DEFAULT_GRID, *inputs.shape[2:]).transpose(order), axes)
        views = views[..., top : top + size[0], left : left + size[1]]
        total = views if total is None else np.add(total, views, out=total)
    assert total is not None
    total /= model.inference.passes
    if window:
        skip = compute_blend_weights((2, 2), DEFAULT_GRID) @ corners.reshape(4, -1)
        total += skip.reshape(total.shape)
    return total


def plan_disparity_shear(
    flows: CellFlows, max_disparity: float | None, *, shear: bool = True
) -> tuple[int, np.ndarray]:
    """Return the integer shear that brings a cell within `max_disparity`, both in px per view.

    Also return the confidence map, [H, W] in 0..1: 0 where the sheared disparity is out of range.
    """
    size = flows[0, 0].flow.shape[:2]
    if max_disparity is None or len(flows) < 4:
        return 0, np.full(size, len(flows) == 4, np.float32)
    # Ideally, the vertical flow is (0, disparity) and the horizontal flow is (disparity, 0).
    samples = np.stack([view.flow[::4, ::4] for view in flows.values()]) / _STEP_COUNT
    vertical_x, vertical_y, horizontal_x, horizontal_y = np.moveaxis(samples, -1, 0)
    disparity = (vertical_y + horizontal_x) / 2
    median = round(float(np.median(disparity)))
    shears = sorted({0, median - 1, median, median + 1}, key=abs) if shear else [0]
    costs = [(np.abs(disparity - s) - 0.7 * max_disparity).clip(0, 1).mean() for s in shears]
    best = shears[int(np.argmin(np.array(costs) + 0.01 * (np.array(shears) != 0)))]
    residual = np.abs([vertical_x, horizontal_y, (vertical_y - horizontal_x) / 2]).max(0)
    # Medians, because flow has outliers at the depth edges where the network helps most. It is
    # also ambiguous along straight edges, so a residual counts only over a wide area.
    residual = to_float(cv2.medianBlur(from_float(np.median(residual, axis=0), np.uint8), 21))
    excess = np.maximum(np.median(np.abs(disparity - best), 0) - max_disparity, 2 * residual - 0.6)
    excess = cv2.medianBlur(cv2.medianBlur(excess, 5), 5)
    confidence = cv2.blur(cv2.erode(np.clip(1 - excess / 0.3, 0, 1), None), (3, 3))  # type: ignore[call-overload]
    return best, cv2.resize(confidence, size[::-1])


def _shear_corners(corners: np.ndarray, shear: int) -> np.ndarray:
    """Pad [2, 2, H, W] and shift the views so that a disparity of `shear` becomes zero."""
    if not shear:
        return corners
    border = abs(shear) * _STEP_COUNT // 2
    canvas = np.pad(corners, [(0, 0), (0, 0), (border, border), (border, border)], mode="edge")
    for row, column in np.ndindex(2, 2):
        shift = shear * _STEP_COUNT * (0.5 - np.array([column, row]))
        canvas[row, column] = translate_image(canvas[row, column], shift)
    return canvas


def add_luma_residual(pixels: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Add `residual`, [H, W], to the luma of `pixels`, [H, W, C], in place."""
    residual = residual / LUMA_RANGE
    for channel in range(count_color_channels(pixels.shape[-1])):
        pixels[..., channel] += residual
    return pixels


class PrexNetPredictor:
    """Runs Prex-Net on a cell's luma, [1 or 2, 1 or 2, H, W], and holds one tile's prediction.

    Attributes:
        confidence_map: [H, W] in 0..1, the weight of the prediction; 0 for one row or column.
    """

    def __init__(
        self, densifier: Densifier, luma: np.ndarray, flows: CellFlows, gain: float
    ) -> None:
        self._model, self._options = model, options = densifier.model, densifier.options
        self._flows, self._gain = flows, gain
        self._shear, self.confidence_map = plan_disparity_shear(flows, model.inference.reach)
        luma = luma if gain == 1 else (luma - LUMA_OFFSET) * gain + LUMA_OFFSET
        self._canvas = _shear_corners(luma, self._shear)
        self.tiles = plan_tiles(self._canvas.shape[2:], model.spec, options.memory)
        self._shape = 1, 4, *(span.stop for span in self.tiles[0].input_region)
        area = math.prod(self._shape[2:])
        free_bytes = options.memory - 4 * model.spec.values_per_pixel * area
        self.max_worker_count = get_worker_count_for_memory(
            options.threads, free_bytes, _RENDER_BYTES_PER_PIXEL * area
        )

    def predict_tile(self, tile: Tile) -> None:
        """Replace the held prediction with that of `tile`."""
        # Each phase has its own threads, whose freed memory (hundreds of MB) would stay resident.
        release_memory = release_freed_memory if len(self.tiles) > 1 else lambda: None
        self._tile = tile
        self._views: np.ndarray | None = None
        release_memory()
        if self.confidence_map.any():
            shape = self._shape if self._model.inference.passes == 1 else None  # others transpose
            session = open_session(self._model, "body", self._options, shape, len(self.tiles))
            self._views = _predict_luma(session, self._model, tile.extract_tile(self._canvas))
        release_memory()

    def _get_view_origin(self, index: np.ndarray) -> np.ndarray:
        """Return the canvas (top, left) of the view at `index` of the 7×7 grid."""
        border = (abs(self._shear) + self._shear) * _STEP_COUNT // 2
        return np.rint(border - self._shear * index).astype(int)

    def get_view_region(self, position: ViewPosition) -> Region:
        """Return the region of the view at `position` that the current tile covers."""
        top, left = self._get_view_origin(np.multiply(position, _STEP_COUNT))
        (rows, columns), (height, width) = self._tile.valid_region, self.confidence_map.shape
        rows = slice(*np.clip([rows.start - top, rows.stop - top], 0, height))
        return rows, slice(*np.clip([columns.start - left, columns.stop - left], 0, width))

    def compute_luma_residual(
        self, position: ViewPosition, region: Region, base: np.ndarray
    ) -> np.ndarray:
        """Return confidence × (prediction - `base`). Off the 7×7 grid, flow interpolates it."""
        if self._views is None:
            return np.zeros_like(base)
        coordinates = np.round(np.multiply(position, _STEP_COUNT), 6)
        first_index = coordinates.astype(int)
        weights = get_corner_weights(tuple(coordinates - first_index))
        total = np.zeros_like(base)
        for corner, weight in weights.items():
            index = first_index + corner
            top, left = self._get_view_origin(index) - [s.start for s in self._tile.input_region]
            if len(weights) == 1:
                view = self._views[*index, region[0].start + top :, region[1].start + left :]
                total = view[: len(base), : base.shape[1]]
                break
            flow = self._flows[round(position[0]), round(position[1])]
            pixel_grid = make_region_grid(self.confidence_map.shape, region)
            grid = flow.compute_sampling_grid(
                (coordinates - index) / _STEP_COUNT, pixel_grid, region
            )
            grid += np.array([left, top], np.float32)
            cv2.scaleAdd(backward_warp(self._views[*index], grid)[..., 0], weight, total, total)
        scale = 1 / self._gain
        residual = cv2.addWeighted(total, scale, base, -1, LUMA_OFFSET * (1 - scale))
        return residual * self.confidence_map[region]


class PrexNetDensifier(Densifier):
    min_grid_size = 2

    def fill_cell(self, corners: np.ndarray, targets: Targets, progress: ProgressCallback) -> None:
        def render_region(position: ViewPosition, region: Region) -> np.ndarray:
            pixels = render_flow_view(cell, flows, position, region)
            residual = predictor.compute_luma_residual(position, region, compute_luma(pixels))
            return add_luma_residual(pixels, residual)

        cell, flows, gain = self._prepare_cell(corners, fine=False)
        predictor = PrexNetPredictor(self, compute_luma(cell), flows, gain)
        self._fill_tiles(predictor, render_region, targets, progress)

    def _prepare_cell(self, corners: np.ndarray, fine: bool) -> tuple[np.ndarray, CellFlows, float]:
        """Return the float32 corners, their flows, and the gain that normalizes their exposure."""
        cell, options = to_float(corners), self.options
        flows = estimate_view_flows(cell, fine=fine, threads=options.threads, memory=options.memory)
        color = cell[..., : count_color_channels(cell.shape[-1])]
        return cell, flows, compute_exposure_gain(color) if self.model.inference.reach else 1.0

    def _fill_tiles(
        self,
        predictor: PrexNetPredictor,
        render_region: Callable[[ViewPosition, Region], np.ndarray],
        targets: Targets,
        progress: ProgressCallback,
    ) -> None:
        def fill_region(position: ViewPosition, view: np.ndarray) -> None:
            region = predictor.get_view_region(position)
            if all(span.start < span.stop for span in region):
                pixels = render_region(position, region)
                view[region] = from_float(pixels, view.dtype, self.value_range)

        worker_count = min(predictor.max_worker_count, len(targets))
        for index, tile in enumerate(predictor.tiles):
            predictor.predict_tile(tile)
            tile_progress = scale_progress(progress, index, len(predictor.tiles))
            map_threads(lambda target: fill_region(*target), targets, worker_count, tile_progress)
