"""Random parameters for a batch that do not depend on the device or on the number of ranks."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

CPU = torch.device("cpu")

type BatchFactory = Callable[[BatchRandom], Sequence[Tensor]]


def upload_array(values: ArrayLike, device: torch.device) -> Tensor:
    """Copy `values` to `device` without synchronizing it. Floats become float32."""
    array = np.asarray(values)
    array = np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else None)
    return torch.from_numpy(array).to(device, non_blocking=True)


class BatchRandom:
    """Draws a value for each of `size` samples, and returns those of `rank::world_size`.

    Tensors are on `device`, and [`count`, 1, 1, 1] unless a shape is given. `rng` draws what all
    samples share; its use must not depend on the rank.
    """

    def __init__(
        self, seed: Any, size: int, device: torch.device = CPU, rank: int = 0, world_size: int = 1
    ) -> None:
        self.rng, self.size, self.device = np.random.default_rng(seed), size, device
        self.rows = slice(rank, None, world_size)
        self.count = len(range(size)[self.rows])

    def concatenate_subsets(
        self, factories: Sequence[BatchFactory], split_indices: Sequence[int]
    ) -> list[Tensor]:
        """Split the samples at `split_indices`, and create each subset with its own factory."""
        rank, step, subsets = self.rows.start, self.rows.step, []
        bounds = pairwise([0, *split_indices, self.size])
        for create, (start, stop) in zip(factories, bounds, strict=True):
            seed = self.rng.integers(2**63)
            random = BatchRandom(seed, stop - start, self.device, (rank - start) % step, step)
            if random.count:
                subsets.append(create(random))
        return [torch.cat(tensors) for tensors in zip(*subsets, strict=True)]

    def mix_subsets(
        self, fraction: float, first: BatchFactory, second: BatchFactory
    ) -> list[Tensor]:
        """Create, on average, `fraction` of the samples with `first` and the rest with `second`."""
        first_size = int(fraction * self.size + self.rng.random())
        return self.concatenate_subsets([first, second], [first_size])

    def spawn_generators(self) -> list[np.random.Generator]:
        """Return one generator per sample, for work that cannot be batched."""
        return list(map(np.random.default_rng, self.rng.integers(2**63, size=self.size)[self.rows]))

    def draw_array(self, *shape: int) -> np.ndarray:
        """Return [`count`, *shape] in 0..1, on the host."""
        return self.rng.random((self.size, *shape))[self.rows]

    def draw_indices(self, stop: ArrayLike, *shape: int) -> np.ndarray:
        """Return [`count`, *shape] integers below `stop`, which broadcasts, on the host."""
        return (self.draw_array(*shape) * np.asarray(stop)).astype(np.int64)

    def draw_uniform(self, low: float = 0, high: float = 1) -> Tensor:
        return upload_array(low + (high - low) * self.draw_array(1, 1, 1), self.device)

    def draw_log_uniform(self, low: float, high: float) -> Tensor:
        return self.draw_uniform(math.log(low), math.log(high)).exp()

    def draw_mask(self, probability: float) -> Tensor:
        return upload_array(self.draw_array(1, 1, 1) < probability, self.device)

    def draw_normal(self, *shape: int) -> Tensor:
        values = self.rng.standard_normal((self.size, *(shape or (1, 1, 1))), np.float32)
        return upload_array(values[self.rows], self.device)

    def draw_noise(self, *shape: int) -> Tensor:
        """Like `draw_normal`, for large shapes: the device generates it, so devices differ."""
        generator = torch.Generator(self.device).manual_seed(int(self.rng.integers(2**63)))
        return torch.randn(self.size, *shape, generator=generator, device=self.device)[self.rows]
