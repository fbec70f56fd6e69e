"""Reading GIF. Frames are composited here as in browsers, since Pillow loses the transparency of
an animation whose first frame is opaque.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import PIL.Image
from PIL.GifImagePlugin import GifImageFile

from viewfill.core.image import LazyImage
from viewfill.core.limits import check_size
from viewfill.io.images import pillow

KEEP, CLEAR, _RESTORE = 1, 2, 3  # disposal methods
_GRAPHIC_CONTROL = b"\xf9"
_COLOR_TABLE_FLAG, _INTERLACE_FLAG = 0x80, 0x40


@dataclass(frozen=True)
class _StoredFrame:
    """A rectangle of palette indices. `palette` is RGBA [256, 4]; `data` is LZW sub-blocks."""

    box: tuple[int, int, int, int]  # x, y, width, height
    palette: np.ndarray
    code_size: int
    is_interlaced: bool
    data: bytes
    disposal: int
    duration_ms: int


def open_file(path: Path) -> LazyImage:
    return pillow.open_with_plugin(path, GifImageFile)


def _read_bytes(file: BinaryIO, count: int) -> bytes:
    if len(data := file.read(count)) < count:
        raise ValueError("it is truncated")
    return data


def _read_sub_blocks(file: BinaryIO) -> bytes:
    """Data sub-blocks with their length bytes, up to the terminator."""
    blocks = [_read_bytes(file, 1)]
    while length := blocks[-1][-1]:  # each read ends with the next length byte
        blocks.append(_read_bytes(file, length + 1))
    return b"".join(blocks)[:-1]


def _read_color_table(file: BinaryIO, flags: int) -> bytes:
    return _read_bytes(file, 6 << (flags & 7)) if flags & _COLOR_TABLE_FLAG else b""


def _read_frames(file: BinaryIO) -> Iterator[_StoredFrame]:
    global_table, control = _read_color_table(file, _read_bytes(file, 13)[10]), b""
    while (introducer := file.read(1)) not in (b";", b""):
        if introducer == b"!":
            label, contents = file.read(1), _read_sub_blocks(file)
            control = contents if label == _GRAPHIC_CONTROL else control
        elif introducer == b",":
            x, y, width, height, flags = struct.unpack("<4HB", _read_bytes(file, 9))
            table = _read_color_table(file, flags) or global_table
            palette = np.full((256, 4), 255, np.uint8)
            palette[:, :3] = np.frombuffer(table.ljust(768, b"\0"), np.uint8).reshape(256, 3)
            options, delay, transparent_index = struct.unpack_from("<xBHB", control.ljust(5, b"\0"))
            if options & 1:
                palette[transparent_index] = 0
            yield _StoredFrame(
                (x, y, width, height),
                palette,
                code_size=_read_bytes(file, 1)[0],
                is_interlaced=bool(flags & _INTERLACE_FLAG),
                data=_read_sub_blocks(file),
                disposal=options >> 2 & 7,
                duration_ms=10 * delay,
            )
            control = b""


def decode_frames(path: Path, size: tuple[int, ...]) -> Iterator[tuple[np.ndarray, float]]:
    """(RGBA pixels, duration in ms) of each frame, on a canvas of `size`, (height, width)."""
    canvas = np.zeros(size, np.uint32)  # packed RGBA; transparent is 0
    with path.open("rb") as file:
        for frame in _read_frames(file):
            x, y, width, height = frame.box
            check_size(path, (height, width, 4), np.uint8)
            options = frame.code_size, frame.is_interlaced, -1
            indices = PIL.Image.frombytes("L", (width, height), frame.data, "gif", *options)
            region = np.s_[y : y + height, x : x + width]
            composite = canvas.copy()
            target = composite[region]
            colors = frame.palette.view(np.uint32)
            pixels = colors.take(np.asarray(indices)[: len(target), : target.shape[1]])
            np.copyto(target, pixels, where=pixels != 0)
            yield composite.view(np.uint8).reshape(*size, 4), frame.duration_ms
            if frame.disposal != _RESTORE:
                canvas[region] = 0 if frame.disposal == CLEAR else target
