"""Upscaling the frames of an animation as they are consumed, which bounds the memory."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import batched

import numpy as np

from viewfill.core.image import AnimatedImage
from viewfill.core.progress import ProgressCallback, ignore_progress
from viewfill.core.scale import Scale, compute_scaled_size
from viewfill.core.threads import get_worker_count, map_threads
from viewfill.pipelines.upscale.upscaler import Upscaler


def stack_sample_frames(animation: AnimatedImage) -> np.ndarray:
    """Up to three evenly spaced frames as one image, since a single frame may be blank."""
    indices = {animation.frame_count * numerator // 6 for numerator in (1, 3, 5)}
    return np.vstack([f for index, f in enumerate(animation.iterate_frames()) if index in indices])


def upscale_animation(
    animation: AnimatedImage, scale: Scale, upscaler: Upscaler, progress: ProgressCallback
) -> AnimatedImage:
    """`animation` at `scale`. The work is done, and `progress` called, during iteration."""
    streams = min(get_worker_count(upscaler.options.threads), animation.frame_count)
    upscale_frame = partial(
        upscaler.upscale_image, scale=scale, progress=ignore_progress, streams=streams
    )

    def iterate_frames() -> Iterator[np.ndarray]:
        done_count = 0
        for frames in batched(animation.iterate_frames(), streams, strict=False):
            yield from map_threads(upscale_frame, frames, streams)
            done_count += len(frames)
            progress(done_count, animation.frame_count)

    shape = (*compute_scaled_size(animation.frame_size, scale), animation.frame_shape[2])
    return replace(animation, frame_shape=shape, iterate_frames=iterate_frames)
