"""The batches of a run, on the training device. With `reuse`, each serves several steps."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from viewfill.data.batch_random import CPU
from viewfill.data.datasets.base import BatchSettings, PatchDataset, SampleCache
from viewfill.training.distributed import DistributedContext


def move_to_device(
    batch: list[Tensor], device: torch.device, dtype: torch.dtype = torch.float
) -> list[Tensor]:
    """Move the float tensors. Integer ones select heads and views, which happens on the CPU."""
    return [x.to(device, dtype) if x.is_floating_point() else x for x in batch]


class BatchLoader:
    """`create_dataset` takes the seed, the device, the rank and the world size."""

    def __init__(
        self,
        create_dataset: Callable[[int, torch.device, int, int], PatchDataset],
        settings: BatchSettings,
        seed: int,
        context: DistributedContext,
    ) -> None:
        # MPS lacks some of the renderer's sampling modes, and shares the CPU's memory.
        data_device = CPU if context.device.type == "mps" else context.device
        dataset = create_dataset(seed, data_device, context.rank, context.world_size)
        self.dataset, self.device = dataset, context.device
        self.steps_per_epoch = math.ceil(dataset.epoch_size / settings.batch)
        self._cache = SampleCache(
            lambda index: move_to_device(dataset.get_batch(index), context.device, torch.half),
            settings.reuse,
        )

    def get_batch(self, step: int) -> list[Tensor]:
        if self.dataset.settings.reuse == 1:
            return move_to_device(self.dataset.get_batch(step), self.device)
        rng = np.random.default_rng([self.dataset.seed, 3, step])
        return move_to_device(self._cache.draw_item(rng, step), self.device)
