"""Validating the tables of cards and recipes against type annotations and numeric ranges.

Every model lookup runs this, so it avoids the import time of a validation library.
"""

import difflib
import inspect
import reprlib
from collections.abc import Callable, Iterable, Mapping
from types import UnionType
from typing import Any, Literal, get_args, get_origin

Ranges = Mapping[str, tuple[float, float]]
"""The inclusive (minimum, maximum) of each key's number, or of each number in its list."""

_DEFAULT_RANGE = (0, 2**64)
_TYPE_NAMES = {
    bool: "true or false",
    int: "an integer",
    float: "a number",
    str: "a string",
    dict: "a table",
    type(None): "null",
}


def check_choice(label: str, value: object, choices: Iterable[str]) -> None:
    """Raise ValueError, suggesting the closest match, unless `value` is one of `choices`."""
    choices = list(choices)
    if value not in choices:
        matches = difflib.get_close_matches(str(value), choices, 1)
        hint = f"did you mean '{matches[0]}'?" if matches else f"choose from {', '.join(choices)}"
        raise ValueError(f"unknown {label} {reprlib.repr(value)}; {hint}")


def _is_valid(value: Any, annotation: Any, bounds: tuple[float, float]) -> bool:
    arguments = get_args(annotation)
    if isinstance(annotation, UnionType):
        return any(_is_valid(value, option, bounds) for option in arguments)
    if get_origin(annotation) is Literal:
        return value in arguments
    if get_origin(annotation):
        return isinstance(value, list) and all(_is_valid(x, arguments[0], bounds) for x in value)
    if annotation in (int, float):
        return type(value) in (int, annotation) and bounds[0] <= value <= bounds[1]
    return type(value) is annotation


def _describe_type(annotation: Any, bounds: tuple[float, float]) -> str:
    arguments = get_args(annotation)
    if isinstance(annotation, UnionType):
        return _describe_type(arguments[0], bounds)
    if get_origin(annotation) is Literal:
        return " or ".join(map(repr, arguments))
    if get_origin(annotation):
        return f"a list, each item {_describe_type(arguments[0], bounds)}"
    limits = f" from {bounds[0]} to {bounds[1]}" if annotation in (int, float) else ""
    return _TYPE_NAMES[annotation] + limits


def check_values(table: Mapping[str, Any], types: Mapping[str, Any], ranges: Ranges) -> None:
    """Raise ValueError if a key of `types` has a value of another type or outside its range."""
    for key, annotation in types.items():
        bounds = ranges.get(key, _DEFAULT_RANGE)
        if key in table and not _is_valid(table[key], annotation, bounds):
            raise ValueError(
                f"{key} cannot be {reprlib.repr(table[key])}; "
                f"expected {_describe_type(annotation, bounds)}"
            )


def build_from_table[T](
    table_name: str, factory: Callable[..., T], table: Mapping[str, Any], ranges: Ranges
) -> T:
    """Call `factory` with `table`, whose keys and value types must match its signature."""
    parameters = inspect.signature(factory, eval_str=True).parameters
    types = {key: parameter.annotation for key, parameter in parameters.items()}
    try:
        for key in table:
            check_choice("key", key, types)
        check_values(table, types, ranges)
        return factory(**table)
    except ValueError as error:
        raise ValueError(f"[{table_name}]: {error}") from None
