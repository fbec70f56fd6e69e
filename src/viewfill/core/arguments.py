"""Validation of scalar and pair arguments, which may be Python, NumPy or PyTorch values."""

import math
import reprlib
from os import PathLike
from pathlib import Path
from typing import Any

from viewfill.core.errors import InputError


def unwrap_value(value: Any) -> Any:
    """A NumPy or PyTorch value as Python numbers and lists."""
    return value.tolist() if hasattr(value, "tolist") else value


def convert_number(value: Any, parameter: str) -> float:
    """`value` as a finite float."""
    number = unwrap_value(value)
    try:
        if not isinstance(number, bool) and math.isfinite(number):
            return float(number)
    except TypeError, OverflowError:
        pass
    raise InputError(f"{parameter} must be a finite number, not {reprlib.repr(number)}")


def convert_integer(value: Any, parameter: str) -> int:
    """`value` as an int. A float is accepted if it has no fractional part."""
    number = convert_number(value, parameter)
    if not number.is_integer():
        raise InputError(f"{parameter} must be an integer, not {number:g}")
    return int(number)


def convert_pair(value: Any, parameter: str, description: str) -> tuple[float, float]:
    """A tuple, list, array or tensor of two finite numbers, such as "(x, y)", as floats."""
    match unwrap_value(value):
        case (first, second):
            return convert_number(first, parameter), convert_number(second, parameter)
    raise InputError(f"{parameter} must be {description}, not {reprlib.repr(value)}")


def convert_path(value: Any, parameter: str) -> Path:
    if not isinstance(value, str | PathLike):
        raise InputError(f"{parameter} must be a path, not a {type(value).__name__}")
    return Path(value)
