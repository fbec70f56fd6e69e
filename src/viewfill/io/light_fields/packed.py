"""Reading views from one image: a lenslet image (including ESLF), a mosaic, quilt or strip,
a stereo photo or an animation.
"""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.grid import Grid
from viewfill.core.image import LazyImage
from viewfill.core.pixels import count_color_channels
from viewfill.io.images import open_image
from viewfill.io.light_fields import eslf, jps
from viewfill.io.light_fields.image_grid import open_image_grid
from viewfill.io.light_fields.layouts import compute_view_size, split_evenly, unpack_views
from viewfill.io.light_fields.lazy import LazyLightField, ReadOptions
from viewfill.io.light_fields.quilt import parse_quilt_name

_ESLF_SIZES = ((5264, 7574), (5250, 7560))
_ESLF_LAYOUT = "lenslet", eslf.DEFAULT_GRID


def parse_layout_from_name(path: Path) -> tuple[str, Grid] | None:
    """The layout and grid that the name of a quilt, an ESLF or a JPS file declares."""
    if path.suffix.lower() in jps.SUFFIXES:
        return "strip", (1, 2)
    if quilt := parse_quilt_name(path):
        return "quilt", (quilt.rows, quilt.columns)
    return _ESLF_LAYOUT if re.search(r"[._]eslf$", path.stem, re.IGNORECASE) else None


def detect_layout(path: Path, image: LazyImage) -> tuple[str, Grid] | None:
    """The layout and grid from the file name or, for an ESLF with any name, from the header."""
    is_eslf = _is_16_bit_rgba(image) and image.shape[:2] in _ESLF_SIZES
    return parse_layout_from_name(path) or (_ESLF_LAYOUT if is_eslf else None)


def _is_16_bit_rgba(image: LazyImage) -> bool:
    return image.dtype == np.uint16 and image.shape[2] == 4


def open_light_field(path: Path, options: ReadOptions) -> LazyLightField:
    image = open_image(path)
    if not options.layout and options.grid != (1, 1) and (row := _open_row(path, image)):
        return row
    return _open_layout(path, image, options)


def _open_row(path: Path, image: LazyImage) -> LazyLightField | None:
    """The views of an animation or of a stereo photo; None for any other image."""
    if image.is_animated:
        from viewfill.io.light_fields import wigglegram  # imports OpenCV

        return wigglegram.open_light_field(path, image.format)
    if path.suffix.lower() in jps.SUFFIXES:
        return jps.open_stereo_pair(path, image)
    if image.format == "HEIF":
        from viewfill.io.images.heif import open_stereo_pair  # requires the `heif` extra

        if pair := [(str(path), view) for view in open_stereo_pair(path)]:
            source = open_image_grid("spatial HEIF", pair, (1, 2))
            return replace(source, metadata=replace(source.metadata, view_order_is_explicit=True))
    return None


def _open_layout(path: Path, image: LazyImage, options: ReadOptions) -> LazyLightField:
    detected_layout, detected_grid = detect_layout(path, image) or (None, None)
    layout = options.layout or detected_layout or ("mosaic" if options.grid == (1, 1) else None)
    is_detected = layout == detected_layout
    load_pixels = cache(image.load)
    grid, sidecar = options.grid, None
    if grid is None and layout == "lenslet":
        sidecar, grid = eslf.read_sidecar_grid(path) or (None, None)
        if grid is None and is_detected and image.shape[:2] not in _ESLF_SIZES:
            grid = eslf.infer_lenslet_grid(path, load_pixels())
    grid = grid or (detected_grid if is_detected else None)
    if layout is None or grid is None:
        missing = ["--layout lenslet|mosaic|quilt|strip"] * (layout is None)
        missing += ["--in-grid ROWSxCOLUMNS"] * (grid is None)
        raise InputError(f"{path} is one image; to read views from it, add {' and '.join(missing)}")
    size = compute_view_size(path, image.shape, layout, grid)
    # An ESLF's fourth channel is a confidence weight, not transparency.
    is_eslf = layout == "lenslet" and (
        is_detected or sidecar or (grid == eslf.DEFAULT_GRID and _is_16_bit_rgba(image))
    )
    channels = count_color_channels(image.shape[2]) if is_eslf else image.shape[2]

    frame_ranges = None
    if layout == "strip":
        frame_ranges = split_evenly(image.shape[0], grid[0]), split_evenly(image.shape[1], grid[1])
        if options.trim:
            from viewfill.io.light_fields.scan_frames import find_frames  # imports OpenCV

            frame_ranges = find_frames(load_pixels(), grid)
            size = load_pixels()[frame_ranges[0][0], frame_ranges[1][0]].shape[:2]

    def load_views(rows: slice, columns: slice) -> np.ndarray:
        if frame_ranges:
            ys, xs = frame_ranges[0][rows], frame_ranges[1][columns]
            return np.array([[load_pixels()[y, x] for x in xs] for y in ys])
        return unpack_views(load_pixels(), layout, grid)[rows, columns, ..., :channels]

    shape, metadata = (*grid, *size, channels), image.metadata
    if layout == "quilt":
        shape = (1, grid[0] * grid[1], *size, channels)
        aspect = quilt.aspect if (quilt := parse_quilt_name(path)) else None
        metadata = replace(
            metadata, quilt_grid=grid, display_aspect=aspect, view_order_is_explicit=True
        )
    format_name = f"{'ESLF' if is_eslf else layout} {image.format}"
    files = (path, sidecar) if sidecar else (path,)
    return LazyLightField(format_name, shape, image.dtype, load_views, metadata, files=files)
