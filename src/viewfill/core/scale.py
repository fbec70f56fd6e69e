"""Upscaling factors, as (vertical, horizontal) pairs."""

import math

from viewfill.core.arguments import unwrap_value
from viewfill.core.errors import InputError

Scale = tuple[float, float]
MAX_SCALE = 8


def convert_scale(scale: float | tuple[float, float]) -> Scale:
    """Convert one factor or a pair to a validated `Scale` in 1..`MAX_SCALE`."""
    if isinstance(scale, str):
        return parse_scale(scale)
    scale = unwrap_value(scale)
    try:
        height, width = map(float, scale if isinstance(scale, tuple | list) else (scale, scale))
    except TypeError, ValueError:
        raise InputError(f"{scale!r} is not a scale; give a number or (height, width)") from None
    if not (1 <= height <= MAX_SCALE and 1 <= width <= MAX_SCALE):
        text = f"{height:g}" if str(height) == str(width) else f"{height:g}x{width:g}"
        raise InputError(f"the scale must be from 1 to {MAX_SCALE}, not {text}")
    return height, width


def parse_scale(text: str) -> Scale:
    """Parse `2.5`, `4x`, `x4`, or `2x3` as height × width."""
    factors = text.lower().replace("×", "x").strip().strip("x").split("x")
    try:
        height, width = map(float, factors * 2 if len(factors) == 1 else factors)
    except ValueError:
        raise InputError(f"'{text}' is not a scale; use 2, 2.5, or 2x3 (height x width)") from None
    return convert_scale((height, width))


def compute_scaled_size(size: tuple[int, int], scale: Scale) -> tuple[int, int]:
    """`size` times `scale`, rounded to the nearest pixel; halves round up."""
    return math.floor(size[0] * scale[0] + 0.5), math.floor(size[1] * scale[1] + 0.5)
