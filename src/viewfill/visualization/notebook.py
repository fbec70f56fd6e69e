"""The display of light fields and images in a notebook."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from viewfill.core.light_field import LightField
from viewfill.geometry.registration import crop_to_valid_area
from viewfill.visualization.html_viewer import render_viewer
from viewfill.visualization.srgb import convert_image_to_srgb, quantize_pixels
from viewfill.visualization.templating import encode_data_url, render_template

_TEMPLATE_PATH = Path(__file__).with_name("notebook.html")
# A notebook stores every output, so these are lower than the limits of a viewer in its own file.
_MAX_VIEW_COUNT = 81
_MAX_TOTAL_PIXELS = 6_000_000
_MAX_IMAGE_SIZE = 1280  # px
_CANVAS_WIDTH = 640  # px
_CANVAS_HEIGHT_RANGE = (240, 480)  # px
_CONTROLS_HEIGHT = 300  # px


def render_light_field_html(light_field: LightField) -> str:
    """Return an HTML fragment: the viewer in a sandboxed iframe or, for one view, an image."""
    caption = repr(light_field)
    if light_field.grid == (1, 1):
        preview = _create_preview(light_field.views[0, 0], light_field.metadata.icc)
        url = encode_data_url(preview, "png")
        return render_template(_TEMPLATE_PATH, caption=caption, page=None, image_url=url)
    light_field = crop_to_valid_area(light_field)
    page = render_viewer(
        light_field,
        "Light field",
        max_view_count=_MAX_VIEW_COUNT,
        max_total_pixels=_MAX_TOTAL_PIXELS,
    )
    canvas_height = _CANVAS_WIDTH * light_field.height // light_field.width
    height = _CONTROLS_HEIGHT + np.clip(canvas_height, *_CANVAS_HEIGHT_RANGE)
    return render_template(_TEMPLATE_PATH, caption=caption, page=page, height=height)


def encode_preview_png(pixels: np.ndarray, icc: bytes | None) -> bytes:
    """Encode [H, W, C] `pixels` with the color profile `icc` as an sRGB PNG of limited size."""
    _create_preview(pixels, icc).save(buffer := io.BytesIO(), "png", compress_level=1)
    return buffer.getvalue()


def _create_preview(pixels: np.ndarray, icc: bytes | None) -> Image.Image:
    image, icc = quantize_pixels(pixels, icc)
    image.thumbnail((_MAX_IMAGE_SIZE, _MAX_IMAGE_SIZE), Image.Resampling.LANCZOS)
    return convert_image_to_srgb(image, icc)
