"""The `blend` baseline: bilinear interpolation between views, without parallax."""

import numpy as np

from viewfill.core.pixels import from_float, to_float
from viewfill.core.progress import ProgressCallback
from viewfill.core.threads import map_threads
from viewfill.geometry.flow import ViewPosition, get_corner_weights
from viewfill.pipelines.densify.base import Densifier, Targets


class BlendDensifier(Densifier):
    requires_same_scene = requires_analysis = False

    def fill_cell(self, corners: np.ndarray, targets: Targets, progress: ProgressCallback) -> None:
        def fill_view(position: ViewPosition, view: np.ndarray) -> None:
            first, *others = (cell[c] * w for c, w in get_corner_weights(position).items())
            view[:] = from_float(sum(others, first), view.dtype, self.value_range)

        cell = to_float(corners)
        map_threads(lambda target: fill_view(*target), targets, self.options.threads, progress)
