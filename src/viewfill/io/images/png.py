"""PNG. Chunks are parsed here, since no single library keeps both 16-bit color and metadata."""

import math
import struct
import zlib
from collections.abc import Container, Iterator
from fractions import Fraction
from functools import partial
from itertools import batched, count
from pathlib import Path
from typing import BinaryIO

import numpy as np

from viewfill.core.image import AnimatedImage, Image, LazyImage
from viewfill.core.light_field import Metadata
from viewfill.core.limits import log_warning
from viewfill.core.pixels import get_max_value
from viewfill.core.threads import map_threads
from viewfill.io.images import color, exif, png_color
from viewfill.io.images.limits import MAX_PNG_SIZE

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_IHDR = struct.Struct(">IIBBBBB")
_PHYS = struct.Struct(">IIB")
_FCTL = struct.Struct(">III8xHH2x")
_MAX_UINT16 = 2**16 - 1
_GRAY, _RGB, _PALETTE, _GRAY_ALPHA, _RGBA = 0, 2, 3, 4, 6
_PIXEL_CHUNKS = ("IHDR", "PLTE", "tRNS", "IDAT")
_TEXT_CHUNKS = ("tEXt", "zTXt", "iTXt")
_PRESERVED_CHUNKS = (*png_color.CHUNK_NAMES, "mDCV", "cLLI", *_TEXT_CHUNKS)
_BIT_DEPTHS = {_GRAY: (1, 2, 4, 8, 16), _PALETTE: (1, 2, 4, 8)}
_BIT_DEPTHS |= dict.fromkeys((_RGB, _GRAY_ALPHA, _RGBA), (8, 16))
_HEADER_CHUNKS = ("IHDR", "PLTE", "tRNS", "acTL", "iCCP", "eXIf", "pHYs", *_PRESERVED_CHUNKS)
_XMP_KEYWORD = b"XML:com.adobe.xmp\0"
_METERS_PER_INCH = 0.0254
_MAX_INFLATED_BYTES = 2**26
_MAX_DEFLATE_RATIO = 1032
_ZLIB_HEADER = b"\x78\x01"
_BAND_BYTES = 2**20  # bytes that a thread deflates at a time
_BANDS_PER_BATCH = 32


def open_file(path: Path) -> LazyImage:
    chunks = list(_read_chunks(path, _HEADER_CHUNKS))
    chunks_by_name = dict(chunks)
    if len(chunks_by_name.get("IHDR", b"")) != _IHDR.size:
        raise ValueError("it has no valid IHDR chunk")
    is_animated = int.from_bytes(chunks_by_name.get("acTL", b"")[:4]) > 1
    width, height, bit_depth, color_type, *methods = _IHDR.unpack(chunks_by_name["IHDR"])
    if bit_depth not in _BIT_DEPTHS.get(color_type, ()) or methods not in ([0, 0, 0], [0, 0, 1]):
        raise ValueError("its IHDR chunk is corrupt")
    palette = chunks_by_name.get("PLTE", b"")
    has_gray_palette = color_type == _PALETTE and palette[0::3] == palette[1::3] == palette[2::3]
    is_grayscale = color_type in (_GRAY, _GRAY_ALPHA) or has_gray_palette
    has_alpha = color_type in (_GRAY_ALPHA, _RGBA) or "tRNS" in chunks_by_name
    dtype = np.dtype(np.uint16 if bit_depth == 16 else np.uint8)

    def load() -> np.ndarray:
        from viewfill.io.images.opencv import decode_image

        if max(width, height) > MAX_PNG_SIZE:
            raise ValueError(f"PNG of more than {MAX_PNG_SIZE} px per side is not supported")
        # libpng prints warnings to stderr, so it receives only CRC-checked pixel chunks.
        data = bytearray(_SIGNATURE)
        for name, contents in _read_chunks(path, _PIXEL_CHUNKS):
            data += _pack_chunk(name, contents)
        data += _pack_chunk("IEND", b"")
        if len(data) * _MAX_DEFLATE_RATIO < height * width * bit_depth // 8:
            raise ValueError(f"its pixel data is too short for {width}x{height} px")
        pixels = decode_image(data)
        if color_type == _GRAY and has_alpha:
            max_value = get_max_value(dtype)
            color_key = int.from_bytes(chunks_by_name["tRNS"]) * max_value // (2**bit_depth - 1)
            opacity = (pixels[..., 0] != color_key).astype(dtype) * max_value
            return np.dstack([pixels[..., 0], opacity])
        return pixels[..., ::3] if is_grayscale else pixels

    shape = (height, width, (1 if is_grayscale else 3) + has_alpha)
    metadata = _parse_metadata(chunks, is_grayscale)
    stored = LazyImage("PNG", shape, dtype, load, metadata, is_animated=is_animated)
    return exif.apply_exif_orientation(stored)


