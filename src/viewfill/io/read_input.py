"""Identifying a file or directory from its headers (`probe_input`), and decoding it (`read`)."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from viewfill.core.arguments import convert_path
from viewfill.core.errors import InputError
from viewfill.core.grid import Grid, format_grid
from viewfill.core.image import LazyImage
from viewfill.core.light_field import LightField
from viewfill.core.limits import (
    check_float_range,
    check_pixel_format,
    check_size,
    log_warning,
    wrap_decode_errors,
)
from viewfill.core.listing import check_exists, walk_directories
from viewfill.io import images
from viewfill.io.light_fields import directory, file_list, packed, readers
from viewfill.io.light_fields.lazy import FLIP_AXES, LazyLightField, ReadOptions
from viewfill.io.reduction import Box

type InputPaths = str | PathLike[str] | Sequence[str | PathLike[str]]
ProbedKind = Literal["light field", "picture", "photos"]  # as `viewfill info --json` prints them


@dataclass(frozen=True)
class InputInfo:
    """What `read` or `read_picture` would return for a file or directory.

    Attributes:
        kind: `picture` is one image, and `photos` a directory of images that is no light field.
        format: The format's display name.
        grid: (1, 1) for one image. For `photos`, the grid that `read` would infer, if any.
        height, width, channels, dtype: Of a view, or of the first readable image.
        count: The number of scenes in a file, or of images for `photos`.
        files: The files that `read` would use.
        ignored: The visible entries of a directory that would not be used.
    """

    kind: ProbedKind
    format: str
    grid: Grid
    height: int
    width: int
    channels: int
    dtype: np.dtype
    count: int = 1
    files: tuple[Path, ...] = ()
    ignored: tuple[Path, ...] = ()


def read(
    path: InputPaths,
    *,
    grid: Grid | None = None,
    layout: str | None = None,
    take: Grid | None = None,
    flip: str | None = None,
    transpose: bool = False,
    scene: int | None = None,
    truth: bool = False,
    interpret_as: str | None = None,
    crop: Box | None = None,
    max_size: int | None = None,
    trim: bool = False,
) -> LightField:
    """Read a light field from a directory of views, from one file or from a list of images.

    Args:
        path: A directory, `.npy`, `.mat`, `.h5`, `.mpo`, or an image that packs the views.
            A list of image files is one row of views, or the rows of `grid`.
        grid: (rows, columns), for an input that does not record them; for a quilt, of its tiles.
        layout: How an image packs the views: `lenslet`, `mosaic`, `quilt` or `strip`.
        take: Keep only the central (rows, columns) views.
        flip: After `take`, reverse the `rows`, the `columns` or `both`. A quilt output keeps the
            resulting left-to-right order if that was reversed, or if `flip` is `none`.
        transpose: After `flip`, swap the rows and columns of the grid.
        scene: The 1-based scene number in an `.h5` file that holds several.
        truth: Read the ground truth of an `.h5` file that holds an input and its ground truth.
        interpret_as: `light-field` skips the check that the views show one scene.
        crop: Keep the region (x, y, width, height) of each view, in px from its top left.
        max_size: After `crop`, downsample the views to at most this many px on the longer side.
        trim: Before `crop`, remove a strip's borders and gaps, and crop views of slightly unequal
            size to the smallest. This shifts the views, so densify them with `align`.
    """
    paths = _convert_paths(path)
    options = ReadOptions(
        grid, layout, take, flip, transpose, scene, truth, interpret_as, crop, max_size, trim
    )
    source, path = _open_light_field(paths, options), paths[0]
    if source.scene_count > 1 and scene is None:
        raise InputError(f"{path} holds {source.scene_count} scenes; choose one with --scene N")
    with wrap_decode_errors(path):
        views = source.load_central_views(options.take or source.grid, options.reduction)
    for warning in source.warnings:
        log_warning(warning)
    views = np.flip(views, FLIP_AXES[flip])
    views = np.ascontiguousarray(views.swapaxes(0, 1) if transpose else views)
    check_float_range(path, views)
    order_is_explicit = flip in ("none", "both", "rows" if transpose else "columns")
    metadata = replace(
        options.reduction.reduce_metadata(source.metadata, source.shape),
        sources=tuple(file.absolute() for file in source.files),
        view_order_is_explicit=order_is_explicit or source.metadata.view_order_is_explicit,
    )
    return LightField(views, metadata)


def read_scenes(path: str | Path, **options: Any) -> Iterator[tuple[str, LightField]]:
    """(name, light field) for each scene at `path`, read lazily with `read`'s keywords."""
    path = convert_path(path, "path")
    name = path.resolve().name if path.is_dir() else path.stem
    info = probe_input(path, **options)
    if info.kind != "light field" or info.count == 1:
        yield name, read(path, **options)
        return
    for scene in range(1, info.count + 1):
        yield f"{name}#{scene}", read(path, scene=scene, **options)


