"""The base of all light field datasets, and patches of 7×7 luma light fields for Prex-Net."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from viewfill.core.errors import InputError
from viewfill.core.grid import DEFAULT_GRID_SIZE as GRID_SIZE
from viewfill.data.augmentation import (
    add_sensor_noise,
    convert_to_luma,
    mix_random_grayscale,
    random_flip_transpose,
)
from viewfill.data.batch_random import BatchRandom, upload_array
from viewfill.data.datasets.base import BatchSettings, PatchDataset
from viewfill.data.pixel_store import PixelStore
from viewfill.data.scenes import render_light_fields
from viewfill.data.sources import TrainingData
from viewfill.nn.base import Network

MAX_SHEAR = 3  # px per view step
_SPAN = GRID_SIZE - 1
_VIEW_INDICES = np.moveaxis(np.indices((GRID_SIZE, GRID_SIZE)), 0, -1)
_SAMPLES_PER_SCENE = 24  # a scene has the area of 4 patches, so each pixel is used 6 times


@dataclass(frozen=True)
class ViewSettings(BatchSettings):
    """The `[data]` table of a recipe that trains on light fields."""

    generated: float = 0.0  # fraction of synthetic samples
    disparity: float = 1.8  # maximum of synthetic scenes, in px per view step

    def get_validation_settings(self, data: TrainingData) -> Self:
        synthetic_fraction = 0.0 if data.light_fields else self.generated
        return replace(super().get_validation_settings(data), generated=synthetic_fraction)


class LightFieldDataset(PatchDataset):
    """Draws from real `light_fields`, and from synthetic scenes made of `textures`."""

    Settings: ClassVar[type[BatchSettings]] = ViewSettings

    def select_sources(self, data: TrainingData, min_grid_size: int, min_size: int) -> None:
        """Keep the light fields with `min_grid_size` views and `min_size` px along each axis."""
        light_fields = [
            views
            for views in data.light_fields
            if min(views.shape[:2]) >= min_grid_size and min(views.shape[2:4]) >= min_size
        ]
        images = data.images or [views[0, 0] for views in data.light_fields]
        if not (light_fields if self.settings.generated < 1 else images):
            minimum = f"{min_grid_size}x{min_grid_size} views and " * (min_grid_size > 1)
            minimum += f"{min_size}x{min_size} px"
            raise InputError(f"the data contains no light field of at least {minimum}")
        self.light_fields = PixelStore(light_fields, self.device)
        self.textures = PixelStore(images, self.device)
        self.epoch_size = len(light_fields) or len(images)

    def crop_real_views(self, random: BatchRandom, size: int) -> Tensor:
        """Return luma patches [N, 7, 7, size, size] of random real light fields.

        Augmentation takes, of two patches, the one with more parallax, and a shear that nearly
        cancels it.
        """
        indices = random.draw_indices(len(self.light_fields))
        margin = self.light_fields.shapes[indices, None] - (GRID_SIZE, GRID_SIZE, size, size)
        max_shear = np.minimum(MAX_SHEAR, margin[..., 2:].min(-1) // _SPAN) * self.settings.augment
        border = max_shear[..., None] * (0, 0, _SPAN // 2, _SPAN // 2)
        candidates = border + random.draw_indices(margin - 2 * border + 1, 2, 4)  # [N, 2, 4]

        def crop_sheared(origins: Tensor, shears: Tensor, view_step: int) -> Tensor:
            views = upload_array(
                _VIEW_INDICES[::view_step, ::view_step].reshape(-1, 2), self.device
            )
            shifts = shears[..., None, None] * (views - _SPAN // 2)
            origins = origins[..., None, :] + torch.cat([views.expand_as(shifts), shifts], -1)
            return self.light_fields.crop_patches(indices, origins.flatten(1, -2), size)

        if not self.settings.augment:
            candidates[..., :2] = margin[..., :2] // 2
            origins, shear = (upload_array(x[:, 0], self.device) for x in (candidates, max_shear))
            return convert_to_luma(crop_sheared(origins, shear, 1)).unflatten(1, (GRID_SIZE, -1))
        origins, limit = (upload_array(x, self.device) for x in (candidates, max_shear))
        shears = torch.arange(-MAX_SHEAR, MAX_SHEAR + 1, device=self.device).clamp(-limit, limit)
        corners = crop_sheared(origins[:, :, None], shears[:, None], _SPAN)[..., 0].float()
        costs = corners.unflatten(1, (2, -1, 4)).diff(dim=3).abs().mean((3, 4, 5))
        best = costs.mean(2).argmax(1)[:, None, None]
        shear = shears.gather(1, costs.take_along_dim(best, 1).argmin(2))
        is_unsheared = (shear.abs() <= 1) & random.draw_mask(0.6)[..., 0, 0]
        shear = shear + upload_array(random.draw_indices(3, 1) - 1, self.device)
        shear = shear.clamp(-limit, limit) * ~is_unsheared
        pixels = crop_sheared(origins.take_along_dim(best, 1), shear, 1)
        views = mix_random_grayscale(random, pixels, 1.3)
        return views.where(random.draw_mask(0.5), views.flip(1)).unflatten(1, (GRID_SIZE, -1))


class ViewDataset(LightFieldDataset):
    """A sample is the corner views [4, P, P] and all views [49, P, P]."""

    def _prepare_sources(self, network: Network, data: TrainingData) -> None:
        self.select_sources(data, GRID_SIZE, self.settings.patch)
        fraction = self.settings.generated
        self._draw_scenes = self.cache_subset(self._render_scenes, fraction, _SAMPLES_PER_SCENE)

    def create_batch(self, random: BatchRandom, step: int) -> list[Tensor]:
        crop_synthetic = partial(self._crop_synthetic_samples, step)
        return random.mix_subsets(self.settings.generated, crop_synthetic, self._crop_real_samples)

    def _render_scenes(self, random: BatchRandom) -> list[Tensor]:
        size, disparity = 2 * self.settings.patch, self.settings.disparity
        return [render_light_fields(random, self.textures, size, disparity, GRID_SIZE).half()]

    def _build_samples(self, random: BatchRandom, views: Tensor) -> tuple[Tensor, Tensor]:
        views = random_flip_transpose(random.rng, views) if self.settings.augment else views
        return views[:, ::_SPAN, ::_SPAN].flatten(1, 2), views.flatten(1, 2)

    def _crop_real_samples(self, random: BatchRandom) -> tuple[Tensor, Tensor]:
        return self._build_samples(random, self.crop_real_views(random, self.settings.patch))

    def _crop_synthetic_samples(self, step: int, random: BatchRandom) -> tuple[Tensor, Tensor]:
        top, left = random.rng.integers((size := self.settings.patch) + 1, size=2)
        views = self._draw_scenes(random, step)[0][..., top : top + size, left : left + size]
        views = (random.draw_mask(0.5)[:, None].float() - views).abs()  # inverts half of them
        corners, views = self._build_samples(random, views)
        return add_sensor_noise(random, corners), views
