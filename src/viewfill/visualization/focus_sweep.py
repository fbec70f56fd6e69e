"""An animation of the focal plane moving through the scene."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from viewfill.core.light_field import LightField
from viewfill.core.options import RuntimeOptions
from viewfill.core.progress import ProgressCallback
from viewfill.geometry.analysis import analyze_light_field
from viewfill.pipelines.refocus import average_aperture, check_focus, densify_if_sparse
from viewfill.pipelines.refocus.depth_of_field import DepthOfField
from viewfill.visualization.animation import Animation

_MAX_STEP_COUNT = 18
_MAX_FRAME_RATE = 25
_DEFAULT_SECONDS = 2.88


def create_focus_sweep(
    light_field: LightField,
    aperture: float = 1.0,
    seconds: float | None = None,
    model: str | Path | None = None,
    progress: ProgressCallback | None = None,
    **runtime_options: Any,
) -> Animation:
    """Animate the focus from the minimum to the maximum disparity and back, in `seconds`."""
    check_focus(light_field, None, None, aperture)
    renderer = None
    if aperture > 1:
        options = RuntimeOptions(**runtime_options)
        renderer = DepthOfField(light_field, aperture, options, model, progress)
    else:
        light_field = densify_if_sparse(light_field, model, progress, **runtime_options)
    analysis = analyze_light_field(light_field)
    seconds = seconds or _DEFAULT_SECONDS
    step_count = min(round(seconds * _MAX_FRAME_RATE / 2), _MAX_STEP_COUNT)
    fractions = (1 - np.cos(np.linspace(0, np.pi, step_count + 1))) / 2

    def render_frames() -> Iterator[np.ndarray]:
        frames = []
        for disparity in np.interp(fractions, (0, 1), analysis.disparity):
            frames.append(
                renderer.render_image(disparity)
                if renderer
                else average_aperture(light_field, disparity * analysis.parallax, aperture)
            )
            yield frames[-1]
        yield from frames[-2:0:-1]

    return Animation(render_frames(), 2 * step_count, 500 * seconds / step_count)
