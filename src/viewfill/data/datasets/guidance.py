"""Samples for `guided`: corner views for its Prex-Net, and guidance features for its FusionNet."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from viewfill.core.grid import DEFAULT_GRID_SIZE
from viewfill.core.pixels import LUMA_OFFSET, LUMA_RANGE
from viewfill.core.region import Region
from viewfill.data.augmentation import MAX_NOISE_SIGMA, add_sensor_noise, random_flip_transpose
from viewfill.data.batch_random import BatchRandom
from viewfill.data.datasets.views import LightFieldDataset, ViewSettings
from viewfill.data.scenes import render_light_fields
from viewfill.data.sources import TrainingData
from viewfill.geometry.flow import estimate_view_flows
from viewfill.nn.base import Network
from viewfill.pipelines.densify.guided.guidance import SIZE_MULTIPLE, GuidanceBuilder
from viewfill.pipelines.densify.prexnet import plan_disparity_shear

_SCENE_SIZE_IN_PATCHES = 3  # optical flow and the plane sweep need context
_SAMPLES_PER_SCENE = 27


@dataclass(frozen=True)
class GuidanceSettings(ViewSettings):
    """The `[data]` table of a `guided` recipe."""

    views: int = 6  # target views between a sample's corners
    wide_views: int = 3  # further ones from wide-baseline scenes and rows, which bypass Prex-Net
    lattice: float = 0.15  # weight of the auxiliary loss on all 49 views of Prex-Net

    def __post_init__(self) -> None:
        if self.patch % SIZE_MULTIPLE:
            raise ValueError(f"patch must be a multiple of {SIZE_MULTIPLE}, not {self.patch}")

    def get_validation_settings(self, data: TrainingData) -> Self:
        return replace(super().get_validation_settings(data), wide_views=0, lattice=0.0)


@dataclass(frozen=True)
class _Scene:
    views: np.ndarray  # ground truth luma [rows, columns, S, S]
    builder: GuidanceBuilder
    confidence: np.ndarray  # [S, S] in 0..1: the weight of the Prex-Net prediction

    def sample_region(self, rng: np.random.Generator, size: int) -> Region:
        """Of two random regions, return the one in which the corner views differ more."""
        origins = rng.integers(len(self.confidence) - size + 1, size=(2, 2))
        regions = [(slice(y, y + size), slice(x, x + size)) for y, x in origins]
        return max(regions, key=lambda r: np.ptp(self.builder.lumas[..., *r], axis=(0, 1)).mean())

    def sample_views(
        self, rng: np.random.Generator, region: Region, count: int
    ) -> list[tuple[np.ndarray, ...]]:
        """Return (index, confidence, base image, guidance planes, target) of non-corner views."""
        grid, confidence = self.views.shape[:2], self.confidence[region]
        span = np.maximum(1, np.subtract(grid, 1))
        candidates = [position for position in np.ndindex(grid) if (position % span).any()]
        samples: list[tuple[np.ndarray, ...]] = []
        for position in rng.choice(candidates, count, replace=count > len(candidates)):
            features = self.builder.build_features(tuple(position / span), region, confidence)
            target = self.views[*position, *region].astype(np.float32)
            index = np.array(position[0] * grid[1] + position[1])
            samples.append((index, confidence, features.base_luma, features.planes, target))
        return samples


class GuidanceDataset(LightFieldDataset):
    """A sample is the inputs of `Guided`, then the target views. OpenCV builds it on the CPU."""

    Settings = GuidanceSettings

    def _prepare_sources(self, network: Network, data: TrainingData) -> None:
        sizes = (min(views.shape[2:4]) for views in data.light_fields)
        max_size = max((size for size in sizes if size >= self.settings.patch), default=10**6)
        max_size -= max_size % SIZE_MULTIPLE
        self.scene_size = min(_SCENE_SIZE_IN_PATCHES * self.settings.patch, max_size)
        self.select_sources(data, DEFAULT_GRID_SIZE, self.scene_size)
        self._scenes, self._wide_scenes = (
            self.cache_scenes(partial(self._create_scene, is_wide), draw_count, 1 + is_wide)
            for is_wide, draw_count in ((False, _SAMPLES_PER_SCENE), (True, 2 * _SAMPLES_PER_SCENE))
        )

    def _sample_light_field(self, is_wide: bool, random: BatchRandom) -> tuple[Tensor, Tensor]:
        """Return the ground truth views, and the corner views with sensor noise."""
        rng, size = random.rng, self.scene_size
        if is_synthetic := rng.random() < self.settings.generated ** (0.5 if is_wide else 1):
            grid_size = 4 if is_wide else DEFAULT_GRID_SIZE
            factor = rng.uniform(2, 8) if is_wide else rng.choice([1, 2], p=[0.8, 0.2])
            max_disparity = self.settings.disparity * factor * size / 144
            views = render_light_fields(random, self.textures, size, max_disparity, grid_size)[0]
        else:
            views = self.crop_real_views(random, size)[0]
        if self.settings.augment:
            steps = torch.linspace(-1, 1, len(views), device=self.device)
            y_slope, x_slope = rng.normal(0, 0.015 * (rng.random() < 0.3), 2).tolist()
            exposures = 1 + y_slope * steps[:, None] + x_slope * steps
            views = random_flip_transpose(rng, views * exposures[..., None, None])
        if is_wide and rng.random() < 0.6:
            views = views[:1] if rng.random() < 0.75 else views[:, :1]
        corners = views[:: max(1, len(views) - 1), :: max(1, views.shape[1] - 1)]
        if is_synthetic:
            max_sigma = 0.15 if rng.random() < 0.2 else MAX_NOISE_SIGMA
            noisy = add_sensor_noise(random, corners.flatten(0, 1)[None], max_sigma)
            corners = noisy.reshape(corners.shape)
        return views.cpu(), corners.cpu()

    def _create_scene(self, is_wide: bool, random: BatchRandom) -> _Scene:
        views, corners = self._sample_light_field(is_wide, random)
        cell = ((corners.numpy() - LUMA_OFFSET) / LUMA_RANGE)[..., None]
        flows = estimate_view_flows(cell, fine=True, threads=1)
        _, confidence = plan_disparity_shear(flows, self.settings.disparity + 0.1, shear=False)
        confidence *= not is_wide
        builder = GuidanceBuilder(np.ascontiguousarray(cell), flows)
        return _Scene(views.half().numpy(), builder, confidence)

    def create_batch(self, random: BatchRandom, step: int) -> list[Tensor]:
        create_sample = partial(self._create_sample, step * self.settings.batch)
        return default_collate(list(map(create_sample, random.spawn_generators())))

    def _create_sample(self, draw_count: int, rng: np.random.Generator) -> list[Tensor]:
        size, auxiliary_weight = self.settings.patch, self.settings.lattice
        scene = self._scenes.draw_item(rng, draw_count)
        region = scene.sample_region(rng, size)
        views = scene.sample_views(rng, region, self.settings.views)
        for _ in range(self.settings.wide_views):
            wide_scene = self._wide_scenes.draw_item(rng, draw_count)
            views += wide_scene.sample_views(rng, wide_scene.sample_region(rng, size), 1)
        *view_inputs, targets = map(np.stack, zip(*views, strict=True))

        all_views = scene.views[..., *region].reshape(-1, size, size)
        all_views = all_views if auxiliary_weight else all_views[:0]
        loss_mask = np.broadcast_to(scene.confidence[region] * auxiliary_weight, all_views.shape)
        corners = scene.builder.lumas[..., *region].reshape(4, size, size)
        targets = np.concatenate([targets, all_views * loss_mask])
        return list(map(torch.tensor, (corners, *view_inputs, loss_mask, targets)))
