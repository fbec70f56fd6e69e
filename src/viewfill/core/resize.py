"""MATLAB's bicubic `imresize`, the downsampling that super-resolution benchmarks assume.

Resampling an axis multiplies it by a banded matrix. The band is cut into small dense blocks, so
that BLAS does the work, and the image is processed in strips that fit in the CPU cache.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.pixels import get_max_value

KERNEL_RADIUS = 2
_BLOCK_SIZE = 32  # pixels in the larger dimension of a block
_BLOCKS_PER_STRIP = 4
_MAX_MULTIPLICATIONS = 2**18  # the largest product that OpenBLAS computes on one thread

# The input slice, the output slice, and the weights [output, input].
_Block = tuple[slice, slice, np.ndarray]


class AxisWindow(NamedTuple):
    """Output pixels `start:stop` of one axis, from a crop that begins at input pixel `origin`."""

    input_size: int
    output_size: int
    start: int
    stop: int
    origin: int = 0


def resize(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resample [..., H, W, C] pixels to `size`, (height, width), keeping their dtype.

    The vertical pass is first. Integers are rounded and clipped at the end and, if either axis is
    downsampled, between the passes too, which reproduces the benchmarks' low-resolution images and
    published bicubic scores. Floats are not clipped. Alpha is treated like any other channel.
    """
    height, width = pixels.shape[-3:-1]
    if min(size) < 1:
        raise InputError(f"cannot resize an image to {size[1]}x{size[0]} px")
    if (height, width) == tuple(size):
        return pixels.copy()
    vertical = AxisWindow(height, size[0], 0, size[0])
    return resize_region(pixels, vertical, AxisWindow(width, size[1], 0, size[1]))


def resize_region(pixels: np.ndarray, vertical: AxisWindow, horizontal: AxisWindow) -> np.ndarray:
    """One region of the result of `resize`, from a crop of its input.

    `pixels` must extend `KERNEL_RADIUS` output or input pixels, whichever are larger, beyond the
    region, or to the edge of the input.
    """
    *batch, _, width, channels = pixels.shape
    size = vertical.stop - vertical.start, horizontal.stop - horizontal.start
    is_downsampling = any(axis.output_size < axis.input_size for axis in (vertical, horizontal))
    work_dtype = np.dtype(np.float64 if pixels.dtype in (np.uint16, np.float64) else np.float32)
    vertical_blocks = _compute_weight_blocks(vertical, 1, work_dtype)
    horizontal_blocks = _compute_weight_blocks(horizontal, channels, work_dtype)
    result = np.empty((*batch, size[0], size[1] * channels), pixels.dtype)
    for index in np.ndindex(*batch):
        for first_block in range(0, len(vertical_blocks), _BLOCKS_PER_STRIP):
            blocks = vertical_blocks[first_block : first_block + _BLOCKS_PER_STRIP]
            top, bottom = blocks[0][1].start, blocks[-1][1].stop
            intermediate = np.empty((bottom - top, width * channels), work_dtype)
            for source, target, weights in blocks:
                rows = pixels[index][source].astype(work_dtype, copy=False)
                output = intermediate[target.start - top : target.stop - top]
                _multiply_in_chunks(weights, rows.reshape(-1, width * channels), output)
            if is_downsampling:
                _round_in_place(intermediate, pixels.dtype)
            strip = np.empty((bottom - top, size[1] * channels), work_dtype)
            for source, target, weights in horizontal_blocks:
                _multiply_in_chunks(weights, intermediate[:, source].T, strip[:, target].T)
            _round_in_place(strip, pixels.dtype)
            result[index][top:bottom] = strip
    return result.reshape(*batch, *size, channels)


def _multiply_in_chunks(weights: np.ndarray, samples: np.ndarray, out: np.ndarray) -> None:
    """`out = weights @ samples`, in products below BLAS's threshold for multithreading.

    BLAS threads busy-wait, which triples the time on a loaded machine.
    """
    step = max(16, _MAX_MULTIPLICATIONS // weights.size)
    for start in range(0, samples.shape[1], step):
        np.matmul(weights, samples[:, start : start + step], out=out[:, start : start + step])


def _round_in_place(values: np.ndarray, dtype: np.dtype) -> None:
    """Clip and round `values` for an integer `dtype`. Halves round up, as in MATLAB."""
    if dtype.kind != "f":
        values += 0.5
        np.floor(values.clip(0, get_max_value(dtype), out=values), out=values)


def _evaluate_cubic_kernel(distance: np.ndarray) -> np.ndarray:
    """Keys's kernel with a = -0.5."""
    x = np.abs(distance)
    inner, outer = (1.5 * x - 2.5) * x * x + 1, ((-0.5 * x + 2.5) * x - 4) * x + 2
    return np.where(x <= 1, inner, np.where(x < 2, outer, 0))


@lru_cache(maxsize=16)
def _compute_weight_blocks(window: AxisWindow, channels: int, dtype: np.dtype) -> list[_Block]:
    """The resampling matrix of `window`, for interleaved channels, in blocks."""
    input_size, output_size = window.input_size, window.output_size
    kernel_scale = max(1, input_size / output_size)
    centers = (np.arange(window.start, window.stop)[:, None] + 0.5) * input_size / output_size - 0.5
    radius = KERNEL_RADIUS * kernel_scale
    taps = np.floor(centers - radius) + 1 + np.arange(np.ceil(2 * radius))
    weights = _evaluate_cubic_kernel((centers - taps) / kernel_scale)
    weights /= weights.sum(axis=1, keepdims=True)
    taps = taps.astype(int) % (2 * input_size)
    taps = np.minimum(taps, 2 * input_size - 1 - taps) - window.origin  # symmetric padding

    blocks = []
    step = max(1, round(_BLOCK_SIZE / kernel_scale))
    for start in range(0, len(taps), step):
        stop = min(start + step, len(taps))
        first_tap, end_tap = int(taps[start:stop].min()), int(taps[start:stop].max()) + 1
        matrix = np.zeros((stop - start, end_tap - first_tap))
        indices = np.arange(stop - start)[:, None], taps[start:stop] - first_tap
        np.add.at(matrix, indices, weights[start:stop])
        source = slice(first_tap * channels, end_tap * channels)
        target = slice(start * channels, stop * channels)
        blocks.append((source, target, np.kron(matrix, np.eye(channels)).astype(dtype)))
    return blocks
