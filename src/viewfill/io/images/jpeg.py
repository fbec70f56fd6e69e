"""JPEG, and the additional frames that its Multi-Picture Format (MPF) segment lists.

The segments are parsed here and only the pixels are decoded by Pillow, whose own parser applies
a process-wide size limit and issues warnings about EXIF.
"""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
import PIL.Image

from viewfill.core.image import Image, LazyImage
from viewfill.core.light_field import Metadata
from viewfill.core.limits import check_size
from viewfill.io.images import color, exif, ifd, pillow, xmp
from viewfill.io.images.metadata import DROPPED_DATA
from viewfill.io.signatures import check_signature

MODES = {1: "L", 3: "RGB", 4: "CMYK"}
_APP0, _APP1, _APP2, _APP13, _COM, _SOS = 0xE0, 0xE1, 0xE2, 0xED, 0xFE, 0xDA
_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_LOSSLESS_MARKERS = {0xC3, 0xC7, 0xCB, 0xCF}
_UNSUPPORTED_MARKERS = {0xDE: "hierarchical JPEG", 0xF7: "JPEG-LS"}
_STANDALONE_MARKERS = {0x00, 0x01, 0xFF, *range(0xD0, 0xDA)}
_PRESERVED_SEGMENTS = {"COM": _COM, "APP13": _APP13}  # comments and IPTC captions
_XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
_ISO_GAIN_MAP_PREFIX = b"urn:iso:std:iso:ts:21496:-1"
_MP_ENTRIES, _MP_INDIVIDUAL_NUMBER = 0xB002, 0xB101
_MP_THUMBNAIL_CLASS, _MP_MULTI_FRAME_CLASS = 1, 2
_PHOTOSHOP_THUMBNAIL = re.compile(rb"8BIM\x04[\x09\x0c]\0\0(....)", re.DOTALL)


@dataclass(frozen=True)
class JpegFrame:
    """One image of an MPF file, in its stored orientation."""

    image: LazyImage
    is_thumbnail: bool  # a preview of another frame
    viewpoint: int | None  # MPIndividualNum, if recorded


@dataclass(frozen=True)
class _Header:
    """The (marker, offset of contents, contents) of the segments before a frame's first scan."""

    offset: int
    segments: list[tuple[int, int, bytes]]

    def find_segments(self, marker: int, prefix: bytes = b"") -> Iterator[bytes]:
        for candidate, _, contents in self.segments:
            if candidate == marker and contents.startswith(prefix):
                yield contents.removeprefix(prefix)

    def get_segment(self, marker: int, prefix: bytes) -> bytes:
        return next(self.find_segments(marker, prefix), b"")


def _read_header(file: BinaryIO, offset: int) -> _Header:
    file.seek(offset)
    if file.read(2) != b"\xff\xd8":
        raise ValueError(f"it has no JPEG start marker at byte {offset}")
    segments: list[tuple[int, int, bytes]] = []
    previous = 0
    while byte := file.read(1):
        marker = byte[0]
        if previous == 0xFF and marker == _SOS:
            return _Header(offset, segments)
        if previous == 0xFF and marker not in _STANDALONE_MARKERS:
            size = max(0, int.from_bytes(file.read(2)) - 2)
            segments.append((marker, file.tell(), file.read(size)))
        previous = marker
    raise ValueError("it is truncated before its first scan")


def _list_frames(header: _Header) -> list[tuple[int, int]]:
    """(offset, MP type class) of every frame, starting with the frame of `header`."""
    for marker, offset, contents in header.segments:
        if marker == _APP2 and contents.startswith(b"MPF\0"):
            tags = ifd.TagData(bytearray(contents[4:]))
            if entry := tags.read_directory(tags.get_first_offset()).get(_MP_ENTRIES):
                table = tags.get_value(entry).data
                rows = struct.iter_unpack(f"{tags.byte_order}I4xI4x", table[: len(table) & ~15])
                return [
                    (offset + 4 + start if index else 0, attributes >> 16 & 0xFF)
                    for index, (attributes, start) in enumerate(rows)
                ]
    return [(0, 0)]


def _get_viewpoint(header: _Header) -> int | None:
    tags = ifd.TagData(bytearray(header.get_segment(_APP2, b"MPF\0")))
    offset = tags.get_first_offset()
    entries = tags.read_directory(offset)
    if offset and _MP_ENTRIES in entries:  # the first frame's attributes follow the index
        entries = tags.read_directory(tags.get_next_offset(offset)) | entries
    return tags.get_integer(entries.get(_MP_INDIVIDUAL_NUMBER))


def open_frames(path: Path) -> list[JpegFrame]:
    """Every frame of an MPO file; one for a plain JPEG."""
    check_signature(path)
    frames = []
    with path.open("rb") as file:
        for offset, type_class in _list_frames(_read_header(file, 0)):
            header = _read_header(file, offset)
            image, viewpoint = _open_frame(path, header), _get_viewpoint(header)
            frames.append(JpegFrame(image, type_class == _MP_THUMBNAIL_CLASS, viewpoint))
    return frames


