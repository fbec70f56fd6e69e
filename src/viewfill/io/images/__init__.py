"""Reading and writing single images, with their bit depth, orientation and metadata.

A format is a line in `_FORMATS` and a module with `open_file(path) -> LazyImage` and, if it is
writable, `write_file(image, file, quality)`.
"""

import re
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

import numpy as np

from viewfill.core.arguments import convert_path
from viewfill.core.atomic import atomic_write
from viewfill.core.errors import InputError
from viewfill.core.image import Image, LazyImage
from viewfill.core.limits import (
    check_float_range,
    check_pixel_format,
    check_size,
    log_warning,
    wrap_decode_errors,
)
from viewfill.core.pixels import count_color_channels, from_float, get_max_value, to_float
from viewfill.io.images import color
from viewfill.io.images.limits import (
    HEIF_SUFFIXES,
    JPEG_SUFFIXES,
    check_encodable,
    has_transparency,
)
from viewfill.io.images.metadata import report_dropped_data, update_metadata
from viewfill.io.reduction import Box, Reduction
from viewfill.io.signatures import check_signature

__all__ = ["Image", "LazyImage", "check_encodable", "has_transparency", "report_dropped_data"]


@dataclass(frozen=True)
class _Format:
    module: str
    suffixes: str
    signature: bytes  # a regular expression for the first bytes; it overrides the suffix
    bit_depth: int = 0  # the maximum that is written; 0 for a read-only format
    has_alpha: bool = False
    has_profile: bool = False


_FORMATS = [
    _Format("png", ".png .apng", rb"\x89PNG", 16, has_alpha=True, has_profile=True),
    _Format("tiff", ".tif .tiff", rb"II[*+]\0|MM\0[*+]", 64, has_alpha=True, has_profile=True),
    _Format("ppm", ".ppm .pgm .pnm", rb"P[2356]\s", 16),
    _Format("jpeg", " ".join(JPEG_SUFFIXES), rb"\xff\xd8\xff", 8, has_profile=True),
    _Format("webp", ".webp", rb"RIFF....WEBP", 8, has_alpha=True, has_profile=True),
    # A file with the generic HEIF brand `mif1` is AVIF if it lists that among its other brands.
    _Format("avif", ".avif", rb"....ftyp(m[is]f1(....){1,6})?avi[fs]", 8, True, True),
    _Format("heif", " ".join(HEIF_SUFFIXES), rb"....ftyp(he[iv][cxms]|m[is]f1)", 16, True, True),
    _Format("bmp", ".bmp", rb"BM", 8),
    _Format("gif", ".gif", rb"GIF8"),
    _Format("jpeg", ".jps", rb"\xff\xd8\xff"),  # side-by-side stereo pairs
    _Format("png", ".pns", rb"\x89PNG"),
]
_FORMATS_BY_SUFFIX = {suffix: entry for entry in _FORMATS for suffix in entry.suffixes.split()}
READABLE_SUFFIXES = tuple(_FORMATS_BY_SUFFIX)
WRITABLE_SUFFIXES = tuple(suffix for suffix, entry in _FORMATS_BY_SUFFIX.items() if entry.bit_depth)
LOSSY_SUFFIXES = (*JPEG_SUFFIXES, ".webp", ".avif", *HEIF_SUFFIXES)


def is_image_path(path: Path) -> bool:
    """Whether `path` has the suffix of a readable image format."""
    return path.suffix.lower() in READABLE_SUFFIXES


def open_image(path: Path) -> LazyImage:
    """Parse and validate an image's headers. Errors, those of `load` too, are `InputError`."""
    with wrap_decode_errors(path):
        header = check_signature(path)
        module = next((f.module for f in _FORMATS if re.match(f.signature, header, re.S)), None)
        if module is None:
            raise ValueError("it has no PNG, TIFF, PPM, JPEG, WebP, AVIF, HEIF, BMP or GIF header")
        lazy_image: LazyImage = import_module(f"{__name__}.{module}").open_file(path)
    check_size(path, lazy_image.shape, lazy_image.dtype)
    check_pixel_format(path, lazy_image.shape, lazy_image.dtype)

    def load() -> np.ndarray:
        if lazy_image.is_animated:
            raise InputError(f"{path} is an animation, not a still image")
        with wrap_decode_errors(path):
            pixels = lazy_image.load()
            if (pixels.shape, pixels.dtype) != (lazy_image.shape, lazy_image.dtype):
                raise ValueError(f"this {lazy_image.format} variant is not supported")
        check_float_range(path, pixels)
        return pixels

    load_reduced = lazy_image.load_reduced

    def load_checked_reduced(factor: int) -> np.ndarray:
        with wrap_decode_errors(path):
            return load_reduced(factor) if load_reduced else load()

    return replace(lazy_image, load=load, load_reduced=load_reduced and load_checked_reduced)


