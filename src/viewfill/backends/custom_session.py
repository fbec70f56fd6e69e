"""Running a user's network: a torch module, an ONNX file, or the graphs of a custom run.

docs/custom-models.md gives the calling conventions.
"""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from viewfill.backends.devices import RuntimeInfo
from viewfill.backends.fork import call_after_fork, leak_objects
from viewfill.core.errors import InputError
from viewfill.core.options import RuntimeOptions
from viewfill.models.failures import check_module_output, check_output_values, wrap_model_errors
from viewfill.models.imports import is_torch_module
from viewfill.models.registry import ModelInfo

ALL_VIEWS_RANK = 6  # [N, rows, columns, C, H, W]
_SIZE_MULTIPLE = 32  # px; the total stride of five downsampling stages
# Concurrent calls of one module would restore each other's training flags.
_MODULE_LOCKS: WeakKeyDictionary[Any, threading.Lock] = WeakKeyDictionary()
_MODULE_PADDED_SHAPES: WeakKeyDictionary[Any, set[tuple[int, ...]]] = WeakKeyDictionary()


class CustomSession:
    """Maps a float32 array with a batch axis of 1 to another.

    Attributes:
        runtime: The device and precision that the network runs in.
        keywords: The names of its inputs after the first.
        scales: The factors of an upscaler that declares them.
        channel_counts: The input channels that an upscaler may take, the most likely first.
        takes_all_views: Whether an upscaler takes a whole light field.
    """

    runtime = RuntimeInfo("cpu", "float32")
    keywords: Sequence[str] = ()
    scales: Sequence[int] = ()
    channel_counts: Sequence[int] = (3, 1)
    takes_all_views = False

    def __init__(self, model: ModelInfo) -> None:
        self.model = model
        # The input shapes that require padding, so that a timed call does not repeat the failure.
        self._padded_shapes: set[tuple[int, ...]] = set()

    def __call__(self, pixels: np.ndarray, **inputs: Any) -> np.ndarray:
        """Run the network on `pixels` and those `inputs` that it takes, or raise `InputError`."""
        with wrap_model_errors(self.model.name, pixels.shape):
            inputs = {k: v for k, v in inputs.items() if k in self.keywords}
            output = self._run_at_any_size(pixels, inputs)
        check_output_values(self.model.name, output, pixels)
        return output

    def _run_at_any_size(self, pixels: np.ndarray, inputs: dict[str, Any]) -> np.ndarray:
        """Retry a rejected input with padding, since a U-Net requires a multiple of its stride."""
        if pixels.shape in self._padded_shapes:
            return self._run_padded(pixels, inputs)
        try:
            return self._run(pixels, inputs)
        except MemoryError:
            raise
        except Exception:
            if any(size % _SIZE_MULTIPLE for size in pixels.shape[-2:]):
                with suppress(Exception):  # the error for the actual input is the one to report
                    output = self._run_padded(pixels, inputs)
                    self._padded_shapes.add(pixels.shape)
                    return output
            raise

    def _run_padded(self, pixels: np.ndarray, inputs: dict[str, Any]) -> np.ndarray:
        """Replicate the bottom and right edges up to `_SIZE_MULTIPLE`, and crop the output."""
        height, width = pixels.shape[-2:]
        padding = [(0, -size % _SIZE_MULTIPLE) for size in (height, width)]
        padded = np.pad(pixels, [(0, 0)] * (pixels.ndim - 2) + padding, "edge")
        output = self._run(padded, inputs)
        scale = output.shape[-1] // padded.shape[-1]
        if output.shape[-2:] != tuple(scale * size for size in padded.shape[-2:]):
            raise ValueError("the output size is not an integer multiple of the input size")
        return output[..., : scale * height, : scale * width]

    def _run(self, pixels: np.ndarray, inputs: dict[str, Any]) -> np.ndarray:
        raise NotImplementedError


