"""Upscaling each view of a light field with guidance from its neighbors."""

from functools import partial

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.grid import Grid
from viewfill.core.light_field import LightField
from viewfill.core.pixels import get_value_range
from viewfill.core.progress import ProgressCallback, ignore_progress, scale_progress
from viewfill.core.region import Region
from viewfill.core.scale import Scale
from viewfill.core.threads import get_worker_count, map_threads
from viewfill.geometry.analysis import analyze_light_field
from viewfill.geometry.flow import MAX_WARP_SIZE
from viewfill.pipelines.upscale.neighborhood import ViewNeighborhood, plan_neighborhoods
from viewfill.pipelines.upscale.network import NetworkUpscaler
from viewfill.pipelines.upscale.upscaler import allocate_views


class MultiviewUpscaler(NetworkUpscaler):
    def upscale_views(
        self, views: np.ndarray, scale: Scale, progress: ProgressCallback
    ) -> np.ndarray:
        if max(views.shape[2:4]) > MAX_WARP_SIZE:
            raise InputError(
                f"model '{self.model.name}' takes views of at most {MAX_WARP_SIZE} px a side, not "
                f"{views.shape[3]}x{views.shape[2]}; model afbnet upscales each view separately"
            )
        get_value_range(views)  # rejects NaN
        result, analysis = allocate_views(views, scale), analyze_light_field(LightField(views))
        inputs, outputs = analysis.to_canonical_order(views), analysis.to_canonical_order(result)

        def upscale_view(block: Region, group: ViewNeighborhood, streams: int, index: Grid) -> None:
            guidance = partial(group.build_guidance, index)
            pixels = inputs[block][index]
            outputs[block][index] = self.upscale_image(
                pixels, scale, ignore_progress, streams, guidance
            )

        plan = plan_neighborhoods(inputs.shape[:2])
        for count, (block, indices) in enumerate(plan):
            group = ViewNeighborhood.from_views(inputs[block], self.options.threads)
            streams = min(get_worker_count(self.options.threads), len(indices))
            step = scale_progress(progress, count, len(plan))
            map_threads(partial(upscale_view, block, group, streams), indices, streams, step)
        return result
