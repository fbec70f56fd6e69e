"""Reading a directory with one image file per view."""

from dataclasses import replace
from itertools import filterfalse
from pathlib import Path
from typing import Literal

from viewfill.core.atomic import check_directory_complete
from viewfill.core.errors import InputError
from viewfill.core.grid import format_grid
from viewfill.core.listing import list_visible_entries
from viewfill.io.images import is_image_path, open_image
from viewfill.io.light_fields import view_filenames
from viewfill.io.light_fields.image_grid import open_image_grid
from viewfill.io.light_fields.lazy import LazyLightField, ReadOptions
from viewfill.io.light_fields.name_series import exclude_previews
from viewfill.io.light_fields.scene_check import SceneMatch, compare_views
from viewfill.io.light_fields.sequence import arrange_sequence, infer_sequence_grid


def has_view_grid(directory: Path) -> bool:
    """Whether the names of its images give a grid, and their pixels do not contradict it."""
    check_directory_complete(directory)
    views = view_filenames.parse_view_names(list_visible_entries(directory))
    scene_match = compare_named_views(views) if views else SceneMatch.DIFFERENT
    if scene_match is SceneMatch.AMBIGUOUS:
        raise InputError(
            f"the images in {directory} are named like views but are barely similar; "
            "add --as images or --as light-field (upscale), or --in-grid ROWSxCOLUMNS"
        )
    return scene_match is not SceneMatch.DIFFERENT


def compare_named_views(views: list[view_filenames.IndexedViewFile]) -> SceneMatch:
    return compare_views({view.index: view.path for view in views})


def open_light_field(path: Path, options: ReadOptions) -> LazyLightField:
    check_directory_complete(path)
    entries = list_visible_entries(path)
    rows, order_origin = _arrange_files(path, entries, options)
    files, grid = tuple(file for row in rows for file in row), (len(rows), len(rows[0]))
    images = [(str(file), open_image(file)) for file in files]
    source = open_image_grid(f"folder of {images[0][1].format}", images, grid, options.trim)
    ignored = tuple(filterfalse(set(files).__contains__, entries))
    warnings = []
    if order_origin == "sequence" and not options.grid:
        warnings.append(f"{path} is read as {format_grid(grid)} views; --in-grid overrides that")
    if unused := [entry.name for entry in ignored if is_image_path(entry)]:
        examples = ", ".join(unused[:3]) + ", ..." * (len(unused) > 3)
        warnings.append(f"{path}: ignored {len(unused)} image(s) that are not views: {examples}")
    metadata = replace(source.metadata, view_order_is_explicit=order_origin == "words")
    return replace(
        source, metadata=metadata, files=files, ignored=ignored, warnings=tuple(warnings)
    )


def _arrange_files(
    directory: Path, entries: list[Path], options: ReadOptions
) -> tuple[list[list[Path]], Literal["indices", "words", "sequence"]]:
    """The rows of view files, and which part of their names gave the order."""
    images = exclude_previews([entry for entry in entries if is_image_path(entry)])
    if not images:
        raise InputError(f"{directory} holds no views")
    check_scene = not (options.grid or options.interpret_as == "light-field")
    if views := view_filenames.match_known_scheme(entries):
        return view_filenames.arrange_views(directory, views, options.grid), "indices"
    indexed_views = view_filenames.parse_view_names(entries)
    if views := indexed_views or view_filenames.match_position_words(images):
        if check_scene and compare_named_views(views) is SceneMatch.DIFFERENT:
            grid = view_filenames.compute_grid(views)
            raise InputError(
                f"the images in {directory} do not show one scene; "
                f"if they do, add --in-grid {format_grid(grid)}"
            )
        rows = view_filenames.arrange_views(directory, views, options.grid)
        return rows, "indices" if indexed_views else "words"
    if options.grid:
        return arrange_sequence(directory, images, options.grid), "sequence"
    return infer_sequence_grid(directory, images, check_scene), "sequence"
