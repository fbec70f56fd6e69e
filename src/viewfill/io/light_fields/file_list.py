"""Several image files as one row of views."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from viewfill.core.errors import InputError
from viewfill.core.grid import format_grid
from viewfill.core.listing import check_exists
from viewfill.io.images import is_image_path, open_image
from viewfill.io.light_fields import view_filenames
from viewfill.io.light_fields.image_grid import find_common_size, open_image_grid
from viewfill.io.light_fields.lazy import LazyLightField, ReadOptions
from viewfill.io.light_fields.readers import LIGHT_FIELD_SUFFIXES


def open_light_field(paths: list[Path], options: ReadOptions) -> LazyLightField:
    """`paths` in their order, as one row or as the rows of `options.grid`."""
    if options.layout:
        raise InputError(f"--layout is for views packed into one image, not {len(paths)} files")
    for path in paths:
        check_exists(path)
        if path.is_dir() or path.suffix.lower() in LIGHT_FIELD_SUFFIXES:
            raise InputError(f"each of several inputs must be one image, and {path} is not")
    grid = options.grid or (1, len(paths))
    if grid[0] * grid[1] != len(paths):
        raise InputError(f"{len(paths)} files do not fill a {format_grid(grid)} grid")
    named_views = sorted(view_filenames.match_position_words(paths), key=lambda view: view.index)
    named_order = [view.path for view in named_views]
    # A shell expands a wildcard to center, left, right.
    is_alphabetical = paths == sorted(paths, key=lambda path: str(path).lower())
    if len(named_order) == len(paths) > 2 and is_alphabetical:
        paths = named_order
    images = [(str(path), open_image(path)) for path in paths]
    source = open_image_grid(
        f"{len(paths)} {images[0][1].format} files", images, grid, options.trim
    )
    metadata = replace(source.metadata, view_order_is_explicit=paths == named_order)
    warnings = () if options.grid else _list_grid_warnings(paths)
    return replace(source, metadata=metadata, files=tuple(paths), warnings=warnings)


def _list_grid_warnings(paths: list[Path]) -> tuple[str, ...]:
    views = view_filenames.parse_view_names(paths) or view_filenames.match_position_words(paths)
    grid = view_filenames.compute_grid(views) if views else (1, 1)
    if min(grid) == 1 or grid[0] * grid[1] != len(paths):
        return ()
    return (f"the files are read as one row; their names suggest --in-grid {format_grid(grid)}",)


def check_output_is_not_view(paths: Sequence[Path], output: Path, *, is_one_view: bool) -> None:
    """Raise `InputError` if `output` is a further view, as when the real output was omitted.

    That is an existing still image with a name or a size like that of the last of `paths`.
    The size is no evidence if the result has the size of one view, `is_one_view`.
    """
    if not (is_image_path(output) and output.is_file()) or output in paths:
        return
    has_view_size = False
    with suppress(InputError):
        view, image = open_image(paths[-1]), open_image(output)
        if image.is_animated:
            return
        has_view_size = find_common_size([view.shape, image.shape]) is not None
    has_view_name = re.sub(r"\d+", "0", output.name) == re.sub(r"\d+", "0", paths[-1].name) or any(
        view.path == output for view in view_filenames.match_position_words([*paths, output])
    )
    if has_view_name or (has_view_size and not is_one_view):
        raise InputError(
            f"{output} looks like another view, so it is not replaced; "
            "add the output as the last argument, such as out.gif, or remove that file"
        )
