"""Validation shared by all formats: size limits, pixel types and ranges, and error messages."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from viewfill.core.errors import InputError

MAX_PIXELS = 500 * 10**6
MAX_BYTES = 16 * 10**9

# Filters and networks overshoot 0..1 slightly. Larger values imply another range, e.g. 0..255.
_MAX_FLOAT_MAGNITUDE = 4

# Reports an inferred setting or lost precision. Without a logging handler it prints to stderr.
log_warning = logging.getLogger("viewfill").warning


def check_size(name: object, shape: Sequence[int], dtype: DTypeLike) -> None:
    """Raise `InputError` if `shape`, [..., H, W, C], exceeds `MAX_PIXELS` or `MAX_BYTES`."""
    height, width = shape[-3:-1]
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    if height * width > MAX_PIXELS or byte_count > MAX_BYTES:
        raise InputError(
            f"{name} is {byte_count / 1e9:,.1f} GB at {width}x{height} px, over the limit of "
            f"{MAX_PIXELS // 10**6} megapixels per image and {MAX_BYTES // 10**9} GB in total"
        )


def check_pixel_format(path: Path | str, shape: Sequence[int], dtype: np.dtype) -> None:
    """Raise `InputError` unless `shape`, [..., C], and `dtype` are a supported pixel format."""
    if dtype.name not in ("uint8", "uint16", "float16", "float32", "float64"):
        raise InputError(f"{path} holds {dtype.name}; expected uint8, uint16 or float in 0..1")
    if min(shape) < 1 or shape[-1] > 4:
        raise InputError(f"{path} has shape {tuple(shape)}; expected 1 to 4 channels, last")


def check_float_range(path: Path | str, pixels: np.ndarray) -> None:
    """Raise `InputError` for float pixels that are NaN or far outside 0..1."""
    if pixels.dtype.kind == "f":
        minimum, maximum = pixels.min(), pixels.max()
        if not -_MAX_FLOAT_MAGNITUDE <= minimum <= maximum <= _MAX_FLOAT_MAGNITUDE:
            raise InputError(f"{path} holds {minimum:g} to {maximum:g}; floats must be in 0..1")


@contextmanager
def wrap_decode_errors(path: Path) -> Iterator[None]:
    """Convert any decoder exception except `MemoryError` to an `InputError` naming `path`."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error) or "it is corrupt"
        raise InputError(f"cannot read {path}: {' '.join(reason.split())}") from error


def format_error(error: InputError | OSError | MemoryError) -> str:
    """One line that names the file, if there is one, and the cause."""
    if isinstance(error, OSError) and error.strerror:
        filename = error.filename2 or error.filename
        return f"{filename}: {error.strerror}" if filename else error.strerror
    return str(error) or "out of memory"
