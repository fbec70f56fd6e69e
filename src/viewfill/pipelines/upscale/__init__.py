"""Upscaling an image, a batch of images or a light field."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, overload

import numpy as np

from viewfill.core.image import AnimatedImage, Image
from viewfill.core.light_field import LightField
from viewfill.core.limits import check_size
from viewfill.core.options import RuntimeOptions
from viewfill.core.progress import ProgressCallback, ignore_progress, scale_progress
from viewfill.core.scale import Scale, compute_scaled_size, convert_scale
from viewfill.io.image_files import is_animation_file
from viewfill.io.images.animation import read_animation
from viewfill.io.inputs import PixelSource, convert_input
from viewfill.models.registry import Model, ModelInfo, find_model
from viewfill.pipelines.upscale.animation import stack_sample_frames, upscale_animation
from viewfill.pipelines.upscale.bicubic import BicubicUpscaler
from viewfill.pipelines.upscale.custom import CustomUpscaler
from viewfill.pipelines.upscale.multiview import MultiviewUpscaler
from viewfill.pipelines.upscale.network import NetworkUpscaler
from viewfill.pipelines.upscale.restored_views import RestoredViewsUpscaler
from viewfill.pipelines.upscale.selection import (
    LIGHT_FIELD_MODEL,
    select_image_model,
    select_view_restorer,
)
from viewfill.pipelines.upscale.upscaler import Upscaler, allocate_views

# By `ModelInfo.method`. Any other network upscales single images.
UPSCALERS: dict[str, Callable[[ModelInfo, RuntimeOptions], Upscaler]] = {
    "bicubic": BicubicUpscaler,
    "multiview": MultiviewUpscaler,
    "function": CustomUpscaler,
    "network": CustomUpscaler,
}


def create_upscaler(model: ModelInfo, options: RuntimeOptions) -> Upscaler:
    return UPSCALERS.get(model.method, NetworkUpscaler)(model, options)


def _create_light_field_upscaler(
    model: ModelInfo | None, views: np.ndarray, options: RuntimeOptions
) -> Upscaler:
    """The pretrained `multiview`, which is the default, follows `restore` on degraded views."""
    default = find_model(LIGHT_FIELD_MODEL)
    if model and model != default:
        return create_upscaler(model, options)
    joint = create_upscaler(default, options)
    if restorer := select_view_restorer(views, options):
        return RestoredViewsUpscaler(joint, create_upscaler(restorer, options), options)
    return joint


@overload
def upscale(
    source: str | PathLike[str],
    scale: float | Scale,
    model: Model | None = None,
    **options: Any,
) -> LightField | Image | AnimatedImage: ...


@overload
def upscale[Pixels: PixelSource | AnimatedImage](
    source: Pixels, scale: float | Scale, model: Model | None = None, **options: Any
) -> Pixels: ...


def upscale(
    source: PixelSource | AnimatedImage,
    scale: float | Scale,
    model: Model | None = None,
    *,
    progress: ProgressCallback | None = None,
    **runtime_options: Any,
) -> Any:
    """Upscale an image, each image of a batch, an animation or a light field, in its pixel type.

    Args:
        source: A `LightField`, what `read_picture` returns, a Pillow image, a list of images, or
            an array or tensor with channels first or last. The result has the same type and
            layout. A path is read first. The frames of an animation (a path, or the result of
            `read_animation`) share one model, and are computed while they are written.
        scale: From 1 to 8; one factor or (height, width). Sizes round to the nearest pixel.
        model: A name from `viewfill models`, a training run's directory, or your own: a function,
            a torch module, an ONNX file or `package.module:Class`. By default `afbnet` for an image
            and `multiview` for a light field. For compressed, noisy or drawn 8-bit pixels,
            `restore` replaces the first and precedes the second.
        progress: Called with (completed parts, total parts).
        **runtime_options: `device`, `threads`, `memory` (bytes) and `exact`.
    """
    options, factors = RuntimeOptions(**runtime_options), convert_scale(scale)
    progress = progress or ignore_progress
    if isinstance(source, str | PathLike) and is_animation_file(Path(source)):
        source = read_animation(source)
    model_info = find_model(model, "upscale") if model else None

    def create_image_upscaler(pixels: np.ndarray) -> Upscaler:
        return create_upscaler(model_info or select_image_model(pixels, options), options)

    if isinstance(source, AnimatedImage):
        selected = model_info or select_image_model(stack_sample_frames(source), options)
        return upscale_animation(source, factors, create_upscaler(selected, options), progress)
    converted = convert_input(source, "source", prefer="batch")
    light_field = converted.light_field
    views, (rows, columns) = light_field.views, light_field.grid
    size = compute_scaled_size(views.shape[2:4], factors)
    check_size("the result", (rows, columns, *size, light_field.channels), views.dtype)
    if rows * columns == 1:  # the result may be very large, so it is not copied
        result = create_image_upscaler(views[0, 0]).upscale_image(views[0, 0], factors, progress)
        result = result[None, None]
    elif converted.kind == "light field":
        upscaler = _create_light_field_upscaler(model_info, views, options)
        result = upscaler.upscale_views(views, factors, progress)
    else:
        result = allocate_views(views, factors)
        for index, pixels in enumerate(views[0]):
            step = scale_progress(progress, index, columns)
            result[0, index] = create_image_upscaler(pixels).upscale_image(pixels, factors, step)
    return converted.restore(light_field.with_views(result))
