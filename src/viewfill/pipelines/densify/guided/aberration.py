"""Coma and spherical aberration of a plenoptic camera's main lens.

Its views pass through different parts of one lens, so a point's path from view to view deviates
by tenths of a pixel from the straight line that pinhole views give.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from viewfill.core.grid import Grid
from viewfill.core.region import Region
from viewfill.geometry.flow import CellFlows, ViewPosition

_BLOCK_COUNT = 8  # along each axis
_DERIVATIVE_KERNEL = np.array([[1, -8, 0, 8, -1]], np.float32) / 12
# Four corners cannot separate spherical aberration from depth. In the Lytro Illum training scenes
# it is -0.17 to -0.3 times the coma; less is used, since its sign depends on the depth order.
_SPHERICAL_RATIO = -0.15


@dataclass(frozen=True)
class Aberration:
    """In px of twist: the summed displacements of one diagonal's corners minus the other's."""

    size: Grid  # (height, width) of the views
    coma: np.ndarray  # (x, y) at the image center
    coma_slope: float  # its radial increase from the image center to a corner
    spherical: float  # the inward displacement seen from the midpoint of a cell's side

    def apply_aberration(self, pixels: np.ndarray, position: ViewPosition, region: Region) -> None:
        """Displace `pixels`, `region` of the pinhole view at `position`, in place."""
        v, u = 2 * np.array(position) - 1
        shape = len(pixels), -1
        gradient_x, gradient_y = (
            cv2.filter2D(pixels, -1, kernel, borderType=cv2.BORDER_REPLICATE).reshape(shape)
            for kernel in (_DERIVATIVE_KERNEL, _DERIVATIVE_KERNEL.T)
        )
        x, y = (_get_normalized_coordinates(self.size, axis)[region[axis]] for axis in (1, 0))
        radial = self.spherical * (u * u + v * v - 2)
        shift_x = (self.coma[0] + self.coma_slope * x) * (3 * u * u + v * v - 4) / 8 + radial * u
        shift_y = (self.coma[1] + self.coma_slope * y) * (3 * v * v + u * u - 4) / 8 + radial * v
        delta = gradient_x * shift_x.repeat(pixels.shape[2]).astype(np.float32)
        delta += gradient_y * shift_y[:, None].astype(np.float32)
        pixels -= delta.reshape(pixels.shape)


def _get_normalized_coordinates(size: tuple[int, ...], axis: int) -> np.ndarray:
    """Return each pixel's offset from the image center along `axis`, in half diagonals."""
    return (2 * np.arange(size[axis]) + 1 - size[axis]) / math.hypot(*size)


def _compute_twist(flows: np.ndarray) -> np.ndarray:
    """Map flows [4, h, w, 4] to the (x, y) twist [2, h, w], from terms that depth cannot cause."""
    vertical_x, vertical_y, horizontal_x, horizontal_y = np.moveaxis(flows, -1, 0)
    row_sign, column_sign = np.array([[-1, -1, 1, 1], [-1, 1, -1, 1]])[..., None, None] / 4
    anisotropy = horizontal_x - vertical_y
    twist_x = column_sign * vertical_x + row_sign * anisotropy
    return np.stack([twist_x, row_sign * horizontal_y - column_sign * anisotropy]).sum(1)


def _fit_line(twist: np.ndarray, coordinates: np.ndarray) -> tuple[float, float, float]:
    """Robustly fit `twist` [h, w] to `coordinates` [w]; return intercept, slope and slope error."""
    count = _BLOCK_COUNT
    height, width = np.array(twist.shape) // count
    blocks = twist[: height * count, : width * count].reshape(count, height, count, width)
    y = np.median(blocks, axis=(1, 3)).ravel()
    x = np.tile(coordinates[: width * count].reshape(count, width).mean(1), count)
    residuals = np.zeros_like(y)
    for _ in range(6):
        slope, intercept = np.polyfit(x, y, 1, w=np.hypot(residuals, 0.03) ** -0.5)
        residuals = y - intercept - slope * x
    return intercept, slope, 1.5 * np.median(np.abs(residuals)) / (count * x.std())


def estimate_aberration(flows: CellFlows, depth_order_confidence: float) -> Aberration | None:
    """Estimate the aberration of a 2×2 cell in canonical view order; None if there is none.

    Coma gives an x twist proportional to y and a y twist proportional to x, of equal sign.
    No shift, rotation or zoom of separate cameras does that.
    """
    height, width = size = flows[0, 0].flow.shape[:2]
    if len(flows) < 4 or min(size) < 8 * _BLOCK_COUNT:
        return None
    stride = max(1, min(round(math.sqrt(height * width / 20_000)), min(size) // 32))
    twist = _compute_twist(np.stack([view.flow[::stride, ::stride] for view in flows.values()]))
    y, x = (_get_normalized_coordinates(size, axis)[::stride] for axis in (0, 1))
    coma, slopes, errors = np.transpose([_fit_line(twist[1], x), _fit_line(twist[0].T, y)])
    weight = min(1, (math.sqrt(max(0, slopes.prod())) - 2 * errors.mean() - 0.02) / 0.1)
    if weight <= 0 or np.abs([coma, slopes]).max() > 0.005 * math.hypot(*size):
        return None
    slope = weight * slopes.mean()
    spherical = _SPHERICAL_RATIO * slope * depth_order_confidence
    return Aberration((height, width), weight * coma, slope, spherical)
