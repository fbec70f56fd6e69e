"""A light field with one image per view: the files of a directory or a list, or a file's frames."""

from collections import Counter
from dataclasses import replace

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.grid import Grid
from viewfill.core.image import LazyImage
from viewfill.core.pixels import count_color_channels, get_max_value
from viewfill.core.threads import map_threads
from viewfill.io.light_fields.lazy import LazyLightField, get_central_range
from viewfill.io.reduction import Box, Reduction

_MIN_SIZE_RATIO = 0.8
_NO_REDUCTION = Reduction()


def open_image_grid(
    format_name: str, images: list[tuple[str, LazyImage]], grid: Grid, trim: bool = False
) -> LazyLightField:
    """The (name, image) pairs in row-major order as `grid`, with the first one's metadata.

    With `trim`, images of similar size are cropped around their centers to the smallest.
    """
    header = _get_common_header(images, trim)
    indices = np.arange(len(images)).reshape(grid)

    def load_views(rows: slice, columns: slice, reduction: Reduction = _NO_REDUCTION) -> np.ndarray:
        selected = indices[rows, columns]
        views = np.empty((*selected.shape, *reduction.reduce_shape(header.shape)), header.dtype)
        x, y, width, height = reduction.get_box(header.shape)

        def decode_view(index: tuple[int, ...]) -> None:
            _, image = images[selected[index]]
            left, top, _, _ = get_central_box(header.shape, image.shape)
            view_reduction = replace(reduction, crop=(left + x, top + y, width, height))
            pixels = view_reduction.reduce_image(image).load()
            views[index][..., : pixels.shape[2]] = pixels[..., : header.shape[2]]
            views[index][..., pixels.shape[2] :] = get_max_value(header.dtype)

        map_threads(decode_view, np.ndindex(selected.shape))
        return views

    shape = (*grid, *header.shape)
    return LazyLightField(
        format_name, shape, header.dtype, load_views, header.metadata, load_reduced=load_views
    )


def find_common_size(shapes: list[tuple[int, ...]]) -> tuple[int, int] | None:
    """The smallest height and width of `shapes`, [..., H, W, C], if the largest are similar."""
    sizes = np.array([shape[-3:-1] for shape in shapes])
    height, width = minimum = sizes.min(0)
    return (int(height), int(width)) if (minimum >= _MIN_SIZE_RATIO * sizes.max(0)).all() else None


def get_central_box(size: tuple[int, ...], shape: tuple[int, ...]) -> Box:
    """The region of `size`, (height, width), in the center of an image of `shape`."""
    top, left = (get_central_range(size[axis], shape[axis]).start for axis in (0, 1))
    return left, top, size[1], size[0]


def _get_common_header(images: list[tuple[str, LazyImage]], trim: bool) -> LazyImage:
    """The header of the first of `images`, which must agree in size and pixel type.

    They may differ in having alpha. The result has it if most do, or if any uses transparency.
    """
    views = [image for _, image in images]
    common_size = find_common_size([view.shape for view in views])

    def format_type(view: LazyImage, ignore_size: bool) -> str:
        height, width, channels = view.shape
        color = "RGB" if count_color_channels(channels) == 3 else "grayscale"
        return f"{width}x{height} px, " * (not ignore_size) + f"{view.dtype} {color}"

    can_trim = common_size and len({format_type(view, ignore_size=True) for view in views}) == 1
    types = [format_type(view, ignore_size=bool(trim and common_size)) for view in views]
    [(expected, _)] = Counter(types).most_common(1)
    for (name, _), actual in zip(images, types, strict=True):
        if actual != expected:
            advice = "; densify --align crops them to one size" if can_trim else ""
            raise InputError(f"{name} is {actual}, unlike the other views: {expected}{advice}")
    with_alpha = [view for view in views if view.shape[2] in (2, 4)]
    has_alpha = 2 * len(with_alpha) > len(views) or any(
        view.load()[..., -1].min() < get_max_value(view.dtype) for view in with_alpha
    )
    assert common_size is not None
    channels = count_color_channels(views[0].shape[2]) + has_alpha
    return replace(views[0], shape=(*common_size, channels))
