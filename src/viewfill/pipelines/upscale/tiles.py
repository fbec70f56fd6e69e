"""One stage of an upscaling network over one image, tile by tile."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from viewfill.backends.phases import interleave_phases
from viewfill.backends.sessions import open_session, subtract_local_mean
from viewfill.backends.tiling import Tile, plan_tiles
from viewfill.core.matching import compute_exposure_gain
from viewfill.core.options import RuntimeOptions
from viewfill.core.pixels import (
    LUMA_RANGE,
    compute_luma,
    count_color_channels,
    from_float,
    get_max_value,
    get_value_range,
    to_float,
)
from viewfill.core.progress import ProgressCallback
from viewfill.core.region import Region
from viewfill.core.resize import KERNEL_RADIUS, AxisWindow, resize_region
from viewfill.core.threads import map_threads
from viewfill.models.registry import ModelInfo

PATCH_SIZE = 32
_PATCHES_PER_AXIS = 4
_STRIP_HEIGHT = 60  # input rows, whose output stays in the cache
_RESIZE_MARGIN = KERNEL_RADIUS + 1  # input px; one more, since output boundaries are rounded
_OPENCV_DEPTHS = {np.dtype(np.uint8): cv2.CV_8U, np.dtype(np.uint16): cv2.CV_16U}

Limits = tuple[float, float]
GuidanceProvider = Callable[[Region, float], np.ndarray]
"""Returns a region's guidance channels, for an image multiplied by a gain."""


def fill_transparent_color(pixels: np.ndarray) -> np.ndarray:
    """Float32 [H, W, C] whose fully transparent pixels take the color of visible ones nearby."""
    if pixels.shape[2] in (1, 3) or pixels[..., -1].all():
        return pixels
    filled, alpha = pixels.copy(), pixels[..., -1:]
    weighted = np.dstack([pixels[..., :-1] * alpha, alpha])
    is_transparent = alpha[..., 0] <= 0
    filled[is_transparent] = 0
    for size in (17, 7, 3):  # the nearest are written last
        blurred = cv2.blur(weighted, (size, size))
        is_reached = is_transparent & (blurred[..., -1] > 1e-6)
        filled[is_reached, :-1] = blurred[is_reached, :-1] / blurred[is_reached, -1:]
    return filled


