"""Running a model's graphs in PyTorch, for CUDA and MPS devices."""

import logging
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch

from viewfill.backends.fork import call_after_fork
from viewfill.backends.self_test import find_mismatch
from viewfill.core.errors import InputError
from viewfill.models.registry import ModelInfo
from viewfill.models.serialization import get_graph, load_network

_PRECISION_LOCK = threading.RLock()  # precision flags are process-wide
_logger = logging.getLogger(__name__)


@cache
def _probe_device(name: str, run_self_test: bool = False) -> str | None:
    """Run a convolution, and optionally the self-test; return the cause of a failure in one line.

    `device_count` comes from NVML, so it includes GPUs with a driver or an architecture that this
    build of PyTorch does not support.
    """
    try:
        ones = torch.ones(1, 1, 3, 3, device=name)
        torch.nn.functional.conv2d(ones, ones).item()
        return compare_with_cpu(torch.device(name)) if run_self_test else None
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__


def compare_with_cpu(device: torch.device) -> str | None:
    """Describe an operator that is wrong on `device` in a precision that it uses, if any is."""
    for precision in ("float32", "tf32", "float16") if uses_float16(device, False) else ["float32"]:
        with enter_inference_context(allow_tf32=precision == "tf32"):
            if name := find_mismatch(device, precision):
                return f"its {name} in {precision} differs from the CPU's"
    return None


call_after_fork(_probe_device.cache_clear)  # a child cannot use its parent's CUDA context


def resolve_torch_device(name: str) -> torch.device:
    """Return the device `name`; `auto` selects CUDA or MPS if it passes the self-test."""
    if name == "cpu":
        return torch.device(name)
    device_counts = {"cuda": torch.cuda.device_count(), "mps": torch.backends.mps.is_available()}
    if name == "auto":
        for device_type in filter(device_counts.get, device_counts):
            if not (error := _probe_device(device_type, run_self_test=True)):
                return torch.device(device_type)
            _warn_once(f"PyTorch cannot use the {device_type} device, so the CPU is used: {error}")
        return torch.device("cpu")
    device_type, _, index = name.partition(":")
    if int(index or 0) >= device_counts[device_type]:
        raise InputError(f"PyTorch finds no {name} device on this machine")
    if error := _probe_device(name):
        raise InputError(f"PyTorch cannot use the {name} device: {error}")
    return torch.device(name)


@cache
def _warn_once(message: str) -> None:
    _logger.warning(message)


def force_ieee_float32() -> AbstractContextManager[None]:
    """Disable TF32 and bfloat16 within float32 operators."""
    return _set_float32_precision("ieee")


@contextmanager
def _set_float32_precision(gpu_precision: str) -> Iterator[None]:
    """Select `ieee` or `tf32` on CUDA and `ieee` on the CPU; restore the host's settings on exit.

    `torch.backends.cudnn.flags` raises once a host program has set `fp32_precision`.
    """
    backends: Any = torch.backends
    settings = [(backends.cudnn.conv, gpu_precision), (backends.cuda.matmul, gpu_precision)]
    settings += [(backends.mkldnn.conv, "ieee"), (backends.mkldnn.matmul, "ieee")]
    with ExitStack() as stack:
        for operator, required in settings:
            if (precision := operator.fp32_precision).replace("none", "ieee") != required:
                stack.callback(_restore_precision, operator, precision)
                operator.fp32_precision = required
        yield


def _restore_precision(operator: Any, precision: str) -> None:
    """The getter resolves inheritance, so prefer `none` (inherit) where that gives `precision`."""
    operator.fp32_precision = "none"
    if operator.fp32_precision != precision:
        operator.fp32_precision = precision


def uses_float16(device: torch.device | str, force_float32: bool) -> bool:
    return not force_float32 and torch.device(device).type == "cuda"


@contextmanager
def enter_inference_context(allow_tf32: bool = False) -> Iterator[None]:
    """Run networks, one thread at a time, at a precision that is independent of the host's."""
    precision = _set_float32_precision("tf32" if allow_tf32 else "ieee")
    with (
        _PRECISION_LOCK,
        torch.inference_mode(False),  # a CUDA graph captured in it breaks the host's later captures
        torch.no_grad(),
        precision,
        torch.autocast("cuda", enabled=False),
        torch.autocast("cpu", enabled=False),
    ):
        yield


class TorchSession:
    def __init__(
        self, model: ModelInfo, graph_name: str, device: torch.device, force_float32: bool
    ) -> None:
        self.function = get_graph(load_network(model).to(device), graph_name).function
        self.device, self.is_float16 = device, uses_float16(device, force_float32)

    def __call__(self, *inputs: np.ndarray) -> Any:
        with (
            enter_inference_context(),
            torch.autocast(self.device.type, torch.float16, enabled=self.is_float16),
        ):
            output = self.function(*(torch.tensor(x, device=self.device) for x in inputs))
        if isinstance(output, tuple):
            return [tensor.float().cpu().numpy() for tensor in output]
        return output.float().cpu().numpy()
