"""Blur, downsampling, noise and JPEG compression of batches of square RGB images [N, 3, S, S]."""

import io
import math
from functools import cache, lru_cache

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, JpegImagePlugin
from torch import Tensor

from viewfill.core.resize import resize
from viewfill.data.batch_random import BatchRandom, upload_array

_JFIF_MATRIX = [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]


def quantize_images(images: Tensor) -> Tensor:
    """Clip to 0..1 and round to 8 bits."""
    return (255 * images).round_().clamp_(0, 255).div_(255)


@lru_cache(maxsize=512)
def _get_resize_matrix(input_size: int, output_size: int, device: torch.device) -> Tensor:
    identity = np.eye(input_size, dtype=np.float32)[..., None]
    return upload_array(resize(identity, (output_size, input_size))[..., 0], device)


def resize_images(images: Tensor, size: int, is_uint8: Tensor | None = None) -> Tensor:
    """Resample like `resize`, which quantizes each pass where `is_uint8` [N, 1, 1, 1] is set."""
    matrix = _get_resize_matrix(images.shape[-1], size, images.device)
    for is_vertical in True, False:
        images = matrix @ images if is_vertical else images @ matrix.T
        images = images if is_uint8 is None else quantize_images(images).where(is_uint8, images)
    return images


def blur_images(images: Tensor, sigma: Tensor | float) -> Tensor:
    """Apply a Gaussian of `sigma` px, which is positive, and [N, 1, 1, 1] if a tensor."""
    axis = torch.arange(images.shape[-1], device=images.device)
    logits = -0.5 * ((axis - axis[:, None]) / sigma) ** 2
    matrix = logits.clamp_min(-30).softmax(-1)  # the limit avoids subnormal floats
    return matrix @ images @ matrix.mT


@cache
def _get_jpeg_constants(device: torch.device) -> list[Tensor]:
    """The color matrix, its inverse, the 2-D DCT [64, 64], and libjpeg's tables at quality 50."""
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "JPEG", quality=50)
    tables = list(JpegImagePlugin.JpegImageFile(io.BytesIO(file.getvalue())).quantization.values())
    dct = cv2.dct(np.eye(8), flags=cv2.DCT_ROWS).T
    arrays = _JFIF_MATRIX, np.linalg.inv(_JFIF_MATRIX), np.kron(dct, dct), np.array(tables, float)
    return [upload_array(array, device) for array in arrays]


def compress_images(images: Tensor, quality: Tensor, subsample_chroma: bool = True) -> Tensor:
    """Simulate a round trip through baseline JPEG of `quality` [N, 1, 1, 1] in 1..100."""
    to_ycbcr, to_rgb, dct, tables = _get_jpeg_constants(images.device)
    factor = torch.where(quality < 50, 50 / quality, 2 - quality / 50)[..., None]

    def quantize_blocks(planes: Tensor, table: Tensor) -> Tensor:
        steps = (table * factor + 0.5).floor().clamp(1, 255)
        blocks = F.pixel_unshuffle(planes, 8).unflatten(1, (-1, 64)).movedim(2, -1)
        blocks = ((blocks @ dct.T / steps).round() * steps) @ dct
        return F.pixel_shuffle(blocks.movedim(-1, 2).flatten(1, 2), 8)

    height, width = images.shape[2:]
    padded = F.pad(255 * images - 128, [0, -width % 16, 0, -height % 16], mode="replicate")
    luma, chroma = torch.einsum("ij,njhw->nihw", to_ycbcr, padded).round().split([1, 2], 1)
    chroma = quantize_blocks(F.avg_pool2d(chroma, 1 + subsample_chroma), tables[1])
    chroma = F.interpolate(chroma, luma.shape[2:], mode="bilinear")
    ycbcr = torch.cat([quantize_blocks(luma, tables[0]), chroma], 1)[..., :height, :width]
    return quantize_images((torch.einsum("ij,njhw->nihw", to_rgb, ycbcr.round()) + 128) / 255)


def _compress_randomly(random: BatchRandom, images: Tensor, quality: Tensor, border: int) -> Tensor:
    """Compress with a block grid that starts inside `border`, or at random as after a crop."""
    is_aligned, offsets = random.rng.random() < 0.65, random.rng.integers(16, size=2).tolist()
    top, left = [-border % 16] * 2 if is_aligned else offsets
    padded = F.pad(images, [left, 0, top, 0], mode="replicate")
    return compress_images(padded, quality.round(), random.rng.random() < 0.8)[..., top:, left:]


def _add_random_noise(random: BatchRandom, images: Tensor) -> Tensor:
    """Add noise of σ in 1..16 levels, with random color and spatial correlation, and shot noise."""
    color, gray = random.draw_noise(4, *images.shape[2:]).split(3, 1)
    noise = color.lerp(gray, random.draw_uniform(-0.3, 1.3).clamp(0, 1))
    correlated = 2.5 * F.avg_pool2d(noise, 3, 1, 1)
    noise = noise.lerp(correlated, random.draw_uniform(-0.6, 0.8).clamp_min(0))
    gain = 1 + random.draw_uniform() * (1.5 * images.clamp_min(0.02).sqrt() - 1)
    return images + noise * gain * random.draw_log_uniform(1 / 255, 16 / 255)


def degrade_randomly(random: BatchRandom, images: Tensor, scale: int, border: int = 0) -> Tensor:
    """Downsample by `scale`, with the blur, noise and compression of typical web images.

    `border` is the number of pixels that the caller will crop from each edge of the result.
    """
    size = images.shape[-1] // scale
    sigma = scale * random.draw_uniform(0.1, 0.35) * random.draw_mask(0.15)
    images = blur_images(images, sigma + 0.01)
    other_size = round(size * math.exp(random.rng.uniform(-0.36, 0.4)))  # compressed, then resized
    other = quantize_images(resize_images(images, other_size))
    other = _compress_randomly(random, other, random.draw_uniform(30, 90), border)
    images = resize_images(other, size).where(random.draw_mask(0.12), resize_images(images, size))
    images = quantize_images(
        _add_random_noise(random, images).where(random.draw_mask(0.35), images)
    )
    quality = 97 - 72 * random.draw_uniform() ** 1.5
    return _compress_randomly(random, images, quality, border).where(random.draw_mask(0.75), images)
