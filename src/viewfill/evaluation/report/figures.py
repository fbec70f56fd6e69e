"""Comparison figures of a scene, after Figure 4 of the Prex-Net paper: error maps, crops, EPIs."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageDraw

from viewfill.core.light_field import LightField
from viewfill.core.pixels import compute_luma, count_color_channels
from viewfill.evaluation.protocols import Protocol
from viewfill.visualization.epi import extract_epis
from viewfill.visualization.srgb import apply_colormap, convert_to_8bit_image
from viewfill.visualization.templating import encode_data_url

MAX_ERROR = 0.1  # luma error at the top of the colormap
_CROP_SIZE = 48  # px
_EPI_WIDTH = 128  # px
_MAX_OVERVIEW_SIZE = (560, 560)
_BOX_COLORS = ("#00c853", "#00b0ff")  # must match the crop borders in page.css

_Box = tuple[int, int, int, int]  # left, top, right, bottom


@dataclass(frozen=True)
class Panel:
    """Images as data URLs. `overview` is the ground truth view, or a model's error map."""

    overview: str
    crops: list[str]
    epis: dict[str, str]  # by label


@dataclass(frozen=True)
class ComparisonFigure:
    """Panels of the view at `view_index` (row, column)."""

    view_index: tuple[int, int]
    ground_truth: Panel
    models: dict[str, Panel]


class ComparisonFigureBuilder:
    """Keeps one view and two EPIs of each prediction, so that the prediction can be freed."""

    def __init__(self, ground_truth: LightField, protocol: Protocol) -> None:
        self._protocol = protocol
        indices = np.argwhere(protocol.get_scored_mask(ground_truth.grid))
        distances = np.abs(indices - np.array(ground_truth.grid) // 2).sum(axis=1)
        self._view_index = tuple(indices[distances.argmin()])
        # The EPIs cross the most textured region, where a wrong slope is visible.
        luma = compute_luma(protocol.remove_border(ground_truth.views[self._view_index]))
        left, top, right, bottom = _find_peak_boxes(np.abs(cv2.Laplacian(luma, -1)), 1)[0]
        border_y, border_x = protocol.border
        self._epi_point = border_x + (left + right) // 2, border_y + (top + bottom) // 2
        self._target, self._target_epis = self._extract_view_and_epis(ground_truth)
        self._predictions: dict[str, tuple[np.ndarray, dict[str, str]]] = {}

    def add_prediction(self, model: str, prediction: LightField) -> None:
        self._predictions[model] = self._extract_view_and_epis(prediction)

    def build(self) -> ComparisonFigure:
        target_luma = compute_luma(self._target)
        errors = {
            model: np.abs(compute_luma(view) - target_luma)
            for model, (view, _) in self._predictions.items()
        }
        boxes = _find_peak_boxes(np.square(list(errors.values())).sum(axis=0), len(_BOX_COLORS))
        panels = {
            model: _create_panel(apply_colormap(errors[model] / MAX_ERROR), view, boxes, epis)
            for model, (view, epis) in self._predictions.items()
        }
        target_panel = _create_panel(self._target, self._target, boxes, self._target_epis)
        return ComparisonFigure(self._view_index, target_panel, panels)

    def _extract_view_and_epis(self, light_field: LightField) -> tuple[np.ndarray, dict[str, str]]:
        views = light_field.views[..., : count_color_channels(light_field.channels)]
        epis = extract_epis(light_field.with_views(views), *self._epi_point)
        x, y = self._epi_point
        labels = f"Horizontal slice at pixel row {y}", f"Vertical slice at pixel column {x}"
        epi_urls = {
            label: _encode_png_url(epi[:, max(0, center - _EPI_WIDTH // 2) :][:, :_EPI_WIDTH])
            for label, epi, center in zip(labels, epis, (x, y), strict=True)
            if len(epi) > 1
        }
        return self._protocol.remove_border(views[self._view_index]).copy(), epi_urls


def render_colorbar() -> str:
    """Return the colormap of the error maps, from 0 to `MAX_ERROR`, as a data URL."""
    return _encode_png_url(apply_colormap(np.linspace(0, 1, 64)[None]))


def _find_peak_boxes(values: np.ndarray, count: int) -> list[_Box]:
    """Return the `count` squares with the highest mean of [H, W] `values`, disjoint if possible."""
    size = min(_CROP_SIZE, *values.shape)
    means = cv2.blur(values, (size, size), anchor=(0, 0))
    means = means[: values.shape[0] - size + 1, : values.shape[1] - size + 1]
    boxes = []
    for _ in range(count):
        top, left = divmod(int(means.argmax()), means.shape[1])
        boxes.append((left, top, left + size, top + size))
        means[max(0, top - size) : top + size, max(0, left - size) : left + size] = -1
    return boxes


def _create_panel(
    overview: np.ndarray, view: np.ndarray, boxes: list[_Box], epi_urls: dict[str, str]
) -> Panel:
    """Outline `boxes` on `overview`, and crop them from `view`."""
    image = convert_to_8bit_image(overview).convert("RGB")
    for box, color in zip(boxes, _BOX_COLORS, strict=True):
        ImageDraw.Draw(image).rectangle(box, outline=color, width=1 + max(image.size) // 400)
    image.thumbnail(_MAX_OVERVIEW_SIZE, Image.Resampling.BOX)
    crops = [_encode_png_url(view[top:bottom, left:right]) for left, top, right, bottom in boxes]
    return Panel(encode_data_url(image, "jpeg", quality=85), crops, epi_urls)


def _encode_png_url(pixels: np.ndarray) -> str:
    return encode_data_url(convert_to_8bit_image(pixels), "png")
