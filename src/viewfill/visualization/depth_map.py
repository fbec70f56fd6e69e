"""Writing a disparity map: as numbers, as a grayscale image, or as a side-by-side RGB-D image."""

from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from viewfill.core.arguments import convert_path
from viewfill.core.atomic import atomic_write
from viewfill.core.errors import InputError
from viewfill.core.image import Image
from viewfill.core.light_field import Metadata
from viewfill.core.limits import check_size
from viewfill.core.options import RuntimeOptions
from viewfill.core.output_check import check_output_file
from viewfill.core.pixels import count_color_channels, from_float
from viewfill.core.progress import ProgressCallback
from viewfill.io import images
from viewfill.io.inputs import PixelSource, convert_views
from viewfill.pipelines.disparity import estimate_central_view, estimate_near_sign

_CLIPPED_PERCENT = 0.5  # of the pixels at each end of the range, so that outliers cost no contrast
_MIN_DISPARITY_RANGE = 0.5  # px across the grid; the noise of a flat scene is not amplified


def _save_npy(disparity: np.ndarray, path: Path) -> None:
    with path.open("wb") as file:  # given a path, NumPy appends ".npy" to ".NPY"
        np.save(file, disparity)


def _save_pfm(disparity: np.ndarray, path: Path) -> None:
    path.write_bytes(cv2.imencode(".pfm", disparity)[1])


def _save_tiff(disparity: np.ndarray, path: Path) -> None:
    images.save_image(Image(disparity[..., None], Metadata()), path)


_FLOAT_WRITERS = {".npy": _save_npy, ".pfm": _save_pfm, ".tif": _save_tiff, ".tiff": _save_tiff}


def check_depth_format(path: Path, rgbd: bool) -> None:
    """Raise `InputError` unless the suffix of `path` names a format for this output."""
    suffixes = [*([] if rgbd else _FLOAT_WRITERS), *images.WRITABLE_SUFFIXES]
    if path.suffix.lower() not in suffixes:
        subject = "an RGB-D image" if rgbd else "a depth map"
        raise InputError(
            f"cannot write {subject} to {path}; use {', '.join(dict.fromkeys(suffixes))}"
        )


def write_depth(
    light_field: PixelSource,
    path: str | PathLike[str],
    *,
    rgbd: bool = False,
    align: bool = False,
    model: str | Path | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    **runtime_options: Any,
) -> np.ndarray:
    """Write the result of `estimate_disparity` atomically, and return it.

    Args:
        light_field: As in `estimate_disparity`, like the options not listed here.
        path: `.npy`, `.pfm` and `.tif` store float32 px per view step. Other image formats store
            8-bit gray levels, from black for the farthest point to white for the nearest.
        rgbd: Write the central view with that gray image to its right, for Looking Glass displays.
        overwrite: Replace an existing output, unless `light_field` was read from it.
    """
    path, options = convert_path(path, "path"), RuntimeOptions(**runtime_options)
    check_depth_format(path, rgbd)
    source = convert_views(light_field, "light_field")
    check_output_file(path, source=source.metadata.sources, overwrite=overwrite)
    save_floats = None if rgbd else _FLOAT_WRITERS.get(path.suffix.lower())
    color_count = count_color_channels(source.channels) if rgbd else 1
    shape = source.height, source.width * (2 if rgbd else 1), color_count
    dtype = source.dtype if rgbd else np.dtype(np.float32 if save_floats else np.uint8)
    metadata = Metadata(icc=source.metadata.icc if rgbd else None)
    check_size(f"the result for {path}", shape, dtype)
    images.check_encodable(path, shape, dtype)

    center = estimate_central_view(source, options, model, progress, align)
    if save_floats:
        with atomic_write(path, overwrite=overwrite) as temporary_path:
            save_floats(center.disparity, temporary_path)
        return center.disparity
    inverse_depth = center.disparity * estimate_near_sign(center)
    levels = _normalize_inverse_depth(inverse_depth * (max(source.grid) - 1))
    pixels = from_float(levels[..., None], dtype)
    if rgbd:
        pixels = np.hstack([center.pixels[..., :color_count], pixels.repeat(color_count, -1)])
    images.write_image(Image(pixels, metadata), path, overwrite=overwrite)
    return center.disparity


def _normalize_inverse_depth(inverse_depth: np.ndarray) -> np.ndarray:
    """Map [H, W] in px across the grid linearly to 0..1."""
    low, high = np.percentile(inverse_depth, [_CLIPPED_PERCENT, 100 - _CLIPPED_PERCENT]).tolist()
    levels = (inverse_depth - (low + high) / 2) / max(high - low, _MIN_DISPARITY_RANGE) + 0.5
    return levels.clip(0, 1)
