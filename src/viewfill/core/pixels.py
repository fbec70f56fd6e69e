"""Pixel dtype and YCbCr conversion. Pixels are uint8, uint16 or float in 0..1, channels last."""

import numpy as np
from numpy.typing import DTypeLike

from viewfill.core.errors import InputError

# ITU-R BT.601 with studio range, as in MATLAB's rgb2ycbcr: rows Y, Cb, Cr; columns R, G, B, 1.
RGB_TO_YCBCR = np.divide(
    [[65.481, 128.553, 24.966, 16], [-37.797, -74.203, 112, 128], [112, -93.786, -18.214, 128]], 255
)
LUMA_OFFSET = float(RGB_TO_YCBCR[0, 3])
LUMA_RANGE = float(RGB_TO_YCBCR[0, :3].sum())
YCBCR_TO_RGB = np.linalg.inv(np.vstack([RGB_TO_YCBCR, [0, 0, 0, 1]]))[:3]


def get_max_value(dtype: DTypeLike) -> int:
    """The value of white in `dtype`: 255, 65535, or 1 for floats."""
    pixel_type = np.dtype(dtype)
    return 1 if pixel_type.kind == "f" else int(256**pixel_type.itemsize - 1)


def to_float(pixels: np.ndarray) -> np.ndarray:
    """Convert pixels to float32 in 0..1. Float32 input is returned without a copy."""
    if pixels.dtype.kind == "f":
        return pixels.astype(np.float32, copy=False)
    return np.divide(pixels, get_max_value(pixels.dtype), dtype=np.float32)


def from_float(
    pixels: np.ndarray, dtype: DTypeLike, value_range: tuple[float, float] | None = None
) -> np.ndarray:
    """Convert 0..1 to `dtype`, rounding and clipping integers. `value_range` clips floats."""
    if np.dtype(dtype).kind == "f":
        return (pixels.clip(*value_range) if value_range else pixels).astype(dtype, copy=False)
    scaled = pixels * np.float32(get_max_value(dtype))
    scaled += 0.5
    return np.clip(scaled, 0, get_max_value(dtype), out=scaled).astype(dtype)


def get_value_range(pixels: np.ndarray) -> tuple[float, float]:
    """The range to clip results to: 0..1, extended to include the values of float `pixels`."""
    if pixels.dtype.kind != "f":
        return 0.0, 1.0
    minimum, maximum = float(pixels.min()), float(pixels.max())
    if not np.isfinite([minimum, maximum]).all():
        raise InputError("the pixels hold NaN or infinity")
    return min(minimum, 0.0), max(maximum, 1.0)


def count_color_channels(channels: int) -> int:
    """The number of channels other than alpha: 1 for grayscale, 3 for RGB."""
    return 1 if channels < 3 else 3


def has_color(views: np.ndarray) -> bool:
    """Whether any pixel of [rows, columns, H, W, C] has unequal R, G and B."""
    is_rgb = count_color_channels(views.shape[-1]) == 3
    return is_rgb and any((view[..., :2] != view[..., 1:3]).any() for row in views for view in row)


def compute_luma(pixels: np.ndarray) -> np.ndarray:
    """Y of [..., C] pixels as float32 [...], with white at 235/255. Grayscale is R = G = B."""
    weights = RGB_TO_YCBCR[0].astype(np.float32)
    if count_color_channels(pixels.shape[-1]) == 1:
        return to_float(pixels[..., 0]) * weights[:3].sum() + weights[3]
    return to_float(pixels[..., :3]) @ weights[:3] + weights[3]
