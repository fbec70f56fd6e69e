"""Densifying with SweepNet: geometry once for each cell, then a small network for each view."""

import logging
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from viewfill.backends import devices
from viewfill.backends.sessions import open_session
from viewfill.backends.tiling import Tile, plan_tiles
from viewfill.core.cell import OFFSET_STRIDE
from viewfill.core.light_field import LightField
from viewfill.core.matching import compute_exposure_gain
from viewfill.core.pixels import (
    RGB_TO_YCBCR,
    count_color_channels,
    from_float,
    get_max_value,
    to_float,
)
from viewfill.core.progress import ProgressCallback, scale_progress
from viewfill.core.threads import get_worker_count_for_memory, map_threads
from viewfill.pipelines.densify.base import Densifier, Targets
from viewfill.pipelines.densify.sweepnet.pyramid import CellGeometry, estimate_cell_geometry
from viewfill.pipelines.densify.sweepnet.renderer import TileRenderer

_MAX_DISPARITY = 0.25  # of the longer side of a view
_MAX_TILE_BYTES = 52 * 10**6  # a larger tile leaves the cache
_logger = logging.getLogger("viewfill")


def compute_plane_encoding(cell: np.ndarray) -> np.ndarray:
    """[1 or 4, C]: pixels in 0..1 to luma less its offset, Cb, Cr and alpha, at normal exposure."""
    color_count = count_color_channels(channels := cell.shape[-1])
    gain = compute_exposure_gain(to_float(cell[:, :, ::4, ::4, :color_count]))
    encoding = np.zeros((1 if channels == 1 else 4, channels), np.float32)
    if color_count == 3:
        encoding[:3, :3] = RGB_TO_YCBCR[:, :3]
    else:
        encoding[0, 0] = RGB_TO_YCBCR[0, :3].sum()
    encoding[3:, color_count:] = 1
    return encoding * np.float32(gain)


def get_pass_signs(index: int) -> list[int]:
    """The signs of x, y and the view order in a self-ensemble: each bit of `index` reverses one."""
    return [1 - 2 * (index >> bit & 1) for bit in range(3)]


class SweepNetDensifier(Densifier):
    def check_input(self, light_field: LightField) -> None:
        size = max(light_field.height, light_field.width)
        disparity = max(map(abs, self.analysis.disparity))
        if disparity > max(_MAX_DISPARITY * size + 1, 16):
            _logger.warning(
                f"the disparity reaches {disparity:.0f} px, past the limit of a quarter of the "
                f"{size} px view; the new views may show artifacts"
            )

    def fill_cell(self, corners: np.ndarray, targets: Targets, progress: ProgressCallback) -> None:
        """Write the `targets` of the cell `corners`, [1 or 2, 1 or 2, H, W, C]."""
        is_square = corners.shape[:2] == (2, 2)
        ratio = self.analysis.baseline_ratio if is_square else float(len(corners) - 1)
        if corners.shape[1] == 1 or ratio > 1:  # the network's longer baseline is horizontal
            corners, ratio = corners.transpose(1, 0, 3, 2, 4), (corners.shape[1] - 1) / ratio
            targets = [((x, y), view.swapaxes(0, 1)) for (y, x), view in targets]
        if not ratio:
            targets = [((0.5, x), view) for (_, x), view in targets]
        baseline = np.array([1, ratio], np.float32)
        median = self.analysis.median_disparity * (2 / (1 + ratio) if is_square else 1)
        if gpu := devices.find_gpu(self.options):
            from viewfill.pipelines.densify.sweepnet.device_cell import DeviceCellRenderer

            renderer = DeviceCellRenderer(self.model, self.options, self.value_range, gpu)
            renderer.fill_cell(corners, baseline, median, targets, progress)
            return
        if (pass_count := self.model.inference.passes) == 1:
            self.render_cell(corners, baseline, median, targets, progress)
            return
        sums = np.zeros((len(targets), *corners.shape[2:]), np.float32)
        views = np.empty_like(sums)
        for index in range(pass_count):
            x, y, order = get_pass_signs(index)
            mirrored = [
                ((0.5 + (row - 0.5) * y * order, 0.5 + (column - 0.5) * x * order), view[::y, ::x])
                for ((row, column), _), view in zip(targets, views, strict=True)
            ]
            cell = corners[:: y * order, :: x * order, ::y, ::x]
            step = scale_progress(progress, index, pass_count)
            self.render_cell(cell, baseline, median * order, mirrored, step)
            sums += views
        for (_, view), total in zip(targets, sums, strict=True):
            view[:] = from_float(total / pass_count, view.dtype, self.value_range)

    def render_cell(
        self,
        cell: np.ndarray,
        baseline: np.ndarray,
        median: float,
        targets: Targets,
        progress: ProgressCallback,
    ) -> CellGeometry:
        """Write any `targets` of `cell`, and return its geometry.

        `baseline` is (1, ratio) with a ratio of at most 1; `median` is in px across the cell.
        """
        progress(0, 1)
        options = replace(self.options, exact=True)  # the graphs compute coordinates
        corners = [cell[index] for index in np.ndindex(cell.shape[:2])]
        height, width, channels = corners[0].shape
        encoding = compute_plane_encoding(cell)
        decoding = np.linalg.pinv(encoding)
        encoding /= get_max_value(cell.dtype)

        luma = [cv2.transform(corner.astype(np.float32), encoding[:1]) for corner in corners]
        session = open_session(self.model, "geometry", options)
        geometry = estimate_cell_geometry(session, luma, baseline, median, options.memory)
        del luma
        if not targets:
            return geometry

        max_streams = get_worker_count_for_memory(options.threads, options.memory, _MAX_TILE_BYTES)
        streams = min(max_streams, len(targets))
        spec = replace(self.model.spec, multiple=OFFSET_STRIDE)
        tiles = plan_tiles((height, width), spec, min(options.memory, _MAX_TILE_BYTES))
        shape = 1, 32, *((span.stop - span.start) // 2 for span in tiles[0].input_region)
        head = self.model.inference.head or self.model.spec.heads[-1]
        call_count = len(tiles) * len(targets)
        session = open_session(self.model, head, options, shape, call_count, streams=streams)

        def render_target(renderer: TileRenderer, tile: Tile, index: int) -> None:
            (y, x), view = targets[index]
            planes = renderer.render(session, np.array([x, y], np.float32))[
                tile.locate_valid_region()
            ]
            pixels = cv2.transform(planes, decoding).reshape(*planes.shape[:2], channels)
            view[tile.valid_region] = from_float(pixels, view.dtype, self.value_range)

        for index, tile in enumerate(tiles):
            renderer = TileRenderer(corners, encoding, geometry, baseline, tile.input_region)
            step = scale_progress(progress, index, len(tiles))
            map_threads(partial(render_target, renderer, tile), range(len(targets)), streams, step)
        return geometry
