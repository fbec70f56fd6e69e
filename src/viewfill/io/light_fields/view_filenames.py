"""Which images of a directory are views, and the grid index of each, from their names alone."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from viewfill.core.errors import InputError
from viewfill.core.grid import Grid
from viewfill.io.images import is_image_path
from viewfill.io.light_fields import name_series
from viewfill.io.light_fields.name_series import NameSeries, NumberToken

_VIEWFILL_PATTERN = re.compile(r"view_([-+]?\d+)_([-+]?\d+)", re.IGNORECASE)
_GANTRY_PATTERN = re.compile(r"out_(\d+)_(\d+)_-?[\d.]+_-?[\d.]+_?", re.IGNORECASE)
_HCI_PATTERN = re.compile(r"input_Cam(\d+)", re.IGNORECASE)
_PLENO_PATTERN = re.compile(r"\d{3}_\d{3}\.p[pgn]m", re.IGNORECASE)
_DATE_PATTERN = re.compile(r"(19|20)\d\d[-.]\d\d[-.]\d\d")
# The separator of a row and a column, as in 3_10, r3c10, u3_v10, row3_col10 and y3_x10.
_SEPARATOR = re.compile(r"[-_ ,]+|[-_ ]?(c|col|column|[uvst]|y|r|row)[-_]?|[-_ ]x", re.IGNORECASE)
_COLUMN_FIRST_SEPARATOR = re.compile(r"[-_ ]?(y|r|row)[-_]?", re.IGNORECASE)
_MAX_INDEX_DIGITS = 3

_WORD_PATTERN = re.compile(r"([A-Z]?[a-z]+|[A-Z]+(?![a-z]))")
_ROW_WORDS = {"top": 0, "upper": 0, "up": 0, "bottom": 2, "lower": 2, "down": 2}
_COLUMN_WORDS = {"left": 0, "l": 0, "right": 2, "r": 2}
_CENTER_WORDS = {"center", "centre", "middle", "mid", "c", "m"}


@dataclass(frozen=True)
class IndexedViewFile:
    """A view's file, the (row, column) in its name, and the formatter of other views' names."""

    path: Path
    index: Grid
    format_name: Callable[[int, int], str]


def format_view_name(row: int, column: int) -> str:
    """The 1-based output file name of the view at the 0-based `row` and `column`."""
    return f"view_{row + 1:02}_{column + 1:02}.png"


def parse_view_names(files: list[Path]) -> list[IndexedViewFile]:
    """The files whose names contain a row and a column or follow a known scheme, if any."""
    if views := match_known_scheme(files):
        return views
    images = name_series.exclude_previews([file for file in files if is_image_path(file)])
    groups = name_series.group_series(images)
    candidates = [_parse_number_pairs(series) or _parse_digit_pairs(series) for series in groups]
    candidates = sorted(filter(None, candidates), key=len, reverse=True)
    # A few such names among many images are a coincidence.
    if 2 * sum(map(len, candidates)) < len(images) or not candidates:
        return []
    # Series of equal length collide at every index, which `arrange_views` reports.
    return [view for views in candidates if len(views) == len(candidates[0]) for view in views]


def match_known_scheme(files: list[Path]) -> list[IndexedViewFile]:
    """The files named as viewfill, the Stanford gantry or the HCI dataset name views."""
    images = [file for file in files if is_image_path(file)]
    max_index = max(10**_MAX_INDEX_DIGITS - 1, len(images))  # excludes view_2024_05
    for scheme in (_VIEWFILL_PATTERN, _GANTRY_PATTERN):
        views = [_parse_match(p, match) for p in images if (match := scheme.fullmatch(p.stem))]
        if views := [view for view in views if max(view.index) <= max_index]:
            return views
    cameras = [image for image in images if _HCI_PATTERN.fullmatch(image.stem)]
    return _parse_camera_numbers(cameras) if cameras else []


def match_position_words(images: list[Path]) -> list[IndexedViewFile]:
    """Views named `left`, `center` and `right`, `cat_L` and `cat_R`, or `top_left` and so on."""
    groups = defaultdict(list)
    for image in images:
        words = [word.lower() for word in _WORD_PATTERN.split(image.stem)]
        row = next((_ROW_WORDS[word] for word in words if word in _ROW_WORDS), 1)
        column = next((_COLUMN_WORDS[word] for word in words if word in _COLUMN_WORDS), 1)
        other_words = [
            word for word in words if word not in {*_ROW_WORDS, *_COLUMN_WORDS, *_CENTER_WORDS}
        ]
        if len(other_words) < len(words):
            key = re.sub(r"[-_ .]", "", "".join(other_words))
            groups[key].append(IndexedViewFile(image, (row, column), _format_position))
    match [views for views in groups.values() if {0, 2} <= {view.index[1] for view in views}]:
        case [views] if 2 * len(views) > len(images) and _compute_fill_ratio(views) >= 0.75:
            return views
    return []


def _format_position(row: int, column: int) -> str:
    return f"{('top', 'middle', 'bottom')[row]} {('left', 'center', 'right')[column]}"


def arrange_views(
    directory: Path, views: list[IndexedViewFile], grid: Grid | None
) -> list[list[Path]]:
    """Rows of files. Their indices must be evenly spaced, unless their counts equal `grid`."""
    paths: dict[Grid, Path] = {}
    for view in views:
        if paths.setdefault(view.index, view.path) != view.path:
            raise InputError(f"{paths[view.index]} and {view.path.name} have the same view index")
    list_indices = sorted if grid == compute_grid(views) else name_series.compute_spanning_range
    rows, columns = (list_indices({index[axis] for index in paths}) for axis in (0, 1))
    for row in rows:
        for column in columns:
            if (row, column) not in paths:
                name = views[0].format_name(row, column)
                raise InputError(f"{directory} is missing the view {name}")
    return [[paths[row, column] for column in columns] for row in rows]


def compute_grid(views: list[IndexedViewFile]) -> Grid:
    """The counts of distinct row and column indices."""
    return len({view.index[0] for view in views}), len({view.index[1] for view in views})


def _parse_match(path: Path, match: re.Match[str]) -> IndexedViewFile:
    row, column = (
        NumberToken(int(match[i]), *match.span(i), len(match[i].lstrip("-+"))) for i in (1, 2)
    )
    # The rest of a gantry name is the camera position, which is unknown for another view.
    position = NumberToken(0, column.end + 1, match.end(), 0)
    return _create_view(path, row, column, [position] if match.re is _GANTRY_PATTERN else [])


def _create_view(
    path: Path, row: NumberToken, column: NumberToken, unknown: Iterable[NumberToken] = ()
) -> IndexedViewFile:
    """The view at `row` and `column`. The `unknown` numbers differ in the other views' names."""

    def format_name(row_value: int, column_value: int) -> str:
        values = {row: row_value, column: column_value}
        return name_series.replace_numbers(path.name, dict.fromkeys(unknown) | values)

    return IndexedViewFile(path, (row.value, column.value), format_name)


