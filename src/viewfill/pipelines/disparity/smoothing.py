"""A weighted median of disparity that follows the color edges of the view."""

from itertools import product

import cv2
import numpy as np

from viewfill.core.matching import apply_box_filter

_DILATIONS = 7, 3, 1  # px between the 5×5 taps of each pass
RADIUS = 2 * sum(_DILATIONS)
_COLOR_SCALE = 0.06
_MIN_GRADIENT = 0.01  # per px; the disparity of a pixel with less texture has little weight
_MEDIAN_TOLERANCE = 0.3  # px; smaller differences are averaged


def smooth_disparity(disparity: np.ndarray, color: np.ndarray) -> np.ndarray:
    """Filter `disparity`, [H, W] in px across a cell, guided by float32 `color`, [H, W, C]."""
    (height, width), channel_count = disparity.shape, color.shape[-1]
    averaging = np.full((1, channel_count), 1 / channel_count)
    gray = cv2.transform(color, averaging)
    energy = sum(cv2.Sobel(gray, -1, *order, scale=1 / 8) ** 2 for order in ((1, 0), (0, 1)))
    energy = apply_box_filter(np.asarray(energy), 1)
    confidence = energy / (energy + _MIN_GRADIENT**2) + 0.02
    for dilation in _DILATIONS:
        if dilation == 1:  # the last pass only aligns edges
            confidence = np.ones_like(confidence)
        border = (2 * dilation,) * 4
        disparities, colors, confidences = (
            cv2.copyMakeBorder(array, *border, cv2.BORDER_REFLECT_101)
            for array in (disparity, color, confidence)
        )
        taps = []
        for y, x in product(range(0, 5 * dilation, dilation), repeat=2):
            window = np.s_[y : y + height, x : x + width]
            exponent = cv2.transform(cv2.absdiff(colors[window], color), -averaging / _COLOR_SCALE)
            taps.append((disparities[window], confidences[window] * np.exp(exponent)))
        for _ in range(2):  # iteratively reweighted least squares
            total, total_weight = np.zeros((2, height, width), np.float32)
            for values, weight in taps:
                robust_weight = weight / (cv2.absdiff(values, disparity) + _MEDIAN_TOLERANCE)
                cv2.accumulateProduct(robust_weight, values, total)
                total_weight += robust_weight
            disparity = total / total_weight
    return disparity
