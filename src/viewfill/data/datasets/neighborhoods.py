"""Samples for `multiview`: patches of one low-resolution view, with their guidance features."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from viewfill.core.resize import resize
from viewfill.data.augmentation import mix_random_grayscale, random_flip_transpose
from viewfill.data.batch_random import BatchRandom
from viewfill.data.datasets.views import LightFieldDataset
from viewfill.data.scenes import render_light_fields
from viewfill.data.sources import TrainingData
from viewfill.nn.base import Network
from viewfill.pipelines.upscale.neighborhood import NEIGHBORHOOD_SIZE, ViewNeighborhood

_SCENE_MARGIN = 16  # low-resolution px by which a scene exceeds a patch
_SAMPLES_PER_SCENE = 90
_LUMA_LEVELS = 300  # matches the quantization noise of luma computed from 8-bit RGB


@dataclass(frozen=True)
class _Scene:
    views: np.ndarray  # ground truth luma [rows, columns, S, S]
    neighborhoods: dict[int, ViewNeighborhood]  # the views downsampled by each scale


class NeighborhoodDataset(LightFieldDataset):
    """A sample is a low-resolution patch with its guidance [29, P, P], its scale and the target.

    Steps cycle through the scales. The recipe's `disparity` is in high-resolution px. OpenCV builds
    the guidance on the CPU.
    """

    def _prepare_sources(self, network: Network, data: TrainingData) -> None:
        self.scales: list[int] = network.get_inference_spec()["scales"]
        min_size = (self.settings.patch + _SCENE_MARGIN) * max(self.scales)
        self.scene_size = min_size + -min_size % math.lcm(*self.scales)
        self.select_sources(data, 1, self.scene_size)
        self._scenes = self.cache_scenes(self._create_scene, _SAMPLES_PER_SCENE)

    def _crop_real_views(self, random: BatchRandom) -> Tensor:
        rng, size = random.rng, self.scene_size
        indices = random.draw_indices(len(self.light_fields))
        shape = self.light_fields.shapes[indices[0]]
        can_subsample = self.settings.augment and min(shape[:2]) >= 2 * NEIGHBORHOOD_SIZE - 1
        step = 2 if can_subsample and rng.random() < 0.25 else 1
        grid = np.minimum(shape[:2], min(NEIGHBORHOOD_SIZE, *(n for n in shape[:2] if n > 1)))
        offsets = step * np.indices((*grid, 1, 1)).reshape(4, -1).T
        origins = offsets + rng.integers(shape - offsets[-1] - (0, 0, size - 1, size - 1))
        pixels = self.light_fields.crop_patches(indices, torch.from_numpy(origins)[None], size)
        return mix_random_grayscale(random, pixels, 1.1).view(*grid, size, size)

    def _render_noisy_views(self, random: BatchRandom) -> Tensor:
        size, factor = self.scene_size, 3 if random.rng.random() < 0.2 else 1
        disparity = self.settings.disparity * factor
        views = render_light_fields(random, self.textures, size, disparity, NEIGHBORHOOD_SIZE)[0]
        return views + random.draw_noise(*views.shape)[0] * random.draw_uniform(-7.5, -4.3).exp()

    def _create_scene(self, random: BatchRandom) -> _Scene:
        is_synthetic = (rng := random.rng).random() < self.settings.generated
        views = (self._render_noisy_views if is_synthetic else self._crop_real_views)(random).cpu()
        if self.settings.augment:
            if rng.random() < 0.15:  # a smaller grid, or one row
                count = int(rng.integers(2, NEIGHBORHOOD_SIZE + 1))
                views = views[: 1 if rng.random() < 0.5 and views.shape[1] > 1 else count, :count]
            views = random_flip_transpose(rng, views)
        lumas, neighborhoods = views.flatten(0, 1).permute(1, 2, 0).numpy(), {}
        for scale in self.scales:
            shape = (self.scene_size // scale,) * 2
            quantized = np.rint(resize(lumas, shape) * _LUMA_LEVELS) / _LUMA_LEVELS
            low_resolution = quantized.transpose(2, 0, 1).copy().reshape(*views.shape[:2], *shape)
            neighborhoods[scale] = ViewNeighborhood(low_resolution, threads=1)
        return _Scene(views.half().numpy(), neighborhoods)

    def create_batch(self, random: BatchRandom, step: int) -> list[Tensor]:
        return default_collate(
            list(map(partial(self._create_sample, step), random.spawn_generators()))
        )

    def _create_sample(self, step: int, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        scale, size = self.scales[step % len(self.scales)], self.settings.patch
        scene = self._scenes.draw_item(rng, step * self.settings.batch)
        row, column = rng.integers(scene.views.shape[:2]).tolist()
        neighborhood = scene.neighborhoods[scale]
        view = neighborhood.lumas[row, column]
        origins = rng.integers(2, len(view) - size - 1, size=(2, 2))
        regions = [(slice(y, y + size), slice(x, x + size)) for y, x in origins]
        region = max(regions, key=lambda region: np.diff(view[region]).std())
        guidance = neighborhood.build_guidance((row, column), region)
        if self.settings.augment and rng.random() < 0.03:  # a single image has no neighbors
            guidance[:] = 0
        target = scene.views[row, column, *(slice(s.start * scale, s.stop * scale) for s in region)]
        inputs = np.concatenate([view[region][None], guidance])
        return torch.from_numpy(inputs), torch.tensor(scale), torch.tensor(target[None]).float()
