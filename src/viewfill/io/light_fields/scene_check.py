"""Whether files that are named like views show one scene, from the thumbnails of a few."""

from contextlib import suppress
from enum import Enum, auto
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.grid import Grid
from viewfill.core.image import LazyImage
from viewfill.core.threads import map_threads
from viewfill.io.images import open_image
from viewfill.io.reduction import Reduction

MAX_DECODED_SIZE = 1024  # of a view that is read for its thumbnail
_MIN_IMAGE_SIZE = 24
_THUMBNAIL_SIZE = 256
_MAX_UNRELATED_SIMILARITY = 0.3
_MIN_RELATED_SIMILARITY = 0.4


class SceneMatch(Enum):
    SAME = auto()
    DIFFERENT = auto()
    AMBIGUOUS = auto()
    NO_EVIDENCE = auto()
    """The images are tiny, flat, pure noise or unreadable."""


def compare_views(paths: dict[Grid, Path]) -> SceneMatch:
    """Compare adjacent views in the middle of a grid, which may be incomplete.

    The middle is used because the outer views of a lenslet camera are black.
    """
    pairs_by_axis = [_select_pairs(paths, axis) for axis in (0, 1)]
    images = {}
    for path in {path for pairs in pairs_by_axis for pair in pairs for path in pair}:
        with suppress(InputError):
            if min((image := open_image(path)).shape[:2]) >= _MIN_IMAGE_SIZE:
                images[path] = image
    if len(images) < 2:
        return SceneMatch.NO_EVIDENCE
    from viewfill.core.matching import create_thumbnail, measure_similarity  # imports OpenCV

    def load_thumbnail(image: LazyImage) -> np.ndarray | None:
        with suppress(InputError):
            pixels = Reduction(max_size=MAX_DECODED_SIZE).reduce_image(image).load()
            return create_thumbnail(pixels, _THUMBNAIL_SIZE)
        return None

    thumbnails = dict(zip(images, map_threads(load_thumbnail, images.values()), strict=True))

    def measure_pair(pair: tuple[Path, Path]) -> float | None:
        first, second = map(thumbnails.get, pair)
        return None if first is None or second is None else measure_similarity(first, second)

    scores = [[s for s in map(measure_pair, pairs) if s is not None] for pairs in pairs_by_axis]
    similarity = min(map(fmean, filter(None, scores)), default=None)
    if similarity is None:
        return SceneMatch.NO_EVIDENCE
    if similarity < _MAX_UNRELATED_SIMILARITY:
        return SceneMatch.DIFFERENT
    return SceneMatch.SAME if similarity >= _MIN_RELATED_SIMILARITY else SceneMatch.AMBIGUOUS


def _select_pairs(paths: dict[Grid, Path], axis: int) -> list[tuple[Path, Path]]:
    """The two pairs of views, adjacent along `axis`, that are nearest to the middle of the grid."""
    indices = sorted(paths, key=lambda index: (index[1 - axis], index[axis]))
    pairs = [(a, b) for a, b in pairwise(indices) if a[1 - axis] == b[1 - axis]]
    row, column = (sorted(index[i] for index in indices)[len(indices) // 2] for i in (0, 1))
    pairs.sort(key=lambda pair: sum(abs(r - row) + abs(c - column) for r, c in pair))
    return [(paths[first], paths[second]) for first, second in pairs[:2]]
