"""Reading, checking and writing a file that is either a still image or an animation."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from viewfill.core.errors import InputError
from viewfill.core.image import AnimatedImage, Image
from viewfill.core.scale import Scale, compute_scaled_size
from viewfill.io import images
from viewfill.io.images import animation
from viewfill.io.reduction import Reduction
from viewfill.io.writing import OutputSpec, check_image_output

type ImageFile = Image | AnimatedImage

_ZERO_DURATION_MS = 100  # how long browsers display a frame without a duration


def is_animation_file(path: Path) -> bool:
    """Whether `path` is an image file with valid headers that declare several frames."""
    with suppress(InputError):
        return images.is_image_path(path) and path.is_file() and images.open_image(path).is_animated
    return False


def keeps_suffix(path: Path) -> bool:
    """Whether the format of `path`'s suffix is written for such a file; GIF only if animated."""
    suffix = path.suffix.lower()
    return suffix in images.WRITABLE_SUFFIXES or (suffix == ".gif" and is_animation_file(path))


def read_image_file(path: Path, reduction: Reduction) -> ImageFile:
    read = animation.read_animation if images.open_image(path).is_animated else images.read_image
    return read(path, crop=reduction.crop, max_size=reduction.max_size)


def check_scaled_output(image: ImageFile, output: OutputSpec, scale: Scale) -> tuple[int, int]:
    """Return the (height, width) of `image` at `scale`, if it can be written to `output`."""
    path, overwrite = output.path, output.overwrite
    if output.layout or output.quilt_preset:
        raise InputError(f"cannot write {path}: a layout or a quilt needs a light field")
    if isinstance(image, AnimatedImage):
        size = compute_scaled_size(image.frame_size, scale)
        animation.check_animation_output(image, path, size=size, overwrite=overwrite)
    else:
        size = compute_scaled_size(image.pixels.shape[:2], scale)
        check_image_output(image, path, size=size, overwrite=overwrite)
    output.check_options(is_animation=isinstance(image, AnimatedImage))
    output.check_depth_strength(is_stereo=False)
    return size


def write_image_file(image: ImageFile, output: OutputSpec) -> Path:
    path, overwrite, quality = output.path, output.overwrite, output.quality
    if isinstance(image, Image):
        return images.write_image(image, path, overwrite=overwrite, quality=quality)
    image = animation.reduce_animation(image, Reduction(max_size=output.max_size))
    if output.seconds:
        weights = [duration or _ZERO_DURATION_MS for duration in image.durations_ms]
        factor = 1000 * output.seconds / sum(weights)
        image = replace(image, durations_ms=tuple(weight * factor for weight in weights))
    image = replace(image, play_count=output.repeat or image.play_count)
    return animation.write_animation(image, path, overwrite=overwrite, quality=quality)
