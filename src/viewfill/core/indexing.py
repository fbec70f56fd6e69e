"""`light_field[key]`: NumPy indexing that keeps the view axes and the metadata."""

import reprlib
from dataclasses import replace
from typing import Any

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.grid import format_grid
from viewfill.core.image import Image
from viewfill.core.light_field import LightField, Metadata
from viewfill.core.pixels import count_color_channels

_AXIS_COUNT = 5


class LightFieldIndexError(InputError, IndexError):
    """An index that is out of range, or selects no grid of views."""


def index_light_field(light_field: LightField, key: Any) -> LightField | Image | np.ndarray:
    """See `LightField.__getitem__`."""
    try:
        return _apply_key(light_field, key)
    except (IndexError, TypeError, ValueError) as error:
        raise LightFieldIndexError(
            f"cannot index {format_grid(light_field.grid)} views with {reprlib.repr(key)}: {error}"
        ) from None


def _apply_key(light_field: LightField, key: Any) -> LightField | Image | np.ndarray:
    row_key, column_key, y_key, x_key, channel_key = _expand_key(key)
    keeps_pixel_axes = all(isinstance(part, slice) for part in (y_key, x_key, channel_key))
    if not keeps_pixel_axes or not _keeps_color(light_field.channels, channel_key):
        return light_field.views[key]
    rows = _list_indices(row_key, light_field.grid[0], "row")
    columns = _list_indices(column_key, light_field.grid[1], "column")
    # `np.ix_` gives [rows, 1] and [1, columns]; otherwise at most one of the two is a list.
    is_outer_product = rows.shape == (rows.size, 1) and columns.shape == (1, columns.size)
    if np.ndim(row_key) + np.ndim(column_key) > 1 and not is_outer_product:
        raise IndexError("NumPy would select single views, not a grid; use np.ix_(rows, columns)")

    views = light_field.views[:, :, y_key, x_key, channel_key]
    if not views.size:
        raise IndexError("no pixel is selected")
    metadata = _crop_metadata(light_field, y_key, x_key)
    if rows.ndim == columns.ndim == 0:
        return Image(views[int(rows), int(columns)], metadata)
    if (np.diff(columns.ravel()) < 0).any():  # as `flip` does in `read`
        metadata = replace(metadata, view_order_is_explicit=True)
    views = views[_keep_axis(row_key, rows)][:, _keep_axis(column_key, columns)]
    return LightField(views, metadata)


def _expand_key(key: Any) -> tuple[Any, ...]:
    """Return one index for each axis of the views."""
    parts = key if isinstance(key, tuple) else (key,)
    if any(part is None or isinstance(part, bool | np.bool_) for part in parts):
        raise IndexError("a light field cannot gain an axis; index its .views")
    ellipses = [index for index, part in enumerate(parts) if part is Ellipsis]
    missing_count = _AXIS_COUNT - len(parts) + len(ellipses)
    if missing_count < 0 or len(ellipses) > 1:
        raise IndexError("expected at most [row, column, y, x, channel], and one ellipsis")
    start = ellipses[0] if ellipses else len(parts)
    return (*parts[:start], *[slice(None)] * missing_count, *parts[start + 1 :])


def _keeps_color(channel_count: int, key: slice) -> bool:
    """Whether `key` selects every channel, or every channel but alpha."""
    channels = range(channel_count)
    return channels[key] in (channels, channels[: count_color_channels(channel_count)])


def _list_indices(key: Any, count: int, axis_name: str) -> np.ndarray:
    """Return the non-negative indices that `key` selects on a view axis of length `count`."""
    try:
        indices = np.asarray(np.arange(count)[key,])
    except IndexError:
        raise IndexError(
            f"a {axis_name} index must be an integer from {-count} to {count - 1}, a slice, or a "
            f"list of such integers or of {count} booleans"
        ) from None
    if not indices.size:
        raise IndexError(f"no {axis_name} is selected")
    return indices


def _keep_axis(key: Any, indices: np.ndarray) -> slice | np.ndarray:
    """Return an index that keeps its axis. Only a list copies the views."""
    if isinstance(key, slice):
        return key
    return indices.ravel() if indices.ndim else slice(int(indices), int(indices) + 1)


def _crop_metadata(light_field: LightField, y_key: slice, x_key: slice) -> Metadata:
    """Return the metadata of the views after slicing their pixels."""
    metadata, sizes = light_field.metadata, (light_field.width, light_field.height)
    axes = [range(size)[key] for size, key in zip(sizes, (x_key, y_key), strict=True)]
    if axes == [range(size) for size in sizes]:
        return metadata
    metadata = replace(metadata, source_box=None, display_aspect=None)
    if metadata.valid_area is None:
        return metadata
    edges = np.reshape(metadata.valid_area, (2, 2)) * sizes
    origins = [axis.start + (axis.step < 0) for axis in axes]
    fractions = (edges - origins) / [len(axis) * axis.step for axis in axes]
    left, top, right, bottom = np.sort(fractions.clip(0, 1), axis=0).ravel().tolist()
    is_empty = left == right or top == bottom
    return replace(metadata, valid_area=None if is_empty else (left, top, right, bottom))
