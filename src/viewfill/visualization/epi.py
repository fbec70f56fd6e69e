"""Epipolar-plane images (EPIs), in which each scene point is a line with its disparity as slope."""

import numpy as np

from viewfill.core.light_field import LightField
from viewfill.core.region import check_point


def extract_epis(light_field: LightField, x: int, y: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the two EPIs through pixel (x, y) of the central view, without copying.

    Returns:
        Horizontal, [columns, width, channels]: pixel row y of each view in the central row.
        Vertical, [rows, height, channels]: pixel column x of each view in the central column.
    """
    check_point(light_field, x, y)
    rows, columns = light_field.grid
    return light_field.views[rows // 2, :, y], light_field.views[:, columns // 2, :, x]
