"""Align the views, size and encoding of a prediction and its ground truth, and score the pair."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.grid import format_grid
from viewfill.core.light_field import LightField
from viewfill.core.pixels import compute_luma
from viewfill.evaluation.inference import check_same_encoding, infer_input_grid
from viewfill.evaluation.protocols import Protocol, select_central_views
from viewfill.evaluation.score import (
    Score,
    check_sizes,
    compute_score,
    convert_luma_to_grayscale,
    is_luma_of,
)

_LUMA_ROLES = {"result": {"result"}, "truth": {"truth"}, "both": {"result", "truth"}, "none": set()}


def score_pair(
    prediction: LightField,
    ground_truth: LightField,
    protocol: Protocol,
    *,
    infer_grid: bool,
    luma: str | None,
    decoded_from_luma: Collection[str] = (),
) -> tuple[Protocol, Score]:
    """Return the protocol as it was applied, and the score.

    Args:
        infer_grid: Infer `protocol.input_grid` from the pixels.
        luma: As in `score`.
        decoded_from_luma: The roles, `result` or `truth`, whose file stores Y that its reader has
            already converted to grayscale.
    """
    if luma is not None and (not isinstance(luma, str) or luma not in _LUMA_ROLES):
        raise InputError(f"`luma` must be result, truth, both or none, not '{luma}'")
    luma_roles = _LUMA_ROLES[luma or "none"] | set(decoded_from_luma)
    if is_luma_of(prediction, ground_truth):
        luma_roles.add("result")
    inputs = {"result": prediction, "truth": ground_truth}
    encodings = {
        role: "color" if x.channels > 2 else "Y" if role in luma_roles else "grayscale"
        for role, x in inputs.items()
    }
    prediction, ground_truth = (
        convert_luma_to_grayscale(x) if role in luma_roles and role not in decoded_from_luma else x
        for role, x in inputs.items()
    )
    ground_truth = protocol.crop(_select_matching_views(prediction, ground_truth))
    prediction = protocol.crop(prediction)
    check_sizes(prediction, ground_truth, protocol)
    is_assumed = luma is None and "color" not in encodings.values()
    is_gray_pair = is_assumed or (luma is None and prediction.channels == 1)
    if is_gray_pair and "grayscale" in encodings.values():
        check_same_encoding(prediction, ground_truth)
    if infer_grid and protocol.kind == "angular":
        protocol = replace(protocol, input_grid=infer_input_grid(prediction, ground_truth))
    score = compute_score(prediction, ground_truth, protocol)
    if set(encodings.values()) != {"color"}:
        score = replace(score, read_as="result as {result}, truth as {truth}".format(**encodings))
    if is_assumed and set(encodings.values()) == {"grayscale"}:
        score = replace(score, psnr_if_luma=score.psnr_rgb)  # the PSNR of the stored values
    return protocol, score


def _select_matching_views(prediction: LightField, ground_truth: LightField) -> LightField:
    """Return the central views of `ground_truth`; raise if `prediction` clearly matches others."""
    central = select_central_views(ground_truth, prediction.grid)
    result_grid, truth_grid = format_grid(prediction.grid), format_grid(ground_truth.grid)
    if central.grid != prediction.grid:
        raise InputError(
            f"the result has {result_grid} views and the truth only {truth_grid}; "
            "pass the result first, then a truth with all of its views"
        )
    if central.grid == ground_truth.grid:
        return ground_truth
    height, width = min(prediction.height, central.height), min(prediction.width, central.width)
    sample = np.s_[..., : height : 1 + height // 128, : width : 1 + width // 128, :]
    first_view = compute_luma(prediction.views[0, 0][sample])
    errors = np.square(compute_luma(ground_truth.views[sample]) - first_view).mean(axis=(2, 3))
    central_error = np.square(compute_luma(central.views[0, 0][sample]) - first_view).mean()
    if central_error > 2 * errors.min() + 1e-9:
        row, column = np.unravel_index(errors.argmin(), errors.shape)
        raise InputError(
            f"the result starts at row {row + 1}, column {column + 1} of the truth's "
            f"{truth_grid} views, so it is not their central {result_grid}; "
            "pass a truth that has only the result's views, in the same order"
        )
    return central
