"""Rectangular regions and points of an image."""

from viewfill.core.errors import InputError
from viewfill.core.light_field import LightField

Region = tuple[slice, slice]  # (rows, columns)
FULL_REGION = (slice(None), slice(None))


def check_point(light_field: LightField, x: float, y: float, name: str = "point") -> None:
    """Raise `InputError` if the pixel (x, y) is outside the views."""
    width, height = light_field.width, light_field.height
    if not (0 <= x < width and 0 <= y < height):
        raise InputError(f"the {name} {x:g},{y:g} is outside the {width}x{height} px view")
