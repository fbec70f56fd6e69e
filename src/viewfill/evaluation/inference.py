"""Infer from the pixels the settings that the caller of `score` did not specify."""

from itertools import product

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.grid import Grid, format_grid
from viewfill.core.light_field import LightField
from viewfill.core.pixels import LUMA_OFFSET, LUMA_RANGE, compute_luma, to_float
from viewfill.evaluation.metrics import MAX_PSNR, compute_psnr
from viewfill.evaluation.protocols import DEFAULT_INPUT_GRID, Protocol

_SAMPLE_SIZE = 128  # px; a larger view is subsampled to about this size
_INPUT_VIEW_MARGIN_DB = 3
_LUMA_MARGIN_DB = 6


def infer_input_grid(prediction: LightField, ground_truth: LightField) -> Grid:
    """Return the grid that an `angular` prediction was densified from.

    That is the densest evenly spaced subgrid whose views equal the ground truth, else 2×2.

    Raises:
        InputError: If a denser subgrid is distinctly closer to the ground truth than all other
            views, as when a method re-encodes its input views.
    """
    view_psnr = np.empty(prediction.grid)
    for index in np.ndindex(prediction.grid):
        view_psnr[index] = compute_psnr(
            *(compute_luma(_sample_view(x, index)) for x in (prediction, ground_truth))
        )
    if view_psnr.min() == MAX_PSNR:
        return DEFAULT_INPUT_GRID
    row_counts, column_counts = (
        [n for n in range(2, count + 1) if (count - 1) % (n - 1) == 0] or [1]
        for count in prediction.grid
    )
    subgrids = sorted(product(row_counts, column_counts), key=lambda grid: grid[0] * grid[1])
    is_reencoded = view_psnr[[0, 0, -1, -1], [0, -1, 0, -1]].min() < MAX_PSNR
    for subgrid in reversed(subgrids[1:-1]):  # neither the corners nor the whole grid
        is_new = Protocol("angular", subgrid).get_scored_mask(prediction.grid)
        lowest_psnr = view_psnr[~is_new].min()
        if lowest_psnr == MAX_PSNR:
            return subgrid
        if is_reencoded and lowest_psnr > view_psnr[is_new].max() + _INPUT_VIEW_MARGIN_DB:
            raise InputError(
                f"{format_grid(subgrid)} of the result's views are much closer to the truth than "
                f"the others; pass `given` {format_grid(subgrid)} if they were the input, or else "
                f"`given` {format_grid(subgrids[0])}"
            )
    return DEFAULT_INPUT_GRID


def check_same_encoding(prediction: LightField, ground_truth: LightField) -> None:
    """Raise if one of two one-channel inputs is studio-range Y and the other is grayscale."""
    index = prediction.grid[0] // 2, prediction.grid[1] // 2
    view, target = (to_float(_sample_view(x, index)[..., 0]) for x in (prediction, ground_truth))
    psnr_by_role = {
        "result": compute_psnr((view - LUMA_OFFSET) / LUMA_RANGE, target),
        "truth": compute_psnr(view, (target - LUMA_OFFSET) / LUMA_RANGE),
    }
    for role, converted_psnr in psnr_by_role.items():
        if converted_psnr > compute_psnr(view, target) + _LUMA_MARGIN_DB:
            raise InputError(
                f"the {role} appears to be Y (16..235) and the other input grayscale; "
                f"pass `luma` {role}, or `luma` none to compare them as they are"
            )


def _sample_view(light_field: LightField, index: tuple[int, ...]) -> np.ndarray:
    """Return a regular subsample of one view, without the border of `angular`."""
    view = light_field.views[index]
    if (interior := Protocol("angular").remove_border(view)).size:
        view = interior
    return view[:: 1 + view.shape[0] // _SAMPLE_SIZE, :: 1 + view.shape[1] // _SAMPLE_SIZE]
