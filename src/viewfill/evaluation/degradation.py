"""Gaussian noise and JPEG compression of the low-resolution inputs of an evaluation."""

import io
import os
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from viewfill.core.arguments import convert_integer, convert_number
from viewfill.core.errors import InputError
from viewfill.core.light_field import LightField
from viewfill.core.pixels import count_color_channels, from_float, get_value_range, to_float
from viewfill.visualization.srgb import convert_to_8bit_image

_MAX_JPEG_SIZE = 65500  # px, the limit of libjpeg


@dataclass(frozen=True)
class Degradation:
    """Noise followed by JPEG compression, of the color channels of each view.

    Attributes:
        noise_sigma: The standard deviation of the noise, in levels of 255; None for no noise.
        jpeg_quality: 1..100; None for no compression.
    """

    noise_sigma: float | None = None
    jpeg_quality: int | None = None

    def __str__(self) -> str:
        steps = {"noise sigma": self.noise_sigma, "JPEG quality": self.jpeg_quality}
        return ", ".join(f"{name} {value:g}" for name, value in steps.items() if value is not None)

    def as_dict(self) -> dict[str, Any]:
        return {"noise": self.noise_sigma, "jpeg": self.jpeg_quality}

    def apply(self, light_field: LightField, scene_name: str) -> LightField:
        """Return a degraded copy, with noise seeded by `scene_name`. JPEG gives uint8 pixels."""
        rng = np.random.default_rng(zlib.crc32(os.fsencode(scene_name)))
        dtype = light_field.dtype if self.jpeg_quality is None else np.dtype(np.uint8)
        views = np.empty(light_field.views.shape, dtype)
        limits = get_value_range(light_field.views)
        color = np.s_[..., : count_color_channels(light_field.channels)]
        for index in np.ndindex(light_field.grid):
            view = to_float(light_field.views[index]).copy()
            if self.noise_sigma:
                noise = rng.standard_normal(view[color].shape, np.float32)
                view[color] += noise * (self.noise_sigma / 255)
            views[index] = from_float(view, dtype, limits)
            if self.jpeg_quality is not None:
                views[index][color] = _compress_jpeg(views[index][color], self.jpeg_quality)
        return light_field.with_views(views)


def create_degradation(noise: float | None, jpeg: int | None) -> Degradation | None:
    """Validate the `noise` and `jpeg` arguments of `evaluate`. Return None if both are None."""
    if noise is not None and not 0 <= (noise := convert_number(noise, "noise")) <= 255:
        raise InputError(f"noise must be a standard deviation from 0 to 255, not {noise:g}")
    if jpeg is not None and not 1 <= (jpeg := convert_integer(jpeg, "jpeg")) <= 100:
        raise InputError(f"jpeg must be a quality from 1 to 100, not {jpeg}")
    return None if noise is None and jpeg is None else Degradation(noise, jpeg)


def _compress_jpeg(pixels: np.ndarray, quality: int) -> np.ndarray:
    """Encode and decode uint8 [H, W, 1 or 3] `pixels`, with Pillow's default 4:2:0 subsampling."""
    height, width = pixels.shape[:2]
    if max(height, width) > _MAX_JPEG_SIZE:
        raise InputError(f"the input of {width}x{height} px exceeds JPEG's {_MAX_JPEG_SIZE} px")
    convert_to_8bit_image(pixels).save(buffer := io.BytesIO(), "JPEG", quality=quality)
    with Image.open(buffer) as decoded:
        return np.atleast_3d(np.asarray(decoded))
