"""Samples for single-image upscaling: pairs of low- and high-resolution patches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from viewfill.core.errors import InputError
from viewfill.data.augmentation import convert_to_luma
from viewfill.data.batch_random import BatchRandom, upload_array
from viewfill.data.datasets.base import BatchSettings, PatchDataset
from viewfill.data.degradation import blur_images, compress_images, quantize_images, resize_images
from viewfill.data.pixel_store import PixelStore, normalize_pixels
from viewfill.data.sources import TrainingData
from viewfill.nn.base import Network

PATCH_BORDER = 2  # low-resolution px around a patch: the radius of the bicubic kernel


@dataclass(frozen=True)
class ImageSettings(BatchSettings):
    """The `[data]` table of an upscaling recipe. `patch` is the size after downsampling."""

    two_step: bool = False  # downsample by 4 as twice by 2
    blur: float = 0.0  # σ in high-resolution px
    noise: float = 0.0  # σ in 8-bit levels
    jpeg: int = 0  # quality; 0 disables compression
    busiest_of: int = 1  # crop candidates, of which the most textured is used


def finalize_patches(
    images: Tensor, targets: Tensor, channel_count: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the batch of RGB pairs [N, ..., 3, S, S], without borders, and as luma if C is 1."""
    scale = targets.shape[-1] // images.shape[-1]
    borders = (images, PATCH_BORDER), (targets, PATCH_BORDER * scale)
    images, targets = (x[..., border:-border, border:-border] for x, border in borders)
    if channel_count == 1:
        images, targets = (convert_to_luma(x, -3).unsqueeze(-3) for x in (images, targets))
    return images, torch.full((len(images),), scale), targets


class ImageDataset(PatchDataset):
    """A sample is a low-resolution patch [C, P, P], its scale (cycling by step) and the target."""

    Settings: ClassVar[type[BatchSettings]] = ImageSettings

    def _prepare_sources(self, network: Network, data: TrainingData) -> None:
        self.scales: Sequence[int] = network.get_inference_spec()["scales"]
        self.channel_count = network.get_inference_spec()["colours"]
        self.size = self.settings.patch + 2 * PATCH_BORDER
        min_size = self.size * max(self.scales)
        center_views = [views[len(views) // 2, views.shape[1] // 2] for views in data.light_fields]
        images = [x for x in [*data.images, *center_views] if min(x.shape[:2]) >= min_size]
        if not images:
            raise InputError(f"the data contains no image of at least {min_size}x{min_size} px")
        self.images, self.epoch_size = PixelStore(images, self.device), len(images)

    def crop_targets(self, scale: int, random: BatchRandom) -> tuple[Tensor, Tensor]:
        """Return crops [N, 3, S, S] with their border, and whether each is from an 8-bit image."""
        indices = random.draw_indices(len(self.images), self.settings.busiest_of)
        crops = self.images.crop_randomly(random, indices, self.size * scale)
        best = crops[:, :, ::4, :, 0].float().diff().square().mean((2, 3)).argmax(1)
        best += torch.arange(0, indices.size, self.settings.busiest_of, device=self.device)
        is_uint8 = upload_array(self.images.is_uint8[indices], self.device).view(-1, 1, 1, 1)[best]
        crops = crops.flatten(0, 1).index_select(0, best).permute(0, 3, 1, 2)
        return normalize_pixels(self.flip_images(random.rng, crops).contiguous()), is_uint8

    def flip_images(self, rng: np.random.Generator, images: Tensor) -> Tensor:
        """With `augment`, apply one of the 8 symmetries of a square to [N, C, S, S]."""
        *flips, is_transposed = rng.random(3) < 0.5 * self.settings.augment
        images = (images.mT if is_transposed else images).contiguous()
        return images.flip(np.array([2, 3])[flips].tolist())

    def make_pairs(self, random: BatchRandom, step: int, scale: int) -> tuple[Tensor, Tensor]:
        """Return degraded RGB patches (AFBNet paper, section 2.2.3) and their targets."""
        targets, is_uint8 = self.crop_targets(scale, random)
        images = blur_images(targets, self.settings.blur) if self.settings.blur else targets
        if self.settings.two_step and scale == 4:
            images = resize_images(images, 2 * self.size, is_uint8)
        images = resize_images(images, self.size, is_uint8)
        if self.settings.noise:
            images = images + random.draw_noise(*images.shape[1:]) * (self.settings.noise / 255)
            images = quantize_images(images).where(is_uint8, images)
        if self.settings.jpeg:
            quality = images.new_full((1, 1, 1, 1), self.settings.jpeg)
            images = compress_images(quantize_images(images), quality)
        return images, targets

    def create_batch(self, random: BatchRandom, step: int) -> tuple[Tensor, Tensor, Tensor]:
        scale = self.scales[step % len(self.scales)]
        return finalize_patches(*self.make_pairs(random, step, scale), self.channel_count)
