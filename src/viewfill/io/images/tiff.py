"""TIFF with integer samples of up to 16 bits, or float samples."""

import logging
import mmap
import threading
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, SAMPLEFORMAT

from viewfill.core.image import LazyImage
from viewfill.core.light_field import Metadata
from viewfill.core.limits import check_size
from viewfill.core.pixels import get_max_value
from viewfill.io.images import color, exif, ifd, jpeg, opencv, pillow, tiff_samples
from viewfill.io.images.metadata import DROPPED_DATA
from viewfill.io.images.tiff_writer import ICC_TAG, XMP_TAG, write_file

__all__ = ["open_file", "write_file"]

_DESCRIPTION, _STK_PLANES = 270, 33629
_COLOR_SAMPLE_COUNTS: dict[int, int] = {
    **dict.fromkeys((PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.PALETTE), 1),
    **dict.fromkeys((PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB), 3),
    PHOTOMETRIC.SEPARATED: 4,
}
# CCITT fax codes, NeXT and ThunderScan, which OpenCV decodes from the whole file.
_OPENCV_COMPRESSIONS = (2, 3, 4, 32766, 32771, 32809)
_COMPRESSIONS = (*tiff_samples.COMPRESSIONS, *_OPENCV_COMPRESSIONS, COMPRESSION.OJPEG)


@contextmanager
def _suppress_logging() -> Iterator[None]:
    """Discard what tifffile logs in this thread inside the block."""
    thread = threading.get_ident()

    def is_other_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    tifffile.logger().addFilter(is_other_thread)
    try:
        yield
    finally:
        tifffile.logger().removeFilter(is_other_thread)


def _select_page(file: tifffile.TiffFile) -> tifffile.TiffPage:
    """The only full-resolution image of `file`."""
    all_pages = [page.aspage() for page in file.pages]
    if not all_pages:
        raise ValueError("it is truncated or corrupt")
    pages = [page for page in all_pages if not (page.is_reduced or page.is_mask)]
    if not pages and all_pages[0].subifds:
        raise ValueError("TIFF with its image in a SubIFD, such as camera raw, is not supported")
    page = (pages or all_pages)[0]
    # ImageJ, MetaMorph and tifffile can store additional planes without an IFD for each.
    counts = [len(pages), page.imagedepth, (file.imagej_metadata or {}).get("images", 1)]
    if page.is_stk:
        counts.append(page.tags[_STK_PLANES].count)
    if page.is_shaped and '"truncated": true' in page.description:
        counts.append(file.series[0].size // page.size)
    if (count := max(counts)) > 1:
        raise ValueError(f"a stack of {count} images is not supported; save them as separate files")
    return page


def _check_supported(page: tifffile.TiffPage) -> None:
    bit_depth, sample_format = page.bitspersample, page.sampleformat
    bit_depths: dict[int, Container[int]] = {
        SAMPLEFORMAT.UINT: range(1, 17),
        SAMPLEFORMAT.IEEEFP: (16, 32, 64),
    }
    for name, value, supported in (
        ("compression", page.compression, _COMPRESSIONS),
        ("photometric interpretation", page.photometric, _COLOR_SAMPLE_COUNTS),
        ("predictor", page.predictor, tiff_samples.PREDICTORS),
        ("sample format", sample_format, bit_depths),
        ("bit depth", bit_depth, bit_depths.get(sample_format, ())),
    ):
        if value not in supported:
            label = f"{int(value)} ({value.name})" if hasattr(value, "name") else value
            raise ValueError(f"TIFF {name} {label} is not supported")
    count = page.shaped[4]
    if page.compression == COMPRESSION.JPEG and (bit_depth != 8 or count not in jpeg.MODES):
        raise ValueError(f"JPEG in TIFF with {count} {bit_depth}-bit samples is not supported")


def _get_channel_layout(page: tifffile.TiffPage) -> tuple[int, int | None]:
    """The number of color samples, and the index of the alpha sample if there is one."""
    color_count, sample_count = _COLOR_SAMPLE_COUNTS[page.photometric], page.samplesperpixel
    extra_samples = dict(zip(range(sample_count - 1, 0, -1), page.extrasamples[::-1], strict=False))
    alpha_index = min(
        (index for index, sample_type in extra_samples.items() if sample_type), default=None
    )
    band_count = sample_count - (alpha_index is not None)
    if page.photometric == PHOTOMETRIC.MINISBLACK and band_count in (3, 4):
        color_count = 3  # scientific tools label RGB arrays as grayscale bands
    if not color_count <= band_count <= (color_count + 1 if color_count == 1 else sample_count):
        name = PHOTOMETRIC(page.photometric).name
        raise ValueError(f"{name} TIFF with {band_count} bands is not supported")
    if not extra_samples and sample_count == color_count + 1:  # OpenCV writes no ExtraSamples tag
        alpha_index = color_count
    return color_count, alpha_index


def open_file(path: Path) -> LazyImage:
    with _suppress_logging(), tifffile.TiffFile(path) as file:
        page = _select_page(file)
        _check_supported(page)
        size, dtype = (page.imagelength, page.imagewidth), tiff_samples.get_sample_dtype(page)
        check_size(path, (*size, page.samplesperpixel), dtype)
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        if max(ends, default=0) > path.stat().st_size:
            raise ValueError("it is truncated")
        metadata = _read_metadata(path, page)
        palette = _read_palette(page) if page.photometric == PHOTOMETRIC.PALETTE else None
    if page.compression == COMPRESSION.OJPEG:  # only Pillow decodes it, applying the orientation
        decoded = pillow.open_with_plugin(path, TiffImageFile)
        oriented = exif.apply_exif_orientation(replace(decoded, metadata=metadata))
        return replace(decoded, metadata=oriented.metadata)
    color_count, alpha_index = _get_channel_layout(page)
    uses_opencv = page.compression in _OPENCV_COMPRESSIONS or (
        page.photometric == PHOTOMETRIC.YCBCR
        and (page.compression != COMPRESSION.JPEG or page.shaped[0] > 1)
    )
    if uses_opencv:
        alpha_index, dtype = None, np.dtype(np.uint8)
    output_count = min(color_count, 3) if palette is None else palette.shape[1]

    def load() -> np.ndarray:
        if uses_opencv:
            # OpenCV applies the orientation itself; all but 6 and 8 are their own inverse.
            orientation = exif.get_orientation(metadata)
            inverse = {6: 8, 8: 6}.get(orientation, orientation)
            pixels = exif.orient_array(opencv.decode_image(path.read_bytes()), inverse)
            return pixels[..., :output_count]
        with _suppress_logging():
            samples = tiff_samples.read_samples(path, page)
        indices = samples[..., 0]
        samples = tiff_samples.scale_samples(samples, page.bitspersample)
        colors = samples[..., :color_count]
        alpha = None if alpha_index is None else samples[..., alpha_index : alpha_index + 1]
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            np.subtract(get_max_value(dtype), colors, out=colors)
        if alpha is not None and EXTRASAMPLE.ASSOCALPHA in page.extrasamples and palette is None:
            _unpremultiply(colors, alpha)
        if palette is not None:
            colors = palette[indices]
        elif page.photometric == PHOTOMETRIC.SEPARATED:
            colors = color.convert_cmyk_to_rgb(colors, metadata.icc)
        elif page.photometric == PHOTOMETRIC.CIELAB:
            colors = _convert_lab_to_rgb(colors)
        elif alpha_index == color_count:
            return samples[..., : color_count + 1]
        return colors if alpha is None else np.dstack([colors, alpha])

    output_metadata = metadata
    if page.photometric in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB):
        output_metadata = replace(metadata, icc=None)
    if page.samplesperpixel > color_count + (alpha_index is not None):
        output_metadata = replace(output_metadata, blocks=((DROPPED_DATA, b"extra channel"),))
    shape = (*size, output_count + (alpha_index is not None))
    return exif.apply_exif_orientation(LazyImage("TIFF", shape, dtype, load, output_metadata))