def write_file(image: Image, file: BinaryIO, quality: int | None) -> None:
    _write_header(file, image.pixels.shape, image.pixels.itemsize * 8, image.metadata)
    file.writelines(_pack_chunk("IDAT", data) for data in _compress_pixels(image.pixels))
    file.write(_pack_chunk("IEND", b""))


def write_animation(animation: AnimatedImage, file: BinaryIO, quality: int | None) -> None:
    """APNG, in which each frame replaces the whole canvas. Pillow's encoder holds all frames."""
    _write_header(file, animation.frame_shape, 8, animation.metadata)
    file.write(_pack_chunk("acTL", struct.pack(">II", animation.frame_count, animation.play_count)))
    height, width, _ = animation.frame_shape
    sequence_numbers = count()
    frames = zip(animation.iterate_frames(), animation.durations_ms, strict=True)
    for index, (pixels, duration_ms) in enumerate(frames):
        seconds = min(duration_ms / 1000, _MAX_UINT16)
        delay = Fraction(seconds).limit_denominator(_MAX_UINT16 // max(1, math.ceil(seconds)))
        control = _FCTL.pack(next(sequence_numbers), width, height, *delay.as_integer_ratio())
        file.write(_pack_chunk("fcTL", control))
        for data in _compress_pixels(pixels):
            prefix = next(sequence_numbers).to_bytes(4) if index else b""
            file.write(_pack_chunk("fdAT" if index else "IDAT", prefix + data))
    file.write(_pack_chunk("IEND", b""))


def _write_header(
    file: BinaryIO, shape: tuple[int, ...], bit_depth: int, metadata: Metadata
) -> None:
    height, width, channels = shape
    color_type = (_GRAY, _GRAY_ALPHA, _RGB, _RGBA)[channels - 1]
    header = _IHDR.pack(width, height, bit_depth, color_type, 0, 0, 0)
    chunks = [("IHDR", header), *_create_metadata_chunks(metadata, channels < 3)]
    file.writelines([_SIGNATURE, *(_pack_chunk(*chunk) for chunk in chunks)])


def _compress_pixels(pixels: np.ndarray) -> Iterator[bytes]:
    """A zlib stream with the Up filter and run-length deflate: fast, and compact for photos."""
    step = max(1, _BAND_BYTES // pixels[0].nbytes)
    bands = [slice(top, top + step) for top in range(0, len(pixels), step)]
    prefix, checksum = _ZLIB_HEADER, 1
    for batch in batched(bands, _BANDS_PER_BATCH, strict=False):
        for scanlines, data in map_threads(partial(_compress_band, pixels), batch):
            yield prefix + data
            prefix, checksum = b"", zlib.adler32(scanlines, checksum)
    yield checksum.to_bytes(4)


def _compress_band(pixels: np.ndarray, band: slice) -> tuple[memoryview, bytes]:
    """The filtered scanlines of the rows `band`, and their segment of the deflate stream."""
    stored_dtype = pixels.dtype.newbyteorder(">")
    rows = np.ascontiguousarray(pixels[max(0, band.start - 1) : band.stop], stored_dtype)
    rows = rows.reshape(len(rows), -1).view(np.uint8)
    scanlines = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
    scanlines[:, 0], scanlines[0, 1:] = 2, rows[0]  # filter type 2, Up
    np.subtract(rows[1:], rows[:-1], out=scanlines[1:, 1:])
    filtered = scanlines[min(1, band.start) :].data
    compressor = zlib.compressobj(1, wbits=-zlib.MAX_WBITS, strategy=zlib.Z_RLE)
    flush_mode = zlib.Z_SYNC_FLUSH if band.stop < len(pixels) else zlib.Z_FINISH
    return filtered, compressor.compress(filtered) + compressor.flush(flush_mode)


def _pack_chunk(name: str, contents: bytes) -> bytes:
    body = name.encode() + contents
    return len(contents).to_bytes(4) + body + zlib.crc32(body).to_bytes(4)


def _read_chunks(path: Path, names: Container[str]) -> Iterator[tuple[str, bytes]]:
    """Yield the CRC-checked (name, contents) of the chunks `names`, those after IDAT included."""
    size = path.stat().st_size
    with path.open("rb", buffering=2**17) as file:
        offset, name = len(_SIGNATURE), ""
        while name != "IEND":
            file.seek(offset)
            header = file.read(8)
            length, name = int.from_bytes(header[:4]), header[4:].decode("latin-1")
            offset += length + 12
            if offset > size or not name.isalpha():
                raise ValueError("it is truncated or corrupt")
            if name in names:
                contents = file.read(length)
                if zlib.crc32(contents, zlib.crc32(header[4:])) == int.from_bytes(file.read(4)):
                    yield name, contents
                elif name in _PIXEL_CHUNKS:
                    raise ValueError(f"its {name} chunk fails the CRC check")
                elif name not in _TEXT_CHUNKS:
                    log_warning(f"{path}: ignored the {name} chunk, which fails the CRC check")


def _decompress_chunk(data: bytes) -> bytes | None:
    """None for corrupt data, which in an ancillary chunk does not invalidate the pixels."""
    try:
        return zlib.decompressobj().decompress(data, _MAX_INFLATED_BYTES)
    except zlib.error:
        return None


def _parse_metadata(chunks: list[tuple[str, bytes]], is_grayscale: bool) -> Metadata:
    icc = tags = xmp = dpi = None
    blocks = []
    for name, contents in chunks:
        if name == "iCCP":
            icc = _decompress_chunk(contents.partition(b"\0")[2][1:])
        elif name == "eXIf":
            tags = exif.PREFIX + contents.removeprefix(exif.PREFIX)
        elif name == "iTXt" and contents.startswith(_XMP_KEYWORD):
            fields = contents.removeprefix(_XMP_KEYWORD)  # flag, method, language, keyword, text
            text = fields[2:].split(b"\0", 2)[-1]
            xmp = _decompress_chunk(text) if fields.startswith(b"\1") else text
        elif name == "pHYs" and len(contents) == _PHYS.size:
            x, y, per_meter = _PHYS.unpack(contents)
            dpi = (x * _METERS_PER_INCH, y * _METERS_PER_INCH) if per_meter and x and y else None
        elif name in _PRESERVED_CHUNKS:
            blocks.append((name, contents))
    icc = icc or png_color.derive_profile(dict(blocks), is_grayscale)
    return Metadata(icc, tags, xmp, dpi, tuple(blocks))


def _create_metadata_chunks(metadata: Metadata, is_grayscale: bool) -> Iterator[tuple[str, bytes]]:
    blocks = [block for block in metadata.blocks if block[0] in _PRESERVED_CHUNKS]
    if metadata.icc and metadata.icc != png_color.derive_profile(dict(blocks), is_grayscale):
        yield "iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc)
        if "cICP" not in dict(blocks) and (cicp := color.get_hdr_cicp(metadata.icc)):
            yield "cICP", cicp
    if metadata.exif:
        yield "eXIf", metadata.exif.removeprefix(exif.PREFIX)
    if metadata.xmp:
        yield "iTXt", _XMP_KEYWORD + bytes(4) + metadata.xmp
    if metadata.dpi:
        densities = (min(round(dpi / _METERS_PER_INCH), 2**31 - 1) for dpi in metadata.dpi)
        yield "pHYs", _PHYS.pack(*densities, 1)
    yield from blocks
