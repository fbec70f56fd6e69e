"""The output of a user's model, and its conversion to the pixel format of the input."""

from typing import Any, NamedTuple

import numpy as np

from viewfill.core.light_field import LightField
from viewfill.core.pixels import (
    LUMA_OFFSET,
    LUMA_RANGE,
    compute_luma,
    count_color_channels,
    from_float,
    has_color,
    to_float,
)
from viewfill.io.inputs import convert_input
from viewfill.models.failures import check_output_values, wrap_model_errors
from viewfill.models.imports import list_required_parameters
from viewfill.models.registry import ModelInfo


class Prediction(NamedTuple):
    """A model's unclipped output."""

    views: np.ndarray  # [rows, columns, H, W, C] of any pixel type
    is_luma: bool  # the one channel is studio-range Y

    def to_light_field(self) -> LightField:
        """The views, with luma as the grayscale that has it."""
        views = self.views
        return LightField((to_float(views) - LUMA_OFFSET) / LUMA_RANGE if self.is_luma else views)

    def is_complete(self, channels: int) -> bool:
        """Whether it determines all `channels` of the result."""
        own_count = self.views.shape[4]
        has_alpha = own_count % 2 == 0 or channels % 2 == 1
        return has_alpha and not (self.is_luma and channels > 2)

    def write_view(
        self, index: tuple[int, ...], view: np.ndarray, value_range: tuple[float, float]
    ) -> None:
        """Write view `index` to `view`. Unless `is_complete`, that supplies chroma and alpha."""
        predicted, channels = to_float(self.views[index]), view.shape[2]
        pixels = np.zeros(view.shape, np.float32) if self.is_complete(channels) else to_float(view)
        color_count, own_count = map(count_color_channels, (channels, predicted.shape[2]))
        if self.is_luma or own_count > color_count:
            luma = predicted[..., 0] if self.is_luma else compute_luma(predicted)
            pixels[..., :color_count] += ((luma - compute_luma(pixels)) / LUMA_RANGE)[..., None]
        else:
            pixels[..., :color_count] = predicted[..., :own_count]
        if channels > color_count and predicted.shape[2] > own_count:
            pixels[..., -1] = predicted[..., -1]
        view[:] = from_float(pixels, view.dtype, value_range)


def run_function(model: ModelInfo, source: LightField, **keywords: Any) -> Prediction:
    """Call a user's function on a copy of `source`, or of an image's [H, W, C] array.

    It also gets each of `keywords` that it has a parameter for, without a default.
    """
    required = list_required_parameters(model.source)[1:]
    views, is_image = source.views.copy(), source.grid == (1, 1)
    argument = views[0, 0] if is_image else source.with_views(views)
    with wrap_model_errors(model.name, argument.shape, "an array" if is_image else "a LightField"):
        output = model.source(argument, **{k: v for k, v in keywords.items() if k in required})
    label = f"the result of model '{model.name}'"
    views = convert_input(output, label, "batch" if is_image else "light field").light_field.views
    if views.dtype.kind == "f":
        check_output_values(model.name, views, source.views)
    return Prediction(views, views.shape[4] == 1 and has_color(source.views))
