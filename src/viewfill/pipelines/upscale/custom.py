"""Upscaling with a user's function or network. docs/custom-models.md gives the conventions."""

import threading
from dataclasses import dataclass, field

import numpy as np

from viewfill.backends.custom_session import CustomSession, open_custom_session
from viewfill.core.errors import InputError
from viewfill.core.grid import format_grid
from viewfill.core.light_field import LightField
from viewfill.core.limits import log_warning
from viewfill.core.options import RuntimeOptions
from viewfill.core.pixels import compute_luma, count_color_channels, get_value_range, to_float
from viewfill.core.progress import ProgressCallback, ignore_progress
from viewfill.core.resize import resize
from viewfill.core.scale import Scale, compute_scaled_size
from viewfill.models.registry import ModelInfo
from viewfill.pipelines.custom import Prediction, run_function
from viewfill.pipelines.upscale.bicubic import BicubicUpscaler
from viewfill.pipelines.upscale.tiles import fill_transparent_color
from viewfill.pipelines.upscale.upscaler import Upscaler


def _simplify_scale(scale: Scale) -> float | Scale:
    """One number if both factors are equal; an integer is an `int`."""
    vertical, horizontal = (int(f) if float(f).is_integer() else f for f in scale)
    return vertical if vertical == horizontal else (vertical, horizontal)


def _build_planes(pixels: np.ndarray, channel_count: int) -> np.ndarray:
    """[H, W, C] as RGB, or as luma followed by guidance channels of zeros: [C', H, W]."""
    pixels = fill_transparent_color(to_float(pixels))
    if channel_count != 3:
        return np.pad(compute_luma(pixels)[None], [(0, channel_count - 1), (0, 0), (0, 0)])
    color = pixels[..., : count_color_channels(pixels.shape[2])].transpose(2, 0, 1)
    return np.broadcast_to(color, (3, *pixels.shape[:2]))


def _run_network(
    session: CustomSession,
    views: np.ndarray,
    scale: Scale,
    channel_count: int,
    progress: ProgressCallback,
) -> Prediction:
    grid, output_count = views.shape[:2], 3 if channel_count == 3 else 1
    sufficient = [factor for factor in session.scales if factor >= max(scale)]
    factor = min(sufficient, default=max(session.scales, default=_simplify_scale(scale)))

    def run(planes: np.ndarray) -> np.ndarray:
        output = session(planes[None], scale=factor)
        if output.shape[:-2] != (expected := (1, *planes.shape[:-3], output_count)):
            raise InputError(
                f"model '{session.model.name}' returned {list(output.shape)}, not "
                f"{[*expected, *compute_scaled_size(planes.shape[-2:], scale)]}"
            )
        return output[0]

    inputs = (_build_planes(views[index], channel_count) for index in np.ndindex(grid))
    if session.takes_all_views:
        outputs = run(np.reshape(list(inputs), (*grid, channel_count, *views.shape[2:4])))
    else:
        planes = []
        for view in inputs:
            planes.append(run(view))
            progress(len(planes), grid[0] * grid[1])
        outputs = np.reshape(planes, (*grid, *planes[0].shape))
    return Prediction(np.moveaxis(outputs, 2, 4), is_luma=output_count == 1)


def predict_upscaled_views(
    model: ModelInfo,
    options: RuntimeOptions,
    source: LightField,
    scale: Scale,
    progress: ProgressCallback = ignore_progress,
) -> Prediction:
    """The model's own output for `source`, which may have another scale than the requested one."""
    if model.method == "function":
        return run_function(model, source, scale=_simplify_scale(scale))
    session, errors = open_custom_session(model, options), []
    for channel_count in session.channel_counts:
        try:
            return _run_network(session, source.views, scale, channel_count, progress)
        except InputError as error:
            errors.append(error)
    # An error without a cause is about the output, so the network accepted that input.
    raise min(errors, key=lambda error: error.__cause__ is not None)


@dataclass
class CustomUpscaler(Upscaler):
    """Chroma and alpha that the model does not predict are interpolated."""

    model: ModelInfo
    options: RuntimeOptions
    _lock: threading.Lock = field(default_factory=threading.Lock)  # user code may not be reentrant

    def upscale_image(
        self, pixels: np.ndarray, scale: Scale, progress: ProgressCallback, streams: int = 1
    ) -> np.ndarray:
        with self._lock:
            return self.upscale_views(pixels[None, None], scale, progress)[0, 0]

    def upscale_views(
        self, views: np.ndarray, scale: Scale, progress: ProgressCallback
    ) -> np.ndarray:
        value_range, size = get_value_range(views), compute_scaled_size(views.shape[2:4], scale)
        if views.shape[2:4] == size:
            return views.copy()
        prediction = predict_upscaled_views(
            self.model, self.options, LightField(views), scale, progress
        )
        grid, own_size = prediction.views.shape[:2], prediction.views.shape[2:4]
        self._check_output(views, grid, own_size, size)
        result = np.empty((*grid, *own_size, views.shape[4]), views.dtype)
        own_scale = own_size[0] / views.shape[2], own_size[1] / views.shape[3]
        bicubic = BicubicUpscaler(self.model, self.options)
        for index in np.ndindex(grid):
            if not prediction.is_complete(views.shape[4]):
                result[index] = bicubic.upscale_image(views[index], own_scale, ignore_progress)
            prediction.write_view(index, result[index], value_range)
        progress(1, 1)
        if own_size == size:
            return result
        if not self.model.spec.scales:
            log_warning(
                f"model '{self.model.name}' upscales by {own_scale[0]:g}, so it is repeated or its "
                "result downsampled to reach the requested scale"
            )
        if np.less(own_size, size).any():
            remaining = max(1, size[0] / own_size[0]), max(1, size[1] / own_size[1])
            result = self.upscale_views(result, remaining, ignore_progress)
        result = resize(result, size)
        return result.clip(*value_range, out=result) if result.dtype.kind == "f" else result

    def _check_output(
        self,
        views: np.ndarray,
        grid: tuple[int, ...],
        size: tuple[int, ...],
        expected: tuple[int, ...],
    ) -> None:
        """The output must have the `expected` size, or an integer multiple of the input's."""
        factor = max(2, size[0] // views.shape[2])
        multiple = factor * views.shape[2], factor * views.shape[3]
        if grid != views.shape[:2] or size not in (expected, multiple):
            actual, required = (
                f"{format_grid((g[0], g[1]))} views of "
                * (views.shape[:2] != (1, 1) or g != (1, 1))
                + f"{width}x{height} px"
                for g, (height, width) in ((grid, size), (views.shape[:2], expected))
            )
            raise InputError(f"model '{self.model.name}' returned {actual}, not {required}")