class ModuleSession(CustomSession):
    """Runs a module on the device, and in the dtype, of its parameters."""

    def __init__(self, model: ModelInfo) -> None:
        import torch

        from viewfill.models.custom_network import get_tensors, inspect_module

        super().__init__(model)
        self._module = module = model.source
        self._lock = _MODULE_LOCKS.setdefault(module, threading.Lock())
        self._padded_shapes = _MODULE_PADDED_SHAPES.setdefault(module, set())
        tensors = (x for x in get_tensors(module).values() if x.is_floating_point())
        self._template = template = next(tensors, torch.empty(0))
        self.runtime = RuntimeInfo(str(template.device), str(template.dtype).removeprefix("torch."))
        self.keywords, self.scales, self.channel_counts, self.takes_all_views = inspect_module(
            module
        )

    def _run(self, pixels: np.ndarray, inputs: dict[str, Any]) -> np.ndarray:
        import torch

        from viewfill.nn.base import use_evaluation_mode

        def convert(value: Any) -> Any:
            is_array = isinstance(value, np.ndarray)
            return torch.from_numpy(value.copy()).to(self._template) if is_array else value

        with self._lock, use_evaluation_mode(self._module), torch.no_grad():
            output = self._module(convert(pixels), **{k: convert(v) for k, v in inputs.items()})
        check_module_output(self.model.name, output)
        return output.float().numpy(force=True)


class OnnxSession(CustomSession):
    """Runs an ONNX file, or a run's graph for the requested scale, in float32 on OpenVINO."""

    def __init__(self, model: ModelInfo, threads: int | None) -> None:
        super().__init__(model)
        self._threads, self._lock = threads, threading.Lock()
        self._compile = lru_cache(4)(self._compile_graph)
        self.scales = model.spec.scales
        pixels, *others = self._read_graph(max(self.scales, default=None)).inputs
        self.keywords = ["scale"] if self.scales else [port.any_name for port in others]
        shape = pixels.partial_shape
        self.takes_all_views = shape.rank.is_static and len(shape) == ALL_VIEWS_RANK
        if shape.rank.is_static and len(shape) >= 4 and shape[-3].is_static:
            self.channel_counts = (shape[-3].get_length(),)

    def _read_graph(self, scale: int | None) -> Any:
        from viewfill.backends.openvino_session import read_graph

        if self.model.directory:
            path = self.model.get_custom_graph_path(scale)
            return read_graph(path.read_bytes(), str(path), self.model.load_weights())
        try:  # from the path, since the weights may be in a file beside it
            return read_graph(self.model.source, str(self.model.source), {})
        except InputError:
            raise InputError(
                f"cannot read {self.model.source}: it is not an ONNX file, lacks its external "
                "data, or has an operator that OpenVINO does not support"
            ) from None

    def _compile_graph(self, scale: int | None, shapes: tuple[tuple[int, ...], ...]) -> Any:
        """Compile for static `shapes`, which also adapts a graph exported at another size."""
        from viewfill.backends.openvino_session import OpenVinoSession

        graph = self._read_graph(scale)
        declared = [port.partial_shape for port in graph.inputs]
        try:
            graph.reshape(dict(enumerate(map(list, shapes))))
        except RuntimeError:
            raise InputError(
                f"model '{self.model.name}' cannot take an input of shape {list(shapes[0])}; its "
                f"inputs are {' and '.join(map(str, declared))}"
            ) from None
        return OpenVinoSession(graph, self._threads, "float32", None, 1)

    def _run(self, pixels: np.ndarray, inputs: dict[str, Any]) -> np.ndarray:
        scale = inputs.get("scale") if self.scales else None
        names = [] if self.scales else self.keywords
        if missing := {*names} - {*inputs}:
            raise InputError(f"model '{self.model.name}' has the unknown input '{min(missing)}'")
        arrays = [pixels, *(np.asarray(inputs[k]) for k in names)]
        with self._lock:
            session = self._compile(scale, tuple(array.shape for array in arrays))
        output = session(*arrays)
        return np.asarray(output[0] if isinstance(output, list) else output, np.float32)


def open_custom_session(model: ModelInfo, options: RuntimeOptions) -> CustomSession:
    """Return the session of a model whose `method` is `network`."""
    if is_torch_module(model.source):
        return ModuleSession(model)
    files = tuple((path, path.stat().st_mtime_ns) for path in model.list_files())
    return _onnx_sessions[0](model, options.threads, files)


def _create_onnx_session(
    model: ModelInfo, threads: int | None, files: tuple[tuple[Path, int], ...]
) -> OnnxSession:
    """`files`, the paths and modification times, is only a cache key."""
    return OnnxSession(model, threads)


def _replace_cache() -> None:
    leak_objects(_onnx_sessions.pop())
    _onnx_sessions.append(lru_cache(4)(_create_onnx_session))


_onnx_sessions = [lru_cache(4)(_create_onnx_session)]
call_after_fork(_replace_cache)
