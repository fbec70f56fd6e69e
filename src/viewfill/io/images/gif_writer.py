"""Writing an animation of any length and content as GIF, one frame at a time.

Each frame has its own palette, which follows scene changes. An opaque frame stores only the pixels
that changed, so static regions keep their colors and cost no bytes.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
import PIL.Image

from viewfill.core.image import AnimatedImage
from viewfill.core.pixels import count_color_channels
from viewfill.io.images import color, gif

_TRANSPARENT_INDEX = 255
_SAMPLE_COUNT = 40_000
_CHANGE_THRESHOLD = 2  # levels; below the error of the palette
_MAX_UINT16 = 2**16 - 1


def write_animation(animation: AnimatedImage, file: BinaryIO, quality: int | None) -> None:
    """`quality` is the percentage of the 255 palette entries that are used."""
    height, width, channel_count = animation.frame_shape
    color_channel_count = count_color_channels(channel_count)
    has_alpha = channel_count > color_channel_count
    color_count = max(2, round(_TRANSPARENT_INDEX * (quality or 100) / 100))
    file.write(b"GIF89a" + struct.pack("<HH3x", width, height))
    if animation.play_count != 1:
        repeat_count = min(max(0, animation.play_count - 1), _MAX_UINT16)
        file.write(b"!\xff\x0bNETSCAPE2.0\x03\x01" + struct.pack("<Hx", repeat_count))
    displayed = np.full((height, width, 3), -255, np.int16)
    delays = _compute_delays(animation.durations_ms)
    for frame, delay in zip(animation.iterate_frames(), delays, strict=True):
        pixels = color.convert_to_srgb(frame, animation.metadata.icc)
        rgb = np.broadcast_to(pixels[..., :color_channel_count], displayed.shape)
        if has_alpha:
            mask = pixels[..., -1] >= 128
        else:
            mask = (np.abs(rgb - displayed) > _CHANGE_THRESHOLD).any(axis=2)
            np.copyto(displayed, rgb, where=mask[..., None])
        indexed = _quantize_pixels(rgb, mask, color_count)
        flags = (gif.CLEAR if has_alpha else gif.KEEP) << 2 | 1
        file.write(b"!\xf9\x04" + struct.pack("<BHBx", flags, delay, _TRANSPARENT_INDEX))
        file.write(b"," + struct.pack("<4xHHB", width, height, 0x87))  # a 256-entry color table
        file.write(bytes(indexed.getpalette() or ()).ljust(768, b"\0"))
        file.write(b"\x08" + indexed.tobytes("gif", "P") + b"\0")
    file.write(b";")


def _compute_delays(durations_ms: Sequence[float]) -> Iterator[int]:
    """Durations in 10 ms units, without accumulated rounding error."""
    error = 0.0
    for duration in durations_ms:
        # Browsers display a frame of at most 10 ms for 100 ms.
        delay = round(duration / 10) if duration <= 10 else max(2, round((duration + error) / 10))
        error += duration - 10 * delay
        yield min(delay, _MAX_UINT16)


def _quantize_pixels(rgb: np.ndarray, mask: np.ndarray, color_count: int) -> PIL.Image.Image:
    """A palette image of the pixels of `rgb`, [H, W, 3], in `mask`; the others are transparent."""
    indices = np.full(mask.shape, _TRANSPARENT_INDEX, np.uint8)
    palette = np.zeros((1, 3), np.uint8)
    if mask.any():
        palette, indices[mask] = _compute_palette(rgb[mask], color_count)
    indexed = PIL.Image.fromarray(indices)
    indexed.putpalette(palette.tobytes())
    return indexed


def _compute_palette(pixels: np.ndarray, color_count: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `color_count` colors for `pixels`, [N, 3], and each pixel's nearest color."""
    from scipy.cluster.vq import vq

    samples = np.random.default_rng(0).choice(pixels, min(len(pixels), _SAMPLE_COUNT), False)
    quantized = PIL.Image.fromarray(samples[None]).quantize(
        color_count, PIL.Image.Quantize.MAXCOVERAGE, kmeans=len(samples) // 100 + 1
    )
    palette = np.array(quantized.getpalette(), np.uint8).reshape(-1, 3)[:color_count]
    # Pillow's lookup ignores the two low bits, which shifts flat colors. Each distinct color is
    # looked up once instead.
    codes = pixels[:, 0].astype(np.int32) << 16 | pixels[:, 1].astype(np.int32) << 8 | pixels[:, 2]
    table = np.zeros(2**24, np.uint8)
    table[codes] = 1
    distinct = np.flatnonzero(table.view(bool))
    colors = np.column_stack([distinct >> 16, distinct >> 8 & 255, distinct & 255])
    table[distinct] = vq(colors.astype(np.float32), palette.astype(np.float32), False)[0]
    return palette, table[codes]
