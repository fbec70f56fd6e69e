"""List the scenes and images under a path from their headers, and read them one at a time."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from viewfill import io
from viewfill.core.errors import InputError
from viewfill.core.grid import Grid
from viewfill.core.light_field import LightField
from viewfill.core.limits import log_warning
from viewfill.core.listing import walk_directories
from viewfill.evaluation.selection import find_derived_images, find_previews
from viewfill.io.image_detection import looks_like_image
from viewfill.io.reduction import Reduction

# Benchmarks store downsampled copies in directories like LR_x2, LRbicx4, DIV2K_LR_bicubic and X2.
_LOW_RESOLUTION_DIRECTORY = re.compile(r"(.*[-_])?(lr|lq)([-_].*|bic.*|x?\d)?|x\d", re.IGNORECASE)
_TARGET_DIRECTORY = re.compile(r"hr|gt", re.IGNORECASE)
_MIN_VIEW_COUNT = 3  # two input views and one to score
_LUMA_FORMAT = re.compile(r"HDF5 \((?!LF\)).*")  # every dataset but LF is YCbCr or Y


@dataclass(frozen=True)
class Scene:
    """A light field, or an image as a 1×1 grid, that has not been read yet.

    Attributes:
        name: The path relative to the searched directory, without the suffix.
        path: The file or directory.
        grid: (rows, columns) of its views.
        read_options: Keywords of `read`; None for an image.
        stores_luma: Whether the file stores Y, which `read` converts to grayscale.
        reduction: The `crop` and `max_size` of an image.
    """

    name: str
    path: Path
    grid: Grid = (1, 1)
    read_options: Mapping[str, Any] | None = None
    stores_luma: bool = False
    reduction: Reduction = field(default_factory=Reduction)

    @property
    def basename(self) -> str:
        """The last component of `name`, which does not depend on the searched directory."""
        return self.name.rpartition("/")[2]

    @property
    def label(self) -> str:
        """The scene's name in error messages."""
        return str(self.path)

    @property
    def is_image(self) -> bool:
        return self.read_options is None

    @property
    def source_paths(self) -> tuple[Path, ...]:
        return (self.path,)

    @property
    def dataset_path(self) -> Path:
        """The parent directory, or the file itself if it contains several scenes."""
        path = self.path.absolute()
        if self.read_options and self.read_options["scene"]:
            return path
        return path.parent.parent if _TARGET_DIRECTORY.fullmatch(path.parent.name) else path.parent

    def read(self, max_grid: Grid | None = None) -> LightField:
        """Read the views. Those outside the central `max_grid` may be omitted."""
        if self.read_options is None:
            return LightField(io.read_image(self.path, **vars(self.reduction)).pixels[None, None])
        options = dict(self.read_options)
        if max_grid and not any(map(options.get, ("take", "flip", "transpose"))):
            options["take"] = tuple(map(min, max_grid, self.grid, strict=True))
        return io.read(self.path, **options)


def find_scenes(
    root: Path,
    read_options: Mapping[str, Any],
    light_fields_only: bool,
    *,
    allow_images: bool = True,
    is_ground_truth: bool = True,
) -> list[Scene]:
    """List the scenes under `root`, except previews and downsampled copies.

    Args:
        root: A scene, an image, or a directory tree with either.
        read_options: Keywords of `read`. `grid` and `layout` apply to the files that need them.
        light_fields_only: Read a directory of images as views. `grid` or `layout` implies this.
        allow_images: With `light_fields_only`, skip other images with a warning instead of raising.
        is_ground_truth: Also skip model inputs and results stored next to their ground truth.
    """
    light_fields, images = (
        [path for path in paths if not _is_in_low_resolution_directory(path, root)]
        for paths in (io.find_light_fields(root), io.find_images(root))
    )
    unsupported = _list_unsupported_images(root, light_fields)
    skipped = find_previews(images, light_fields) | find_previews(unsupported, light_fields)
    images = [image for image in images if image not in skipped]
    scenes = []
    for path in light_fields:
        needs_grid = path.suffix.lower() in (".h5", ".hdf5")
        options = read_options if needs_grid else {**read_options, "grid": None, "layout": None}
        scenes += _probe_scenes(path, root, options)
    if light_fields_only or read_options.get("grid") or read_options.get("layout"):
        sources, ungrouped = _group_views(root, images, light_fields, read_options)
        if ungrouped and not allow_images:
            raise InputError(
                f"{root} contains both light fields and images, such as {ungrouped[0]}; score "
                "them separately, or pass `protocol` angular or spatial for the light fields alone"
            )
        skipped.update(ungrouped, unsupported)
        scenes += [scene for path in sources for scene in _probe_scenes(path, root, read_options)]
    else:
        skipped |= find_derived_images(images + unsupported) if is_ground_truth else set()
        if unreadable := [image for image in unsupported if image not in skipped]:
            raise InputError(
                f"cannot score {unreadable[0]}: its format is not supported; convert it to PNG or "
                "TIFF, or move it out of the set"
            )
        reduction = Reduction(read_options.get("crop"), read_options.get("max_size"))
        scenes += [
            Scene(_get_scene_name(path, root), path, reduction=reduction)
            for path in images
            if path not in skipped
        ]
    if not scenes:
        raise InputError(f"{root} contains no light fields or images, except downsampled copies")
    if skipped:
        log_warning(f"{root}: not scoring {len(skipped)} of its images, such as {min(skipped)}")
    return scenes


