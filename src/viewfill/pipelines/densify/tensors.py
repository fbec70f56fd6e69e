"""Densifying a tensor on a GPU into a tensor on that GPU.

Validation and analysis read a host copy of the input. SweepNet's output never leaves the device.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from viewfill.backends import devices
from viewfill.core.arrays import infer_layout
from viewfill.core.grid import Grid
from viewfill.core.light_field import LightField
from viewfill.core.options import RuntimeOptions
from viewfill.core.pixels import get_value_range
from viewfill.core.progress import ProgressCallback, ignore_progress
from viewfill.geometry.analysis import Analysis, Tracks, analyze_light_field, analyze_tracks
from viewfill.models.registry import ModelInfo
from viewfill.pipelines.densify import (
    check_densifier_input,
    fill_grid,
    get_densifier_class,
    resolve_output_grid,
)
from viewfill.pipelines.densify.cells import fill_cells
from viewfill.pipelines.densify.sweepnet import SweepNetDensifier
from viewfill.pipelines.densify.sweepnet.device_cell import copy_to_device
from viewfill.pipelines.densify.sweepnet.pyramid import get_initial_disparity

_MAX_SPECULATIVE_PIXELS = 3 * 10**7  # of all views and passes; beyond it, a repeat costs more


def densify_tensor(
    source: Any,
    light_field: LightField,
    grid: Grid | None,
    model: ModelInfo,
    options: RuntimeOptions,
    register: Callable[[LightField], tuple[LightField, Tracks]] | None,
    progress: ProgressCallback | None,
) -> Any:
    """Densify `light_field`, the host copy of `source`, to the layout and dtype of `source`.

    The result is on the device of `source`, and starts with the axes (rows, columns).
    """
    if options.device == "auto" and source.is_cuda and devices.find_gpu(options):
        options = replace(options, device=str(source.device))
    value_range, tracks = get_value_range(light_field.views), None
    is_on_device = get_densifier_class(model) is SweepNetDensifier and devices.find_gpu(options)
    if register or not is_on_device:
        check_densifier_input(light_field, model)
        light_field, tracks = register(light_field) if register else (light_field, None)
    if not is_on_device:
        dense = fill_grid(light_field, grid, model, options, value_range, tracks, progress)
        result, views = _allocate_result(source, dense.views.shape)
        _copy_view(views, dense.views)
        return result

    grid = resolve_output_grid(light_field, grid)
    result, views = _allocate_result(source, (*grid, *light_field.views.shape[2:]))
    view_table = np.empty(grid, object)  # unlike a tensor, it can be reversed without a copy
    for row, row_views in enumerate(views):
        for column, view in enumerate(row_views):
            view_table[row, column] = view

    def fill_views(densifier: SweepNetDensifier, progress: ProgressCallback) -> None:
        fill_cells(densifier, light_field.views, view_table, progress, _copy_view)

    size, progress = (light_field.height, light_field.width), progress or ignore_progress
    pixel_count = math.prod((*grid, *size, model.inference.passes))
    is_speculative = tracks is None and pixel_count <= _MAX_SPECULATIVE_PIXELS
    if tracks is None:
        with ThreadPoolExecutor(2) as pool:
            validation = pool.submit(check_densifier_input, light_field, model)
            pending_analysis = pool.submit(analyze_light_field, light_field)
            if is_speculative:  # the analysis takes as long as the device does
                densifier = SweepNetDensifier(model, options, value_range, analyze_tracks({}))
                fill_views(densifier, ignore_progress)
            validation.result()
            analysis = pending_analysis.result()
    else:
        analysis = analyze_tracks(tracks)
    densifier = SweepNetDensifier(model, options, value_range, analysis)
    densifier.check_input(light_field)
    if is_speculative and _is_default_geometry(analysis, size):
        progress(1, 1)
    else:
        fill_views(densifier, progress)
    return result


def _allocate_result(source: Tensor, shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """A contiguous tensor with its channel axis as in `source`, and its view of `shape`, UVHWC."""
    axes = infer_layout(source.shape, "field", tensor=True, prefer="light field").axes
    if axes.endswith("CHW"):
        result = source.new_empty(*shape[:2], shape[4], *shape[2:4])
        return result, result.movedim(2, -1)
    views = source.new_empty(shape)
    return views if "C" in axes else views[..., 0], views


def _copy_view(destination: Tensor, source: np.ndarray) -> None:
    destination.copy_(copy_to_device(source, destination.device))


def _is_default_geometry(analysis: Analysis, size: tuple[int, int]) -> bool:
    """Whether SweepNet gives the same views with `analysis` as with that of no tracks."""
    is_canonical = np.array_equal(analysis.parallax, np.eye(2)) and analysis.baseline_ratio == 1
    return is_canonical and get_initial_disparity(analysis.median_disparity, size) == 0
