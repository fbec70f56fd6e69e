"""Densifying with a user's function or network. docs/custom-models.md gives the conventions."""

from contextlib import suppress
from itertools import batched, count
from math import isqrt, prod

import numpy as np

from viewfill.backends.custom_session import CustomSession, open_custom_session
from viewfill.core.errors import InputError
from viewfill.core.grid import DEFAULT_GRID, Grid, find_coinciding_views, format_grid
from viewfill.core.light_field import LightField
from viewfill.core.options import RuntimeOptions
from viewfill.core.pixels import compute_luma, count_color_channels, to_float
from viewfill.core.progress import ProgressCallback, ignore_progress
from viewfill.geometry.analysis import analyze_light_field
from viewfill.models.registry import ModelInfo
from viewfill.pipelines.custom import Prediction, run_function
from viewfill.pipelines.densify.base import Densifier, Targets
from viewfill.pipelines.densify.blend import BlendDensifier
from viewfill.pipelines.densify.flow import FlowDensifier
from viewfill.pipelines.densify.sweepnet import get_pass_signs

_BYTES_PER_VIEW_PIXEL = 1000  # SweepNet's activations


def _infer_grid(view_count: int, input_grid: Grid, expected: Grid) -> Grid | None:
    """`expected` if it has `view_count` views, or else such a subdivision of `input_grid`."""
    if view_count == prod(expected):
        return expected
    if min(input_grid) == 1 and all(isqrt(n) ** 2 == n for n in (view_count, prod(input_grid))):
        return None  # probably a network for square grids, which was given a row
    for size in count(max(input_grid) + 1):
        rows, columns = (1 + (n - 1) * (size - 1) // (max(input_grid) - 1) for n in input_grid)
        if rows * columns >= view_count:
            break
    return (rows, columns) if rows * columns == view_count else None


def _run_on_views(session: CustomSession, luma: np.ndarray, expected: Grid) -> np.ndarray:
    """Map luma [rows, columns, H, W] to that of a denser grid, in one call."""
    size = luma.shape[2:]
    output = session(luma.reshape(1, -1, *size))
    has_same_size = output.shape[:1] + output.shape[2:] == (1, *size)
    if has_same_size and (grid := _infer_grid(output.shape[1], luma.shape[:2], expected)):
        return output.reshape(*grid, *size)
    advice = ""
    if has_same_size and min(expected) == 1 and output.shape[1] > prod(luma.shape[:2]):
        line = (1, output.shape[1]) if expected[0] == 1 else (output.shape[1], 1)
        advice = f"; if the network is for one row or column, pass `grid` {format_grid(line)}"
    raise InputError(
        f"model '{session.model.name}' returned {list(output.shape)}, not "
        f"{[1, prod(expected), *size]}, the luma of {format_grid(expected)} views{advice}"
    )


def _run_on_cells(session: CustomSession, luma: np.ndarray) -> np.ndarray:
    """Like `_run_on_views`, with one call for each cell of 2×2 views."""
    cell_counts, result = np.subtract(luma.shape[:2], 1), None
    for row, column in np.ndindex(*cell_counts):
        views = _run_on_views(session, luma[row : row + 2, column : column + 2], DEFAULT_GRID)
        steps = np.subtract(views.shape[:2], 1)
        if result is None:
            result = np.empty((*(cell_counts * steps + 1), *luma.shape[2:]), np.float32)
        top, left = steps * (row, column)
        result[top : top + len(views), left : left + views.shape[1]] = views
    assert result is not None
    return result


def _run_network(session: CustomSession, luma: np.ndarray, expected: Grid) -> np.ndarray:
    try:
        return _run_on_views(session, luma, expected)
    except InputError:
        if min(luma.shape[:2]) > 1 and luma.shape[:2] != (2, 2):
            with suppress(InputError):  # the network may take only four corners
                return _run_on_cells(session, luma)
        raise


def takes_positions(model: ModelInfo, options: RuntimeOptions) -> bool:
    """Whether `model` makes views at any positions within a cell, as SweepNet does."""
    return model.method == "network" and "positions" in open_custom_session(model, options).keywords


def predict_views(
    model: ModelInfo, options: RuntimeOptions, source: LightField, grid: Grid
) -> Prediction:
    """The model's own output for `source`, which may have another grid than the requested one."""
    if model.method == "function":
        return run_function(model, source, grid=grid)
    session, luma = open_custom_session(model, options), compute_luma(source.views)
    views, pass_count = _run_network(session, luma, grid), model.inference.passes
    for index in range(1, pass_count):
        x, y, order = get_pass_signs(index)
        mirror = np.s_[:: y * order, :: x * order, ::y, ::x]
        views = views + _run_network(session, luma[mirror], grid)[mirror]
    return Prediction(views[..., None] / np.float32(pass_count), is_luma=True)


class CustomDensifier(Densifier):
    """Returns the model's own grid. Chroma and alpha that it does not predict come from `flow`."""

    requires_same_scene = requires_analysis = False

    def densify_views(
        self, source: LightField, grid: Grid, progress: ProgressCallback
    ) -> np.ndarray:
        if takes_positions(self.model, self.options):
            arguments = self.model, self.options, self.value_range, analyze_light_field(source)
            return _PositionDensifier(*arguments).densify_views(source, grid, progress)
        progress(0, 1)
        prediction = predict_views(self.model, self.options, source, grid)
        own_grid, size = prediction.views.shape[:2], prediction.views.shape[2:4]
        is_denser = prod(own_grid) > prod(source.grid) and (min(own_grid) > 1) == (min(grid) > 1)
        if size != source.views.shape[2:4] or not (own_grid == grid or is_denser):
            raise InputError(
                f"model '{self.model.name}' returned {format_grid(own_grid)} views of "
                f"{size[1]}x{size[0]} px, not {format_grid(grid)} of {source.width}x{source.height}"
            )
        if prediction.is_complete(source.channels):
            result = np.empty((*own_grid, *source.views.shape[2:]), source.dtype)
        else:
            flow = FlowDensifier(self.model, self.options, self.value_range, self.analysis)
            result = flow.densify_views(source, own_grid, ignore_progress)
        coinciding = find_coinciding_views(source.grid, own_grid)
        for row, column in np.ndindex(own_grid):
            if (row, column) in coinciding:
                result[row, column] = source.views[coinciding[row, column]]
            else:
                prediction.write_view((row, column), result[row, column], self.value_range)
        progress(1, 1)
        return result

    def fill_cell(self, corners: np.ndarray, targets: Targets, progress: ProgressCallback) -> None:
        raise NotImplementedError("a user's model takes the whole grid")


class _PositionDensifier(BlendDensifier):
    """Calls a network like `SweepNet.forward`. Alpha is blended."""

    def fill_cell(self, corners: np.ndarray, targets: Targets, progress: ProgressCallback) -> None:
        session = open_custom_session(self.model, self.options)
        (rows, columns), (height, width, channels) = corners.shape[:2], corners.shape[2:]
        if channels % 2 == 0:
            super().fill_cell(corners, targets, ignore_progress)
        color = to_float(corners[..., : count_color_channels(channels)])
        planes = np.broadcast_to(np.moveaxis(color, 4, 2), (2, 2, 3, height, width))
        planes = planes.reshape(1, 4, 3, height, width)
        baseline = np.array([[columns - 1, rows - 1]], np.float32)
        batch_size = max(1, self.options.memory // (_BYTES_PER_VIEW_PIXEL * height * width))
        for index, batch in enumerate(batched(targets, batch_size, strict=False)):
            positions = np.where(baseline, [[(x, y) for (y, x), _ in batch]], 0.5)
            output = session(planes, positions=positions.astype(np.float32), baseline=baseline)
            if output.shape != (expected := (1, len(batch), 3, height, width)):
                name = self.model.name
                raise InputError(f"model '{name}' returned {[*output.shape]}, not {[*expected]}")
            prediction = Prediction(np.moveaxis(output, 2, 4), is_luma=False)
            for column, (_, view) in enumerate(batch):
                prediction.write_view((0, column), view, self.value_range)
            progress(index * batch_size + len(batch), len(targets))
