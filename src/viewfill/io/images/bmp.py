"""BMP. Channels defined by bit masks are unpacked here, since Pillow supports few masks."""

import struct
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL.BmpImagePlugin import BmpImageFile

from viewfill.core.image import Image, LazyImage
from viewfill.core.light_field import Metadata
from viewfill.core.pixels import get_max_value
from viewfill.io.images import pillow

_FILE_HEADER_SIZE = 14
_OS2_HEADER_SIZES, _V3_HEADER_SIZE, _V5_HEADER_SIZE = (12, 16, 64), 56, 124
_UNCOMPRESSED, _BITFIELDS, _ALPHA_BITFIELDS = 0, 3, 6
_BGRA_MASKS = [0xFF0000, 0xFF00, 0xFF, 0xFF000000]
_METERS_PER_INCH = 0.0254  # resolution is stored in pixels per meter (ppm)


def open_file(path: Path) -> LazyImage:
    with path.open("rb") as file:
        header = file.read(_FILE_HEADER_SIZE + _V5_HEADER_SIZE).ljust(138, b"\0")
        offset, header_size, width, height, bit_depth, compression, x_ppm, y_ppm, *masks = (
            struct.unpack_from("<10xIIii2xHI4xii8x4I", header)
        )
        if header_size in _OS2_HEADER_SIZES:
            return pillow.open_with_plugin(path, BmpImageFile)
        profile = None
        if header_size == _V5_HEADER_SIZE and header[70:74] == b"DEBM":  # an embedded profile
            start, size = struct.unpack_from("<II", header, 126)
            file.seek(_FILE_HEADER_SIZE + start)
            profile = file.read(min(size, path.stat().st_size)) or None
    dpi = (x_ppm * _METERS_PER_INCH, y_ppm * _METERS_PER_INCH)
    metadata = Metadata(profile, dpi=dpi if min(dpi) > 0 else None)
    if header_size < _V3_HEADER_SIZE and compression != _ALPHA_BITFIELDS:
        masks[3] = 0
    if (compression, bit_depth, masks[3]) == (_UNCOMPRESSED, 32, _BGRA_MASKS[3]):
        masks = _BGRA_MASKS
    elif compression not in (_BITFIELDS, _ALPHA_BITFIELDS) or not any(masks[:3]):
        return replace(pillow.open_with_plugin(path, BmpImageFile), metadata=metadata)
    masks = masks if masks[3] else masks[:3]
    if bit_depth not in (16, 24, 32):
        raise ValueError(f"BMP with bit masks at {bit_depth} bits per pixel is not supported")
    dtype = np.dtype(np.uint16 if max(mask.bit_count() for mask in masks) > 8 else np.uint8)

    def load() -> np.ndarray:
        row_size = (width * bit_depth + 31) // 32 * 4
        if offset + abs(height) * row_size > path.stat().st_size:
            raise ValueError("it is truncated")
        rows = np.fromfile(path, np.uint8, abs(height) * row_size, offset=offset)
        rows = rows.reshape(-1, row_size)[:: -1 if height > 0 else 1, : width * bit_depth // 8]
        pixels = _unpack_channels(rows.reshape(len(rows), width, -1), masks, dtype)
        if len(masks) == 4 and not pixels[..., 3].any():  # declared but unused, as browsers assume
            pixels[..., 3] = get_max_value(dtype)
        return pixels

    return LazyImage("BMP", (abs(height), width, len(masks)), dtype, load, metadata)


def _unpack_channels(stored: np.ndarray, masks: list[int], dtype: np.dtype) -> np.ndarray:
    """Little-endian pixels, uint8 [H, W, bytes], as one channel per mask over the full range."""
    pixels = np.zeros((*stored.shape[:2], len(masks)), dtype)
    byte_masks = [0xFF << 8 * index for index in range(stored.shape[2])]
    for channel, mask in enumerate(masks):
        if mask in byte_masks and dtype == np.uint8:
            pixels[..., channel] = stored[..., byte_masks.index(mask)]
        elif mask:
            weights = 256 ** np.arange(stored.shape[2], dtype=np.uint32)
            for row, source in zip(pixels, stored, strict=True):
                row[:, channel] = np.rint((source @ weights & mask) * (get_max_value(dtype) / mask))
    return pixels


def write_file(image: Image, file: BinaryIO, quality: int | None) -> None:
    pillow.encode_image(image, file, "BMP")
