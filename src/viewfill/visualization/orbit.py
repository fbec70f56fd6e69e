"""Orbit animations: the viewpoint moves on an ellipse, or back and forth on one row or column."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.grid import Grid
from viewfill.core.light_field import LightField
from viewfill.geometry.shift_and_add import shift_and_add
from viewfill.visualization.animation import Animation

_DEFAULT_SECONDS = 1.6
_FRAME_RATE = 25
_MAX_FRAME_COUNT = 250  # bounds the memory of a long cycle, whose frames barely differ
_MIN_VIEWS_TO_BLEND = 5  # along the longer axis of the grid
_SPARSE_FRAME_MS = 140


def create_orbit_animation(light_field: LightField, seconds: float | None = None) -> Animation:
    """Return one revolution of the viewpoint in `seconds`, on the largest ellipse in the grid.

    Positions between views are interpolated bilinearly. On a sparse grid that would cause angular
    aliasing, so the frames are its perimeter views, unblended.
    """
    if light_field.grid == (1, 1):
        raise InputError("an animation needs at least two views, and this is a single image")
    if max(light_field.grid) < _MIN_VIEWS_TO_BLEND:
        indices = _list_perimeter_views(light_field.grid)
        frame_ms = 1000 * seconds / len(indices) if seconds else _SPARSE_FRAME_MS
        return Animation((light_field.views[i] for i in indices), len(indices), frame_ms)
    seconds = seconds or _DEFAULT_SECONDS
    # An even count reaches both ends of a row.
    frame_count = min(2 * round(seconds * _FRAME_RATE / 2), _MAX_FRAME_COUNT)
    frames, is_line = _render_orbit_frames(light_field, frame_count), 1 in light_field.grid
    return Animation(frames, frame_count, 1000 * seconds / frame_count, can_drop_frames=is_line)


def _render_orbit_frames(light_field: LightField, frame_count: int) -> Iterator[np.ndarray]:
    views, (rows, columns) = light_field.views, light_field.grid
    for angle in np.arange(frame_count) * 2 * math.pi / frame_count:
        row = (rows - 1) * (1 - (math.sin(angle) if columns > 1 else math.cos(angle))) / 2
        column = (columns - 1) * (1 - math.cos(angle)) / 2
        neighbors = itertools.product(_get_linear_weights(row), _get_linear_weights(column))
        yield shift_and_add((views[r, c], wr * wc, (0, 0)) for (r, wr), (c, wc) in neighbors)


def _get_linear_weights(position: float) -> list[tuple[int, float]]:
    """Return (index, weight) of the one or two views that interpolate `position` linearly."""
    return [(i, 1 - abs(position - i)) for i in {math.floor(position), math.ceil(position)}]


def _list_perimeter_views(grid: Grid) -> list[Grid]:
    """List the outer (row, column) indices clockwise; for one row or column, back and forth."""
    bottom, right = grid[0] - 1, grid[1] - 1
    return [
        *((0, column) for column in range(right)),
        *((row, right) for row in range(bottom)),
        *((bottom, column) for column in range(right, 0, -1)),
        *((row, 0) for row in range(bottom, 0, -1)),
    ]