def read_image(path: str | Path, *, crop: Box | None = None, max_size: int | None = None) -> Image:
    """Read an image with its stored bit depth and channels, applying its EXIF orientation.

    `crop`, (x, y, width, height), applies first, and then `max_size`, the longer side in px.
    """
    path = convert_path(path, "path")
    lazy_image = Reduction(crop, max_size).reduce_image(open_image(path))
    metadata = replace(lazy_image.metadata, sources=(path.absolute(),))
    return Image(np.ascontiguousarray(lazy_image.load()), metadata)


def write_image(
    image: Image, path: str | Path, *, overwrite: bool = False, quality: int | None = None
) -> Path:
    """Write `image` atomically in the format of `path`'s suffix, and log any data that is lost.

    `quality`, 1 to 100, applies to JPEG, WebP, AVIF and HEIF; the other formats ignore it.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in WRITABLE_SUFFIXES:
        raise InputError(f"cannot write an image to {path}; use {', '.join(WRITABLE_SUFFIXES)}")
    image_format, pixels = _FORMATS_BY_SUFFIX[suffix], image.pixels
    metadata, transparent = image.metadata, not image_format.has_alpha and has_transparency(pixels)
    check_encodable(path, pixels.shape, pixels.dtype, transparent=transparent, metadata=metadata)
    if not image_format.has_alpha:
        pixels = pixels[..., : count_color_channels(pixels.shape[-1])]
    encoded, bit_depth = pixels, image_format.bit_depth
    if metadata.icc and (
        not image_format.has_profile
        or (bit_depth == 8 and color.shows_banding_at_8_bits(pixels.dtype, metadata.icc))
    ):
        encoded, metadata = color.convert_to_srgb(pixels, metadata.icc), replace(metadata, icc=None)
    with atomic_write(path, overwrite=overwrite) as temporary_path:
        save_image(Image(convert_bit_depth(encoded, bit_depth), metadata), temporary_path, quality)
    warn_about_rounding(path, pixels, bit_depth)
    if encoded is not pixels:
        log_warning(f"{path}: converted the colors to sRGB; .png keeps the values and the profile")
    report_dropped_data(path, metadata)
    return path


def save_image(image: Image, path: Path, quality: int | None = None) -> None:
    """Encode `image` to `path` non-atomically. The format must support its dtype and channels."""
    module = _FORMATS_BY_SUFFIX[path.suffix.lower()].module
    height, width, channel_count = image.pixels.shape
    if module == "webp" or (module in ("avif", "heif") and channel_count == 2):
        channel_count = 3  # the grayscale pixels are stored as RGB
    metadata = update_metadata(image.metadata, (height, width, channel_count))
    encoder = import_module(f"{__name__}.{module}")
    with path.open("wb") as file:
        encoder.write_file(replace(image, metadata=metadata), file, quality)


def _fits_bit_depth(dtype: np.dtype, bit_depth: int) -> bool:
    return bit_depth > 16 or (dtype.kind == "u" and dtype.itemsize * 8 <= bit_depth)


def convert_bit_depth(pixels: np.ndarray, bit_depth: int) -> np.ndarray:
    """Round `pixels` to `bit_depth` bits if their dtype has more; otherwise return them."""
    if _fits_bit_depth(pixels.dtype, bit_depth):
        return pixels
    return from_float(to_float(pixels), f"uint{bit_depth}")


def warn_about_rounding(path: Path, pixels: np.ndarray, bit_depth: int) -> None:
    """Log a warning if `convert_bit_depth` rounds or clips `pixels`."""
    if not _fits_bit_depth(pixels.dtype, bit_depth):
        is_clipped = pixels.min() < 0 or pixels.max() > get_max_value(pixels.dtype)
        lossless_suffix = ".tif" if pixels.ndim == 3 else ".npy"
        log_warning(
            f"{path}: {pixels.dtype} was {'clipped to 0..1 and ' * int(is_clipped)}"
            f"rounded to {bit_depth} bits; {lossless_suffix} keeps it exactly"
        )
