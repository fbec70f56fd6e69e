"""One palette for all frames of a GIF, so that static regions do not flicker."""

import math

import numpy as np
from PIL import Image

TRANSPARENT_INDEX = 255
"""The palette index of transparent pixels."""

_SAMPLE_COUNT = 40_000
_BAYER_MATRIX = np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]])
_DITHER_LEVELS = 8  # about the distance between neighboring palette colors of a photograph


def quantize_frames(frames: list[Image.Image], color_count: int) -> list[Image.Image]:
    """Convert 8-bit frames to palette images that share at most `color_count` ≤ 255 colors.

    Uses ordered dithering, since the pattern of error diffusion changes from frame to frame.
    """
    if frames[0].mode == "L" and color_count == TRANSPARENT_INDEX:
        return [frame.convert("P") for frame in frames]
    colors = _compute_palette(frames, color_count)
    palette = Image.new("P", (1, 1))
    palette.putpalette(colors.tobytes())
    width, height = frames[0].size
    # Pillow looks colors up by their top six bits, which rounds down by two levels.
    pattern = np.rint((_BAYER_MATRIX / 15 - 0.5) * _DITHER_LEVELS + 2).astype(np.int16)
    dither = pattern[np.arange(height)[:, None] % 4, np.arange(width) % 4, None].repeat(3, axis=2)
    entries = _pad_palette(colors)

    def quantize_frame(frame: Image.Image) -> Image.Image:
        dithered = np.clip(np.asarray(frame.convert("RGB")) + dither, 0, 255).astype(np.uint8)
        indexed = Image.fromarray(dithered).quantize(palette=palette, dither=Image.Dither.NONE)
        indexed.putpalette(entries)
        if frame.has_transparency_data:
            mask = frame.getchannel("A").point(lambda alpha: 255 * (alpha < 128))
            indexed.paste(TRANSPARENT_INDEX, mask=mask)
        return indexed

    return [quantize_frame(frame) for frame in frames]


def _compute_palette(frames: list[Image.Image], color_count: int) -> np.ndarray:
    """Return at most `color_count` distinct colors, uint8 [N, 3], for the opaque pixels."""
    rng, count = np.random.default_rng(0), math.ceil(_SAMPLE_COUNT / len(frames))
    pixels = np.concatenate(
        [rng.choice(np.asarray(frame.convert("RGBA")).reshape(-1, 4), count) for frame in frames]
    )
    pixels[pixels[:, 3] < 128] = 0
    # Median cut would assign too few colors to small saturated objects.
    quantized = Image.fromarray(pixels[None, :, :3]).quantize(
        color_count, Image.Quantize.MAXCOVERAGE, kmeans=_SAMPLE_COUNT // 100
    )
    return np.unique(np.array(quantized.getpalette(), np.uint8).reshape(-1, 3), axis=0)


def _pad_palette(colors: np.ndarray) -> bytes:
    """Pad `colors` to 256 entries with unused grays, since Pillow identifies entries by color."""
    used = [bytes(color) for color in colors]
    unused = (gray for level in range(256) if (gray := bytes([level] * 3)) not in used)
    return b"".join([*used, *unused][:256])