def _is_in_low_resolution_directory(path: Path, root: Path) -> bool:
    return any(map(_LOW_RESOLUTION_DIRECTORY.fullmatch, _get_relative_path(path, root).parts[:-1]))


def _list_unsupported_images(root: Path, light_fields: list[Path]) -> list[Path]:
    """List images with no reader, outside `light_fields`. An unlistable directory is an error."""

    def raise_listing_error(directory: Path, error: OSError) -> None:
        raise InputError(f"cannot read {directory}: {error.strerror}") from error

    scene_paths = set(light_fields)
    listings = walk_directories(root, on_error=raise_listing_error) if root.is_dir() else []
    return [
        file
        for _, files in listings
        for file in files
        if not io.images.is_image_path(file)
        and scene_paths.isdisjoint([file, *file.parents])
        and not _is_in_low_resolution_directory(file, root)
        and looks_like_image(file)
    ]


def _group_views(
    root: Path, images: list[Path], light_fields: list[Path], read_options: Mapping[str, Any]
) -> tuple[list[Path], list[Path]]:
    """Return the files or directories in which `images` form light fields, and the other images."""
    if read_options.get("layout") or root.is_file():
        return images, []
    image_counts = Counter(image.parent for image in images)
    directories = [
        directory
        for directory, count in image_counts.items()
        if (count >= _MIN_VIEW_COUNT or not light_fields)
        and not any(light_field.is_relative_to(directory) for light_field in light_fields)
    ]
    return directories, [image for image in images if image.parent not in directories]


@contextmanager
def add_error_context(context: str) -> Iterator[None]:
    """Prefix the message of an `InputError` with `context`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{context}: {error}") from error


def _probe_scenes(path: Path, root: Path, read_options: Mapping[str, Any]) -> list[Scene]:
    """List the scenes of one light field file or directory, from its headers."""
    name, info = _get_scene_name(path, root), io.probe_input(path, **read_options)
    if info.kind != "light field" and info.grid == (1, 1):
        raise InputError(
            f"{path} is not a light field, or does not specify its grid; pass --in-grid (and "
            "--layout for views in one image), or --scale to treat it as images"
        )
    stores_luma = info.channels == 1 and bool(_LUMA_FORMAT.fullmatch(info.format))
    if info.kind != "light field" or info.count == 1:
        return [Scene(name, path, info.grid, {**read_options, "scene": None}, stores_luma)]
    numbers = [read_options["scene"]] if read_options.get("scene") else range(1, info.count + 1)
    return [
        Scene(f"{name}#{number}", path, info.grid, {**read_options, "scene": number}, stores_luma)
        for number in numbers
    ]


def _get_relative_path(path: Path, root: Path) -> Path:
    return Path(path.resolve().name) if path == root else path.relative_to(root)


def _get_scene_name(path: Path, root: Path) -> str:
    relative = _get_relative_path(path, root)
    parents = [part for part in relative.parts[:-1] if not _TARGET_DIRECTORY.fullmatch(part)]
    return "/".join([*parents, relative.name if path.is_dir() else relative.stem])
