"""Samples for an upscaler that takes all views at once: low- and high-resolution 5×5 patches."""

import numpy as np
import torch
from torch import Tensor

from viewfill.core.errors import InputError
from viewfill.data.augmentation import random_flip_transpose
from viewfill.data.batch_random import BatchRandom, upload_array
from viewfill.data.datasets.base import BatchSettings, PatchDataset
from viewfill.data.datasets.images import PATCH_BORDER, finalize_patches
from viewfill.data.degradation import resize_images
from viewfill.data.pixel_store import PixelStore, normalize_pixels
from viewfill.data.sources import TrainingData
from viewfill.nn.base import Network

_GRID = (5, 5)


class LightFieldPairDataset(PatchDataset):
    """A sample is a patch [5, 5, C, P, P], its scale (cycling by step) and the target.

    The target is [25 × C, P × scale, P × scale]: row-major views, each with C channels.
    """

    Settings = BatchSettings

    def _prepare_sources(self, network: Network, data: TrainingData) -> None:
        self.spec, self.size = network.get_inference_spec(), self.settings.patch + 2 * PATCH_BORDER
        min_shape = np.array([*_GRID, *[self.size * max(self.spec["scales"])] * 2])
        light_fields = [x for x in data.light_fields if (x.shape[:4] >= min_shape).all()]
        if not light_fields:
            minimum = "{}x{} views and {}x{} px".format(*min_shape)
            raise InputError(f"the data contains no light field of at least {minimum}")
        self.light_fields = PixelStore(light_fields, self.device)
        self.epoch_size = len(light_fields)

    def create_batch(self, random: BatchRandom, step: int) -> tuple[Tensor, Tensor, Tensor]:
        scale = self.spec["scales"][step % len(self.spec["scales"])]
        size, store = self.size * scale, self.light_fields
        indices = random.draw_indices(len(store))
        margin = store.shapes[indices, None] - (*_GRID, size, size)
        origins = random.draw_indices(margin + 1, 1, 4)
        if not self.settings.augment:
            origins[..., :2] = margin[..., :2] // 2
        origins = origins + np.indices((*_GRID, 1, 1)).reshape(4, -1).T
        pixels = store.crop_patches(indices, torch.from_numpy(origins), size)
        views = pixels.unflatten(1, _GRID).movedim(-1, 1)
        views = random_flip_transpose(random.rng, views) if self.settings.augment else views
        targets = normalize_pixels(views.movedim(1, 3).contiguous())
        is_uint8 = upload_array(store.is_uint8[indices], self.device).view(-1, 1, 1, 1, 1, 1)
        images = resize_images(targets, self.size, is_uint8)
        images, scales, targets = finalize_patches(images, targets, self.spec["colours"])
        return images, scales, targets.flatten(1, 3)
