"""The frames of a scanned strip, without its borders and the gaps between the frames.

A border or gap is a band of uniform lines that ends in a straight edge. The edge distinguishes it
from a clear sky or a dark background. The analysis runs on a thumbnail, one axis at a time.
"""

import math
from functools import cache
from itertools import pairwise

import numpy as np

from viewfill.core.grid import Grid
from viewfill.core.matching import create_thumbnail
from viewfill.io.light_fields.layouts import split_evenly

type _Span = tuple[int, int]  # (start, stop) of lines

_THUMBNAIL_SIZE = 2000
_TOLERANCE = 10  # 8-bit levels around a band's median, for grain and JPEG noise
_MIN_UNIFORM_FRACTION = 0.96  # of a band's line; the rest is dust
_MIN_EDGE_FRACTION = 0.5  # of a frame's outer line, which differs from the band
_MAX_SKEW = 0.04  # the width of a slanted or blurred edge, as a fraction of a frame
_MIN_SIZE_RATIO = 0.8  # of the smallest frame to the largest
_MAX_MARGIN_DETAIL = 0.25  # the width of perforations or edge print, as a fraction of a frame
_MAX_INNER_BORDER = 0.2  # the width of a border inside another; a sky above a horizon is wider
_MAX_SINGLE_BORDER = 0.1  # the width of a border that the opposite side lacks


def find_frames(pixels: np.ndarray, grid: Grid) -> tuple[list[slice], list[slice]]:
    """The equal-sized ranges of the frames' rows and of their columns in `pixels`, [H, W, C]."""
    thumbnail = create_thumbnail(pixels, _THUMBNAIL_SIZE).astype(np.int16)
    spans = [[(0, length)] for length in thumbnail.shape]

    @cache
    def find_spans(axis: int, start: int, stop: int) -> list[_Span]:
        return _find_spans(np.moveaxis(thumbnail, axis, 0)[:, start:stop], grid[axis])

    # A band is uniform only inside the borders of the other axis, and borders may be nested.
    for axis in (0, 1) * 3:
        spans[axis] = find_spans(axis, spans[1 - axis][0][0], spans[1 - axis][-1][1])
    rows, columns = (
        _convert_to_ranges(spans[axis], grid[axis], thumbnail.shape[axis], pixels.shape[axis])
        for axis in (0, 1)
    )
    return rows, columns


def _find_spans(lines: np.ndarray, frame_count: int) -> list[_Span]:
    """The span of each frame along axis 0 or, without distinct gaps, one span for all frames."""
    length = len(lines)
    levels = np.median(lines, axis=1)
    is_uniform = _measure_coverage(lines, levels[:, None]) >= _MIN_UNIFORM_FRACTION
    is_content, max_skew = np.ones(length, bool), max(2, round(_MAX_SKEW * length / frame_count))
    for start, stop in _find_bands(lines, levels, is_uniform, max_skew):
        is_content[start:stop] = False
    segments = sorted(_find_runs(is_content), key=lambda span: span[0] - span[1])
    sizes = [stop - start for start, stop in segments]
    if sum(sizes) < length / 4:
        return [(0, length)]
    if 1 < frame_count <= len(sizes) and sizes[frame_count - 1] >= _MIN_SIZE_RATIO * sizes[0]:
        return sorted(segments[:frame_count])
    details = {span: np.count_nonzero(~is_uniform[slice(*span)]) for span in segments}
    min_detail = _MAX_MARGIN_DETAIL * max(details.values()) / frame_count
    large = sorted(span for span in segments if details[span] >= min_detail)
    start, stop = large[0][0], large[-1][1]
    if (start == 0 or stop == length) and stop - start < (1 - _MAX_SINGLE_BORDER) * length:
        return [(0, length)]
    return [(start, stop)]


def _find_bands(
    lines: np.ndarray, levels: np.ndarray, is_uniform: np.ndarray, max_skew: int
) -> list[_Span]:
    """The spans of the borders and gaps, including the lines that their edges cross."""
    bands = []
    for start, stop in _find_runs(is_uniform):
        jumps = np.flatnonzero(np.abs(np.diff(levels[start:stop])) > _TOLERANCE) + start + 1
        parts = list(pairwise([start, *jumps.tolist(), stop]))
        # Of adjacent uniform areas, the innermost or the wide ones may be a frame's background.
        if start == 0 or stop == len(lines):
            bands += parts[:-1] if start == 0 else parts[1:]
        else:
            bands += [part for part in parts[1:-1] if part[1] - part[0] < (stop - start) / 2]
        first, last = (np.median(levels[slice(*parts[index])]) for index in (0, -1))
        before = _measure_edge_width(lines[:start][::-1][:max_skew], first)
        after = _measure_edge_width(lines[stop:][:max_skew], last)
        max_width = len(lines) * (_MAX_INNER_BORDER if len(parts) > 1 else 1)
        if before and parts[0][1] - start <= max_width:
            bands.append((start - before, parts[0][1]))
        if after and stop - parts[-1][0] <= max_width:
            bands.append((parts[-1][0], stop + after))
    return bands


def _measure_edge_width(lines: np.ndarray, level: np.floating) -> int:
    """How many of the `lines` next to a band of `level` its edge crosses; 0 without an edge."""
    coverage = _measure_coverage(lines, level)
    if not len(lines) or coverage.min() > 1 - _MIN_EDGE_FRACTION:
        return 0
    return int(np.argmax(coverage <= coverage.min() + 0.02)) + 1


def _measure_coverage(lines: np.ndarray, level: np.ndarray | np.floating) -> np.ndarray:
    """The fraction of each line's pixels that have `level`."""
    return (np.abs(lines - level) <= _TOLERANCE).mean(1)


def _find_runs(mask: np.ndarray) -> list[_Span]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _convert_to_ranges(
    spans: list[_Span], frame_count: int, thumbnail_length: int, length: int
) -> list[slice]:
    """Ranges of one size at full resolution. A single span is divided into `frame_count`."""
    spans = [
        (math.ceil(start * length / thumbnail_length), stop * length // thumbnail_length)
        for start, stop in spans
    ]
    if len(spans) < frame_count:
        [(start, stop)] = spans
        return split_evenly(stop - start, frame_count, start)
    size = min(stop - start for start, stop in spans)
    starts = [(start + stop - size) // 2 for start, stop in spans]
    return [slice(start, start + size) for start in starts]
