"""Render the HTML report, which is self-contained and has no script."""

from pathlib import Path

import numpy as np

from viewfill.evaluation.metrics import MAX_PSNR
from viewfill.evaluation.report.chart import compute_chart_layout
from viewfill.evaluation.report.figures import MAX_ERROR, ComparisonFigure, render_colorbar
from viewfill.evaluation.results import Evaluation, SetResult
from viewfill.evaluation.score import METRIC_COLUMNS
from viewfill.visualization.templating import render_template


def render_page(evaluation: Evaluation, figures: dict[str, dict[str, ComparisonFigure]]) -> str:
    """Return the HTML document. `figures` is keyed by set and scene."""
    return render_template(
        Path(__file__).with_name("page.html"),
        evaluation=evaluation,
        set_means={f"{name} ({s.protocol})": s.means for name, s in evaluation.sets.items()},
        figures=figures,
        columns=METRIC_COLUMNS,
        max_psnr=MAX_PSNR,
        max_error=MAX_ERROR,
        colorbar=render_colorbar(),
        format_cells=lambda result: result.format_cells(),
        compute_chart_layout=compute_chart_layout,
        compute_mean_view_psnr=_compute_mean_view_psnr,
        compute_cell_opacities=_compute_cell_opacities,
    )


def _compute_mean_view_psnr(result: SetResult) -> dict[str, np.ndarray]:
    """Return [rows, columns] means by model; empty unless several light fields share one grid."""
    scenes = result.scenes.values()
    grids = {model: [scene[model].score.view_psnr for scene in scenes] for model in result.means}
    shapes = {grid.shape for per_scene in grids.values() for grid in per_scene if grid is not None}
    if len(shapes) > 1 or shapes == {(1, 1)} or len(scenes) == 1:
        return {}
    return {model: np.array(per_scene).mean(axis=0) for model, per_scene in grids.items()}


def _compute_cell_opacities(view_psnr: np.ndarray) -> np.ndarray:
    """Map [rows, columns] PSNR to background opacities in 0.08..0.63, and NaN to 0."""
    minimum, maximum = np.nanmin(view_psnr), np.nanmax(view_psnr)
    return np.nan_to_num(0.08 + 0.55 * (view_psnr - minimum) / max(maximum - minimum, 0.5))
