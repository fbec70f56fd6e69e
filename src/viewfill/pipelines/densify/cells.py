"""The assignment of output views to the cells of adjacent input views."""

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from viewfill.core import grid as grids
from viewfill.core.grid import Grid
from viewfill.core.progress import ProgressCallback, scale_progress
from viewfill.geometry.flow import ViewPosition

if TYPE_CHECKING:
    from viewfill.pipelines.densify.base import Densifier


def fill_cells(
    densifier: Densifier,
    views: np.ndarray,
    result: np.ndarray,
    progress: ProgressCallback,
    copy_view: Callable[[Any, np.ndarray], object] = np.copyto,
) -> None:
    """Write every `result[row, column]` from `views`, [rows, columns, H, W, C].

    `copy_view(destination, source)` writes an output view that coincides with an input view.
    """
    inputs, outputs = map(densifier.analysis.to_canonical_order, (views, result))
    input_grid, output_grid = inputs.shape[:2], outputs.shape[:2]
    coinciding = grids.find_coinciding_views(input_grid, output_grid)
    rows, columns = map(grids.compute_view_positions, input_grid, output_grid, strict=True)
    cells: dict[Grid, list[tuple[ViewPosition, np.ndarray]]] = defaultdict(list)
    for row, column in np.ndindex(output_grid):
        if (row, column) in coinciding:
            copy_view(outputs[row, column], inputs[coinciding[row, column]])
            continue
        y, x = float(rows[row]), float(columns[column])
        top, left = max(0, min(int(y), input_grid[0] - 2)), max(0, min(int(x), input_grid[1] - 2))
        cells[top, left].append(((y - top, x - left), outputs[row, column]))
    for index, ((top, left), targets) in enumerate(cells.items()):
        cell_progress = scale_progress(progress, index, len(cells))
        cell_progress(0, 1)
        densifier.fill_cell(inputs[top : top + 2, left : left + 2], targets, cell_progress)
