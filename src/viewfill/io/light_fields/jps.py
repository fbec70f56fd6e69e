"""JPS and PNS: a stereo pair in one image, side by side with the right view first by default."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.image import LazyImage
from viewfill.core.resize import resize
from viewfill.io.light_fields.image_grid import open_image_grid
from viewfill.io.light_fields.layouts import compute_view_size
from viewfill.io.light_fields.lazy import LazyLightField
from viewfill.io.reduction import Reduction

SUFFIXES = (".jps", ".pns")
# The optional APP3 segment: a length, the separation, the flags, the layout and the media type.
_DESCRIPTOR = re.compile(rb"\xff\xe3.._JPSJPS_...(.)(.)\x01", re.DOTALL)
_MAX_HEADER_BYTES = 2**20
_HALF_HEIGHT, _HALF_WIDTH, _LEFT_FIRST = 1, 2, 4
_SIDE_BY_SIDE, _OVER_UNDER = 2, 3


def open_stereo_pair(path: Path, image: LazyImage) -> LazyLightField:
    """The left and the right view of `image`, which was opened from `path`."""
    with path.open("rb") as file:
        descriptor = _DESCRIPTOR.search(file.read(_MAX_HEADER_BYTES))
    flags, layout = map(ord, descriptor.groups()) if descriptor else (0, _SIDE_BY_SIDE)
    if layout not in (_SIDE_BY_SIDE, _OVER_UNDER):
        raise InputError(f"cannot read {path}: interleaved and anaglyph JPS are not supported")
    grid = (1, 2) if layout == _SIDE_BY_SIDE else (2, 1)
    height, width = compute_view_size(path, image.shape, "strip", grid)
    halves = [
        Reduction((column * width, row * height, width, height)).reduce_image(image)
        for row, column in np.ndindex(grid)
    ]
    if flags & (_HALF_HEIGHT | _HALF_WIDTH):
        size = (
            height * (2 if flags & _HALF_HEIGHT else 1),
            width * (2 if flags & _HALF_WIDTH else 1),
        )
        halves = [_stretch_image(half, size) for half in halves]
    images = [(str(path), half) for half in (halves if flags & _LEFT_FIRST else halves[::-1])]
    metadata = replace(image.metadata, view_order_is_explicit=bool(descriptor))
    return replace(open_image_grid(f"stereo {image.format}", images, (1, 2)), metadata=metadata)


def _stretch_image(image: LazyImage, size: tuple[int, int]) -> LazyImage:
    shape = (*size, image.shape[2])
    return LazyImage(image.format, shape, image.dtype, lambda: resize(image.load(), size))
