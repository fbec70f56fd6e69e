"""Animated GIF. Its size depends on the frame count far more than on the palette."""

import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PIL import Image

from viewfill.visualization.encoding import Encoding
from viewfill.visualization.palette import TRANSPARENT_INDEX, quantize_frames
from viewfill.visualization.srgb import convert_image_to_srgb

_DEFAULT_QUALITY = 90  # below it, the palette shrinks to 16 colors; above it, all frames are kept
_TIME_UNIT_MS = 10
_MIN_FRAME_MS = 20  # browsers show a shorter frame for 100 ms
# The mean size of a frame, per square px of its longer side: 3.8 MB for 40 frames of 480 px.
_MAX_BYTES_PER_PIXEL = 0.41
_MIN_LIMITED_SIZE = 480  # px; smaller GIFs have the size limit of this one


def write_gif(images: Iterator[Image.Image], path: Path, encoding: Encoding) -> None:
    frames = [convert_image_to_srgb(image, encoding.icc) for image in images]
    options: dict[str, Any] = {}
    if frames[0].has_transparency_data:
        options |= {"transparency": TRANSPARENT_INDEX, "disposal": 2}
    if encoding.repeat != 1:  # GIF counts the repetitions after the first play; 0 is infinite
        options["loop"] = (encoding.repeat or 1) - 1
    quality, step = (
        encoding.quality or _DEFAULT_QUALITY,
        math.ceil(_MIN_FRAME_MS / encoding.frame_ms),
    )
    if encoding.can_drop_frames and quality <= _DEFAULT_QUALITY:
        step = max(step, _select_frame_step(frames))
    color_count = min(round(16 ** (1 + quality / _DEFAULT_QUALITY)), TRANSPARENT_INDEX)
    first_frame, *other_frames = quantize_frames(frames[::step], color_count)
    first_frame.save(
        path,
        "GIF",
        save_all=True,
        append_images=other_frames,
        duration=encoding.list_durations(1 + len(other_frames), _TIME_UNIT_MS),
        palette=first_frame.getpalette(),
        optimize=False,
        **options,
    )


def _select_frame_step(frames: list[Image.Image]) -> int:
    """The smallest n for which every n-th frame meets the size limit, from three of the frames."""
    samples, sizes = [frames[len(frames) * quarter // 4] for quarter in range(3)], []
    for frame in quantize_frames(samples, TRANSPARENT_INDEX):
        frame.save(file := io.BytesIO(), "GIF", optimize=False, interlace=False)
        sizes.append(file.tell())
    limit = _MAX_BYTES_PER_PIXEL * max(*frames[0].size, _MIN_LIMITED_SIZE) ** 2
    return math.ceil(max(sizes) / limit)
