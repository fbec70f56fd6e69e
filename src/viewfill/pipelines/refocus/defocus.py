"""Depth of field from one sharp image and its depth, for an aperture wider than the captured one.

The image is split into layers of equal blur. From near to far, each is blurred with a disk and
takes the coverage that nearer layers left, so that a background never spreads over a subject.
"""

import math

import cv2
import numpy as np

from viewfill.geometry.shift_and_add import premultiply_alpha, unpremultiply_alpha

_LINEAR_RANGE = 3  # px of blur radius; layers are 1 px apart below it, and geometric above it
_MIN_KERNEL_RADIUS = 8  # px; a disk of twice this radius is applied at a lower resolution
_FOCUS_TOLERANCE = 0.5  # px of blur radius that the noise of the disparity may cause


def _blur_with_disk(planes: np.ndarray, radius: float) -> np.ndarray:
    """Convolve [H, W, C] with an antialiased disk of `radius` px."""
    if not radius:
        return planes
    height, width = planes.shape[:2]
    if (factor := max(1, int(radius / _MIN_KERNEL_RADIUS))) > 1:
        size = math.ceil(width / factor), math.ceil(height / factor)
        planes = cv2.merge(
            [cv2.resize(p, size, None, 0, 0, cv2.INTER_AREA) for p in planes.transpose(2, 0, 1)]
        )
    offsets = np.arange(-(extent := math.ceil(radius / factor)), extent + 1)
    disk = np.clip(radius / factor + 0.5 - np.hypot(offsets, offsets[:, None]), 0, 1)
    blurred = cv2.filter2D(planes, -1, disk / disk.sum(), borderType=cv2.BORDER_REFLECT)
    return cv2.resize(blurred, (width, height))


def render_defocus(image: np.ndarray, blur_radius: np.ndarray) -> np.ndarray:
    """Blur `image`, [H, W, C], by `blur_radius`: [H, W] in px, positive in front of the focus."""
    magnitude = np.clip(np.abs(blur_radius) - _FOCUS_TOLERANCE, 0, max(image.shape[:2]) / 4)
    depth = _LINEAR_RANGE * np.arcsinh(np.copysign(magnitude, blur_radius) / _LINEAR_RANGE)
    planes = np.dstack([premultiply_alpha(image), np.ones_like(depth)])  # the last is coverage
    total, background = np.zeros_like(planes), np.zeros_like(planes)
    for level in range(math.ceil(depth.max()), math.floor(depth.min()) - 1, -1):
        if not (membership := np.maximum(1 - np.abs(depth - level), 0)[..., None]).any():
            continue
        radius = _LINEAR_RANGE * math.sinh(abs(level) / _LINEAR_RANGE)
        layer = _blur_with_disk(planes * membership, radius)
        uncovered = np.maximum(1 - total[..., -1:], 0)
        total += layer * np.minimum(uncovered / np.maximum(layer[..., -1:], 1e-4), 1)
        if level > 0:  # a blurred foreground reveals what it hides, which its surroundings suggest
            size = (2 * math.ceil(radius) + 1,) * 2
            background += membership * cv2.blur(planes * (depth < level - 2)[..., None], size)
    uncovered = np.maximum(1 - total[..., -1:], 0)
    total += background * (uncovered / np.maximum(background[..., -1:], 0.03))
    return unpremultiply_alpha(total[..., :-1] / np.maximum(total[..., -1:], 1e-6), image.dtype)
