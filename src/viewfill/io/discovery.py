"""Finding the light fields and images in a directory tree, for training and evaluation."""

from contextlib import suppress
from pathlib import Path

from viewfill.core.errors import InputError
from viewfill.core.listing import check_exists, get_path_sort_key, walk_directories
from viewfill.io.images import is_image_path, open_image
from viewfill.io.light_fields import packed, view_filenames
from viewfill.io.light_fields.directory import compare_named_views
from viewfill.io.light_fields.readers import READER_MODULES
from viewfill.io.light_fields.scene_check import SceneMatch


def find_light_fields(path: str | Path) -> list[Path]:
    """The light fields at or below `path` that need no read options, in natural order.

    Files are selected by name, so a corrupt one is not skipped but reported when it is read.
    """
    return _classify_inputs(Path(path))[0]


def find_images(path: str | Path) -> list[Path]:
    """The images at or below `path` that are not part of a light field, in natural order."""
    return _classify_inputs(Path(path))[1]


def is_packed_light_field(file: Path) -> bool:
    """Whether an image is a quilt or an ESLF by its name, or an ESLF by its header."""
    if packed.parse_layout_from_name(file):
        return True
    # A PNG of 256 KiB or less cannot be a full-size ESLF, so it is not opened.
    with suppress(InputError, OSError):
        if file.suffix.lower() == ".png" and file.stat().st_size > 2**18:
            return packed.detect_layout(file, open_image(file)) is not None
    return False


def _is_view_directory(files: list[Path]) -> bool:
    """Whether `files` follow a dataset's naming scheme, or have grid names and show one scene."""
    if view_filenames.match_known_scheme(files):
        return True
    views = view_filenames.parse_view_names(files)
    return bool(views) and compare_named_views(views) is not SceneMatch.DIFFERENT


def _classify_inputs(path: Path) -> tuple[list[Path], list[Path]]:
    check_exists(path)
    scenes: list[Path] = []
    images: list[Path] = []
    for directory, files in walk_directories(path) if path.is_dir() else [(path, [path])]:
        if scenes and directory.is_relative_to(scenes[-1]):  # depth maps or thumbnails
            continue
        if directory.is_dir() and _is_view_directory(files):
            scenes.append(directory)
            continue
        for file in files:
            if is_image_path(file):
                (scenes if is_packed_light_field(file) else images).append(file)
            elif file.suffix.lower() in READER_MODULES:
                scenes.append(file)
    return sorted(scenes, key=get_path_sort_key), sorted(images, key=get_path_sort_key)
