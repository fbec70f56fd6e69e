"""Animated WebP, muxed from still frames that are encoded in parallel.

All frames are keyframes, since delta frames turn slow motion into blocks. Pillow's animation
encoder takes twice the CPU time for the same keyframes, and uses only one core.
"""

import io
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from viewfill.core.threads import map_threads
from viewfill.io.images.color import adapt_profile
from viewfill.visualization.encoding import Encoding
from viewfill.visualization.srgb import convert_image_to_srgb

_DEFAULT_QUALITY = 88
_HAS_ICC, _HAS_ALPHA, _IS_ANIMATED = 0x20, 0x10, 0x02
_NO_BLENDING = b"\x02"  # a frame replaces the previous one
_RIFF_HEADER_SIZE, _VP8X_CHUNK_SIZE = 12, 18  # bytes


def _pack_chunk(name: bytes, contents: bytes) -> bytes:
    return name + len(contents).to_bytes(4, "little") + contents + bytes(len(contents) % 2)


def _pack_uint24(*values: int) -> bytes:
    return b"".join(value.to_bytes(3, "little") for value in values)


def write_webp(images: Iterator[Image.Image], path: Path, encoding: Encoding) -> None:
    icc, quality = encoding.icc, encoding.quality or _DEFAULT_QUALITY
    # WebP has no grayscale mode, so it cannot embed a grayscale profile.
    frames = [i if "RGB" in i.mode else convert_image_to_srgb(i, icc) for i in images]
    icc = adapt_profile(icc, 3) if "RGB" in frames[0].mode else None
    profile = _pack_chunk(b"ICCP", icc) if icc else b""
    max_xy = frames[0].width - 1, frames[0].height - 1
    durations = encoding.list_durations(len(frames))

    def encode_frame(index: int) -> bytes:
        frames[index].save(file := io.BytesIO(), "WEBP", quality=quality, method=0)
        chunks = file.getvalue()[_RIFF_HEADER_SIZE:]
        bitstream = chunks[_VP8X_CHUNK_SIZE:] if chunks.startswith(b"VP8X") else chunks
        frame_header = _pack_uint24(0, 0, *max_xy, durations[index]) + _NO_BLENDING
        return _pack_chunk(b"ANMF", frame_header + bitstream)

    flags = _IS_ANIMATED | _HAS_ICC * bool(profile) | _HAS_ALPHA * frames[0].has_transparency_data
    header = _pack_chunk(b"VP8X", flags.to_bytes(4, "little") + _pack_uint24(*max_xy))
    loop_count = encoding.repeat or 0  # 0 is infinite
    loop = _pack_chunk(b"ANIM", bytes(4) + loop_count.to_bytes(2, "little"))
    parts = [b"WEBP", header, profile, loop, *map_threads(encode_frame, range(len(frames)))]
    path.write_bytes(_pack_chunk(b"RIFF", b"".join(parts)))
