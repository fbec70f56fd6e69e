"""The `bicubic` baseline."""

from dataclasses import dataclass

import numpy as np

from viewfill.core.options import RuntimeOptions
from viewfill.core.pixels import from_float, get_value_range, to_float
from viewfill.core.progress import ProgressCallback
from viewfill.core.resize import resize
from viewfill.core.scale import Scale, compute_scaled_size
from viewfill.models.registry import ModelInfo
from viewfill.pipelines.upscale.tiles import fill_transparent_color
from viewfill.pipelines.upscale.upscaler import Upscaler


@dataclass
class BicubicUpscaler(Upscaler):
    model: ModelInfo
    options: RuntimeOptions

    def upscale_image(
        self, pixels: np.ndarray, scale: Scale, progress: ProgressCallback, streams: int = 1
    ) -> np.ndarray:
        limits, size = get_value_range(pixels), compute_scaled_size(pixels.shape[:2], scale)
        if pixels.shape[2] in (2, 4) and size != pixels.shape[:2]:
            pixels = from_float(fill_transparent_color(to_float(pixels)), pixels.dtype)
        pixels = resize(pixels, size)
        progress(1, 1)
        return pixels.clip(*limits, out=pixels) if pixels.dtype.kind == "f" else pixels
