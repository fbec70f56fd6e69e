"""Conversion of pixels for display: 8 bits, and sRGB unless a profile is embedded."""

import cv2
import numpy as np
from PIL import Image

from viewfill.core.pixels import from_float, to_float
from viewfill.io.images import color


def convert_to_8bit_image(pixels: np.ndarray) -> Image.Image:
    """Convert [H, W, C] pixels of any dtype to an 8-bit L, LA, RGB or RGBA image."""
    if pixels.dtype != np.uint8:
        pixels = from_float(np.nan_to_num(to_float(pixels)), np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def quantize_pixels(pixels: np.ndarray, icc: bytes | None) -> tuple[Image.Image, bytes | None]:
    """Return an 8-bit image and its profile. Linear and HDR pixels become sRGB before rounding."""
    if icc and color.shows_banding_at_8_bits(pixels.dtype, icc):
        return convert_to_8bit_image(color.convert_to_srgb(pixels, icc)), None
    return convert_to_8bit_image(pixels), icc


def convert_image_to_srgb(image: Image.Image, icc: bytes | None) -> Image.Image:
    if not icc:
        return image
    return convert_to_8bit_image(color.convert_to_srgb(np.atleast_3d(np.asarray(image)), icc))


def apply_colormap(values: np.ndarray) -> np.ndarray:
    """Map float [H, W] `values`, clipped to 0..1, to uint8 RGB with the inferno colormap."""
    return cv2.applyColorMap(from_float(values, np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
