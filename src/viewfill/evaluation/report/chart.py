"""Layout of the plot of PSNR against time, after Figure 5 of the Prex-Net paper."""

import math
from typing import Any

from viewfill.evaluation.results import EvaluationResult

_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 500, 16, 232  # the plot area, in the units of chart.svg
_LABEL_HEIGHT = 16
_MIN_SECONDS = 1e-4  # a logarithmic axis has no zero


def compute_chart_layout(means: dict[str, EvaluationResult]) -> dict[str, Any]:
    """Return the coordinates that chart.svg draws: x is log10 of the seconds, and y is the PSNR."""
    log_times = [math.log10(max(mean.seconds, _MIN_SECONDS)) for mean in means.values()]
    psnrs = [mean.score.psnr for mean in means.values()]
    x_ticks = range(math.floor(min(log_times)), math.floor(max(log_times)) + 2)
    step = next(s for s in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50) if max(psnrs) - min(psnrs) < 5 * s)
    first, last = math.floor(min(psnrs) / step - 0.2), math.ceil(max(psnrs) / step + 0.2)

    def scale_x(log_time: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (log_time - x_ticks[0]) / (len(x_ticks) - 1), 1)

    def scale_y(psnr: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (psnr / step - first) / (last - first), 1)

    points: list[dict[str, Any]] = []
    for y, x, model in sorted(
        zip(map(scale_y, psnrs), map(scale_x, log_times), means, strict=True)
    ):
        # From the top down, each label goes below those of its horizontal neighbors.
        below_neighbors = (p["label_y"] + _LABEL_HEIGHT for p in points if abs(p["x"] - x) < 90)
        points.append({"model": model, "x": x, "y": y, "label_y": max([y + 4, *below_neighbors])})
    return {
        "area": (_LEFT, _RIGHT, _TOP, _BOTTOM),
        "x_ticks": {scale_x(power): f"{10.0**power:g}" for power in x_ticks},
        "y_ticks": {scale_y(step * i): f"{step * i:g}" for i in range(first, last + 1)},
        "points": points,
    }
