"""The samples of a TIFF page, for the codecs that tifffile leaves to an 87 MB optional package."""

import math
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, PREDICTOR

from viewfill.core.pixels import get_max_value
from viewfill.core.threads import map_threads
from viewfill.io.images import exif, ifd, jpeg, opencv

_STDLIB_COMPRESSIONS = (
    *(COMPRESSION.NONE, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE),
    *(COMPRESSION.LZMA, COMPRESSION.ZSTD, COMPRESSION.ZSTD_DEPRECATED),
)
_LIBTIFF_COMPRESSIONS = (COMPRESSION.PACKBITS, COMPRESSION.LZW)
COMPRESSIONS = (*_STDLIB_COMPRESSIONS, *_LIBTIFF_COMPRESSIONS, COMPRESSION.JPEG)
PREDICTORS = (PREDICTOR.NONE, PREDICTOR.HORIZONTAL, PREDICTOR.FLOATINGPOINT)
# (photometric interpretation, samples, planes) that OpenCV decodes unaltered above 8 bits.
_OPENCV_LAYOUTS = ((PHOTOMETRIC.MINISBLACK, 1, 1), (PHOTOMETRIC.RGB, 3, 1), (PHOTOMETRIC.RGB, 4, 1))
_GROUP_BYTES = 2**19  # with larger temporary buffers, glibc releases and refaults their pages
_LZW_CLEAR = 256
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def get_sample_dtype(page: tifffile.TiffPage) -> np.dtype:
    is_float = page.sampleformat == tifffile.SAMPLEFORMAT.IEEEFP
    return np.dtype(f"{'f' if is_float else 'u'}{math.ceil(page.bitspersample / 8)}")


