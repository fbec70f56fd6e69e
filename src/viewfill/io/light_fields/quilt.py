"""Looking Glass quilts: one row of views as tiles, from the bottom left to the top right."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.grid import compute_view_positions
from viewfill.core.image import Image
from viewfill.core.light_field import LightField
from viewfill.core.limits import check_size, log_warning
from viewfill.core.pixels import count_color_channels, from_float, to_float
from viewfill.io import images
from viewfill.io.light_fields.layouts import pack_views
from viewfill.io.light_fields.lazy import get_central_range

_NAME_PATTERN = re.compile(r"_qs([1-9]\d{0,2})x([1-9]\d{0,2})(?:a(\d*\.?\d+))?", re.IGNORECASE)


@dataclass(frozen=True)
class Quilt:
    """The tile counts, a view's displayed width / height, and a preset's (height, width) in px."""

    columns: int
    rows: int
    aspect: float | None = None
    image_size: tuple[int, int] | None = None

    @property
    def tile_size(self) -> tuple[int, int] | None:
        size = self.image_size
        return size and (size[0] // self.rows, size[1] // self.columns)


PRESETS = {
    "portrait": Quilt(8, 6, 0.75, (3360, 3360)),
    "go": Quilt(11, 6, 0.5625, (4092, 4092)),
    "16-landscape": Quilt(7, 7, 1.77778, (5999, 5999)),
    "16-portrait": Quilt(11, 6, 0.5625, (6000, 5995)),
    "32-landscape": Quilt(7, 7, 1.77778, (8190, 8190)),
    "32-portrait": Quilt(11, 6, 0.5625, (8184, 8184)),
    "65": Quilt(8, 9, 1.77778, (8192, 8192)),
}


def get_preset(name: str) -> Quilt:
    if (preset := PRESETS.get(str(name).lower())) is None:
        raise InputError(f"'{name}' is not a quilt preset; choose from {', '.join(PRESETS)}")
    return preset


def parse_quilt_name(path: Path) -> Quilt | None:
    """The quilt that a name such as `cat_qs8x6a0.75.png` declares."""
    match = _NAME_PATTERN.search(path.stem)
    return match and Quilt(int(match[1]), int(match[2]), float(match[3] or 0) or None)


def format_quilt_path(path: Path, quilt: Quilt) -> Path:
    """`path` with the `_qs{columns}x{rows}a{aspect}` that Looking Glass software parses."""
    if parse_quilt_name(path) == replace(quilt, image_size=None):
        return path
    aspect = np.format_float_positional(quilt.aspect or 1, trim="-")
    stem = _NAME_PATTERN.sub("", path.stem)
    return path.with_stem(f"{stem}_qs{quilt.columns}x{quilt.rows}a{aspect}")


def select_quilt(
    light_field: LightField, path: Path, layout: str | None = None, preset_name: str | None = None
) -> Quilt | None:
    """The quilt to write to `path`, if the options, the name or a quilt input require one.

    Without a preset, a name or the input's tiling, it is the most nearly square tiling of one row.
    """
    tile_grid, view_count = light_field.metadata.quilt_grid, light_field.grid[1]
    if path.suffix.lower() not in images.WRITABLE_SUFFIXES or layout not in (None, "quilt"):
        return None
    if preset_name:
        return get_preset(preset_name)
    if quilt := parse_quilt_name(path):
        return replace(quilt, aspect=quilt.aspect or _get_view_aspect(light_field))
    if not (layout or tile_grid):
        return None
    if tile_grid and math.prod(tile_grid) == view_count:
        rows = tile_grid[0]
    else:
        rows = max(n for n in range(1, math.isqrt(view_count) + 1) if view_count % n == 0)
    return Quilt(view_count // rows, rows, _get_view_aspect(light_field))


def render_quilt(light_field: LightField, quilt: Quilt) -> Image:
    """Tile the middle row of views, using the nearest view for each tile, with square pixels."""
    [row] = light_field.views[get_central_range(1, light_field.grid[0])]
    tile_count = quilt.columns * quilt.rows
    if len(row) < tile_count:
        log_warning(f"{len(row)} views are repeated to fill {tile_count} tiles; densify them first")
    view_indices = np.rint(compute_view_positions(len(row), tile_count)).astype(int)
    check_size("the quilt", (tile_count, *row.shape[1:]), row.dtype)
    view_aspect, metadata = _get_view_aspect(light_field), light_field.metadata
    tiles = {index: _render_tile(row[index], quilt, view_aspect) for index in set(view_indices)}
    stack = np.stack([tiles[index] for index in view_indices])
    pixels = pack_views(stack.reshape(quilt.rows, quilt.columns, *stack.shape[1:]), "quilt")
    if quilt.image_size and (remainder := quilt.image_size[0] - len(pixels)):
        pixels = np.pad(pixels, [(remainder, 0), (0, 0), (0, 0)])  # tiles start at the bottom
    return Image(pixels, replace(metadata, dpi=metadata.dpi and (max(metadata.dpi),) * 2))


def _get_view_aspect(light_field: LightField) -> float:
    """A view's displayed width / height, rounded as in a file name."""
    pixel_aspect = light_field.width / light_field.height
    return light_field.metadata.display_aspect or float(f"{pixel_aspect:.5g}")


def _render_tile(view: np.ndarray, quilt: Quilt, view_aspect: float) -> np.ndarray:
    """The view center-cropped to the quilt's aspect and, for a preset, resized and made opaque.

    `view_aspect` is the view's displayed aspect, which need not be that of its pixel dimensions.
    """
    size = quilt.tile_size
    height, width, channels = view.shape
    ratio = (quilt.aspect or view_aspect) / view_aspect
    if size != (height, width) and not math.isclose(ratio, 1, rel_tol=1e-3):
        rows = get_central_range(min(height, max(1, round(height / ratio))), height)
        columns = get_central_range(min(width, max(1, round(width * ratio))), width)
        view = view[rows, columns]
    if not size:
        return view
    import cv2

    color_channels, pixels = count_color_channels(channels), to_float(view)
    if channels > color_channels:
        pixels = pixels[..., :color_channels] * pixels[..., color_channels:]
    interpolation = cv2.INTER_AREA if len(view) > size[0] else cv2.INTER_CUBIC
    resized = cv2.resize(pixels, size[::-1], interpolation=interpolation)
    return from_float(np.atleast_3d(resized), view.dtype)
