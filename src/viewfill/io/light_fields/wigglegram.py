"""An animation as a row of views: one sweep of its frames, without held or repeated ones."""

from pathlib import Path

import cv2
import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.matching import downsample_to_fit
from viewfill.core.pixels import compute_luma
from viewfill.io.images.animation import open_animation
from viewfill.io.light_fields.lazy import LazyLightField
from viewfill.io.reduction import Reduction

_THUMBNAIL_SIZE = 128
# Fractions of a difference between consecutive frames, below which two frames are one view.
_MAX_HOLD_DIFFERENCE = 0.15  # of the largest
_MAX_REPEAT_DIFFERENCE = 0.4  # of the median without held frames
_MIN_DIFFERENCE = 1e-3  # rounding error
_NO_REDUCTION = Reduction()


def open_light_field(path: Path, format_name: str) -> LazyLightField:
    animation = open_animation(path)
    thumbnails = list(map(_create_thumbnail, animation.iterate_frames()))
    frame_indices = find_sweep(np.array(thumbnails))
    if len(frame_indices) < 2:
        raise InputError(f"the frames of {path} are all the same, so it holds only one view")

    def load_views(rows: slice, columns: slice, reduction: Reduction = _NO_REDUCTION) -> np.ndarray:
        selected = frame_indices[columns]
        views = np.empty((len(selected), *reduction.reduce_shape(animation.frame_shape)), np.uint8)
        for index, frame in zip(range(max(selected) + 1), animation.iterate_frames(), strict=False):
            if index in selected:
                views[selected.index(index)] = reduction.reduce_pixels(frame)
        return views[None]

    shape, dtype = (1, len(frame_indices), *animation.frame_shape), np.dtype(np.uint8)
    return LazyLightField(
        f"animated {format_name}",
        shape,
        dtype,
        load_views,
        animation.metadata,
        load_reduced=load_views,
    )


def _create_thumbnail(frame: np.ndarray) -> np.ndarray:
    """Blurred luma, in which dithering and compression noise average out."""
    luma = compute_luma(np.atleast_3d(downsample_to_fit(frame, _THUMBNAIL_SIZE)))
    return cv2.GaussianBlur(luma, (0, 0), 1.5)


def find_sweep(thumbnails: np.ndarray) -> list[int]:
    """The indices of the longest run of distinct frames in the loop `thumbnails`, [N, H, W].

    The run may wrap around, since a loop may start in the middle of a sweep.
    """
    frames = thumbnails.reshape(len(thumbnails), -1).astype(np.float64)
    products = frames @ frames.T
    norms = products.diagonal()
    distances = np.sqrt((norms[:, None] + norms - 2 * products).clip(0))
    steps = distances.diagonal(1)
    if steps.max(initial=0) < _MIN_DIFFERENCE:
        return [0]
    steps = steps[steps > _MAX_HOLD_DIFFERENCE * steps.max()]
    threshold = _MAX_REPEAT_DIFFERENCE * np.median(steps)
    distinct, sequence = [0], [0]  # the first frame of each view; the views as they are shown
    for index, row in enumerate(distances):
        view = distinct[row[distinct].argmin()]
        if row[view] > threshold:
            distinct.append(view := index)
        if view != sequence[-1]:
            sequence.append(view)
    if len(sequence) > 1 and sequence[-1] == sequence[0]:
        sequence.pop()
    longest: list[int] = []
    run: list[int] = []
    for view in sequence * 2:
        run = [*run[run.index(view) + 1 if view in run else 0 :], view]
        longest = max(longest, run, key=len)
    return longest