def read_samples(path: Path, page: tifffile.TiffPage) -> np.ndarray:
    """The stored values of `page` as [H, W, samples]."""
    dtype = get_sample_dtype(page)
    plane_count, _, height, width, sample_count = page.shaped
    if (
        page.compression in _STDLIB_COMPRESSIONS
        and page.predictor != PREDICTOR.FLOATINGPOINT
        and (page.predictor == PREDICTOR.NONE or dtype.kind == "u")
        and page.bitspersample == 8 * dtype.itemsize
    ):
        planes = tifffile.imread(path, key=page.index).reshape(-1, height, width, sample_count)
        return np.moveaxis(planes, 0, -1).reshape(height, width, -1)
    stored = np.memmap(path, np.uint8, "r").data
    can_use_libtiff = page.compression in _LIBTIFF_COMPRESSIONS and all(page.databytecounts)
    if (
        can_use_libtiff
        and (dtype.kind, page.bitspersample) in (("u", 16), ("f", 32))
        and (page.photometric, page.samplesperpixel, plane_count) in _OPENCV_LAYOUTS
        and (page.index, page.tags.valueof(exif.ORIENTATION, 1)) == (0, 1)
    ):
        return opencv.decode_image(stored)
    segment_height = page.tilelength or min(page.rowsperstrip, height) or height
    segment_width = page.tilewidth or width
    grid = (plane_count, math.ceil(height / segment_height), math.ceil(width / segment_width))
    if min(len(page.dataoffsets), len(page.databytecounts)) < math.prod(grid):
        raise ValueError("it has fewer strips or tiles than its size requires")
    samples = np.zeros((height, width, plane_count, sample_count), dtype)
    # Strips are decoded in groups, since a call for each costs more than decoding a short one.
    can_group = can_use_libtiff and not page.is_tiled
    step = math.ceil(grid[1] / max(1, samples.nbytes // _GROUP_BYTES)) if can_group else 1

    def read_group(position: tuple[int, ...]) -> None:
        plane, row, column = position
        top, left = row * segment_height, column * segment_width
        target = samples[top : top + step * segment_height, left : left + segment_width, plane]
        first = (plane * grid[1] + row) * grid[2] + column
        indices = range(first, first + min(step, grid[1] - row))
        segments = [stored[page.dataoffsets[i] :][: page.databytecounts[i]] for i in indices]
        if segments[0]:
            shape = (page.tilelength or len(target), segment_width, sample_count)
            target[:] = _decode_segments(page, segments, shape)[: len(target), : target.shape[1]]

    with opencv.suppress_logging():
        map_threads(read_group, product(range(grid[0]), range(0, grid[1], step), range(grid[2])))
    return samples.reshape(height, width, -1)


def scale_samples(samples: np.ndarray, bit_depth: int) -> np.ndarray:
    """Integers of `bit_depth` bits over the full range of their dtype."""
    if bit_depth == 8 * samples.itemsize:
        return samples
    lookup_table = np.rint(np.linspace(0, get_max_value(samples.dtype), 2**bit_depth))
    return lookup_table.astype(samples.dtype)[samples]


def _decode_segments(
    page: tifffile.TiffPage, segments: list[memoryview], shape: tuple[int, ...]
) -> np.ndarray:
    """One tile or strip, or consecutive LZW or PackBits strips, as an array of `shape`."""
    height, width, sample_count = shape
    if page.compression == COMPRESSION.JPEG:
        stream = (page.jpegtables or b"\xff\xd8\xff\xd9")[:-2] + segments[0][2:]
        mode = jpeg.MODES[sample_count]
        is_ycbcr = page.photometric == PHOTOMETRIC.YCBCR
        return jpeg.decode_segment(stream, mode, "YCbCr" if is_ycbcr else mode)
    if page.fillorder == tifffile.FILLORDER.LSB2MSB:
        segments = [memoryview(bytes(segment).translate(_REVERSED_BITS)) for segment in segments]
    row_size = math.ceil(width * sample_count * page.bitspersample / 8)
    if page.compression in _STDLIB_COMPRESSIONS:
        decompressed = tifffile.TIFF.DECOMPRESSORS[page.compression](segments[0])
        rows = np.frombuffer(decompressed, np.uint8, height * row_size).reshape(height, -1)
    else:
        rows = _decompress_with_libtiff(page, segments, height, row_size)
    dtype = get_sample_dtype(page)
    if page.predictor == PREDICTOR.FLOATINGPOINT:  # differenced bytes, most significant plane first
        planes = rows.reshape(height, -1, sample_count).cumsum(axis=1, dtype=np.uint8)
        interleaved = planes.reshape(height, dtype.itemsize, -1).swapaxes(1, 2).copy()
        return interleaved.view(dtype.newbyteorder(">")).reshape(shape)
    unsigned = np.dtype(f"u{dtype.itemsize}")
    if page.bitspersample == 8 * dtype.itemsize:
        stored_dtype = unsigned.newbyteorder(page.parent.byteorder)
        values = rows.view(stored_dtype).astype(unsigned, copy=False)
    else:
        bits = np.unpackbits(rows, axis=1, count=width * sample_count * page.bitspersample)
        weights = 2 ** np.arange(page.bitspersample, dtype=unsigned)[::-1]
        values = bits.reshape(height, -1, page.bitspersample) @ weights
    values = values.reshape(shape)
    if page.predictor == PREDICTOR.HORIZONTAL:
        values = _undo_horizontal_predictor(np.require(values, requirements="W"))
    return values.view(dtype)


def _undo_horizontal_predictor(values: np.ndarray) -> np.ndarray:
    """The wrapping cumulative sum of unsigned `values`, [H, W, samples], along each row."""
    if values.itemsize > 1 or values.shape[2] > 4:
        return values.cumsum(axis=1, dtype=values.dtype)
    for band in np.array_split(values, min(len(values), math.ceil(values.size / 2**17))):
        # An integral image is vectorized, unlike `cumsum`; its row differences are the row sums.
        integral = cv2.integral(band).astype(np.uint8).reshape(len(band) + 1, -1, band.shape[2])
        np.subtract(integral[1:, 1:], integral[:-1, 1:], out=band)
    return values


def _encode_zeros(count: int, compression: int, strip: memoryview) -> bytes:
    """`count` zero bytes as LZW or PackBits data that can precede `strip`."""
    if compression == COMPRESSION.PACKBITS:
        return bytes(2 * count)
    # Eight 9-bit codes fill whole bytes. Old-style LZW starts with 0 and has reversed bit order.
    codes = np.array([_LZW_CLEAR, 0] * count + [_LZW_CLEAR] * (-2 * count % 8))[:, None]
    if strip[0] == 0:
        return np.packbits(codes >> np.arange(9) & 1, bitorder="little").tobytes()
    return np.packbits(codes >> np.arange(9)[::-1] & 1).tobytes()


def _decompress_with_libtiff(
    page: tifffile.TiffPage, strips: list[memoryview], height: int, row_size: int
) -> np.ndarray:
    """The bytes of `strips`, [height, row_size], decoded by OpenCV as a 16-bit grayscale TIFF.

    OpenCV decodes the original file only for some sample layouts, alters colors under alpha, and
    reports corrupt data only at 16 bits. An odd `row_size` is padded at the start of each strip.
    """
    strip_height = height if len(strips) == 1 else page.rowsperstrip
    tops = range(0, height, strip_height)
    if row_size % 2:
        counts = [min(strip_height, height - top) for top in tops]
        zeros = {count: _encode_zeros(count, page.compression, strips[0]) for count in {*counts}}
        strips = [memoryview(zeros[n] + strip) for n, strip in zip(counts, strips, strict=True)]
    tags = ifd.TagData(ifd.create_header("<"))
    numbers: dict[int, list[int]] = {
        256: [(row_size + 1) // 2],  # ImageWidth
        257: [height],  # ImageLength
        258: [16],  # BitsPerSample
        259: [page.compression],
        262: [PHOTOMETRIC.MINISBLACK],
        273: [tags.append_bytes(strip) for strip in strips],  # StripOffsets
        278: [strip_height],  # RowsPerStrip
        279: [len(strip) for strip in strips],  # StripByteCounts
    }
    tags.append_first_directory({t: ifd.pack_integers("<", ifd.LONG, *numbers[t]) for t in numbers})
    rows = opencv.decode_image(tags.data)[..., 0].view(np.uint8)
    if row_size % 2:
        padded = (rows[top : top + strip_height] for top in tops)
        rows = np.concatenate([strip.ravel()[len(strip) :] for strip in padded])
    return rows.reshape(height, row_size)
