"""Geometric and photometric augmentations of batches of light fields."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from viewfill.core.pixels import RGB_TO_YCBCR
from viewfill.data.batch_random import BatchRandom, upload_array
from viewfill.data.pixel_store import normalize_pixels

MAX_NOISE_SIGMA = 0.0136  # for values in 0..1


def random_flip_transpose(rng: np.random.Generator, views: Tensor) -> Tensor:
    """Apply to [..., rows, columns, H, W] one of the 16 symmetries of the epipolar geometry."""
    is_flipped, is_reversed = rng.random(2) < 0.5, rng.random() < 0.5
    views = views.flip(np.arange(-4, 0)[[*is_flipped ^ is_reversed, *is_flipped]].tolist())
    return views.transpose(-4, -3).mT if rng.random() < 0.5 else views


def convert_to_luma(pixels: Tensor, channel_axis: int = -1) -> Tensor:
    """Reduce the RGB axis of `pixels` to the luma of `compute_luma`."""
    red, green, blue = normalize_pixels(pixels).unbind(channel_axis)
    *weights, offset = RGB_TO_YCBCR[0].tolist()
    return (red * weights[0]).add_(green, alpha=weights[1]).add_(blue, alpha=weights[2]) + offset


def mix_random_grayscale(random: BatchRandom, pixels: Tensor, max_gain: float) -> Tensor:
    """Reduce [N, V, H, W, 3] to [N, V, H, W] by random weights whose sum is 0.6..`max_gain`."""
    weights = upload_array(random.rng.dirichlet([2, 4, 1], random.size)[random.rows], random.device)
    weights = weights[..., None] * random.draw_uniform(0.6, max_gain)[:, 0]
    return (normalize_pixels(pixels).flatten(1, 3) @ weights).view(pixels.shape[:4])


def add_sensor_noise(
    random: BatchRandom, views: Tensor, max_sigma: float = MAX_NOISE_SIGMA
) -> Tensor:
    """Add Gaussian noise of random spatial correlation to [N, V, H, W], and quantize to 8 bits."""
    _, view_count, height, width = views.shape
    noise = random.draw_noise(view_count, height + 1, width + 1)
    noise = torch.lerp(noise[..., 1:, 1:], 2 * F.avg_pool2d(noise, 2, 1), random.draw_uniform())
    return (
        (views + noise * random.draw_log_uniform(math.exp(-7.5), max_sigma)) * 255
    ).round() / 255
