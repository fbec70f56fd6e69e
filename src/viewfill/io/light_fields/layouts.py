"""Conversion between a grid of views and one image that packs them."""

from pathlib import Path

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.grid import Grid, format_grid

LAYOUTS = ("lenslet", "mosaic", "quilt", "strip")


def check_layout(layout: str | None) -> None:
    if layout not in (None, *LAYOUTS):
        raise InputError(f"'{layout}' is not a layout; choose from {', '.join(LAYOUTS)}")


def compute_view_size(
    path: Path, shape: tuple[int, ...], layout: str, grid: Grid
) -> tuple[int, int]:
    """A view's (height, width) in an image of `shape`. Strips and quilts may have a remainder."""
    (height, extra_rows), (width, extra_columns) = map(divmod, shape[:2], grid, strict=True)
    if 0 in (height, width) or (layout in ("lenslet", "mosaic") and (extra_rows or extra_columns)):
        raise InputError(
            f"{path} is {shape[1]} px wide and {shape[0]} high, "
            f"which does not divide into {format_grid(grid)} views (rows x columns)"
        )
    return height, width


def split_evenly(length: int, count: int, start: int = 0) -> list[slice]:
    """`count` ranges of one size from `start`. The remainder is distributed between them."""
    offsets = (start + index * length // count for index in range(count))
    return [slice(offset, offset + length // count) for offset in offsets]


def unpack_views(pixels: np.ndarray, layout: str, grid: Grid) -> np.ndarray:
    """[H, W, C] as [rows, columns, height, width, C]. A quilt's `grid` of tiles becomes one row."""
    rows, columns = grid
    height, width = pixels.shape[0] // rows, pixels.shape[1] // columns
    if layout == "lenslet":
        return pixels.reshape(height, rows, width, columns, -1).transpose(1, 3, 0, 2, 4)
    tiles = pixels[-rows * height :, : columns * width].reshape(rows, height, columns, width, -1)
    tiles = tiles.swapaxes(1, 2)
    return tiles[::-1].reshape(1, rows * columns, height, width, -1) if layout == "quilt" else tiles


def pack_views(views: np.ndarray, layout: str) -> np.ndarray:
    """[rows, columns, height, width, C] as [H, W, C]. A quilt's first row is at the bottom."""
    rows, columns, height, width, _ = views.shape
    views = views[::-1] if layout == "quilt" else views
    axes = (2, 0, 3, 1, 4) if layout == "lenslet" else (0, 2, 1, 3, 4)
    return views.transpose(axes).reshape(rows * height, columns * width, -1)