def _parse_camera_numbers(cameras: list[Path]) -> list[IndexedViewFile]:
    """HCI's cameras, numbered row-major in a 9x9 grid, or in another square that they fill."""
    numbers = [int(path.stem[len("input_Cam") :]) for path in cameras]
    root = math.isqrt(max(numbers) + 1)
    size = root if root * root == max(numbers) + 1 else 9

    def format_name(row: int, column: int) -> str:
        return f"input_Cam{row * size + column:03}{cameras[0].suffix}"

    pairs = zip(cameras, numbers, strict=True)
    return [IndexedViewFile(path, divmod(number, size), format_name) for path, number in pairs]


def _parse_number_pairs(series: NameSeries) -> list[IndexedViewFile]:
    """Names such as `bedroom_01_02`, with two short adjacent numbers.

    Other numbers, such as a frame counter or a camera position, may vary only if the pair
    identifies each file and spans a grid of several rows and columns.
    """
    name, first_numbers = series.paths[0].name, series.numbers[0]
    if not series.varying_indices or _DATE_PATTERN.search(name):
        return []
    for first in reversed(range(len(first_numbers) - 1)):
        pairs = [numbers[first : first + 2] for numbers in series.numbers]
        separator = name[pairs[0][0].end : pairs[0][1].start]
        digit_count = max(number.digit_count for pair in pairs for number in pair)
        if digit_count > _MAX_INDEX_DIGITS or not _SEPARATOR.fullmatch(separator):
            continue
        if _PLENO_PATTERN.fullmatch(name) or _COLUMN_FIRST_SEPARATOR.fullmatch(separator):
            pairs = [pair[::-1] for pair in pairs]
        other_indices = set(series.varying_indices) - {first, first + 1}
        views = [
            _create_view(path, row, column, [numbers[index] for index in other_indices])
            for path, (row, column), numbers in zip(
                series.paths, pairs, series.numbers, strict=True
            )
        ]
        if other_indices:
            is_unique = len({view.index for view in views}) == len(views)
            is_grid = {first, first + 1} <= set(series.varying_indices) and is_unique
            if is_grid and _compute_fill_ratio(views) >= 0.75:
                return views
        # A last number fixed at 2 or more, as in 001_4 and 002_4, is a scale rather than a column.
        elif first + 1 in series.varying_indices or first_numbers[first + 1].value <= 1:
            return views if _compute_fill_ratio(views) >= 0.5 else []
    return []


def _parse_digit_pairs(series: NameSeries) -> list[IndexedViewFile]:
    """Names such as `47`, for row 4 and column 7. A counter would use every last digit."""
    if len(series.varying_indices) != 1:
        return []
    views = []
    for path, numbers in zip(series.paths, series.numbers, strict=True):
        number = numbers[series.varying_indices[0]]
        if number.digit_count != 2 or number.value < 0:
            return []
        row = NumberToken(number.value // 10, number.end - 2, number.end - 1, 1)
        column = NumberToken(number.value % 10, number.end - 1, number.end, 1)
        views.append(_create_view(path, row, column))
    is_grid = min(compute_grid(views)) > 1 and not {0, 9} <= {view.index[1] for view in views}
    return views if is_grid and _compute_fill_ratio(views) >= 0.75 else []


def _compute_fill_ratio(views: list[IndexedViewFile]) -> float:
    """The fraction of the grid spanned by `views` that they occupy."""
    return len({view.index for view in views}) / math.prod(compute_grid(views))
