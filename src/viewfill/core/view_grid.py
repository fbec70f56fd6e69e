"""The grid of a sequence of views, inferred from their parallax."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.matching import create_thumbnail, find_correspondences
from viewfill.core.threads import map_threads

MAX_SAMPLE_COUNT = 16
_THUMBNAIL_SIZE = 320
_MIN_MATCH_COUNT = 64
_MIN_PARALLAX = 0.04  # RMS, in px of a thumbnail
_MIN_EIGENVALUE_RATIO = 2.5


def infer_grid_indices(
    view_count: int, load_view: Callable[[int], np.ndarray], *, allow_sorting: bool = False
) -> np.ndarray | None:
    """Arrange a sequence of views in raster or serpentine order, from a sample of them.

    Args:
        view_count: The length of the sequence.
        load_view: Returns the view at an index, [H, W, C].
        allow_sorting: Sort a short row by parallax if the sequence is not monotonic.

    Returns:
        [rows, columns] indices into the sequence, or None if there is no measurable parallax.

    Raises:
        InputError: The parallax fits no grid.
    """
    if view_count < 3:
        return np.arange(view_count)[None]
    sample = _sample_indices(view_count)
    thumbnails = map_threads(lambda i: create_thumbnail(load_view(i), _THUMBNAIL_SIZE), sample)
    if len({thumbnail.shape for thumbnail in thumbnails}) > 1:
        return None
    matched, displacements, points = _match_thumbnails(thumbnails)
    if len(matched) < min(view_count, 8):
        return None
    indices = np.array(sample)[matched]
    estimates = list(_estimate_positions(displacements, points))
    for positions, tolerance in estimates:
        if (grid_indices := _fit_grid(view_count, indices, positions, tolerance)) is not None:
            return grid_indices
        if (offsets := _project_onto_line(positions, tolerance)) is not None:
            if _is_monotonic(view_count, indices, offsets):
                return np.arange(view_count)[None]
            gaps = np.diff(np.sort(offsets))
            if allow_sorting and len(indices) == view_count and gaps.min() > 0.2 * gaps.mean():
                return indices[np.argsort(offsets)][None]
    if estimates:
        raise InputError(f"the parallax of the {view_count} views fits no grid in their order")
    return None


def _sample_indices(view_count: int) -> list[int]:
    """Indices spread over any grid: the golden ratio does not alias with a row length."""
    if view_count <= MAX_SAMPLE_COUNT:
        return list(range(view_count))
    fractions = np.arange(MAX_SAMPLE_COUNT) * (math.sqrt(5) - 1) / 2 + 0.5
    return sorted({int(fraction % 1 * view_count) for fraction in fractions})


def _match_thumbnails(thumbnails: Sequence[np.ndarray]) -> tuple[list[int], np.ndarray, np.ndarray]:
    """The views that match the middle one, their displacements [N, P, 2], and the points [P, 2]."""
    reference = thumbnails[len(thumbnails) // 2]
    matches = map_threads(lambda thumbnail: find_correspondences(reference, thumbnail), thumbnails)
    min_count = max(_MIN_MATCH_COUNT, 0.25 * matches[0].texture_mask.sum())
    matched = [index for index, match in enumerate(matches) if match.valid_mask.sum() >= min_count]
    mask = np.logical_and.reduce(
        [matches[0].texture_mask, *(matches[i].valid_mask for i in matched)]
    )
    if mask.sum() < _MIN_MATCH_COUNT:
        matched = []
    stride = max(1, int(mask.sum()) // 4000)
    displacements = np.array([matches[i].displacements[mask][::stride] for i in matched], float)
    return matched, displacements, matches[0].points[mask][::stride]


def _estimate_positions(
    displacements: np.ndarray, points: np.ndarray
) -> Iterator[tuple[np.ndarray, float]]:
    """Zero-mean viewpoints [N, 2], up to scale: displacement = viewpoint × disparity has rank 1.

    The first estimate discards affine motion, which misaligned lenses add. The second keeps it,
    since a planar scene has no other. An estimate that explains too little is omitted. Each
    comes with the relative residual that a grid fitted to it may have.
    """
    view_count = len(displacements)
    matrix = (displacements - displacements.mean(0)).transpose(0, 2, 1).reshape(2 * view_count, -1)
    basis = np.linalg.qr(np.column_stack([points - points.mean(0), np.ones(len(points))])).Q
    for motion, tolerance in ((matrix - matrix @ basis @ basis.T, 0.3), (matrix, 0.15)):
        variances, vectors = np.linalg.eigh(motion @ motion.T / motion.size)
        if variances[-1] > max(_MIN_PARALLAX**2, _MIN_EIGENVALUE_RATIO * variances[-2]):
            yield vectors[:, -1].reshape(view_count, 2), tolerance


def _fit_grid(
    view_count: int, indices: np.ndarray, positions: np.ndarray, tolerance: float
) -> np.ndarray | None:
    """The indices of the grid of two or more rows and columns that best fits `positions`."""
    best_residual, best_grid = tolerance, None
    for column_count in range(2, view_count // 2 + 1):
        if view_count % column_count:
            continue
        raster = np.arange(view_count).reshape(-1, column_count)
        serpentine = raster.copy()
        serpentine[1::2] = raster[1::2, ::-1]
        for grid in (raster, serpentine):  # each permutation is its own inverse
            coordinates = np.column_stack(np.divmod(grid.ravel()[indices], column_count))
            coordinates = coordinates - coordinates.mean(0)
            steps = np.linalg.lstsq(coordinates, positions)[0]
            lengths = np.linalg.norm(steps, axis=1)
            is_orthogonal = abs(steps[0] @ steps[1]) < 0.4 * lengths.prod()
            if not is_orthogonal or lengths.min() < 0.25 * lengths.max():
                continue
            errors = positions @ np.linalg.inv(steps) - coordinates
            residual = (errors.std(0) / coordinates.std(0)).max()
            if residual < best_residual:
                best_residual, best_grid = residual, grid
    return best_grid


def _project_onto_line(positions: np.ndarray, tolerance: float) -> np.ndarray | None:
    """Each position's offset along their common line, or None if they are not collinear."""
    _, spreads, axes = np.linalg.svd(positions, full_matrices=False)
    return positions @ axes[0] if spreads[1] < 0.7 * tolerance * spreads[0] else None


def _is_monotonic(view_count: int, indices: np.ndarray, offsets: np.ndarray) -> bool:
    """Whether `offsets` rise or fall with `indices`, up to the noise of a long, dense row."""
    steps = np.diff(offsets * np.sign(offsets @ indices))
    tolerance = 0.05 if view_count > MAX_SAMPLE_COUNT else 0.01
    return bool(steps.min() > -tolerance * np.ptp(offsets))
