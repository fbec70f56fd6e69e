"""The grid of an ESLF lenslet image: Lytro's software writes 14×14, LFToolbox an odd size."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.grid import Grid, convert_grid
from viewfill.core.pixels import compute_luma

DEFAULT_GRID = (14, 14)
_COMMON_SIZES = (9, 11, 13, 14, 15, 17)
_MAX_SIZE = 32
_MIN_EXPLAINED_VARIANCE = 0.4


def read_sidecar_grid(path: Path) -> tuple[Path, Grid] | None:
    """The LFToolbox sidecar of `path` and its `DecodeOptions.LFSize`, if there is a valid one."""
    for sidecar in (path.with_name(f"{path.name}.json"), path.with_suffix(".json")):
        with suppress(OSError, ValueError, LookupError, TypeError, InputError):
            size = json.loads(sidecar.read_bytes())["DecodeOptions"]["LFSize"]
            return sidecar, convert_grid(np.ravel(size)[:2], "LFSize")
    return None


def infer_lenslet_grid(path: Path, pixels: np.ndarray) -> Grid:
    """The square grid whose period shows in the gradients of `pixels`, [H, W, C].

    The step from the last view of one lenslet to the first of the next differs from the others.
    """
    height, width = pixels.shape[:2]
    sizes = [n for n in range(2, _MAX_SIZE + 1) if height % n == width % n == 0]
    scores = {}
    if testable_sizes := [size for size in sizes if 3 * size <= min(height, width)]:
        profiles = [_compute_gradient_profile(image) for image in (pixels, pixels.swapaxes(0, 1))]
        scores = {n: max(_measure_periodicity(p, n) for p in profiles) for n in testable_sizes}
    if (best_score := max(scores.values(), default=0)) >= _MIN_EXPLAINED_VARIANCE:
        # Multiples of the period score as high as the period itself.
        size = min(size for size, score in scores.items() if score >= 0.9 * best_score)
        return size, size
    common_sizes = [size for size in sizes if size in _COMMON_SIZES]
    is_lytro_name = path.stem.lower().endswith("_eslf")  # LFToolbox writes `.eslf`
    if common_sizes == [14] or (is_lytro_name and 14 in sizes and 15 not in sizes):
        return DEFAULT_GRID
    example = max(common_sizes or sizes, default=DEFAULT_GRID[0])
    raise InputError(
        f"cannot determine the grid of {path} from its {width}x{height} px, and it has no .json "
        f"sidecar with DecodeOptions.LFSize; add --in-grid, such as --in-grid {example}x{example}"
    )


def _compute_gradient_profile(pixels: np.ndarray) -> np.ndarray:
    """The mean absolute horizontal difference at each column, over a sample of the rows."""
    rows = np.random.default_rng(0).permutation(len(pixels))[:256]
    return np.abs(np.diff(compute_luma(pixels[rows]), axis=1)).mean(0)


def _measure_periodicity(profile: np.ndarray, period: int) -> float:
    """The fraction of the variance of `profile` that its phase explains (adjusted R²)."""
    cycles = profile[: len(profile) // period * period].reshape(-1, period)
    variance = cycles.var(ddof=1)
    return float(1 - cycles.var(0, ddof=1).mean() / variance) if variance > 1e-12 else 0.0
