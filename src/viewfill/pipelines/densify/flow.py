"""The `flow` baseline: the corners, warped by optical flow and blended."""

import numpy as np

from viewfill.core.pixels import from_float, to_float
from viewfill.core.progress import ProgressCallback
from viewfill.core.threads import map_threads
from viewfill.geometry.flow import ViewPosition, estimate_view_flows, render_flow_view
from viewfill.pipelines.densify.base import Densifier, Targets


class FlowDensifier(Densifier):
    requires_analysis = False

    def fill_cell(self, corners: np.ndarray, targets: Targets, progress: ProgressCallback) -> None:
        def fill_view(position: ViewPosition, view: np.ndarray) -> None:
            pixels = render_flow_view(cell, flows, position)
            view[:] = from_float(pixels, view.dtype, self.value_range)

        cell, threads = to_float(corners), self.options.threads
        flows = estimate_view_flows(cell, fine=True, threads=threads, memory=self.options.memory)
        map_threads(lambda target: fill_view(*target), targets, threads, progress)
