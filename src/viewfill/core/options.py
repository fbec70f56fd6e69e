"""Runtime options: device, thread count, memory limit and precision."""

import ctypes
import re
import sys
from dataclasses import dataclass

from viewfill.core.arguments import convert_integer, convert_number
from viewfill.core.errors import InputError


@dataclass(frozen=True)
class RuntimeOptions:
    """The options of every operation that runs a model.

    Attributes:
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        threads: The CPU thread count; None selects it from the available cores.
        memory: Working memory for a network, in bytes, excluding the input and the output.
        exact: Force float32 even where a lower precision is faster.
    """

    device: str = "auto"
    threads: int | None = None
    memory: int = 1000 * 10**6
    exact: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "device", str(self.device))  # may be a torch.device
        object.__setattr__(self, "memory", int(convert_number(self.memory, "memory")))
        object.__setattr__(self, "exact", bool(self.exact))
        if self.threads is not None:
            object.__setattr__(self, "threads", convert_integer(self.threads, "threads"))
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device):
            raise InputError(f"device must be auto, cpu, cuda, cuda:N or mps, not '{self.device}'")
        if self.threads is not None and self.threads < 1:
            raise InputError(f"threads must be at least 1, not {self.threads}")
        if self.memory <= 0:
            raise InputError(f"memory must be positive, not {self.memory}")


def release_freed_memory() -> None:
    """Call glibc's `malloc_trim`: memory freed in one thread's arena is unavailable to others."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
