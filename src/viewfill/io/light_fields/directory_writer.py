"""Writing a light field as a directory of `view_RR_CC.png`, without touching other files."""

import re
from pathlib import Path

import numpy as np

from viewfill.core.atomic import atomic_write_directory
from viewfill.core.errors import InputError
from viewfill.core.image import Image
from viewfill.core.light_field import LightField
from viewfill.core.listing import list_visible_entries
from viewfill.core.output_check import check_output
from viewfill.core.progress import ProgressCallback
from viewfill.core.threads import map_threads
from viewfill.io import images
from viewfill.io.light_fields.view_filenames import format_view_name
from viewfill.io.writing import OutputSpec

_PNG_BITS = 16
_VIEW_STEM_PATTERN = re.compile(r"view_(\d+)_(\d+)", re.IGNORECASE)
# A larger row or column number is viewfill's only if it continues a consecutive run.
_MAX_ISOLATED_NUMBER = 99
# A larger number is not read as a row or a column: `view_2024_05.jpg` is a date.
_MAX_READ_NUMBER = 999


def check_directory_output(light_field: LightField, output: OutputSpec) -> None:
    """Raise `InputError` if the directory holds the input or foreign views, or must be kept."""
    path, sources = output.path, set(light_field.metadata.sources)
    if len(view_files := list(filter(images.is_image_path, sources))) > 1:
        sources |= {file.parent for file in view_files}
    check_output(path, source=sources, overwrite=output.overwrite, entries=list_written_views(path))
    check_no_foreign_views(path)


def write_directory(
    light_field: LightField, output: OutputSpec, progress: ProgressCallback
) -> Path:
    """Write one PNG per view, replacing all views that viewfill wrote to the directory."""
    path = output.path
    with atomic_write_directory(
        path, overwrite=output.overwrite, list_stale=list_written_views
    ) as directory:

        def encode_view(index: tuple[int, ...]) -> None:
            pixels = images.convert_bit_depth(light_field.views[index], _PNG_BITS)
            image = Image(pixels, light_field.metadata)
            images.save_image(image, directory / format_view_name(*index))

        map_threads(encode_view, np.ndindex(light_field.grid), progress=progress)
    images.warn_about_rounding(path, light_field.views, _PNG_BITS)
    images.report_dropped_data(path, light_field.metadata)
    return path


def list_written_views(directory: Path) -> list[str]:
    """The names in `directory` that `write_directory` could have written."""
    numbered = _list_numbered_images(directory)
    limits = [_MAX_ISOLATED_NUMBER] * 2
    for axis in (0, 1):
        numbers_in_use = {numbers[axis] for numbers in numbered.values()}
        while limits[axis] + 1 in numbers_in_use:
            limits[axis] += 1
    return [
        name
        for name, (row, column) in numbered.items()
        if 1 <= row <= limits[0]
        and 1 <= column <= limits[1]
        and name == format_view_name(row - 1, column - 1)
    ]


def check_no_foreign_views(directory: Path) -> None:
    """Raise `InputError` if `directory` holds views that would remain and be read with new ones."""
    written = set(list_written_views(directory))
    for name, numbers in _list_numbered_images(directory).items():
        if name not in written and max(numbers) <= _MAX_READ_NUMBER:
            raise InputError(
                f"viewfill did not write {directory / name}, which would be read as one of the "
                "new views; move it or choose another output"
            )


def _list_numbered_images(directory: Path) -> dict[str, tuple[int, int]]:
    """The row and column numbers of each `view_R_C` image in `directory`, by file name."""
    return {
        path.name: (int(match[1]), int(match[2]))
        for path in (list_visible_entries(directory) if directory.is_dir() else [])
        if images.is_image_path(path) and (match := _VIEW_STEM_PATTERN.fullmatch(path.stem))
    }
