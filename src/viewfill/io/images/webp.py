"""WebP. OpenCV decodes still images, since Pillow's plugin applies a process-wide size limit."""

import os
import struct
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
import PIL.Image

from viewfill.core.image import AnimatedImage, Image, LazyImage
from viewfill.core.light_field import Metadata
from viewfill.io.images import exif, pillow
from viewfill.io.images.metadata import LOSSY_BLOCK

_METADATA_CHUNKS = (b"ICCP", b"EXIF", b"XMP ")
_ALPHA_FLAG = 0x10
_DEFAULT_QUALITY = 90


def _read_chunks(path: Path) -> Iterator[tuple[bytes, bytes]]:
    """(name, contents) of each chunk; of pixel data, only the header."""
    with path.open("rb") as file:
        end = 8 + int.from_bytes(file.read(12)[4:8], "little")
        if end > os.fstat(file.fileno()).st_size:
            raise ValueError("it is truncated")
        while (start := file.tell() + 8) <= end:
            name, size = struct.unpack("<4sI", file.read(8))
            yield name, file.read(min(size, end - start if name in _METADATA_CHUNKS else 20))
            file.seek(start + size + size % 2)


def _parse_shape(chunks: dict[bytes, bytes]) -> tuple[int, int, int]:
    has_alpha = b"ALPH" in chunks
    if len(header := chunks.get(b"VP8L", b"")) >= 5:
        bits = int.from_bytes(header[1:5], "little")
        width, height, has_alpha = bits % 2**14 + 1, (bits >> 14) % 2**14 + 1, bool(bits >> 28 & 1)
    elif len(header := chunks.get(b"VP8 ", b"")[:10]) == 10:
        width, height = (size % 2**14 for size in struct.unpack("<6xHH", header))
    elif len(header := chunks.get(b"VP8X", b"")) == 10:
        width, height = (int.from_bytes(header[i : i + 3], "little") + 1 for i in (4, 7))
        has_alpha = bool(header[0] & _ALPHA_FLAG)
    else:
        raise ValueError("its WebP header is corrupt")
    return height, width, 3 + has_alpha


def open_file(path: Path) -> LazyImage:
    chunks: dict[bytes, bytes] = {}
    frame_count, is_lossy = 0, False
    for name, contents in _read_chunks(path):
        chunks.setdefault(name, contents)
        frame_count += name == b"ANMF"
        # A frame's first chunk is VP8L if it is lossless, and otherwise ALPH or VP8.
        is_lossy |= name == b"VP8 " or (name == b"ANMF" and contents[16:20] != b"VP8L")
    shape = _parse_shape(chunks)

    def load() -> np.ndarray:
        from viewfill.io.images.opencv import decode_image

        return decode_image(path.read_bytes())[..., : shape[2]]

    profile, tags, packet = (chunks.get(name) or None for name in _METADATA_CHUNKS)
    tags = tags and exif.PREFIX + tags.removeprefix(exif.PREFIX)
    metadata = Metadata(profile, tags, packet, blocks=(LOSSY_BLOCK,) * is_lossy)
    stored = LazyImage("WEBP", shape, np.dtype(np.uint8), load, metadata, None, frame_count > 1)
    return exif.apply_exif_orientation(stored)


def _get_encoder_options(metadata: Metadata, quality: int | None) -> dict[str, int]:
    """Lossless, unless there is a `quality` or the source was lossy."""
    if quality or LOSSY_BLOCK in metadata.blocks:
        return {"quality": quality or _DEFAULT_QUALITY, "method": 2}
    return {"lossless": True, "exact": True, "quality": 25, "method": 1}


def write_file(image: Image, file: BinaryIO, quality: int | None) -> None:
    pillow.encode_image(image, file, "WEBP", **_get_encoder_options(image.metadata, quality))


class _FrameStream(PIL.Image.Image):
    """A multi-frame image that holds only its current frame, for Pillow's animation encoder."""

    def __init__(self, animation: AnimatedImage) -> None:
        super().__init__()
        self.n_frames, self._frames = animation.frame_count, enumerate(animation.iterate_frames())
        self._index = -1
        self.seek(0)

    def seek(self, frame: int) -> None:
        while self._index < frame:
            self._index, pixels = next(self._frames)
            image = pillow.create_image(pixels)
            self.im, self._mode, self._size = image.im, image.mode, image.size


def write_animation(animation: AnimatedImage, file: BinaryIO, quality: int | None) -> None:
    options = _get_encoder_options(animation.metadata, quality)
    if "lossless" not in options:
        options["kmax"] = 1  # only keyframes, since lossy delta frames turn slow motion into blocks
    _FrameStream(animation).save(
        encoded := BytesIO(),
        "WEBP",
        save_all=True,
        duration=animation.durations_ms,
        loop=min(animation.play_count, 2**16 - 1),
        **options,
        **pillow.get_pillow_info(animation.metadata),
    )
    file.write(encoded.getbuffer())
