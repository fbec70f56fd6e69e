"""Conversion of everything that the public functions accept as pixels to a `LightField`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from os import PathLike, fsdecode
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import ArrayLike

from viewfill.core.arrays import InputKind, convert_to_array, infer_layout, is_gpu_tensor, is_tensor
from viewfill.core.errors import InputError
from viewfill.core.image import Image
from viewfill.core.light_field import LightField
from viewfill.core.pixels import get_value_range
from viewfill.core.view_grid import infer_grid_indices
from viewfill.io.images import read_image
from viewfill.io.images.pillow_image import convert_from_pillow, convert_to_pillow
from viewfill.io.light_fields.image_grid import find_common_size
from viewfill.io.light_fields.lazy import get_central_range
from viewfill.io.read_input import probe_input, read

type PixelSource = LightField | Image | PIL.Image.Image | ArrayLike | PathLike[str] | Sequence[Any]

_MAX_UNAMBIGUOUS_VIEW_COUNT = 3  # four views may be 1×4 or 2×2


@dataclass(frozen=True)
class ConvertedInput:
    """An argument as a light field: an image is a 1×1 grid, and a batch of two or more one row.

    `restore` converts a result with the same grid to the type and layout of the argument.
    """

    light_field: LightField
    kind: InputKind
    restore: Callable[[LightField], Any]


def convert_input(
    source: PixelSource, parameter: str, prefer: InputKind | None = None, trim: bool = False
) -> ConvertedInput:
    """Convert an argument of a public function, or raise `InputError`.

    Args:
        source: A `LightField`, an `Image`, a Pillow image, a path, an array or a tensor in a
            layout that `infer_layout` accepts, a list of images, or a list of rows of images.
        parameter: The argument's name in error messages.
        prefer: See `infer_layout`.
        trim: See `read`. It also applies to a list of images.
    """
    if isinstance(source, str | PathLike):
        source = _read_path(Path(source), prefer, trim)
    if isinstance(source, LightField):
        return ConvertedInput(source, "light field", lambda result: result)
    if isinstance(source, Image):
        light_field = LightField(source.pixels[None, None], source.metadata)
        return ConvertedInput(light_field, "image", _extract_image)
    if isinstance(source, PIL.Image.Image):
        return _convert_pillow_image(source, parameter)
    if isinstance(source, list | tuple) and _contains_images(source):
        return _convert_sequence(source, parameter, trim)
    return _convert_array(source, parameter, prefer)


def convert_views(source: PixelSource, parameter: str, *, trim: bool = False) -> LightField:
    """Like `convert_input`, for views of one scene. A batch is arranged by its parallax."""
    converted = convert_input(source, parameter, prefer="light field", trim=trim)
    light_field, images = converted.light_field, converted.light_field.views[0]
    count = len(images)
    if converted.kind != "batch" or count <= _MAX_UNAMBIGUOUS_VIEW_COUNT:
        return light_field
    advice = f"reshape {parameter} to [rows, columns, H, W, C]"
    get_value_range(images)  # rejects NaN and infinity
    try:
        indices = infer_grid_indices(count, lambda index: images[index])
    except InputError as error:
        raise InputError(f"{error}; {advice}") from error
    if indices is None:
        raise InputError(f"the {count} views have no measurable parallax to give a grid; {advice}")
    return light_field.with_views(images[indices])


def _read_path(path: Path, prefer: InputKind | None, trim: bool) -> LightField | Image:
    if prefer == "light field":
        return read(path, trim=trim)
    kind = probe_input(path).kind
    if kind == "photos":
        raise InputError(
            f"{path} is a directory of images; pass one image, or viewfill.read(path) if they "
            "are the views of a light field"
        )
    return read_image(path) if kind == "picture" else read(path)


def _extract_image(light_field: LightField) -> Image:
    return Image(light_field.views[0, 0], light_field.metadata)


def _convert_pillow_image(source: PIL.Image.Image, parameter: str) -> ConvertedInput:
    try:
        image = convert_from_pillow(source)
    except (OSError, ValueError) as error:  # a truncated or closed file, or an unsupported mode
        raise InputError(f"cannot convert {parameter}, a Pillow image: {error}") from error
    metadata = image.metadata
    if filename := getattr(source, "filename", None):
        metadata = replace(metadata, sources=(Path(fsdecode(filename)).absolute(),))
    light_field = LightField(image.pixels[None, None], metadata)
    return ConvertedInput(light_field, "image", lambda r: convert_to_pillow(_extract_image(r)))


def _convert_array(source: Any, parameter: str, prefer: InputKind | None) -> ConvertedInput:
    tensor = is_tensor(source)
    array = source if is_gpu_tensor(source) else convert_to_array(source, parameter)
    layout = infer_layout(tuple(array.shape), parameter, tensor=tensor, prefer=prefer)
    if is_gpu_tensor(source):  # the device interleaves the channels faster than NumPy does
        axis = layout.axes.find("C")
        interleaved = convert_to_array(source.movedim(axis, -1).contiguous(), parameter)
        array = np.moveaxis(interleaved, -1, axis)
    light_field = LightField(layout.convert_to_views(array))
    if "C" in layout.axes[:-1]:  # OpenCV requires interleaved channels
        light_field = LightField(np.ascontiguousarray(light_field.views))

    def restore(result: LightField) -> Any:
        pixels = layout.convert_from_views(result.views)
        if not tensor:
            return pixels
        import torch

        return torch.from_numpy(pixels).to(source.device, source.dtype)

    is_single_image = layout.kind == "batch" and light_field.grid == (1, 1)
    return ConvertedInput(light_field, "image" if is_single_image else layout.kind, restore)


def _contains_images(items: Sequence[Any]) -> bool:
    """Whether a list holds images or rows of images, rather than nested numbers."""
    if not items:
        return False
    first = items[0]
    if isinstance(first, list | tuple):
        return _contains_images(first)
    is_image_type = isinstance(first, Image | PIL.Image.Image | str | PathLike)
    return is_image_type or getattr(first, "ndim", 0) >= 2


def _crop_center(light_field: LightField, size: tuple[int, int]) -> LightField:
    rows, columns = map(get_central_range, size, light_field.views.shape[2:4], strict=True)
    return light_field.with_views(light_field.views[:, :, rows, columns])


def _convert_sequence(items: Sequence[Any], parameter: str, trim: bool) -> ConvertedInput:
    """Images as a batch, or rows of images as a light field, with the first one's metadata."""
    parts = [convert_input(item, f"{parameter}[{i}]", trim=trim) for i, item in enumerate(items)]
    if trim and (size := find_common_size([part.light_field.views.shape for part in parts])):
        parts = [replace(part, light_field=_crop_center(part.light_field, size)) for part in parts]
    first = parts[0].light_field
    for index, part in enumerate(parts):
        views = part.light_field.views
        if len(views) > 1 or (views.shape, views.dtype) != (first.views.shape, first.dtype):
            raise InputError(
                f"{parameter} must hold images, or rows of images, of one shape and dtype; "
                f"{parameter}[0] is {first!r} and {parameter}[{index}] is {part.light_field!r}"
            )
    has_rows = first.grid != (1, 1) or isinstance(items[0], list | tuple)
    axis = 0 if has_rows else 1
    sources = tuple(path for part in parts for path in part.light_field.metadata.sources)
    stacked = LightField(
        np.concatenate([part.light_field.views for part in parts], axis),
        replace(first.metadata, sources=sources),
    )

    def restore(result: LightField) -> list[Any]:
        pairs = zip(parts, np.split(result.views, len(parts), axis), strict=True)
        return [part.restore(part.light_field.with_views(views)) for part, views in pairs]

    kind: InputKind = "light field" if has_rows else "batch" if len(parts) > 1 else "image"
    return ConvertedInput(stacked, kind, restore)
