"""Animated GIF, WebP and PNG files, decoded and encoded one frame at a time."""

import math
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import ImageFile, ImageSequence

from viewfill.core.arguments import convert_path
from viewfill.core.atomic import atomic_write
from viewfill.core.errors import InputError
from viewfill.core.image import AnimatedImage, LazyImage
from viewfill.core.limits import check_size, wrap_decode_errors
from viewfill.core.output_check import check_output_file
from viewfill.io.images import check_encodable, exif, gif, open_image, pillow
from viewfill.io.images.metadata import DROPPED_DATA, report_dropped_data, update_metadata
from viewfill.io.reduction import Box, Reduction

_PLUGIN_NAMES = {"GIF": "Gif", "PNG": "Png", "WEBP": "WebP"}
_WRITER_MODULES = {".gif": "gif_writer", ".webp": "webp", ".png": "png", ".apng": "png"}
_MAX_CACHE_BYTES = 128 * 10**6


def read_animation(
    path: str | PathLike[str], *, crop: Box | None = None, max_size: int | None = None
) -> AnimatedImage:
    """Read an animated GIF, WebP or PNG for `upscale` and `write`. Frames are decoded on demand.

    Args:
        path: The file.
        crop: The (x, y, width, height) to keep of each frame.
        max_size: After `crop`, downsample to at most this many px on the longer side.
    """
    reduction = Reduction(crop, max_size)
    return reduce_animation(open_animation(convert_path(path, "path")), reduction)


def reduce_animation(animation: AnimatedImage, reduction: Reduction) -> AnimatedImage:
    shape = animation.frame_shape

    def iterate_frames() -> Iterator[np.ndarray]:
        for frame in animation.iterate_frames():
            yield reduction.reduce_image(LazyImage("", shape, frame.dtype, frame.view)).load()

    return replace(
        animation,
        frame_shape=reduction.reduce_shape(shape),
        iterate_frames=iterate_frames,
        metadata=reduction.reduce_metadata(animation.metadata, shape),
    )


def open_animation(path: Path) -> AnimatedImage:
    """The animation at `path`, at its own size.

    Headers do not say whether the composited frames have color or transparency, so each frame is
    decoded once here. That also rejects a corrupt file before any work. The frames are kept if
    they fit in `_MAX_CACHE_BYTES`, and otherwise decoded again for each iteration.
    """
    header = open_image(path)
    if not header.is_animated:
        raise InputError(f"{path} is a still image, not an animation")
    name, size = _PLUGIN_NAMES[header.format], header.shape[:2]
    plugin = getattr(import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")
    with wrap_decode_errors(path), plugin(path) as image:
        check_size(path, (image.n_frames, *header.shape), np.uint8)
        is_cached = image.n_frames * math.prod(size) * 4 <= _MAX_CACHE_BYTES
        play_count = _get_play_count(image)
        orientation = exif.get_orientation(replace(header.metadata, exif=image.info.get("exif")))

    def decode_frames() -> Iterator[tuple[np.ndarray, float]]:
        with wrap_decode_errors(path):
            yield from (
                gif.decode_frames(path, size)
                if name == "Gif"
                else _decode_with_plugin(path, plugin)
            )

    durations, has_color, has_alpha = [], header.shape[2] > 2, False
    cached_frames = list(decode_frames()) if is_cached else []
    for frame, duration in cached_frames or decode_frames():
        durations.append(float(duration))
        has_color = has_color or bool((frame[..., 1:3] != frame[..., :1]).any())
        has_alpha = has_alpha or bool(frame[..., 3].min() < 255)
    channels = [0, 1, 2][: 3 if has_color else 1] + [3] * has_alpha

    def iterate_frames() -> Iterator[np.ndarray]:
        for frame, _ in cached_frames or decode_frames():
            oriented = exif.orient_array(frame, orientation)
            yield np.stack([oriented[..., channel] for channel in channels], axis=-1)

    dropped = ((DROPPED_DATA, b"16-bit precision"),) * (header.dtype != np.uint8)
    metadata = replace(
        header.metadata, blocks=header.metadata.blocks + dropped, sources=(path.absolute(),)
    )
    shape = (*size, len(channels))
    return AnimatedImage(shape, tuple(durations), play_count, iterate_frames, metadata)


def _get_play_count(image: ImageFile.ImageFile) -> int:
    loop_count = image.info.get("loop")
    if loop_count is None:
        return 1
    # A GIF counts the repetitions after the first play.
    return int(loop_count + (image.format == "GIF" and loop_count > 0))


def _decode_with_plugin(
    path: Path, plugin: type[ImageFile.ImageFile]
) -> Iterator[tuple[np.ndarray, float]]:
    """(RGBA pixels, duration in ms) of each frame, without an APNG's fallback image."""
    with plugin(path) as image:
        has_fallback = image.info.get("default_image", False)
        for index, frame in enumerate(ImageSequence.Iterator(image)):
            if index or not has_fallback:
                yield pillow.copy_pixels(frame.convert("RGBA")), frame.info.get("duration", 0)


def check_animation_output(
    animation: AnimatedImage,
    path: Path,
    *,
    size: tuple[int, int] | None = None,
    overwrite: bool = False,
) -> None:
    """Raise `InputError` unless `animation`, resized to (height, width) `size`, can be written."""
    if path.suffix.lower() not in _WRITER_MODULES:
        raise InputError(f"cannot write an animation to {path}; use {', '.join(_WRITER_MODULES)}")
    shape = (*(size or animation.frame_size), animation.frame_shape[2])
    check_size(f"the result for {path}", (animation.frame_count, *shape), np.uint8)
    check_encodable(path, shape, np.uint8)
    check_output_file(path, source=animation.metadata.sources, overwrite=overwrite)


def write_animation(
    animation: AnimatedImage, path: Path, *, overwrite: bool = False, quality: int | None = None
) -> Path:
    """Write `animation` atomically in the format of `path`'s suffix. PNG ignores `quality`."""
    check_animation_output(animation, path, overwrite=overwrite)
    module_name = _WRITER_MODULES[path.suffix.lower()]
    height, width, channel_count = animation.frame_shape
    if module_name == "webp":  # stores grayscale as RGB
        channel_count = 3
    metadata = update_metadata(animation.metadata, (height, width, channel_count))
    encoder = import_module(f"{__package__}.{module_name}")
    with atomic_write(path, overwrite=overwrite) as temporary, temporary.open("wb") as file:
        encoder.write_animation(replace(animation, metadata=metadata), file, quality)
    report_dropped_data(path, animation.metadata)
    return path
