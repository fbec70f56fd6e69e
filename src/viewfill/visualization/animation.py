"""Looping animations as GIF, WebP and MP4."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from viewfill.core.atomic import atomic_write
from viewfill.core.errors import InputError
from viewfill.core.extras import require_extra
from viewfill.core.progress import ProgressCallback, ignore_progress
from viewfill.io.images import check_encodable
from viewfill.io.reduction import Reduction
from viewfill.io.writing import OutputSpec
from viewfill.visualization.encoding import Encoding
from viewfill.visualization.gif import write_gif
from viewfill.visualization.mp4 import write_mp4
from viewfill.visualization.srgb import quantize_pixels
from viewfill.visualization.webp import write_webp

DEFAULT_MAX_SIZE = 1080  # px on the longer side
ANIMATION_WRITERS = {".gif": write_gif, ".webp": write_webp, ".mp4": write_mp4}


class Animation(NamedTuple):
    """A loop of `frame_count` lazily computed [H, W, C] frames, each shown for `frame_ms`."""

    frames: Iterable[np.ndarray]
    frame_count: int
    frame_ms: float
    can_drop_frames: bool = False  # to limit the size of a GIF


def check_animation_format(path: Path) -> None:
    """Raise `InputError` if the suffix is not an animation format, or its extra is missing."""
    if path.suffix.lower() not in ANIMATION_WRITERS:
        raise InputError(
            f"{path}: the suffix of an animation must be one of {', '.join(ANIMATION_WRITERS)}"
        )
    if path.suffix.lower() == ".mp4":
        require_extra("writing MP4", "video", "av")


def write_animation(
    animation: Animation,
    output: OutputSpec,
    icc: bytes | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Path:
    """Write 8-bit frames in the format that the suffix names, within `output.max_size`.

    WebP embeds the profile `icc`; for the other formats, the colors are converted to sRGB.
    """
    check_animation_format(path := output.path)
    writer = ANIMATION_WRITERS[path.suffix.lower()]
    reduction = Reduction(max_size=output.max_size or DEFAULT_MAX_SIZE)

    def generate_images() -> Iterator[tuple[Image.Image, bytes | None]]:
        for count, frame in enumerate(animation.frames, 1):
            image, profile = quantize_pixels(reduction.reduce_pixels(frame), icc)
            check_encodable(path, (image.height, image.width, frame.shape[-1]), frame.dtype)
            yield image, profile
            progress(count, animation.frame_count + 1)

    with atomic_write(path, overwrite=output.overwrite) as temporary_path:
        first_image, profile = next(frames := generate_images())
        images = chain([first_image], (image for image, _ in frames))
        encoding = Encoding(
            animation.frame_count,
            animation.frame_ms,
            profile,
            output.repeat,
            output.quality,
            animation.can_drop_frames,
        )
        writer(images, temporary_path, encoding)
    progress(animation.frame_count + 1, animation.frame_count + 1)
    return path
