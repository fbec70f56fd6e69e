"""The dataset interface of the training loop.

A batch depends only on the seed and the step, so a resumed or distributed run sees the same
samples as an uninterrupted single-process run.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from viewfill.data.batch_random import CPU, BatchFactory, BatchRandom
from viewfill.data.sources import TrainingData
from viewfill.nn.base import Network

_CACHE_SIZE = 256  # in samples
_MIN_CACHE_ITEM_COUNT = 16
_MAX_VALIDATION_BATCH_SIZE = 16


@dataclass(frozen=True)
class BatchSettings:
    """The keys of every recipe's `[data]` table. Attributes are named as in the file."""

    patch: int = 96  # patch size in px
    batch: int = 1  # batch size over all ranks
    augment: bool = False
    reuse: int = 1  # mean number of steps that use one batch

    def get_validation_settings(self, data: TrainingData) -> Self:
        """Return the settings for unaugmented patches of `data`."""
        return replace(self, augment=False, batch=min(self.batch, _MAX_VALIDATION_BATCH_SIZE))


class SampleCache[Item]:
    """A growing, then sliding window of expensive items, each of `item_size` samples."""

    def __init__(
        self, create_item: Callable[[int], Item], draws_per_item: int, item_size: int = 1
    ) -> None:
        self._create_item, self._draws_per_item = create_item, draws_per_item
        self._item_size, self._items = item_size, dict[int, Item]()

    def draw_item(self, rng: np.random.Generator, draw_count: int) -> Item:
        """Return a random item of the window as it is after `draw_count` samples were drawn."""
        capacity = max(_MIN_CACHE_ITEM_COUNT, _CACHE_SIZE // self._item_size)
        newest = draw_count // (self._draws_per_item * self._item_size)
        newest += min(math.isqrt(draw_count) // self._item_size, capacity)
        indices, cached = range(max(0, newest - capacity), newest + 1), self._items
        self._items = {i: cached[i] if i in cached else self._create_item(i) for i in indices}
        return self._items[indices[rng.integers(len(indices))]]


class PatchDataset:
    """Creates batches on `device`. A subclass defines `_prepare_sources` and `create_batch`."""

    Settings: ClassVar[type[BatchSettings]]
    epoch_size: int  # in samples

    def __init__(
        self,
        settings: Any,
        network: Network,
        data: TrainingData,
        seed: int,
        device: torch.device = CPU,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        self.settings, self.seed, self.device = settings, seed, device
        self.rank, self.world_size = rank, world_size
        self._prepare_sources(network, data)

    def _prepare_sources(self, network: Network, data: TrainingData) -> None:
        """Select the usable part of `data`, and set `epoch_size`."""
        raise NotImplementedError

    def create_batch(self, random: BatchRandom, step: int) -> Sequence[Tensor]:
        raise NotImplementedError

    def get_batch(self, step: int) -> list[Tensor]:
        """Return this rank's samples of `step`: the network's inputs, then the target."""
        random = self._create_random(0, step, self.settings.batch)
        return [x.contiguous() for x in self.create_batch(random, step)]

    def _create_random(self, stream: int, index: int, size: int) -> BatchRandom:
        return BatchRandom(
            [self.seed, stream, index], size, self.device, self.rank, self.world_size
        )

    def cache_subset(
        self, create: BatchFactory, fraction: float, draws_per_sample: int, stream: int = 1
    ) -> Callable[[BatchRandom, int], list[Tensor]]:
        """Cache `create`, for the first subset of `mix_subsets(fraction, ...)` at a given step."""
        size = math.ceil(fraction * self.settings.batch)
        # A call of `create` shares some parameters among its samples, so it gets only a quarter.
        split_indices = range(0, size, min(16, size // 4 + 1))[1:]

        def create_item(index: int) -> list[Tensor]:
            random = self._create_random(stream, index, size)
            return random.concatenate_subsets([create] * (len(split_indices) + 1), split_indices)

        def draw_subset(random: BatchRandom, step: int) -> list[Tensor]:
            item = cache.draw_item(random.rng, int(step * fraction * self.settings.batch))
            return [tensor[: random.count] for tensor in item]

        cache = SampleCache(create_item, draws_per_sample, size)
        return draw_subset

    def cache_scenes[Scene](
        self, create: Callable[[BatchRandom], Scene], draws_per_scene: int, stream: int = 1
    ) -> SampleCache[Scene]:
        """Cache `create` for batches of one scene, which all ranks share."""
        return SampleCache(
            lambda index: create(BatchRandom([self.seed, stream, index], 1, self.device)),
            draws_per_scene,
        )
