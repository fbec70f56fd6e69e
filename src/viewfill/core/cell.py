"""Geometry of a cell of four corner views, for both NumPy arrays and torch tensors.

Corners are row-major. Vectors are (x, y), and a view's position is in 0..1 across the cell. A point
at `p` in the cell's center view is at `p + disparity * baseline * (position - 0.5)` in any view.
`baseline` is (1, 1) for a square cell, and (1, 0) for a row, whose two views are given twice.
"""

from typing import Any

CORNER_POSITIONS = ((0, 0), (1, 0), (0, 1), (1, 1))
OFFSET_STRIDE = 8  # px between the samples of a corner's smooth offset
MIN_CORNER_PRIOR = 0.004  # keeps a corner with a bilinear weight of zero available for occlusions
OUTSIDE_PRIOR = 3.3546e-4  # exp(-8): the factor for a sample that lies outside its corner view


def get_bilinear_weights(x: Any, y: Any) -> list[Any]:
    """The weight of each corner at the position (x, y)."""
    return [(1 - y) * (1 - x), (1 - y) * x, y * (1 - x), y * x]


def get_coma_weights(x: Any, y: Any) -> list[Any]:
    """The (x, y) displacement at the position (x, y) per unit of lens coma; zero at the corners."""
    horizontal, vertical = 4 * x * (x - 1), 4 * y * (y - 1)
    return [1.5 * horizontal + 0.5 * vertical, 1.5 * vertical + 0.5 * horizontal]


def count_pyramid_levels(height: int, width: int) -> int:
    """The number of levels that leaves 21 to 40 px on the longer side of the coarsest, or 3."""
    return max(3, ((max(height, width) - 1) // 40).bit_length() + 1)
