"""Refocusing from the estimated disparity: all in focus, or with a wider aperture."""

from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from viewfill.core.light_field import LightField
from viewfill.core.matching import apply_box_filter, make_region_grid
from viewfill.core.options import RuntimeOptions
from viewfill.core.pixels import get_value_range
from viewfill.core.progress import ProgressCallback
from viewfill.geometry.flow import backward_warp
from viewfill.geometry.shift_and_add import (
    compute_aperture_weights,
    premultiply_alpha,
    unpremultiply_alpha,
)
from viewfill.models.registry import find_model
from viewfill.pipelines.disparity import (
    CentralView,
    can_estimate_disparity,
    crop_central_views,
    estimate_central_view,
    estimate_near_sign,
)
from viewfill.pipelines.refocus.defocus import render_defocus

_DISK_RADIUS = 2 / 3  # of the baseline: this disk blurs as much as the square of 7×7 views
_MAX_VIEWS_PER_AXIS = 7
_TOLERANCE = 1.5  # the residual, in units of the noise, at which a view has half its weight


class DepthOfField:
    """Renders any focal plane at `aperture`. `model` is used only if it estimates disparity."""

    def __init__(
        self,
        light_field: LightField,
        aperture: float,
        options: RuntimeOptions,
        model: str | Path | None = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        model = model if model and can_estimate_disparity(find_model(model, "densify")) else None
        self.center = estimate_central_view(light_field, options, model, progress)
        self.sharp_image = _merge_views(self.center, aperture)
        self._radius = _DISK_RADIUS * aperture * (max(light_field.grid) - 1)  # in view steps

    @cached_property
    def _near_sign(self) -> int:
        return estimate_near_sign(self.center)

    def render_image(self, disparity: float) -> np.ndarray:
        """Focus on `disparity`, in px per view step."""
        blur_radius = (self.center.disparity - float(disparity)) * (self._near_sign * self._radius)
        return render_defocus(self.sharp_image, blur_radius)


def _merge_views(center: CentralView, aperture: float) -> np.ndarray:
    """Average the views, each warped to the center, where they match it within the noise."""
    views = crop_central_views(center.light_field.views, _MAX_VIEWS_PER_AXIS)
    steps, weights = compute_aperture_weights(views.shape[:2], aperture)
    indices = [tuple(index) for index in np.argwhere(weights) if steps[*index].any()]
    if max(views.shape[:2]) == 2 or not indices:  # a synthesized center is already such a mean
        return center.pixels
    reference, pixel_grid = premultiply_alpha(center.pixels), make_region_grid(views.shape[2:4])
    total, total_weight = np.zeros_like(reference), np.ones(views.shape[2:4], np.float32)
    averaging, noise = np.full((1, views.shape[-1]), 1 / views.shape[-1]), 0.0
    for index in sorted(indices, key=lambda index: np.hypot(*steps[index])):
        shifts = [center.disparity * float(s) for s in center.analysis.parallax @ steps[index]]
        error = backward_warp(premultiply_alpha(views[index]), pixel_grid + cv2.merge(shifts))
        error -= reference
        residual = apply_box_filter(cv2.transform(np.abs(error), averaging), 1)
        noise = noise or float(np.median(residual)) + 1e-6  # of the nearest view
        ratio = np.square(residual / (_TOLERANCE * noise))
        weight = float(weights[index]) / (1 + ratio * ratio)
        total += error * weight[..., None]
        total_weight += weight
    merged = reference + total / total_weight[..., None]
    return unpremultiply_alpha(merged, views.dtype, get_value_range(views))