def _read_palette(page: tifffile.TiffPage) -> np.ndarray:
    """The color map as [entries, 3] in the dtype of the samples."""
    if page.colormap is None or page.colormap.shape[-1] < 2**page.bitspersample:
        raise ValueError("its color map is missing or incomplete")
    palette = page.colormap.T
    if page.bitspersample > 8:
        return palette.astype(np.uint16)
    return (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)


def _convert_lab_to_rgb(samples: np.ndarray) -> np.ndarray:
    if samples.dtype.kind != "u":
        raise ValueError("CIELAB TIFF with float samples is not supported")
    high_bytes = (samples >> 8 * (samples.itemsize - 1)).astype(np.uint8)
    image = Image.frombytes("LAB", samples.shape[1::-1], high_bytes.tobytes()).convert("RGB")
    return pillow.copy_pixels(image).astype(samples.dtype) * (get_max_value(samples.dtype) // 255)


def _unpremultiply(colors: np.ndarray, alpha: np.ndarray) -> None:
    max_value = get_max_value(colors.dtype)
    for row, opacity in zip(colors, alpha, strict=True):
        unassociated = row / np.where(opacity > 0, opacity / max_value, 1)
        row[:] = unassociated if max_value == 1 else np.rint(unassociated).clip(0, max_value)


def _read_metadata(path: Path, page: tifffile.TiffPage) -> Metadata:
    # These descriptions state the shape of the stored array.
    omitted_tags = (_DESCRIPTION,) if page.is_imagej or page.is_shaped or page.is_ome else ()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        source = ifd.TagData(data)
        entries = source.read_directory(page.offset)
        return Metadata(
            icc=data[entries[ICC_TAG].span] if ICC_TAG in entries else None,
            exif=exif.extract_exif(source, page.offset, omitted_tags),
            xmp=data[entries[XMP_TAG].span].rstrip(b"\0") if XMP_TAG in entries else None,
            dpi=exif.read_dpi(source, entries),
        )
