"""The interface of an upscaling method."""

from typing import Protocol

import numpy as np

from viewfill.core.options import RuntimeOptions
from viewfill.core.progress import ProgressCallback, ignore_progress
from viewfill.core.scale import Scale, compute_scaled_size
from viewfill.core.threads import get_worker_count, map_threads


def allocate_views(views: np.ndarray, scale: Scale) -> np.ndarray:
    """An uninitialized array for [rows, columns, H, W, C] `views` at `scale`."""
    size = compute_scaled_size(views.shape[2:4], scale)
    return np.empty((*views.shape[:2], *size, views.shape[4]), views.dtype)


class Upscaler(Protocol):
    """Constructed from a `ModelInfo` and the `RuntimeOptions`. Results keep the input's dtype."""

    options: RuntimeOptions

    def upscale_image(
        self, pixels: np.ndarray, scale: Scale, progress: ProgressCallback, streams: int = 1
    ) -> np.ndarray:
        """Upscale [H, W, C]. `streams` calls share the cores and the memory."""

    def upscale_views(
        self, views: np.ndarray, scale: Scale, progress: ProgressCallback
    ) -> np.ndarray:
        """Upscale a light field [rows, columns, H, W, C]; by default each view separately."""
        result, indices = allocate_views(views, scale), list(np.ndindex(views.shape[:2]))
        streams = min(get_worker_count(self.options.threads), len(indices))

        def upscale_view(index: tuple[int, ...]) -> None:
            result[index] = self.upscale_image(views[index], scale, ignore_progress, streams)

        map_threads(upscale_view, indices, streams, progress)
        return result