def sample_patches(pixels: np.ndarray, alignment: int = 1) -> np.ndarray:
    """A mosaic of evenly spaced patches, at most 128 px a side, that represents a whole image.

    Each patch starts at a multiple of `alignment` px.
    """
    for axis in (0, 1):
        if (extent := pixels.shape[axis]) > PATCH_SIZE * _PATCHES_PER_AXIS:
            centers = (np.arange(_PATCHES_PER_AXIS) + 0.5) * extent / _PATCHES_PER_AXIS
            starts = (centers.astype(int) - PATCH_SIZE // 2) // alignment * alignment
            pixels = pixels.take((starts[:, None] + np.arange(PATCH_SIZE)).ravel(), axis)
    return pixels


def _build_inputs(
    pixels: np.ndarray, model: ModelInfo, gain: float, guidance: np.ndarray | None = None
) -> np.ndarray:
    """Float32 [H, W, C] as the network's input, [1, color + guidance channels, H, W]."""
    if model.spec.colours == 3:
        colors = pixels[..., : count_color_channels(pixels.shape[2])].transpose(2, 0, 1)
        if window := model.spec.mean_window:
            colors = np.stack([subtract_local_mean(plane, window) * gain for plane in colors])
        return np.broadcast_to(colors, (1, 3, *pixels.shape[:2]))
    planes = compute_luma(pixels)[None]
    if window := model.spec.mean_window:
        planes = subtract_local_mean(planes, window) * gain
    if guidance is None:
        guidance = np.zeros((model.spec.clues, *pixels.shape[:2]), np.float32)
    return np.concatenate([planes, guidance])[None]


def _write_output(
    upsampled: np.ndarray,
    planes: np.ndarray,
    model: ModelInfo,
    gain: float,
    limits: Limits,
    output: np.ndarray,
) -> None:
    """Write the network's result [1 or 3, h, w] to the pixels `output`.

    Chroma, alpha and the base of a residual come from the interpolated float pixels `upsampled`.
    """
    colors = count_color_channels(upsampled.shape[2])
    if model.spec.colours == 3 and not model.spec.mean_window:
        upsampled[..., :colors] = (
            planes.transpose(1, 2, 0) if colors == 3 else planes.mean(0)[..., None]
        )
        output[:] = from_float(upsampled, output.dtype, limits)
        return
    if model.spec.colours == 3:
        residuals = list(planes) if colors == 3 else [planes.mean(0)]
    else:
        gain *= LUMA_RANGE
        residual = planes[0] if model.spec.mean_window else planes[0] - compute_luma(upsampled)
        residuals = [residual] * colors
    alpha = [np.zeros_like(residuals[0]) for _ in range(upsampled.shape[2] - colors)]
    max_value = get_max_value(output.dtype)
    terms = upsampled, max_value, cv2.merge(residuals + alpha), max_value / gain, 0
    if output.dtype in _OPENCV_DEPTHS:  # adds, scales, rounds and clips in one pass
        cv2.addWeighted(*terms, output, _OPENCV_DEPTHS[output.dtype])
    else:
        output[:] = from_float(cv2.addWeighted(*terms), output.dtype, limits).reshape(output.shape)


def run_upscaling_network(
    pixels: np.ndarray,
    factor: int,
    model: ModelInfo,
    options: RuntimeOptions,
    progress: ProgressCallback,
    guidance: GuidanceProvider | None = None,
    streams: int = 1,
    *,
    output_size: tuple[int, int] | None = None,
) -> np.ndarray:
    """[H, W, C] at `factor` times the size, which is one of the model's scales.

    `streams` is how many calls share the cores and the memory. With a smaller `output_size`, each
    tile is downsampled as it is finished, so that only the result is held in full.
    """
    height, width, channels = pixels.shape
    full_size = height * factor, width * factor
    output_size = output_size or full_size
    limits = get_value_range(pixels)
    patches = fill_transparent_color(to_float(sample_patches(pixels)))
    colors = patches[..., : count_color_channels(channels)]
    gain = compute_exposure_gain(colors) if model.spec.mean_window else 1.0
    routing_weights = []
    if model.spec.pooled:
        pooled_session = open_session(model, f"x{factor}-pooled", options, streams=streams)
        routing_weights.append(pooled_session(_build_inputs(patches, model, gain)))
    allow_int8 = model.spec.int8 and pixels.dtype == np.uint8
    session = open_session(
        model, f"x{factor}", options, streams=streams, allow_int8=allow_int8, allow_phases=True
    )

    result = np.empty((*output_size, channels), pixels.dtype)

    def write_strip(
        tile: Tile, tile_pixels: np.ndarray, planes: np.ndarray, out: np.ndarray, top: int
    ) -> None:
        """Write the strip of the valid region of `tile` that starts at the row `top` to `out`."""
        (input_rows, input_columns), (valid_rows, columns) = tile.input_region, tile.valid_region
        region = slice(top, min(top + _STRIP_HEIGHT, valid_rows.stop)), columns
        start, stop = max(input_rows.start, top - KERNEL_RADIUS), region[0].stop + KERNEL_RADIUS
        strip = tile_pixels[start - input_rows.start : stop - input_rows.start]
        strip = cv2.resize(strip, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)
        strip = strip.reshape(*strip.shape[:2], channels)
        strip = strip[Tile((slice(start, stop), input_columns), region).locate_valid_region(factor)]
        locate_strip = Tile(tile.input_region, region).locate_valid_region
        if len(planes) > model.spec.colours:
            prediction = interleave_phases(planes[:, *locate_strip()], factor)
        else:
            prediction = planes[:, *locate_strip(factor)]
        output = out[Tile(tile.valid_region, region).locate_valid_region(factor)]
        _write_output(strip, prediction, model, gain, limits, output)

    margin = 0 if output_size == full_size else _RESIZE_MARGIN
    spec = replace(model.spec, overlap=model.spec.overlap + margin)
    tiles = plan_tiles((height, width), spec, options.memory // streams)
    for count, tile in enumerate(tiles, 1):
        tile_pixels = fill_transparent_color(to_float(pixels[tile.input_region]))
        tile_guidance = guidance(tile.input_region, gain) if guidance else None
        inputs = _build_inputs(tile_pixels, model, gain, tile_guidance)
        planes = session(inputs, *routing_weights)[0]
        rows, columns = (
            slice(max(0, span.start - margin), min(extent, span.stop + margin))
            for span, extent in zip(tile.valid_region, (height, width), strict=True)
        )
        if margin:
            shape = (rows.stop - rows.start) * factor, (columns.stop - columns.start) * factor
            upsampled = np.empty((*shape, channels), pixels.dtype)
        else:
            upsampled = result[*(slice(s.start * factor, s.stop * factor) for s in (rows, columns))]
        arguments = Tile(tile.input_region, (rows, columns)), tile_pixels, planes, upsampled
        tops = range(rows.start, rows.stop, _STRIP_HEIGHT)
        map_threads(partial(write_strip, *arguments), tops, 1 if streams > 1 else options.threads)
        if margin:
            padded = Tile((rows, columns), tile.valid_region)
            _downsample_tile(upsampled, padded, factor, full_size, result)
        progress(count, len(tiles))
    return result


def _downsample_tile(
    upsampled: np.ndarray, tile: Tile, factor: int, full_size: tuple[int, int], result: np.ndarray
) -> None:
    """Write the region of `result` for a tile's valid region, from its `upsampled` input region."""
    windows = []
    for valid, source, full, size in zip(
        tile.valid_region, tile.input_region, full_size, result.shape[:2], strict=True
    ):
        start, stop = (index * factor * size // full for index in (valid.start, valid.stop))
        windows.append(AxisWindow(full, size, start, stop, source.start * factor))
    result[*(slice(w.start, w.stop) for w in windows)] = resize_region(upsampled, *windows)
