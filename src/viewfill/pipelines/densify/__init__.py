"""Angular super-resolution. Each cell of adjacent input views yields the output views within it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from viewfill.core import grid as grids
from viewfill.core.arguments import convert_integer, convert_pair
from viewfill.core.arrays import is_gpu_tensor
from viewfill.core.errors import InputError
from viewfill.core.grid import Grid, format_grid
from viewfill.core.light_field import LightField
from viewfill.core.limits import check_size, log_warning
from viewfill.core.matching import are_unrelated, convert_to_grayscale
from viewfill.core.options import RuntimeOptions
from viewfill.core.pixels import get_value_range
from viewfill.core.progress import ProgressCallback, ignore_progress
from viewfill.core.threads import map_threads
from viewfill.geometry.analysis import Tracks, analyze_tracks, track_points
from viewfill.geometry.flow import MAX_WARP_SIZE
from viewfill.geometry.registration import register_views
from viewfill.io.inputs import PixelSource, convert_views
from viewfill.models.registry import Model, ModelInfo, find_model
from viewfill.pipelines.densify.base import Densifier
from viewfill.pipelines.densify.blend import BlendDensifier
from viewfill.pipelines.densify.custom import CustomDensifier
from viewfill.pipelines.densify.flow import FlowDensifier
from viewfill.pipelines.densify.guided import GuidedDensifier
from viewfill.pipelines.densify.prexnet import PrexNetDensifier
from viewfill.pipelines.densify.sweepnet import SweepNetDensifier

_DEFAULT_GRID_MODEL, _DEFAULT_ROW_MODEL = "guided", "sweepnet"
DENSIFIERS: dict[str, type[Densifier]] = {  # by `ModelInfo.method`
    "blend": BlendDensifier,
    "flow": FlowDensifier,
    "prexnet": PrexNetDensifier,
    "guided": GuidedDensifier,
    "sweepnet": SweepNetDensifier,
    "function": CustomDensifier,
    "network": CustomDensifier,
}
_MAX_VIEW_COUNT = 10_000


def densify(
    field: PixelSource,
    grid: Grid | None = None,
    model: Model | None = None,
    *,
    align: bool = False,
    focus: tuple[float, float] | None = None,
    centre: bool = False,
    passes: int | None = None,
    progress: ProgressCallback | None = None,
    **resources: Any,
) -> LightField:
    """Synthesize the views between those of `field`, keeping its dtype and view order.

    The outer views of the two grids coincide. An input view that lies on the output grid is
    returned unchanged, unless `align`, `focus` or `centre` moves it. A tensor on a GPU gives a
    tensor on that GPU instead of a `LightField`: [rows, columns, ...], with its order of axes.

    Args:
        field: At least two views of one scene: a `LightField`, a path, an array or tensor of
            views, or a list of images or of rows of images.
        grid: (rows, columns) of the result. By default 2×2 becomes 7×7, and a row 25 views or more.
        model: A name from `viewfill models`, a training run's directory, or your own: a function,
            a torch module, an ONNX file or `package.module:Class`. By default `sweepnet` for a row
            or a column, and otherwise `guided`.
        align: Remove the shift, rotation and exposure differences between separate lenses.
        focus: Shift the views so that the pixel (x, y) of the central view has zero disparity.
        centre: Shift the views so that the median disparity is zero.
        passes: Self-ensemble size from 1 (fastest) to 8, overriding the model's.
        progress: Called with (completed, total).
        **resources: `device`, `threads`, `memory` (bytes) and `exact`.
    """
    options = RuntimeOptions(**resources)
    light_field = convert_views(field, "field", trim=align)
    focus = None if focus is None else convert_pair(focus, "focus", "(x, y)")
    output_grid = resolve_output_grid(light_field, grid)  # validates the default too
    grid = None if grid is None else output_grid
    model_info = find_model(model or get_default_model(light_field.grid), "densify")
    if passes is not None:
        inference = replace(model_info.inference, passes=convert_integer(passes, "passes"))
        model_info = replace(model_info, inference=inference)
    needs_registration = align or centre or focus is not None
    register = partial(register_views, align=align, focus=focus) if needs_registration else None
    if is_gpu_tensor(field):
        from viewfill.pipelines.densify.tensors import densify_tensor

        arguments = grid, model_info, options, register, progress
        return densify_tensor(field, light_field, *arguments)
    value_range = check_densifier_input(light_field, model_info)
    light_field, tracks = register(light_field) if register else (light_field, None)
    return fill_grid(light_field, grid, model_info, options, value_range, tracks, progress)


def get_default_model(input_grid: Grid) -> str:
    return _DEFAULT_ROW_MODEL if 1 in input_grid else _DEFAULT_GRID_MODEL


def get_densifier_class(model: ModelInfo) -> type[Densifier]:
    if (name := model.method) not in DENSIFIERS:
        raise InputError(f"'{model.name}' has the network {name!r}, which cannot densify")
    return DENSIFIERS[name]


def resolve_output_grid(light_field: LightField, grid: Grid | None) -> Grid:
    """Return `grid`, or the default for `light_field`, validated against the limits."""
    if (input_grid := light_field.grid) == (1, 1):
        raise InputError("densifying needs at least two views, but the input is a single image")
    if grid is None:
        view_count = max(grids.get_default_view_count(input_grid), max(input_grid) + 1)
        grid = grids.subdivide_grid(input_grid, view_count)
    grid = grids.convert_grid(grid, "grid")
    for axis, input_count, output_count in zip(("row", "column"), input_grid, grid, strict=True):
        if input_count == 1 < output_count:
            raise InputError(
                f"one {axis} of views ({format_grid(input_grid)}) cannot become "
                f"{format_grid(grid)}; a grid is rows x columns"
            )
    if grid[0] * grid[1] > _MAX_VIEW_COUNT or max(light_field.views.shape[2:4]) > MAX_WARP_SIZE:
        raise InputError(f"the limit is {_MAX_VIEW_COUNT} views of {MAX_WARP_SIZE} px per side")
    check_size("the result", (*grid, *light_field.views.shape[2:]), light_field.dtype)
    return grid


def check_densifier_input(light_field: LightField, model: ModelInfo) -> tuple[float, float]:
    """Raise `InputError` unless `model` accepts `light_field`; return its value range."""
    densifier_class, views = get_densifier_class(model), light_field.views
    if min(light_field.grid) < (size := densifier_class.min_grid_size):
        advice = f"use {_DEFAULT_ROW_MODEL} for one row or column"
        raise InputError(f"'{model.name}' needs at least {size}x{size} views; {advice}")
    value_range = get_value_range(views)  # rejects NaN, which must not reach the matching

    def check_neighbor(index: tuple[int, ...]) -> None:
        row, column = index
        other = (row, column - 1) if column else (row - 1, 0)
        if are_unrelated(*convert_to_grayscale(np.stack([views[other], views[row, column]]))):
            raise InputError(
                f"the views at row {other[0] + 1}, column {other[1] + 1} and row {row + 1}, "
                f"column {column + 1} do not seem to be of one scene"
            )

    if densifier_class.requires_same_scene:
        map_threads(check_neighbor, list(np.ndindex(light_field.grid))[1:])
    return value_range


def fill_grid(
    light_field: LightField,
    grid: Grid | None,
    model: ModelInfo,
    options: RuntimeOptions,
    value_range: tuple[float, float],
    tracks: Tracks | None,
    progress: ProgressCallback | None,
) -> LightField:
    """Densify a validated `light_field`. `tracks` are computed here if required and None.

    Without `grid`, the result has the default grid, or the one that a user's model makes.
    """
    densifier_class = get_densifier_class(model)
    if not densifier_class.requires_analysis:
        tracks = {}
    analysis = analyze_tracks(track_points(light_field) if tracks is None else tracks)
    densifier = densifier_class(model, options, value_range, analysis)
    densifier.check_input(light_field)
    requested = resolve_output_grid(light_field, grid)
    views = densifier.densify_views(light_field, requested, progress or ignore_progress)
    result = light_field.with_views(views)
    if grid in (None, result.grid):
        return result
    if len(grids.find_coinciding_views(result.grid, requested)) < requested[0] * requested[1]:
        log_warning(
            f"model '{model.name}' makes {format_grid(result.grid)} views, so flow interpolates "
            f"{format_grid(requested)} from them"
        )
    return fill_grid(result, grid, find_model("flow"), options, value_range, None, progress)
