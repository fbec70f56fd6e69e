"""The weighted mean of shifted views, for orbit animations and refocusing."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from viewfill.core.grid import Grid
from viewfill.core.pixels import count_color_channels, from_float, get_max_value, to_float

# [1, t, t², t³] @ this gives the weights of pixels -1, 0, 1 and 2.
_CATMULL_ROM = np.array([[0, 2, 0, 0], [-1, 0, 1, 0], [2, -5, 4, -1], [-1, 3, -3, 1]]) / 2


def compute_aperture_weights(grid: Grid, aperture: float) -> tuple[np.ndarray, np.ndarray]:
    """Each view's (column, row) step from the center, [rows, columns, 2], and weight in 0..1."""
    steps = np.stack(np.meshgrid(*(np.arange(n) - (n - 1) / 2 for n in grid[::-1])), axis=-1)
    distance = np.linalg.norm(steps, axis=-1)
    # A disk with a linear falloff over one view step, so the image is continuous in `aperture`.
    return steps, np.clip(aperture * distance.max() + 1 - distance, 0, 1)


def premultiply_alpha(pixels: np.ndarray) -> np.ndarray:
    """A float32 copy of [H, W, C] in 0..1, with its color multiplied by any alpha."""
    result = np.array(to_float(pixels), order="C")
    if (color_count := count_color_channels(pixels.shape[-1])) < pixels.shape[-1]:
        result[..., :color_count] *= result[..., color_count:]
    return result


def unpremultiply_alpha(
    pixels: np.ndarray, dtype: np.dtype, value_range: tuple[float, float] | None = None
) -> np.ndarray:
    """The inverse of `premultiply_alpha`. It modifies `pixels`; `value_range` clips floats."""
    if (color_count := count_color_channels(pixels.shape[-1])) < pixels.shape[-1]:
        pixels[..., :color_count] /= np.maximum(pixels[..., color_count:], 1e-6)
    return from_float(pixels, dtype, value_range)


def shift_and_add(terms: Iterable[tuple[np.ndarray, float, tuple[float, float]]]) -> np.ndarray:
    """Average (view, weight, (dx, dy)) terms, sampling each view at (x + dx, y + dy).

    The views and the result are [H, W, C] of one dtype, and the weights are positive. Color is
    premultiplied by alpha, so that transparent pixels do not contribute.
    """
    mean, weight_sum = None, 0.0
    for view, weight, (dx, dy) in terms:
        dtype, has_alpha = view.dtype, view.shape[-1] > count_color_channels(view.shape[-1])
        if has_alpha or dtype.kind == "f":
            view = premultiply_alpha(view)
        shifted, weight_sum = _shift_view(view, dx, dy), weight_sum + weight
        if mean is None:
            mean = shifted.astype(np.float32, order="C")
        else:
            cv2.accumulateWeighted(shifted, mean, weight / weight_sum)
    assert mean is not None
    if view.dtype == np.uint8:  # rounds and clips in one pass
        return cv2.addWeighted(mean, 1, mean, 0, 0, dtype=cv2.CV_8U).reshape(mean.shape)
    return unpremultiply_alpha(mean / get_max_value(view.dtype), dtype)


def _shift_view(view: np.ndarray, dx: float, dy: float) -> np.ndarray:
    """Sample `view` at (x + dx, y + dy), replicating the borders; float32 unless both are 0."""
    if dx == dy == 0:
        return view
    height, width, channels = view.shape
    (x0, x1, left, right), x_taps = _plan_axis_shift(dx, width)
    (y0, y1, top, bottom), y_taps = _plan_axis_shift(dy, height)
    window = cv2.copyMakeBorder(view[y0:y1, x0:x1], top, bottom, left, right, cv2.BORDER_REPLICATE)
    filtered = cv2.sepFilter2D(window, cv2.CV_32F, x_taps, y_taps, anchor=(0, 0))
    return filtered.reshape(height + 3, width + 3, channels)[:height, :width]


def _plan_axis_shift(shift: float, size: int) -> tuple[tuple[int, int, int, int], np.ndarray]:
    """Return (start, stop, padding before, padding after) and the four filter taps of one axis."""
    integer_shift = math.floor(shift)
    first = min(max(integer_shift - 1, -size - 2), size - 1)
    start, stop = max(first, 0), min(first + size + 3, size)
    taps = (shift - integer_shift) ** np.arange(4) @ _CATMULL_ROM
    return (start, stop, start - first, first + size + 3 - stop), taps