def open_file(path: Path) -> LazyImage:
    """The primary image. Cameras append previews, gain maps and depth maps as additional frames."""
    with path.open("rb") as file:
        header = _read_header(file, 0)
        dropped = {"HDR gain map"} if header.get_segment(_APP2, _ISO_GAIN_MAP_PREFIX) else set()
        for offset, type_class in _list_frames(header)[1:16]:
            if type_class == _MP_MULTI_FRAME_CLASS:
                dropped.add("further MPO frames")
            elif type_class != _MP_THUMBNAIL_CLASS:
                with suppress(ValueError):  # editors remove the frames and keep the index
                    packet = _read_header(file, offset).get_segment(_APP1, _XMP_PREFIX)
                    dropped |= xmp.find_auxiliary_data(packet)
    frame = _open_frame(path, header)
    blocks = (*frame.metadata.blocks, *((DROPPED_DATA, name.encode()) for name in sorted(dropped)))
    metadata = replace(frame.metadata, blocks=blocks)
    return exif.apply_exif_orientation(replace(frame, metadata=metadata))


def _get_stored_shape(header: _Header) -> tuple[int, int, int]:
    for marker, _, contents in header.segments:
        if marker in _UNSUPPORTED_MARKERS:
            raise ValueError(f"{_UNSUPPORTED_MARKERS[marker]} is not supported")
        if marker in _FRAME_MARKERS and len(contents) >= 6:
            bit_depth, height, width, component_count = struct.unpack_from(">BHHB", contents)
            break
    else:
        raise ValueError("it has no JPEG frame header")
    if bit_depth != 8 or component_count not in MODES:
        raise ValueError(f"{bit_depth}-bit JPEG with {component_count} components is not supported")
    if height == 0:
        raise ValueError("JPEG without a height in its frame header is not supported")
    return height, width, component_count


def _open_frame(path: Path, header: _Header) -> LazyImage:
    height, width, component_count = _get_stored_shape(header)
    mode, metadata = MODES[component_count], _read_metadata(header)

    def load(factor: int = 1) -> np.ndarray:
        with path.open("rb") as file:
            file.seek(header.offset)
            data = file.read()
        raw_mode = "CMYK;I" if mode == "CMYK" else mode  # Adobe stores CMYK inverted
        pixels = _decode_stream(data, (width, height), mode, raw_mode, factor=factor)
        return color.convert_cmyk_to_rgb(pixels, metadata.icc) if mode == "CMYK" else pixels

    shape = (height, width, min(component_count, 3))
    rgb_metadata = replace(metadata, icc=None) if mode == "CMYK" else metadata
    has_dct = not any(marker in _LOSSLESS_MARKERS for marker, _, _ in header.segments)
    return LazyImage(
        "JPEG", shape, np.dtype(np.uint8), load, rgb_metadata, load if has_dct else None
    )


def decode_segment(data: bytes, mode: str, stored_space: str) -> np.ndarray:
    """A strip or tile of a TIFF, whose color space is not recorded in the stream."""
    shape = _get_stored_shape(_read_header(BytesIO(data), 0))
    check_size("a JPEG segment", shape, np.uint8)
    return _decode_stream(data, (shape[1], shape[0]), mode, mode, stored_space)


def _decode_stream(
    data: bytes,
    size: tuple[int, int],
    mode: str,
    raw_mode: str,
    stored_space: str = "",
    factor: int = 1,
) -> np.ndarray:
    """A JPEG stream of `size`, (width, height), as [H, W, C], reduced by `factor` in the DCT.

    The modes are Pillow's.
    """
    size = -(-size[0] // factor), -(-size[1] // factor)
    try:
        image = PIL.Image.frombytes(mode, size, data, "jpeg", raw_mode, stored_space, factor)
    except ValueError:
        raise ValueError("its JPEG data is truncated or corrupt") from None
    return pillow.copy_pixels(image)


def _read_metadata(header: _Header) -> Metadata:
    tags = b"".join(header.find_segments(_APP1, exif.PREFIX)).removeprefix(exif.PREFIX)
    # Each part of a profile starts with its sequence number and the number of parts.
    parts = sorted(part for part in header.find_segments(_APP2, b"ICC_PROFILE\0") if len(part) > 2)
    is_complete = parts and parts[0][1] == len(parts)
    unit, x, y = struct.unpack_from(">2xBHH", header.get_segment(_APP0, b"JFIF\0").ljust(7, b"\0"))
    per_inch = {1: 1.0, 2: 2.54}.get(unit, 0)
    exif_dpi = exif.get_dpi(Metadata(exif=tags))
    return Metadata(
        icc=b"".join(part[2:] for part in parts) if is_complete else None,
        exif=exif.PREFIX + tags if tags else None,
        xmp=header.get_segment(_APP1, _XMP_PREFIX) or None,
        dpi=(x * per_inch, y * per_inch) if x * y * per_inch else exif_dpi,
        blocks=tuple(
            (name, contents)
            for name, marker in _PRESERVED_SEGMENTS.items()
            for contents in header.find_segments(marker)
        ),
    )


def _remove_photoshop_thumbnail(contents: bytes) -> bytes:
    if match := _PHOTOSHOP_THUMBNAIL.search(contents):
        size = int.from_bytes(match[1])
        if match.end() + size <= len(contents):
            return contents[: match.start()] + contents[match.end() + size + size % 2 :]
    return contents


def write_file(image: Image, file: BinaryIO, quality: int | None) -> None:
    segments = b""
    for name, stored in image.metadata.blocks:
        if marker := _PRESERVED_SEGMENTS.get(name):
            contents = _remove_photoshop_thumbnail(stored)
            segments += struct.pack(">BBH", 0xFF, marker, len(contents) + 2) + contents
    pillow.encode_image(
        image, file, "JPEG", quality=quality or 95, subsampling="4:4:4", extra=segments
    )
