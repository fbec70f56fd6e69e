"""MPO: the JPEG frames of a stereo or multi-lens camera, as one row of views."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from viewfill.core.errors import InputError
from viewfill.io.images import exif, jpeg
from viewfill.io.light_fields.image_grid import open_image_grid
from viewfill.io.light_fields.lazy import LazyLightField, ReadOptions
from viewfill.io.signatures import check_signature


def open_light_field(path: Path, options: ReadOptions) -> LazyLightField:
    check_signature(path)
    frames, viewpoints = {}, {}
    for index, frame in enumerate(jpeg.open_frames(path)):
        if not frame.is_thumbnail:
            name = f"frame {index + 1} of {path}"
            frames[name], viewpoints[name] = frame.image, frame.viewpoint or 0
    if len(frames) < 2:
        raise InputError(f"{path} holds only one frame")
    is_numbered = len(set(viewpoints.values()) - {0}) == len(frames)
    metadata = replace(next(iter(frames.values())).metadata, view_order_is_explicit=is_numbered)
    names = np.array(sorted(frames, key=viewpoints.__getitem__) if is_numbered else list(frames))
    if options.grid and options.grid[0] * options.grid[1] == len(frames):
        names = names.reshape(options.grid)
    else:  # The lenses rotate with the camera: in portrait orientation they form a column.
        names = exif.orient_array(names[None], exif.get_orientation(metadata))
    images = [
        (name, exif.apply_exif_orientation(replace(frames[name], metadata=metadata)))
        for name in names.ravel().tolist()
    ]
    return open_image_grid("MPO", images, (len(names), len(names[0])), options.trim)
