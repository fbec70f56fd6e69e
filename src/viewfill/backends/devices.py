"""Resolving runtime options to the device and precision that inference uses."""

import platform
import shutil
from importlib.util import find_spec
from typing import NamedTuple

from viewfill.core.extras import require_extra
from viewfill.core.options import RuntimeOptions


class RuntimeInfo(NamedTuple):
    """A resolved device and the floating-point type used on it."""

    device: str  # cpu, cuda, cuda:N or mps
    precision: str  # float32, bfloat16 or float16


def _may_have_gpu() -> bool:
    """Importing PyTorch takes seconds, so check for a GPU driver or Apple silicon first."""
    is_apple_silicon = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    return bool((is_apple_silicon or shutil.which("nvidia-smi")) and find_spec("torch"))


def find_gpu(options: RuntimeOptions) -> str | None:
    """Return the name of the GPU that `options` selects, or None for the CPU."""
    if options.device == "cpu" or (options.device == "auto" and not _may_have_gpu()):
        return None
    require_extra(f"--device {options.device}", "train", "torch")
    from viewfill.backends.torch_session import resolve_torch_device

    device = resolve_torch_device(options.device)
    return None if device.type == "cpu" else str(device)


def get_runtime_info(options: RuntimeOptions) -> RuntimeInfo:
    """Return the device and precision in which a network runs with `options`."""
    if gpu := find_gpu(options):
        from viewfill.backends.torch_session import uses_float16

        return RuntimeInfo(gpu, "float16" if uses_float16(gpu, options.exact) else "float32")

    from viewfill.backends.openvino_session import has_native_bfloat16

    is_bfloat16 = not options.exact and has_native_bfloat16()
    return RuntimeInfo("cpu", "bfloat16" if is_bfloat16 else "float32")


def uses_int8(options: RuntimeOptions) -> bool:
    """Whether models with the trait `int8` use it for 8-bit pixels. OpenVINO emulates it on ARM."""
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return is_x86 and not options.exact and not find_gpu(options)
