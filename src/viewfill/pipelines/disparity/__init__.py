"""The disparity of the central view: SweepNet's geometry, refined to full resolution."""

from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.light_field import LightField
from viewfill.core.limits import log_warning
from viewfill.core.options import RuntimeOptions
from viewfill.core.pixels import get_value_range
from viewfill.core.progress import ProgressCallback, ignore_progress, scale_progress
from viewfill.geometry.analysis import Analysis, analyze_light_field
from viewfill.geometry.registration import register_views
from viewfill.geometry.view_order import measure_order_confidence
from viewfill.io.inputs import PixelSource, convert_views
from viewfill.models.registry import ModelInfo, find_model
from viewfill.pipelines import densify
from viewfill.pipelines.densify.sweepnet import SweepNetDensifier
from viewfill.pipelines.disparity.depth_order import measure_occlusion_order
from viewfill.pipelines.disparity.refinement import refine_disparity

DEFAULT_MODEL = "sweepnet"
_MAX_GRID_SPAN = 7  # view steps; the outer views of a plenoptic camera are dark
_MAX_CELL_DISPARITY = 32  # px; a longer baseline adds more occlusion than precision
_MIN_OCCLUSION_SCORE = 0.15  # below it, contours and the layout of the scene decide
_MIN_ORDER_CONFIDENCE = 0.3


@dataclass(frozen=True)
class CentralView:
    """The view at the center of a grid. It is synthesized if an axis has an even view count."""

    pixels: np.ndarray  # [H, W, C] of the light field's dtype
    disparity: np.ndarray  # float32 [H, W], in px per view step
    light_field: LightField  # the input, after any alignment
    analysis: Analysis


def estimate_disparity(
    light_field: PixelSource,
    *,
    align: bool = False,
    model: str | Path | None = None,
    progress: ProgressCallback | None = None,
    **runtime_options: Any,
) -> np.ndarray:
    """Return the disparity of the central view in px per view step, as float32 [H, W].

    It is signed as in `refocus`: a point of disparity d at (x, y) is at (x + d, y) in the next
    column's view and at (x, y + d) in the next row's.

    Args:
        light_field: Any input of `densify`. Its view axes may be reversed or transposed.
        align: First correct separate lenses as in `densify`; the median disparity becomes zero.
        model: `sweepnet`, or a training run of that network.
        progress: Called with (completed, total).
        **runtime_options: `device`, `threads`, `memory` (bytes) and `exact`.
    """
    options, views = RuntimeOptions(**runtime_options), convert_views(light_field, "light_field")
    return estimate_central_view(views, options, model, progress, align).disparity


def estimate_central_view(
    light_field: LightField,
    options: RuntimeOptions,
    model: str | Path | None = None,
    progress: ProgressCallback | None = None,
    align: bool = False,
) -> CentralView:
    """Run SweepNet on one cell around the center, and refine with the views within that cell."""
    if light_field.grid == (1, 1):
        raise InputError("depth needs at least two views, but the input is a single image")
    model_info = find_model(model or DEFAULT_MODEL, "densify")
    if not can_estimate_disparity(model_info):
        raise InputError(f"model '{model_info.name}' estimates no disparity; use {DEFAULT_MODEL}")
    densify.resolve_output_grid(light_field, (1, 1))  # checks the view size
    center = crop_central_views(light_field.views, 3)
    densify.check_densifier_input(LightField(center), model_info)
    value_range = get_value_range(light_field.views)
    if align:
        light_field, _ = register_views(light_field, align=True, focus=None)
    analysis = analyze_light_field(light_field)
    densifier = SweepNetDensifier(model_info, options, value_range, analysis)
    densifier.check_input(light_field)

    views = _select_cell_views(light_field, analysis)
    # Mismatches can suggest unequal baselines, so equal ones are tried too.
    ratios = sorted({analysis.baseline_ratio, 1.0})
    estimates = [
        _estimate_cell(
            densifier, views, ratio, scale_progress(progress or ignore_progress, index, len(ratios))
        )
        for index, ratio in enumerate(ratios)
    ]
    pixels, disparity, _ = min(estimates, key=itemgetter(2))
    return CentralView(pixels, disparity, light_field, analysis)


def _estimate_cell(
    densifier: SweepNetDensifier, views: np.ndarray, ratio: float, progress: ProgressCallback
) -> tuple[np.ndarray, np.ndarray, float]:
    """The central view, its disparity and the matching cost, for a vertical baseline `ratio`."""
    # The (x, y) displacement across the cell per unit of disparity, which is the mean of both axes.
    extent = np.subtract(views.shape[1::-1], 1) * (1, ratio) * 2 / (1 + ratio)
    if is_transposed := extent[1] > extent[0]:  # the network's longer baseline is horizontal
        views, extent = views.transpose(1, 0, 3, 2, 4), extent[::-1]
    rows, columns = views.shape[:2]
    pixels = views[rows // 2, columns // 2].copy()
    baseline = (extent / extent[0]).astype(np.float32)
    targets = [] if rows % 2 and columns % 2 else [((0.5, 0.5), pixels)]
    cell = views[:: max(1, rows - 1), :: columns - 1]
    median = densifier.analysis.median_disparity * extent[0]
    geometry = densifier.render_cell(cell, baseline, median, targets, progress)
    disparity, cost = refine_disparity(views, pixels, geometry, baseline, densifier.options)
    disparity /= extent[0]
    progress(1, 1)
    if is_transposed:
        pixels, disparity = pixels.swapaxes(0, 1).copy(), disparity.T.copy()
    return pixels, disparity, cost


def can_estimate_disparity(model: ModelInfo) -> bool:
    return densify.get_densifier_class(model) is SweepNetDensifier


def crop_central_views(views: np.ndarray, max_count: int) -> np.ndarray:
    """At most `max_count` ≥ 3 rows and columns of `views`, with the same center. Not a copy."""
    top, left = (max(0, count - max_count + 1) // 2 for count in views.shape[:2])
    return views[top : views.shape[0] - top, left : views.shape[1] - left]


def _select_cell_views(light_field: LightField, analysis: Analysis) -> np.ndarray:
    """The central views, in canonical order, whose corners are matched."""
    span = _MAX_CELL_DISPARITY / max(*map(abs, analysis.disparity), 0.1)
    span = max(2, int(span if 1 in light_field.grid else min(span, _MAX_GRID_SPAN)))
    return crop_central_views(analysis.to_canonical_order(light_field.views), span + 1)


def estimate_near_sign(center: CentralView) -> int:
    """-1 if nearer points have a lower disparity, as when the leftmost view is first; else 1."""
    light_field, analysis = center.light_field, center.analysis
    if light_field.metadata.view_order_is_explicit:
        return -1
    views = _select_cell_views(light_field, analysis)
    occlusion_score = measure_occlusion_order(views, center.pixels, center.disparity)
    if abs(occlusion_score) >= _MIN_OCCLUSION_SCORE:
        return 1 if occlusion_score > 0 else -1
    lines = views[len(views) // 2], views[:, views.shape[1] // 2].swapaxes(1, 2)
    scores = [measure_order_confidence(line) for line in lines if len(line) > 1]
    # A column has half the weight of a row, since its transposed views lack the ground cue.
    confidence = sum((score or 0) / count for count, score in enumerate(scores, 1))
    if abs(confidence) >= _MIN_ORDER_CONFIDENCE:
        return -1 if confidence > 0 else 1
    if any(scores):
        log_warning(
            "cannot tell near from far, so the first view is taken as the leftmost; "
            "if the depth is inverted, add --flip both"
        )
    return -1
