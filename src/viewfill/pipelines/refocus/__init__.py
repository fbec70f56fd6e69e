"""Synthetic refocusing: shift the views so that one depth coincides, and average them."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from viewfill.core.arguments import convert_number, convert_pair
from viewfill.core.errors import InputError
from viewfill.core.grid import Grid, get_default_view_count, subdivide_grid
from viewfill.core.light_field import LightField
from viewfill.core.limits import check_size
from viewfill.core.options import RuntimeOptions
from viewfill.core.pixels import get_value_range
from viewfill.core.progress import ProgressCallback, ignore_progress, scale_progress
from viewfill.core.region import check_point
from viewfill.core.scale import Scale, compute_scaled_size, convert_scale
from viewfill.geometry import analysis
from viewfill.geometry.flow import MAX_WARP_SIZE
from viewfill.geometry.shift_and_add import compute_aperture_weights, shift_and_add
from viewfill.io.inputs import PixelSource, convert_views
from viewfill.models.registry import find_model

_FOCUS_RADIUS = 3  # px around a focus point, over which the median disparity is taken
_MAX_APERTURE = 16
_MAX_ROW_VIEW_COUNT = 49
_MAX_GRID_SIZE = 13
_MAX_ALIAS_FREE_DISPARITY = 1.5  # px per view step, relative to the focal plane


def refocus(
    field: PixelSource,
    *,
    disparity: float | None = None,
    at: tuple[float, float] | None = None,
    all_in_focus: bool = False,
    aperture: float = 1.0,
    scale: float | Scale = 1,
    model: str | Path | None = None,
    progress: ProgressCallback | None = None,
    **resources: Any,
) -> np.ndarray:
    """Render the central view with a synthetic aperture, as [H, W, C] of the input's dtype.

    A sparse grid is densified first, which prevents angular aliasing.

    Args:
        field: Any input of `densify`. Its view axes may be reversed or transposed.
        disparity: The focal plane, in px per view step of `field`. A point of disparity d at
            (x, y) is at (x + d, y) in the next column's view and at (x, y + d) in the next row's.
        at: Instead of `disparity`, the pixel (x, y) of the central view to focus on.
        all_in_focus: Instead of either, focus each pixel on its own disparity.
        aperture: The aperture's diameter, from 0 (the central view) to 1 (all views). Up to 16,
            it blurs by the estimated depth beyond the captured aperture.
        scale: Upscale the result by this factor or (height, width), from 1 to 8. `disparity` and
            `at` stay in the input's px.
        model: The model that densifies a sparse grid, as in `densify`.
        progress: Called with (completed, total) while a model runs.
        **resources: `device`, `threads`, `memory` (bytes) and `exact`.
    """
    if (disparity is not None) + (at is not None) + bool(all_in_focus) != 1:
        raise InputError("specify either disparity, at or all_in_focus, and only one of them")
    light_field, aperture = convert_views(field, "field"), convert_number(aperture, "aperture")
    disparity = None if disparity is None else convert_number(disparity, "disparity")
    point = None if at is None else convert_pair(at, "at", "(x, y)")
    options = {"scale": convert_scale(scale), "model": model, "progress": progress, **resources}
    return render_refocused_image(light_field, disparity, point, aperture, **options)[0]


def render_refocused_image(
    light_field: LightField,
    disparity: float | None,
    point: tuple[float, float] | None,
    aperture: float,
    scale: Scale = (1, 1),
    model: str | Path | None = None,
    progress: ProgressCallback | None = None,
    **resources: Any,
) -> tuple[np.ndarray, float | None]:
    """Return the image, and the disparity in focus in px per view step of `light_field`.

    Without `disparity` and `point`, every depth is in focus and the returned disparity is None.
    """
    check_focus(light_field, disparity, point, aperture)
    options, size = RuntimeOptions(**resources), light_field.views.shape[2:4]
    scaled_size = compute_scaled_size(size, scale)
    check_size("the result", (*scaled_size, light_field.channels), light_field.dtype)
    if (is_scaled := scaled_size != size) and max(scaled_size) > MAX_WARP_SIZE:
        raise InputError(f"scale gives {max(scaled_size)} px a side; the limit is {MAX_WARP_SIZE}")
    first, second = (scale_progress(progress or ignore_progress, i, 1 + is_scaled) for i in (0, 1))
    focus: float | np.ndarray
    if aperture > 1 or (disparity is None and point is None):
        from viewfill.pipelines.refocus.depth_of_field import DepthOfField  # slow to import

        renderer = DepthOfField(light_field, aperture, options, model, first)
        image, focus = renderer.sharp_image, renderer.center.disparity
        disparity = disparity if point is None else _get_median_around(focus, *point)
        if disparity is not None:
            image, focus = renderer.render_image(disparity), disparity
    else:
        dense = densify_if_sparse(light_field, model, first, **resources)
        parallax = analysis.analyze_light_field(dense).parallax
        subdivision = (max(dense.grid) - 1) / (max(light_field.grid) - 1)
        if point is not None:
            disparity = disparity_at(dense, *point, parallax) * subdivision
        assert disparity is not None
        image = average_aperture(dense, disparity / subdivision * parallax, aperture)
        focus = disparity
    if is_scaled:
        from viewfill.pipelines.refocus.upscaling import upscale_refocused_image  # slow to import

        image = upscale_refocused_image(image, light_field, focus, scale, options, second)
    return image, disparity


def densify_if_sparse(
    light_field: LightField,
    model: str | Path | None = None,
    progress: ProgressCallback | None = None,
    **resources: Any,
) -> LightField:
    """Densify to `get_refocus_grid`. The options are validated even if the input is dense."""
    options = RuntimeOptions(**resources)
    model_info = None if model is None else find_model(model, "densify")
    if max(light_field.grid) >= get_default_view_count(light_field.grid):
        return light_field
    from viewfill.pipelines import densify  # slow to import

    model_info = model_info or find_model(densify.get_default_model(light_field.grid))
    tracks = analysis.track_points(light_field)
    grid = get_refocus_grid(light_field.grid, analysis.analyze_tracks(tracks).disparity)
    grid = densify.resolve_output_grid(light_field, grid)
    value_range = densify.check_densifier_input(light_field, model_info)
    return densify.fill_grid(light_field, grid, model_info, options, value_range, tracks, progress)


def get_refocus_grid(grid: Grid, disparity_range: tuple[float, float]) -> Grid:
    """Return the grid that refocuses without angular aliasing; `grid` itself if it is dense."""
    if max(grid) >= (min_count := get_default_view_count(grid)):
        return grid
    max_count = _MAX_ROW_VIEW_COUNT if min(grid) == 1 else _MAX_GRID_SIZE
    spread = (disparity_range[1] - disparity_range[0]) * (max(grid) - 1)
    view_count = math.ceil(spread / _MAX_ALIAS_FREE_DISPARITY) + 1
    return subdivide_grid(grid, min(max(view_count, min_count), max_count))


def disparity_at(
    light_field: LightField, x: float, y: float, parallax: np.ndarray | None = None
) -> float:
    """Return the median disparity around a pixel of the central view, in px per view step."""
    return _get_median_around(analysis.estimate_flow_disparity(light_field, parallax), x, y)


def _get_median_around(disparity: np.ndarray, x: float, y: float) -> float:
    region = (slice(max(int(v) - _FOCUS_RADIUS, 0), int(v) + _FOCUS_RADIUS + 1) for v in (y, x))
    return float(np.median(disparity[*region]))


def check_focus(
    light_field: LightField,
    disparity: float | None,
    point: tuple[float, float] | None,
    aperture: float,
) -> None:
    """Raise `InputError` for invalid refocusing arguments, before any expensive work."""
    if light_field.grid == (1, 1):
        raise InputError("refocusing needs at least two views, but the input is a single image")
    if not 0 <= aperture <= _MAX_APERTURE:
        raise InputError(f"aperture must be from 0 (one view) to {_MAX_APERTURE}, not {aperture:g}")
    if disparity is not None and not abs(disparity) <= (size := max(light_field.views.shape[2:4])):
        raise InputError(f"disparity {disparity:g} exceeds the view size of {size} px")
    if point is not None:
        check_point(light_field, *point)
    get_value_range(light_field.views)  # rejects NaN and infinity


def average_aperture(light_field: LightField, motion: np.ndarray, aperture: float) -> np.ndarray:
    """Focus on the points that move by `motion` @ (column step, row step) px."""
    steps, weights = compute_aperture_weights(light_field.grid, aperture)
    weights /= weights.sum()
    return shift_and_add(
        (light_field.views[row, column], weights[row, column], tuple(motion @ steps[row, column]))
        for row, column in np.argwhere(weights)
    )
