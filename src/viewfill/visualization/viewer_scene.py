"""The geometry that the HTML viewer needs: a disparity map, the focus range and the subject."""

import base64
import math
from typing import Any

import cv2
import numpy as np

from viewfill.core.light_field import LightField
from viewfill.core.matching import convert_to_grayscale, find_correspondences
from viewfill.geometry.analysis import analyze_light_field, estimate_flow_disparity

_MAX_MAP_SIZE = 256  # px
_MAX_FLOW_SIZE = 640  # px; the flow has half this resolution
_MAX_MARGIN_FRACTION = 0.25  # of the view size, on each side
_MIN_RELIABLE_FRACTION = 0.02
_SUBJECT_BIN_COUNT = 14


def describe_scene(light_field: LightField, view_size: tuple[int, int]) -> dict[str, Any]:
    """Return the `scene` object of page.js, for views that are displayed at (width, height).

    Pairs are (x, y) or (column, row). Disparities are in displayed px per view step. The
    disparity map and the subject are in the reference view, the one nearest to the center.
    The map's levels 0..255 span the focus slider.
    """
    grid = np.array(light_field.grid[::-1])
    parallax = analyze_light_field(light_field).parallax
    scale = min(1, _MAX_MAP_SIZE / max(view_size))
    map_size = max(round(view_size[0] * scale), 1), max(round(view_size[1] * scale), 1)
    disparity = estimate_flow_disparity(light_field, parallax, _MAX_FLOW_SIZE)
    disparity *= max(view_size) / max(disparity.shape)
    disparity = cv2.resize(disparity, map_size, interpolation=cv2.INTER_NEAREST_EXACT)
    is_reliable = _find_reliable_pixels(light_field, map_size)

    is_row = 1 in grid
    samples, percentile = (disparity[is_reliable], 0.5) if is_row else (disparity, 0.1)
    slider = _compute_focus_slider(*np.percentile(samples, [percentile, 100 - percentile]).tolist())

    # A row has a wide baseline: crop the bands that one of its end views lacks at some focus.
    max_disparity = max(-slider["min"], slider["max"]) if is_row else 0
    margin = np.ceil(max_disparity * np.abs(parallax) @ (grid - 1) / 2)
    margin = np.minimum(margin, _MAX_MARGIN_FRACTION * np.array(view_size)).astype(int)
    # The false flow of those bands spreads inward.
    left, top = np.ceil(2 * margin * scale).astype(int)
    is_kept = is_reliable.copy()
    is_kept[top : map_size[1] - top, left : map_size[0] - left] = True
    disparity = _fill_from_nearest(disparity, is_kept)

    levels = np.clip((disparity - slider["min"]) / (slider["max"] - slider["min"]), 0, 1)
    subject = (_find_subject(levels, is_reliable) + 0.5) / map_size * view_size
    return {
        "grid": grid.tolist(),
        "referenceView": ((grid - 1) // 2).tolist(),
        "viewSize": view_size,
        "margin": margin.tolist(),
        "canvasSize": (view_size - 2 * margin).tolist(),
        "parallax": parallax.tolist(),
        "subject": subject.tolist(),
        "focusSlider": slider,
        "disparityMapSize": map_size,
        "disparityMap": base64.b64encode(np.rint(levels * 255).astype(np.uint8).tobytes()).decode(),
    }


def _find_reliable_pixels(light_field: LightField, map_size: tuple[int, int]) -> np.ndarray:
    """Return a mask of the reference view: textured, and matched in the first and the last view.

    If hardly any pixel is, the mask is all true.
    """
    rows, columns = light_field.grid
    reference_index = (rows - 1) // 2, (columns - 1) // 2
    indices = [reference_index, *{(0, 0), (rows - 1, columns - 1)} - {reference_index}]
    reference, *others = convert_to_grayscale(np.stack([light_field.views[i] for i in indices]))
    masks = [find_correspondences(reference, other).valid_mask for other in others]
    mask = np.logical_and.reduce(masks).astype(np.uint8)
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))  # drops chance matches
    mask = cv2.resize(mask, map_size, interpolation=cv2.INTER_NEAREST_EXACT) > 0
    return mask if mask.mean() >= _MIN_RELIABLE_FRACTION else np.ones_like(mask)


def _fill_from_nearest(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Replace the [H, W] `values` outside `mask` with the nearest one inside it."""
    _, labels = cv2.distanceTransformWithLabels(
        (~mask).astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return values[mask][labels - 1]


def _compute_focus_slider(minimum: float, maximum: float) -> dict[str, float]:
    """Return the attributes of a range input with 100 to 1000 steps around a disparity range."""
    padding = 0.1 * (maximum - minimum) + 0.05
    digits = 2 - math.floor(math.log10(maximum - minimum + 2 * padding))
    return {
        "min": round(minimum - padding, digits),
        "max": round(maximum + padding, digits),
        "step": 10.0**-digits,
    }


def _find_subject(levels: np.ndarray, is_reliable: np.ndarray) -> np.ndarray:
    """Return the (x, y) of a pixel at the depth that is most typical of the image's center.

    `levels` is the disparity map, [H, W] in 0..1. A background also fills the periphery, so the
    periphery counts against a depth.
    """
    y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in levels.shape), indexing="ij")
    center_weights = np.exp(-(x**2 + y**2) / 0.3) * is_reliable
    weights = center_weights / center_weights.sum() - 0.7 * is_reliable / is_reliable.sum()
    masks = (
        np.abs(levels - level) <= 1 / _SUBJECT_BIN_COUNT
        for level in np.linspace(0, 1, 2 * _SUBJECT_BIN_COUNT + 1)
    )
    mask = max(masks, key=lambda mask: weights[mask].sum())
    density = cv2.GaussianBlur(center_weights * mask, (0, 0), max(levels.shape) / 40) * mask
    return np.array(np.unravel_index(density.argmax(), levels.shape)[::-1])
