"""Still AVIF. Pillow gives 8 bits and no `nclx` color space, so OpenCV decodes the higher bit
depths, and the properties of the primary item are parsed here.
"""

import math
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import PIL.Image
from PIL.AvifImagePlugin import AvifImageFile

from viewfill.core.image import Image, LazyImage
from viewfill.core.light_field import Metadata
from viewfill.core.limits import log_warning
from viewfill.io.images import exif, pillow, png_color
from viewfill.io.images.metadata import LOSSY_BLOCK

_DEFAULT_QUALITY = 85
_ENCODER_SPEED = 8  # of 0 to 10
_IDENTITY_MATRIX = 0  # the H.273 matrix coefficients of lossless files
_HIGH_BIT_DEPTH_FLAG, _TWELVE_BIT_FLAG = 0x40, 0x20
_MAX_DECODER_DIFFERENCE = 3  # mean 8-bit levels; the decoders upsample chroma differently


def _iterate_boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """(type, contents) of consecutive ISO base media file format boxes."""
    offset = 0
    while offset + 8 <= len(data):
        size, name = struct.unpack_from(">I4s", data, offset)
        header_size = 16 if size == 1 else 8
        size = int.from_bytes(data[offset + 8 : offset + 16]) if size == 1 else size
        size = max(size or len(data), header_size)
        yield name, data[offset + header_size : offset + size]
        offset += size


def _read_properties(path: Path) -> list[tuple[bytes, bytes]]:
    """The item properties: those of the primary item, then all, which covers a grid's tiles."""
    meta = dict(_iterate_boxes(dict(_iterate_boxes(path.read_bytes())).get(b"meta", b"")[4:]))
    boxes = dict(_iterate_boxes(meta.get(b"iprp", b"")))
    properties = list(_iterate_boxes(boxes.get(b"ipco", b"")))
    table = boxes.get(b"ipma", bytes(8))
    id_size, index_size, offset = 4 if table[0] else 2, 1 + (table[3] & 1), 8
    while offset < len(table):
        start = offset + id_size + 1
        item_id, offset = table[offset : start - 1], start + table[start - 1] * index_size
        if int.from_bytes(item_id) == int.from_bytes(meta[b"pitm"][4:]):
            entries = (table[i : i + index_size] for i in range(start, offset, index_size))
            indices = (int.from_bytes(entry) % 2 ** (8 * index_size - 1) for entry in entries)
            primary = [properties[index - 1] for index in indices if index]
            return primary + [box for box in properties if box[0] == b"av1C"]
    return properties


def open_file(path: Path) -> LazyImage:
    with AvifImageFile(path) as image:
        if image.is_animated:
            raise ValueError("animated AVIF is not supported; convert it to WebP or GIF")
        info, mode = image.info, pillow.get_decoded_mode(image)
        shape = (image.height, image.width, len(mode))
    properties = _read_properties(path)
    flags = next(contents[2] for name, contents in properties if name == b"av1C")
    bit_depth = 12 if flags & _TWELVE_BIT_FLAG else 10 if flags & _HIGH_BIT_DEPTH_FLAG else 8
    nclx = next((c for name, c in properties if name == b"colr" and c.startswith(b"nclx")), None)
    primaries, transfer, matrix = struct.unpack_from(">4x3H", nclx) if nclx else (2, 2, 2)

    def load() -> np.ndarray:
        # Pillow fails above half of its process-wide size limit, which belongs to the host program.
        if shape[0] * shape[1] > (PIL.Image.MAX_IMAGE_PIXELS or math.inf) / 2:
            return _decode_with_opencv(path, bit_depth)
        pixels = pillow.decode_with_plugin(path, AvifImageFile, mode)
        return pixels if bit_depth == 8 else _restore_bit_depth(path, pixels, bit_depth)

    tags = info.get("exif")  # Pillow stores the container's rotation and mirroring in it
    metadata = Metadata(
        info.get("icc_profile") or png_color.derive_nclx_profile(primaries, transfer, shape[2] < 3),
        tags and exif.PREFIX + tags.removeprefix(exif.PREFIX),
        info.get("xmp"),
        blocks=() if matrix == _IDENTITY_MATRIX else (LOSSY_BLOCK,),
    )
    dtype = np.dtype(np.uint8 if bit_depth == 8 else np.uint16)
    return exif.apply_exif_orientation(LazyImage("AVIF", shape, dtype, load, metadata))


def _decode_with_opencv(path: Path, bit_depth: int) -> np.ndarray:
    from viewfill.io.images.opencv import decode_image

    pixels = decode_image(path.read_bytes())
    if bit_depth == 8:
        return pixels
    return pixels << 16 - bit_depth | pixels >> 2 * bit_depth - 16  # bit replication


def _restore_bit_depth(path: Path, rounded: np.ndarray, bit_depth: int) -> np.ndarray:
    """The uint16 pixels, of which `rounded` is Pillow's uint8 version.

    OpenCV rejects some valid files, and misreads limited-range grayscale and sample transforms.
    """
    with suppress(ValueError):
        pixels = _decode_with_opencv(path, bit_depth)
        if pixels.shape == rounded.shape:
            error = np.abs(pixels[::4, ::4] / 257 - rounded[::4, ::4]).mean()
            if error < _MAX_DECODER_DIFFERENCE:
                return pixels
    log_warning(f"{path}: only 8 of this AVIF variant's {bit_depth} bits can be decoded")
    return rounded * np.uint16(257)


def write_file(image: Image, file: BinaryIO, quality: int | None) -> None:
    subsampling = "4:0:0" if image.pixels.shape[2] == 1 else "4:4:4"
    quality = quality or _DEFAULT_QUALITY
    pillow.encode_image(
        image, file, "AVIF", quality=quality, speed=_ENCODER_SPEED, subsampling=subsampling
    )
