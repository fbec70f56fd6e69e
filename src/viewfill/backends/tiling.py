"""Splitting an image into overlapping tiles that fit a memory budget."""

from dataclasses import dataclass

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.region import Region
from viewfill.models.card import InferenceSpec

_MAX_TILE_VALUES = 64 * 10**6  # activations, unless the overlap requires more


@dataclass(frozen=True)
class Tile:
    """The network reads `input_region` of the image, and its output is valid in `valid_region`.

    All input regions of an image have the same size, and start at multiples of the network's
    stride. They may extend past the bottom or right edge by less than that stride.
    """

    input_region: Region
    valid_region: Region

    def extract_tile(self, image: np.ndarray) -> np.ndarray:
        """Return `input_region` of [..., H, W], padded by edge replication."""
        tile = image[..., *self.input_region]
        extents = zip(self.input_region, tile.shape[-2:], strict=True)
        padding = [(0, span.stop - span.start - extent) for span, extent in extents]
        return np.pad(tile, [(0, 0)] * (tile.ndim - 2) + padding, mode="edge")

    def locate_valid_region(self, scale: int = 1) -> Region:
        """Return `valid_region` in the coordinates of the tile's output, upsampled by `scale`."""
        rows, columns = (
            slice((valid.start - span.start) * scale, (valid.stop - span.start) * scale)
            for valid, span in zip(self.valid_region, self.input_region, strict=True)
        )
        return rows, columns


def _split_axis(
    extent: int, max_length: int, spec: InferenceSpec, round_to: int = 1
) -> list[tuple[slice, slice]]:
    """Return the fewest equally long (input, valid) spans of at most `max_length` px."""
    unit = spec.multiple
    total, overlap, max_units = -(-extent // unit), -(-spec.overlap // unit), max_length // unit
    if total <= max_units:
        return [(slice(0, total * unit), slice(0, extent))]
    count = -(-(total - 2 * overlap) // (max_units - 2 * overlap))
    length = -(-(total - 2 * overlap) // count) + 2 * overlap
    length = min(total, length + -length % round_to)
    starts = [(total - length) * i // (count - 1) * unit for i in range(count)]
    boundaries = [0, *(start + overlap * unit for start in starts[1:]), extent]
    return [
        (slice(start, start + length * unit), slice(boundaries[i], boundaries[i + 1]))
        for i, start in enumerate(starts)
    ]


def plan_tiles(size: tuple[int, ...], spec: InferenceSpec, memory: int) -> list[Tile]:
    """Cover `size` (height, width) with tiles, at the least computation within `memory` bytes."""
    (height, width), row_multiple = size, spec.rows or 1
    # Beyond this area the overlap is negligible, and a tile only costs memory and cache misses.
    area = max(max(320, 15 * spec.overlap) ** 2, _MAX_TILE_VALUES // spec.values_per_pixel)
    area *= 2 if height * width < 2 * area else 1  # one tile is faster than two
    max_area = min(area, memory // (4 * spec.values_per_pixel))
    min_size = 2 * spec.overlap + 4 * spec.multiple + 16
    max_heights = np.geomspace(min_size, max(min_size, height + spec.multiple), 24).astype(int)
    plans = []
    for max_height in set(max_heights):
        rows = _split_axis(height, int(max_height), spec, row_multiple)
        max_width = max_area // (tile_height := rows[0][0].stop)
        if max_width >= min(min_size, width + spec.multiple):
            columns = _split_axis(width, max_width, spec)
            cost = len(rows) * tile_height * len(columns) * columns[0][0].stop
            cost *= 1.5 if tile_height % row_multiple else 1  # cannot use the Winograd graph
            plans.append(((cost, len(rows) * len(columns), len(rows)), rows, columns))
    if not plans:
        megabytes = -(-(min_size**2) * 4 * spec.values_per_pixel // 10**6)
        raise InputError(f"this model needs at least {megabytes}MB of --memory")
    _, rows, columns = min(plans, key=lambda plan: plan[0])
    return [Tile((r[0], c[0]), (r[1], c[1])) for r in rows for c in columns]
