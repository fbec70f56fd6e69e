"""An offline HTML viewer that moves the viewpoint and refocuses. Its template is in viewer/."""

import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from viewfill.core.atomic import atomic_write
from viewfill.core.errors import InputError
from viewfill.core.light_field import LightField
from viewfill.core.progress import ProgressCallback, ignore_progress
from viewfill.core.threads import map_threads
from viewfill.io.reduction import Reduction
from viewfill.visualization.srgb import convert_image_to_srgb, quantize_pixels
from viewfill.visualization.templating import encode_data_url, render_template
from viewfill.visualization.viewer_scene import describe_scene

_TEMPLATE_PATH = Path(__file__).with_name("viewer") / "page.html"
# Limits of an array texture on every WebGL 2 device, and of a phone's memory.
_MAX_VIEW_COUNT = 256
_MAX_VIEW_SIZE = 2048
_MAX_TOTAL_PIXELS = 48_000_000


def write_viewer(
    light_field: LightField,
    path: Path,
    *,
    overwrite: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> Path:
    """Write the page of `render_viewer` atomically."""
    with atomic_write(path, overwrite=overwrite) as temporary_path:
        html = render_viewer(light_field, path.stem, progress=progress)
        temporary_path.write_text(html, encoding="utf-8", errors="replace")
    return path


def render_viewer(
    light_field: LightField,
    title: str,
    *,
    max_view_count: int = _MAX_VIEW_COUNT,
    max_total_pixels: int = _MAX_TOTAL_PIXELS,
    progress: ProgressCallback = ignore_progress,
) -> str:
    """Return the page with the views embedded, subsampled and downsampled to the limits."""
    if light_field.grid == (1, 1):
        raise InputError("the viewer needs at least two views, and this is a single image")
    light_field = _subsample_views(light_field, max_view_count)
    reduction = Reduction(max_size=_compute_display_size(light_field, max_total_pixels))
    height, width, _ = reduction.reduce_shape(light_field.views.shape[2:])

    def encode_view(index: tuple[int, ...]) -> str:
        pixels = reduction.reduce_pixels(light_field.views[index])
        image = convert_image_to_srgb(*quantize_pixels(pixels, light_field.metadata.icc))
        image_format = "webp" if image.has_transparency_data else "jpeg"
        return encode_data_url(image, image_format, quality=88, subsampling=0, method=1)

    with ThreadPoolExecutor(1) as executor:
        scene = executor.submit(describe_scene, light_field, (width, height))
        urls = map_threads(encode_view, np.ndindex(light_field.grid), progress=progress)
    return render_template(_TEMPLATE_PATH, title=title, scene=scene.result(), urls=urls)


def _subsample_views(light_field: LightField, max_view_count: int) -> LightField:
    """Keep every n-th row and column, for the smallest n that meets `max_view_count`."""
    step = 1
    while math.prod(math.ceil(count / step) for count in light_field.grid) > max_view_count:
        step += 1
    return light_field.with_views(light_field.views[::step, ::step])


def _compute_display_size(light_field: LightField, max_total_pixels: int) -> int:
    """Return the longer side of a view, in px, within `_MAX_VIEW_SIZE` and `max_total_pixels`."""
    scale = math.sqrt(max_total_pixels * light_field.channels / light_field.views.size)
    return min(_MAX_VIEW_SIZE, round(scale * max(light_field.width, light_field.height)))
