"""Data-parallel training under `torchrun`. With one process, every collective is a no-op."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from viewfill.backends.torch_session import resolve_torch_device
from viewfill.core.errors import InputError

_TIMEOUT = timedelta(hours=12)  # the other ranks wait while rank 0 decodes the data


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        """Whether this is rank 0, the only one that writes files and prints."""
        return self.rank == 0

    def wrap_ddp(self, module: nn.Module) -> nn.Module:
        """Wrap `module` so that its gradients are averaged over all ranks."""
        if self.world_size == 1:
            return module
        return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)

    def all_reduce_mean(self, *values: float) -> list[float]:
        """Average each value over all ranks, so that they take the same branches."""
        if self.world_size == 1:
            return list(values)
        total = torch.tensor(values, device=self.device)
        dist.all_reduce(total)
        return (total / self.world_size).tolist()

    def compute_on_main[T](self, function: Callable[[], T]) -> T:
        """Call `function` on rank 0 only, and return its result on every rank."""
        results: list[Any] = [function() if self.is_main_process else None]
        if self.world_size > 1:
            dist.broadcast_object_list(results)
        return results[0]

    def wait_for_all_ranks(self) -> None:
        if self.world_size > 1:
            dist.barrier()


def _select_rank_device(name: str) -> torch.device:
    """Return this rank's device: the GPU of its local rank, or the CPU."""
    if name == "mps":
        raise InputError("distributed training does not support mps; use --device cpu or cuda")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    return resolve_torch_device(f"cuda:{os.environ['LOCAL_RANK']}")


@contextmanager
def init_distributed(device_name: str) -> Iterator[DistributedContext]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield DistributedContext(resolve_torch_device(device_name))
        return
    if (device := _select_rank_device(device_name)).type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_TIMEOUT)
    try:
        yield DistributedContext(device, dist.get_rank(), dist.get_world_size())
        # A process that exits right after a reduction can abort while gloo's thread finalizes it,
        # and torchrun then kills rank 0 before it has saved.
        dist.barrier()
    finally:
        dist.destroy_process_group()
