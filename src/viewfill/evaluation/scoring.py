"""The public `score` function."""

import math
from os import PathLike
from pathlib import Path

from viewfill.core.errors import InputError
from viewfill.core.grid import Grid
from viewfill.core.scale import Scale
from viewfill.evaluation.alignment import score_pair
from viewfill.evaluation.pairs import score_files
from viewfill.evaluation.protocols import resolve_protocol
from viewfill.evaluation.score import Score, compute_mean_score
from viewfill.io.inputs import PixelSource, convert_input


def score(
    result: PixelSource,
    truth: PixelSource,
    *,
    protocol: str | None = None,
    given: Grid | None = None,
    scale: float | Scale | None = None,
    luma: str | None = None,
) -> Score:
    """Score any method's output under a named protocol.

    Args:
        result: An image, a batch of images or a light field, in any form that `upscale` takes.
            Pixels are uint8, uint16 or float; overshoot is clipped, and alpha is ignored. Two
            paths are scored as by the command. A batch or a directory gives the mean.
        truth: Likewise. Of a larger grid than the result's, the central views are used.
        protocol: By default `image` for an image, and for a light field `spatial` if there is a
            `scale` and `angular` if not. `lfasr`, `prexnet` and `basiclfsr` follow those papers.
        given: The grid that an `angular` result was densified from; those views are excluded. By
            default the evenly spaced views that equal the truth, and at least 2×2.
        scale: The factor, or (height, width) factors, that the result was upscaled by. Without
            it, `image` removes no border.
        luma: Which of `result`, `truth`, `both` or `none` stores the protocols' Y, not grayscale,
            in its one channel. Against a color truth, a one-channel result is always read as Y.
    """
    if isinstance(result, str | PathLike) and isinstance(truth, str | PathLike):
        _, scores = score_files(
            Path(result), Path(truth), protocol=protocol, given=given, scale=scale, luma=luma
        )
        return compute_mean_score(list(scores.values()))
    inputs = convert_input(result, "result"), convert_input(truth, "truth")
    prediction, ground_truth = (converted.light_field for converted in inputs)
    if any(converted.kind == "batch" for converted in inputs):
        if inputs[0].kind != inputs[1].kind or prediction.grid != ground_truth.grid:
            kinds = [f"{x.kind} of {math.prod(x.light_field.grid)}" for x in inputs]
            raise InputError(
                f"a batch is scored against a batch of equal length; result is one {kinds[0]} "
                f"and truth one {kinds[1]}"
            )
        if protocol not in (None, "image"):
            raise InputError(
                f"the {protocol} protocol needs views [rows, columns, H, W, C], not a batch"
            )
        protocol = "image"
    settings = resolve_protocol(protocol, prediction.grid, given, scale)
    return score_pair(prediction, ground_truth, settings, infer_grid=given is None, luma=luma)[1]
