"""The grid of a directory whose file names give only an order."""

import math
from contextlib import suppress
from itertools import batched
from pathlib import Path

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.grid import Grid, format_grid
from viewfill.io.images import open_image
from viewfill.io.light_fields.image_grid import find_common_size, get_central_box
from viewfill.io.light_fields.name_series import NameSeries, group_series
from viewfill.io.light_fields.scene_check import MAX_DECODED_SIZE, SceneMatch, compare_views
from viewfill.io.reduction import Reduction


def arrange_sequence(directory: Path, images: list[Path], grid: Grid) -> list[list[Path]]:
    """The rows of `grid`, filled in the order of the names.

    A short row whose names are not numbered is sorted by parallax.
    """
    series = _get_longest_series(images)
    view_count = math.prod(grid)
    if len(series.paths) == view_count:
        return list(map(list, batched(series.sort_paths(), grid[1], strict=True)))
    if len(images) == view_count:
        indices = np.arange(view_count)
        if 1 in grid and len(series.paths) < 3 <= view_count:
            with suppress(InputError):
                inferred = _infer_indices(images, allow_sorting=True)
                indices = inferred if inferred is not None and len(inferred) == 1 else indices
        return [[images[index] for index in row] for row in indices.reshape(grid)]
    if len(series.paths) < view_count and (missing := series.find_missing_name()):
        raise InputError(f"{directory} is missing the view {missing}")
    raise InputError(
        f"{directory} holds {len(images)} images, {images[0].name} to {images[-1].name}, "
        f"but a {format_grid(grid)} grid has {view_count} views"
    )


def infer_sequence_grid(directory: Path, images: list[Path], check_scene: bool) -> list[list[Path]]:
    """The rows that the parallax supports.

    Without measurable parallax, a complete series is a square, or one row of two or three.
    """
    series = _get_longest_series(images)
    is_numbered = len(series.paths) > 1 and 2 * len(series.paths) > len(images)
    paths = series.sort_paths() if is_numbered else images
    missing = series.find_missing_name()
    view_count, size = len(paths), math.isqrt(len(paths))
    row_count = max(n for n in range(1, size + 1) if view_count % n == 0)
    advice = f"set the grid with --in-grid, such as --in-grid {row_count}x{view_count // row_count}"

    scene_match = compare_views({(0, index): path for index, path in enumerate(paths)})
    if check_scene and scene_match is SceneMatch.DIFFERENT:
        raise InputError(f"the images in {directory} do not show one scene; if they do, {advice}")
    indices = None
    if scene_match is not SceneMatch.NO_EVIDENCE:
        try:
            indices = _infer_indices(paths, allow_sorting=not is_numbered)
        except InputError as error:
            if not missing:
                raise InputError(f"{directory}: {error}; {advice}") from None
    # A gap in the numbers is harmless only if the views still fill a grid of several rows.
    if missing and (indices is None or len(indices) == 1):
        raise InputError(f"{directory} is missing the view {missing}; if it is complete, {advice}")
    if indices is None and is_numbered and (size * size == view_count or view_count < 4):
        indices = np.arange(view_count).reshape(row_count, -1)
    if indices is None:
        raise InputError(
            f"neither the names nor the parallax of the {view_count} images in {directory} "
            f"give a grid; {advice}"
        )
    return [[paths[index] for index in row] for row in indices]


def _get_longest_series(images: list[Path]) -> NameSeries:
    return max(group_series(images), key=lambda series: len(series.paths))


def _infer_indices(paths: list[Path], *, allow_sorting: bool) -> np.ndarray | None:
    from viewfill.core.view_grid import infer_grid_indices  # imports OpenCV

    images = list(map(open_image, paths))
    common_size = find_common_size([image.shape for image in images])

    def load_view(index: int) -> np.ndarray:
        box = common_size and get_central_box(common_size, images[index].shape)
        return Reduction(box, MAX_DECODED_SIZE).reduce_image(images[index]).load()

    return infer_grid_indices(len(paths), load_view, allow_sorting=allow_sorting)
