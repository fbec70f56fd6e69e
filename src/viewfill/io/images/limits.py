"""Limits of the output formats, checked from a shape before any pixels are computed."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from viewfill.core.errors import InputError
from viewfill.core.extras import require_extra
from viewfill.core.light_field import Metadata
from viewfill.core.pixels import count_color_channels, get_max_value
from viewfill.io.images import exif
from viewfill.io.images.metadata import update_metadata

JPEG_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".jfi", ".jif", ".pjpeg", ".pjp")
HEIF_SUFFIXES = (".heic", ".heif", ".hif")
_OPAQUE_SUFFIXES = (*JPEG_SUFFIXES, ".bmp", ".ppm", ".pgm", ".pnm")
MAX_PNG_SIZE = 10**6  # libpng, and so nearly every decoder, rejects more
_MAX_SIZE = {".png": MAX_PNG_SIZE, ".webp": 16383, ".gif": 65535, ".mp4": 16384}
_MAX_SIZE |= dict.fromkeys(JPEG_SUFFIXES, 65500)
_MAX_SIZE |= {".apng": MAX_PNG_SIZE, ".avif": 32768} | dict.fromkeys(HEIF_SUFFIXES, 32768)
_MAX_TIFF_BYTES = 4 * 10**9
_MAX_JPEG_XMP_BYTES = 65504


def has_transparency(pixels: np.ndarray) -> bool:
    """Whether `pixels`, [..., channels], have an alpha channel that is not opaque everywhere."""
    alpha = pixels[..., count_color_channels(pixels.shape[-1]) :]
    return bool(alpha.size and alpha.min() < get_max_value(pixels.dtype))


def check_encodable(
    path: Path,
    shape: Sequence[int],
    dtype: DTypeLike,
    *,
    transparent: bool = False,
    metadata: Metadata | None = None,
) -> None:
    """Raise `InputError` if the format that `path`'s suffix names cannot store such an image.

    Args:
        path: The output. A suffix that is no image or animation format has no limits here.
        shape: (..., height, width, channels) of the image, or of one animation frame.
        dtype: The pixel type before encoding.
        transparent: `has_transparency` of the pixels; an opaque alpha channel can be dropped.
        metadata: The tags to be written.
    """
    suffix = path.suffix.lower()
    height, width, _ = shape[-3:]
    if suffix in HEIF_SUFFIXES:
        require_extra(f"writing {path}", "heif", "pillow_heif")
    if max(height, width) > _MAX_SIZE.get(suffix, math.inf):
        advice = "" if suffix in (".png", ".gif", ".mp4") else "; use .png"
        raise InputError(
            f"cannot write {path}: {width}x{height} px exceeds the {suffix} limit of "
            f"{_MAX_SIZE[suffix]} px per side{advice}"
        )
    byte_count = math.prod(shape[-3:]) * np.dtype(dtype).itemsize
    if suffix in (".tif", ".tiff") and byte_count > _MAX_TIFF_BYTES:
        size = f"{byte_count / 1e9:.1f} GB"
        raise InputError(f"cannot write {path}: {size} exceeds the TIFF limit of 4 GB; use .png")
    if transparent and suffix in _OPAQUE_SUFFIXES:
        raise InputError(f"cannot write {path}: {suffix} has no transparency; use .png")
    if metadata and suffix in JPEG_SUFFIXES:
        metadata = update_metadata(metadata, tuple(shape[-3:]))
        for name, data, limit in (
            ("EXIF", metadata.exif, exif.MAX_JPEG_BYTES),
            ("XMP", metadata.xmp, _MAX_JPEG_XMP_BYTES),
        ):
            if data and len(data) > limit:
                raise InputError(
                    f"cannot write {path}: {len(data)} bytes of {name} exceed the JPEG limit of "
                    f"{limit}; use .png"
                )
