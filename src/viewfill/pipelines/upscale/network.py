"""Upscaling single images with a network, in as many stages as the scale needs."""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from viewfill.core.options import RuntimeOptions
from viewfill.core.pixels import get_value_range
from viewfill.core.progress import ProgressCallback, scale_progress
from viewfill.core.scale import Scale, compute_scaled_size
from viewfill.models.registry import ModelInfo
from viewfill.pipelines.upscale.tiles import GuidanceProvider, run_upscaling_network
from viewfill.pipelines.upscale.upscaler import Upscaler


def _plan_stages(scales: list[int], factor: float) -> tuple[int, ...]:
    """The fewest, then the smallest, of a network's `scales` whose product reaches `factor`."""
    candidates = (
        stages
        for count in range(4)
        for stages in combinations_with_replacement(sorted(scales, reverse=True), count)
        if math.prod(stages) >= factor
    )
    return min(candidates, key=lambda stages: (len(stages), math.prod(stages)))


@dataclass
class NetworkUpscaler(Upscaler):
    model: ModelInfo
    options: RuntimeOptions

    def upscale_image(
        self,
        pixels: np.ndarray,
        scale: Scale,
        progress: ProgressCallback,
        streams: int = 1,
        guidance: GuidanceProvider | None = None,
    ) -> np.ndarray:
        """`guidance` applies to the first stage only."""
        limits, size = get_value_range(pixels), compute_scaled_size(pixels.shape[:2], scale)
        if pixels.shape[:2] == size:
            return pixels.copy()
        stages = _plan_stages(self.model.spec.scales, max(scale))
        for index, factor in enumerate(stages):
            height, width = np.minimum(np.multiply(pixels.shape[:2], factor), size).tolist()
            step = scale_progress(progress, index, len(stages))
            arguments = factor, self.model, self.options, step, None if index else guidance, streams
            pixels = run_upscaling_network(pixels, *arguments, output_size=(height, width))
        return pixels.clip(*limits, out=pixels) if pixels.dtype.kind == "f" else pixels
