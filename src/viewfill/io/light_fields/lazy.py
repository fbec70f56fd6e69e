"""The interface of the light field readers: their options, and their undecoded result."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import numpy as np

from viewfill.core.arguments import convert_integer
from viewfill.core.errors import InputError
from viewfill.core.grid import Grid, convert_grid
from viewfill.core.light_field import Metadata
from viewfill.io.light_fields.layouts import check_layout
from viewfill.io.reduction import Box, Reduction

FLIP_AXES = {None: (), "none": (), "rows": (0,), "columns": (1,), "both": (0, 1)}
_MAX_BATCH_BYTES = 128 * 10**6


@dataclass
class ReadOptions:
    """The keywords of `read`, validated on construction."""

    grid: Grid | None = None
    layout: str | None = None
    take: Grid | None = None
    flip: str | None = None
    transpose: bool = False
    scene: int | None = None
    truth: bool = False
    interpret_as: str | None = None
    crop: Box | None = None
    max_size: int | None = None
    trim: bool = False

    def __post_init__(self) -> None:
        check_layout(self.layout)
        if self.interpret_as not in (None, "images", "light-field"):
            raise InputError(f"--as takes images or light-field, not '{self.interpret_as}'")
        if not isinstance(self.flip, str | None) or self.flip not in FLIP_AXES:
            raise InputError(f"--flip takes rows, columns or both (or none), not '{self.flip}'")
        self.grid = None if self.grid is None else convert_grid(self.grid, "grid")
        self.take = None if self.take is None else convert_grid(self.take, "take")
        self.scene = None if self.scene is None else convert_integer(self.scene, "scene")
        self.reduction = Reduction(self.crop, self.max_size)

    @property
    def arranges_views(self) -> bool:
        """Whether an option is set that only applies to a light field."""
        values = self.grid, self.layout, self.take, self.flip, self.scene
        return self.transpose or any(value is not None for value in values)


@dataclass(frozen=True)
class LazyLightField:
    """A light field whose headers have been read but whose views are not yet decoded.

    Attributes:
        format: The format's display name.
        shape, dtype: Of all views, (rows, columns, height, width, channels).
        load: Decodes a slice of rows and a slice of columns to an array with five axes.
        files: The files that are read, unless that is only the input path.
        ignored: The entries of a directory that are not views.
        warnings: Inferred settings and skipped files, which are logged when the views are read.
        load_reduced: Like `load`, for a format that applies a `Reduction` while it decodes.
    """

    format: str
    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[slice, slice], np.ndarray]
    metadata: Metadata = field(default_factory=Metadata)
    scene_count: int = 1
    files: tuple[Path, ...] = ()
    ignored: tuple[Path, ...] = ()
    warnings: tuple[str, ...] = ()
    load_reduced: Callable[[slice, slice, Reduction], np.ndarray] | None = None

    @property
    def grid(self) -> Grid:
        return self.shape[0], self.shape[1]

    def load_central_views(self, grid: Grid, reduction: Reduction) -> np.ndarray:
        """The central `grid` of views, reduced in batches so that few are held at full size."""
        rows, columns = map(get_central_range, grid, self.grid, strict=True)
        if (shape := reduction.reduce_shape(self.shape)) == self.shape:
            return self.load(rows, columns)
        if self.load_reduced:
            return self.load_reduced(rows, columns, reduction)
        views = np.empty((*grid, *shape[2:]), self.dtype)
        batch_size = max(1, _MAX_BATCH_BYTES // (math.prod(self.shape[2:]) * self.dtype.itemsize))
        row_step = max(1, batch_size // grid[1])
        for top, left in product(range(0, grid[0], row_step), range(0, grid[1], batch_size)):
            target = views[top : top + row_step, left : left + batch_size]
            row, column = rows.start + top, columns.start + left
            batch = self.load(slice(row, row + len(target)), slice(column, column + len(target[0])))
            for index in np.ndindex(target.shape[:2]):
                target[index] = reduction.reduce_pixels(batch[index])
        return views


def normalize_shape(path: Path, shape: tuple[int, ...]) -> tuple[int, ...]:
    """A stored array's shape with five axes; a grayscale array may omit the channel axis."""
    if len(shape) not in (4, 5):
        raise InputError(
            f"{path} has shape {shape}; a light field is [rows, columns, height, width(, channels)]"
        )
    return (*shape, 1)[:5]


def get_central_range(length: int, total: int) -> slice:
    """The central `length` of `total` indices, with the start rounded down: 7 of 14 are 3..9."""
    start = (total - length) // 2
    return slice(start, start + length)
