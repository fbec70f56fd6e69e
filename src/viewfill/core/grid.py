"""View grids as (rows, columns). The first and last views of any two grids coincide."""

import math
import re

import numpy as np

from viewfill.core.arguments import convert_pair
from viewfill.core.errors import InputError

Grid = tuple[int, int]

DEFAULT_ROW_VIEW_COUNT = 25  # gives smooth motion along one row or column
DEFAULT_GRID_SIZE = 7  # also the output size of Prex-Net, which its weights fix
DEFAULT_GRID = (DEFAULT_GRID_SIZE, DEFAULT_GRID_SIZE)


def parse_grid(text: str) -> Grid:
    """Parse text such as `7x7` as (rows, columns)."""
    match = re.fullmatch(r"\s*(\d{1,6})\s*[x×]\s*(\d{1,6})\s*", text.lower())
    if not match or 0 in (grid := (int(match[1]), int(match[2]))):
        raise InputError(f"'{text}' is not a grid; write rows x columns, such as 7x7")
    return grid


def convert_grid(value: object, parameter: str) -> Grid:
    """Convert a pair of positive integers of any numeric type, or text such as `7x7`."""
    if isinstance(value, str):
        return parse_grid(value)
    rows, columns = convert_pair(value, parameter, "(rows, columns)")
    if min(rows, columns) < 1 or not (rows.is_integer() and columns.is_integer()):
        raise InputError(
            f"{parameter} must be (rows, columns), both integers of at least 1, "
            f"not ({rows:g}, {columns:g})"
        )
    return int(rows), int(columns)


def format_grid(grid: Grid) -> str:
    return f"{grid[0]}x{grid[1]}"


def get_default_view_count(grid: Grid) -> int:
    """Return the view count along the longer axis at which `grid` counts as dense."""
    return DEFAULT_ROW_VIEW_COUNT if min(grid) == 1 else DEFAULT_GRID_SIZE


def subdivide_grid(grid: Grid, min_view_count: int) -> Grid:
    """Split each step of `grid` equally, until its longer axis has `min_view_count` views."""
    factor = math.ceil((min_view_count - 1) / (max(grid) - 1))
    return (grid[0] - 1) * factor + 1, (grid[1] - 1) * factor + 1


def compute_view_positions(input_count: int, output_count: int) -> np.ndarray:
    """Return each output view's position in 0..input_count - 1. A single one is centered."""
    if output_count == 1:
        return np.array([(input_count - 1) / 2])
    return np.arange(output_count) * (input_count - 1) / (output_count - 1)


def find_coinciding_views(input_grid: Grid, output_grid: Grid) -> dict[Grid, Grid]:
    """Map the index of each output view that coincides with an input view to that view's index."""
    rows, columns = (
        {index: int(x) for index, x in enumerate(positions) if x == int(x)}
        for positions in map(compute_view_positions, input_grid, output_grid, strict=True)
    )
    return {(row, column): (rows[row], columns[column]) for row in rows for column in columns}


def compute_blend_weights(input_grid: Grid, output_grid: Grid) -> np.ndarray:
    """Return bilinear weights, float32 [output views, input views], both in row-major order."""
    rows, columns = (
        np.maximum(0, 1 - np.abs(compute_view_positions(n, m)[:, None] - np.arange(n)))
        for n, m in zip(input_grid, output_grid, strict=True)
    )
    return np.kron(rows, columns).astype(np.float32)
