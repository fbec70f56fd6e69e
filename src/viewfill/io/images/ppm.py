"""PPM and PGM, scaled by the header's maximum: 10-bit files fill the 16-bit range."""

import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from viewfill.core.image import Image, LazyImage
from viewfill.core.pixels import get_max_value

_COMMENT = rb"#[^\r\n]*+"
_SEPARATOR = rb"(?:\s|%b[\r\n])" % _COMMENT
_HEADER = re.compile(rb"P([2356])" + (_SEPARATOR + rb"++(\d{1,20})") * 3 + _SEPARATOR)


def open_file(path: Path) -> LazyImage:
    with path.open("rb") as file:
        header = _HEADER.match(file.read(2**16))
    if not header or not 0 < int(header[4]) < 2**16:
        raise ValueError("its PPM header is corrupt")
    magic_number, width, height, max_value = map(int, header.groups())
    channels = 3 if magic_number in (3, 6) else 1
    dtype = np.dtype(np.uint8 if max_value < 256 else np.uint16)

    def load() -> np.ndarray:
        sample_count = height * width * channels
        if magic_number < 5:  # ASCII samples
            tokens = re.sub(_COMMENT, b"", path.read_bytes()[header.end() :]).split()[:sample_count]
            if not all(token.isdigit() and len(token) < 10 for token in tokens):
                raise ValueError("it has samples that are not decimal integers in 0..65535")
            samples = np.array(tokens, np.uint32)
        else:
            file_size = path.stat().st_size  # bounds the allocation for a truncated file
            offset = _find_raster(header, file_size - sample_count * dtype.itemsize)
            count = min(sample_count, file_size)
            samples = np.fromfile(path, dtype.newbyteorder(">"), count, offset=offset)
        if len(samples) < sample_count:
            raise ValueError("it is truncated")
        if samples.max() > max_value:
            raise ValueError(f"it has samples above its declared maximum of {max_value}")
        lookup_table = np.rint(np.linspace(0, get_max_value(dtype), max_value + 1)).astype(dtype)
        return lookup_table[samples].reshape(height, width, channels)

    return LazyImage("PPM", (height, width, channels), dtype, load)


def _find_raster(header: re.Match[bytes], last_offset: int) -> int:
    """The offset of binary samples, which at `last_offset` would end where the file ends.

    Writers put a comment or CR LF after the maximum. Samples can have the same bytes, so these
    are skipped only if the file's length shows that they are surplus.
    """
    surplus = header.string[header.end() : max(0, last_offset)]
    if header[0].endswith(b"\r") and surplus == b"\n":
        return last_offset
    is_comment = b"#" in header[0][header.end(4) :] + surplus
    return last_offset if is_comment and re.fullmatch(_SEPARATOR + b"++", surplus) else header.end()


def write_file(image: Image, file: BinaryIO, quality: int | None) -> None:
    pixels = image.pixels
    height, width, channels = pixels.shape
    magic_number, max_value = 5 if channels == 1 else 6, get_max_value(pixels.dtype)
    file.write(f"P{magic_number}\n{width} {height}\n{max_value}\n".encode())
    file.writelines(row.astype(row.dtype.newbyteorder(">")).tobytes() for row in pixels)
