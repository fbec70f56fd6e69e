"""Series of file names that differ only in their numbers."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

_NUMBER_PATTERN = re.compile(r"([-+]*)(\d+)")
_PREVIEW_PATTERN = re.compile(r"(?<![a-z])(thumb|thumbnail|preview)s?(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class NumberToken:
    """A number in a file name. `start` and `end` include its sign."""

    value: int
    start: int
    end: int
    digit_count: int


@dataclass(frozen=True)
class NameSeries:
    """Files whose names differ only in their numbers.

    Attributes:
        numbers: For each of `paths`, the numbers in its name.
        varying_indices: The indices of the numbers whose values differ between the names.
    """

    paths: list[Path]
    numbers: list[list[NumberToken]]
    varying_indices: list[int]

    def sort_paths(self) -> list[Path]:
        """The paths in the order of their signed numbers."""
        values = ([number.value for number in numbers] for numbers in self.numbers)
        return [path for _, path in sorted(zip(values, self.paths, strict=True))]

    def find_missing_name(self) -> str | None:
        """The name of the first file missing from a series with one evenly spaced counter."""
        if len(self.varying_indices) != 1:
            return None
        [index] = self.varying_indices
        values = {numbers[index].value for numbers in self.numbers}
        missing = next((n for n in compute_spanning_range(values) if n not in values), None)
        if missing is None:
            return None
        return replace_numbers(self.paths[0].name, {self.numbers[0][index]: missing})


def exclude_previews(images: list[Path]) -> list[Path]:
    return [image for image in images if not _PREVIEW_PATTERN.search(image.stem)] or images


def group_series(images: Iterable[Path]) -> list[NameSeries]:
    groups = defaultdict(list)
    for image in images:
        groups[tuple(_NUMBER_PATTERN.split(image.stem.casefold())[::3])].append(image)
    return [_parse_series(paths) for paths in groups.values()]


def _parse_series(paths: list[Path]) -> NameSeries:
    """A hyphen that precedes a number in every name is a separator; any other is a minus sign."""
    columns = []
    for matches in zip(*(_NUMBER_PATTERN.finditer(path.stem) for path in paths), strict=True):
        separator_length = min(len(match[1]) - len(match[1].lstrip("-")) for match in matches)
        columns.append([_parse_number(match, separator_length) for match in matches])
    varying = [i for i, column in enumerate(columns) if len({n.value for n in column}) > 1]
    numbers = [[column[i] for column in columns] for i in range(len(paths))]
    return NameSeries(paths, numbers, varying)


def _parse_number(match: re.Match[str], separator_length: int) -> NumberToken:
    sign = -1 if match[1][separator_length:].endswith("-") else 1
    start = match.start() + separator_length
    return NumberToken(sign * int(match[2]), start, match.end(), len(match[2]))


def compute_spanning_range(values: set[int]) -> range:
    """The sparsest evenly spaced range that contains `values`."""
    minimum = min(values)
    return range(minimum, max(values) + 1, math.gcd(*(value - minimum for value in values)) or 1)


def replace_numbers(name: str, replacements: dict[NumberToken, int | None]) -> str:
    """`name` with other values, padded like the originals. None gives the wildcard `*`."""
    for number in sorted(replacements, key=lambda number: -number.start):
        value = replacements[number]
        text = "*" if value is None else f"{value:0{number.digit_count + (value < 0)}}"
        name = name[: number.start] + text + name[number.end :]
    return name
