"""The interface of a densification method."""

from collections.abc import Sequence
from typing import ClassVar, Protocol

import numpy as np

from viewfill.core.grid import Grid
from viewfill.core.light_field import LightField
from viewfill.core.options import RuntimeOptions
from viewfill.core.progress import ProgressCallback
from viewfill.geometry.analysis import Analysis
from viewfill.geometry.flow import ViewPosition
from viewfill.models.registry import ModelInfo
from viewfill.pipelines.densify.cells import fill_cells

Targets = Sequence[tuple[ViewPosition, np.ndarray]]  # each with the [H, W, C] array to write


class Densifier(Protocol):
    """Synthesizes the views within one cell of adjacent input views."""

    min_grid_size: ClassVar[int] = 1  # input views along each axis
    requires_same_scene: ClassVar[bool] = True
    requires_analysis: ClassVar[bool] = True  # if so, cells arrive in canonical view order
    model: ModelInfo
    options: RuntimeOptions
    value_range: tuple[float, float]  # float outputs are clipped to it
    analysis: Analysis

    def __init__(
        self,
        model: ModelInfo,
        options: RuntimeOptions,
        value_range: tuple[float, float],
        analysis: Analysis,
    ) -> None:
        self.model, self.options = model, options
        self.value_range, self.analysis = value_range, analysis

    def check_input(self, light_field: LightField) -> None:
        """Warn or raise if `light_field` exceeds a limit of the method. Called once."""
        return

    def densify_views(
        self, source: LightField, grid: Grid, progress: ProgressCallback
    ) -> np.ndarray:
        """Return the views of `grid`, cell by cell. A user's model may return another grid."""
        result = np.empty((*grid, *source.views.shape[2:]), source.dtype)
        fill_cells(self, source.views, result, progress)
        return result

    def fill_cell(self, corners: np.ndarray, targets: Targets, progress: ProgressCallback) -> None:
        """Write `targets` from `corners`, [1 or 2, 1 or 2, H, W, C] of the same dtype."""