def probe_input(path: InputPaths, **keywords: Any) -> InputInfo:
    """Identify `path` from its headers, decoding only the views that confirm an inferred grid.

    The `keywords` are those of `read`. `interpret_as` may also be `images`.
    """
    paths, options = _convert_paths(path), ReadOptions(**keywords)
    path, has_view_options = paths[0], options.arranges_views or len(paths) > 1
    force_images = options.interpret_as == "images"
    if force_images and has_view_options:
        raise InputError("--as images cannot be combined with options that select or arrange views")
    if not (has_view_options or options.interpret_as == "light-field"):
        with wrap_decode_errors(path):
            check_exists(path)
            if path.is_dir() and (force_images or not directory.has_view_grid(path)):
                return _probe_image_directory(path, options)
        if path.is_file() and (force_images or images.is_image_path(path)):
            image = images.open_image(path)
            if force_images or not (image.is_animated or packed.detect_layout(path, image)):
                return replace(_create_info("picture", image, options), files=(path,))
        options.interpret_as = "light-field"  # `has_view_grid` has compared the views
    return _probe_light_field(paths, options)


def _convert_paths(value: InputPaths) -> list[Path]:
    if not isinstance(value, list | tuple):
        return [convert_path(value, "path")]
    if not value:
        raise InputError("path is an empty list; expected the files of a row of views")
    return [convert_path(item, f"path[{index}]") for index, item in enumerate(value)]


def _probe_light_field(paths: list[Path], options: ReadOptions) -> InputInfo:
    source = _open_light_field(paths, options)
    rows, columns = options.take or source.grid
    grid = (columns, rows) if options.transpose else (rows, columns)
    info = _create_info("light field", source, options, grid)
    return replace(info, count=source.scene_count, files=source.files, ignored=source.ignored)


def _probe_image_directory(path: Path, options: ReadOptions) -> InputInfo:
    files = [file for _, files in walk_directories(path) for file in files]
    image_paths = list(filter(images.is_image_path, files))
    if not image_paths:
        raise InputError(f"{path} holds no images")
    ignored = tuple(file for file in files if not images.is_image_path(file))
    info = None
    if options.interpret_as != "images":
        with suppress(InputError):
            info = _probe_light_field([path], options)
    info = info or _create_info("photos", _open_first_readable(image_paths), options)
    return replace(info, kind="photos", count=len(image_paths), ignored=ignored)


def _create_info(
    kind: ProbedKind, source: LazyLightField | LazyImage, options: ReadOptions, grid: Grid = (1, 1)
) -> InputInfo:
    height, width, channels = options.reduction.reduce_shape(source.shape)[-3:]
    dtype = source.dtype.newbyteorder("=")
    return InputInfo(kind, source.format, grid, height, width, channels, dtype)


def _open_first_readable(image_paths: list[Path]) -> LazyImage:
    for image_path in image_paths:
        with suppress(InputError):
            return images.open_image(image_path)
    return images.open_image(image_paths[0])


def _open_light_field(paths: list[Path], options: ReadOptions) -> LazyLightField:
    path, suffix = paths[0], paths[0].suffix.lower()
    with wrap_decode_errors(path):
        check_exists(path)
        if len(paths) > 1:
            source = file_list.open_light_field(paths, options)
        elif path.is_file() and images.is_image_path(path):
            source = packed.open_light_field(path, options)
        elif not (path.is_dir() or (path.is_file() and suffix in readers.LIGHT_FIELD_SUFFIXES)):
            suffixes = ", ".join((*readers.READER_MODULES, *images.READABLE_SUFFIXES))
            raise InputError(f"{path} is not a format that viewfill reads: a directory, {suffixes}")
        elif options.layout and not (options.layout == "mosaic" and suffix in (".h5", ".hdf5")):
            raise InputError(f"--layout is for views packed into one image, and {path} is not one")
        else:
            source = (directory if path.is_dir() else readers).open_light_field(path, options)
    if options.grid and options.grid not in (source.grid, source.metadata.quilt_grid):
        raise InputError(
            f"{path} holds {format_grid(source.grid)} views, not "
            f"{format_grid(options.grid)}; --take keeps the central ones"
        )
    check_pixel_format(path, source.shape, source.dtype)
    if options.scene is not None and not 1 <= options.scene <= source.scene_count:
        raise InputError(
            f"{path} has no scene {options.scene}; they are numbered from 1 to {source.scene_count}"
        )
    rows, columns = options.take or source.grid
    if not (1 <= rows <= source.grid[0] and 1 <= columns <= source.grid[1]):
        raise InputError(
            f"cannot take {rows}x{columns} of the {format_grid(source.grid)} views in {path}"
        )
    shape = options.reduction.reduce_shape((rows, columns, *source.shape[2:]))
    check_size(path, shape, source.dtype)
    check_size(path, source.shape[2:], source.dtype)
    return replace(source, files=source.files or (path,))
