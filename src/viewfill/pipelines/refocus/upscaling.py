"""Upscaling a refocused image with the detail that `multiview` recovers for one view.

Only the regions in focus have detail beyond the input's resolution, and there every view shows the
same. So one view is upscaled, and its detail is added as far as the image is as sharp as that view.
"""

from functools import partial

import cv2
import numpy as np

from viewfill.core.light_field import LightField
from viewfill.core.matching import make_region_grid
from viewfill.core.options import RuntimeOptions
from viewfill.core.pixels import get_value_range
from viewfill.core.progress import ProgressCallback
from viewfill.core.resize import resize
from viewfill.core.scale import Scale
from viewfill.geometry.analysis import analyze_light_field
from viewfill.geometry.flow import backward_warp
from viewfill.geometry.shift_and_add import premultiply_alpha, unpremultiply_alpha
from viewfill.models.registry import find_model
from viewfill.pipelines.upscale.neighborhood import (
    NEIGHBORHOOD_SIZE,
    ViewNeighborhood,
    plan_neighborhoods,
)
from viewfill.pipelines.upscale.network import NetworkUpscaler
from viewfill.pipelines.upscale.selection import LIGHT_FIELD_MODEL

_DETAIL_SIGMA = 0.8  # px of the input; `multiview` supplies the frequencies that this blur removes
_WINDOW_SIGMA = 1.5  # px over which sharpness is compared
_SHARPNESS_RANGE = 0.35, 0.9  # from no added detail to all of it


def _upscale_central_view(
    views: np.ndarray, scale: Scale, options: RuntimeOptions, progress: ProgressCallback
) -> tuple[np.ndarray, np.ndarray]:
    """The view at or after the center of `views`, in canonical order, and its upscaled version."""
    starts = [max(0, n // 2 - NEIGHBORHOOD_SIZE // 2) for n in views.shape[:2]]
    center = np.floor_divide(views.shape[:2], 2) - starts
    views = views[*(slice(start, start + NEIGHBORHOOD_SIZE) for start in starts)]
    block, index = next(
        (block, index)
        for block, indices in plan_neighborhoods(views.shape[:2])
        for index in indices
        if np.array_equal(center - index, [span.start for span in block])
    )
    guidance = partial(
        ViewNeighborhood.from_views(views[block], options.threads).build_guidance, index
    )
    upscaler, view = NetworkUpscaler(find_model(LIGHT_FIELD_MODEL), options), views[*center]
    return view, upscaler.upscale_image(view, scale, progress, guidance=guidance)


def _extract_detail(image: np.ndarray, scale: Scale = (1, 1)) -> np.ndarray:
    sigma_y, sigma_x = np.multiply(scale, _DETAIL_SIGMA)
    return image - cv2.GaussianBlur(image, (0, 0), sigma_x, sigmaY=sigma_y).reshape(image.shape)


def _measure_sharpness(image: np.ndarray, view: np.ndarray) -> np.ndarray:
    """[H, W]: the local regression coefficient of the detail of `image` on that of `view`."""
    detail, view_detail = _extract_detail(image), _extract_detail(view)
    covariance, variance = (
        cv2.GaussianBlur(np.einsum("hwc,hwc->hw", term, view_detail), (0, 0), _WINDOW_SIGMA)
        for term in (detail, view_detail)
    )
    return covariance / (variance + 1e-12)


def _warp_view(view: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Sample `view` at `shifts`, (x, y) as fractions of its size, [h, w, 2] of any resolution."""
    pixels, size = premultiply_alpha(view), view.shape[1::-1]
    if not shifts.any():
        return pixels
    grid = make_region_grid(view.shape) + cv2.resize(shifts * np.array(size, np.float32), size)
    return backward_warp(pixels, grid, cv2.INTER_LANCZOS4)


def upscale_refocused_image(
    image: np.ndarray,
    light_field: LightField,
    focus: float | np.ndarray,
    scale: Scale,
    options: RuntimeOptions,
    progress: ProgressCallback,
) -> np.ndarray:
    """Upscale `image`, [H, W, C], which shows the disparity `focus` (one, or [H, W]) in focus."""
    views = analyze_light_field(light_field).to_canonical_order(light_field.views)
    # Along an axis with an even view count, the nearest view is half a step from the center.
    step = [(1 - count % 2) / 2 for count in views.shape[1::-1]]
    shifts = (np.atleast_2d(focus)[..., None] * step / image.shape[1::-1]).astype(np.float32)
    view, upscaled = (
        _warp_view(v, shifts) for v in _upscale_central_view(views, scale, options, progress)
    )
    pixels, size = premultiply_alpha(image), upscaled.shape[:2]
    gain = np.interp(_measure_sharpness(pixels, view), _SHARPNESS_RANGE, (0, 1)).astype(np.float32)
    result = resize(pixels, size)
    upscaled -= result
    result += _extract_detail(upscaled, scale) * cv2.resize(gain, size[::-1])[..., None]
    return unpremultiply_alpha(result, image.dtype, get_value_range(image))
