"""Creating and caching the inference session for one graph of a model."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from viewfill.backends.devices import get_runtime_info, uses_int8
from viewfill.backends.fork import call_after_fork, leak_objects
from viewfill.backends.phases import remove_pixel_shuffle
from viewfill.core.extras import require_extra
from viewfill.core.options import RuntimeOptions
from viewfill.models.registry import CARD_FILENAME, ModelInfo

_STATIC_SHAPE_THRESHOLD = 2e11  # multiply-adds, estimated as one per parameter and position
_WINOGRAD_THRESHOLD = 1.2e12

InferenceSession = Callable[..., Any]
"""Float32 arrays in; a new array, or a list for a graph with several outputs, out. Thread-safe."""


def subtract_local_mean(planes: np.ndarray, window: int) -> np.ndarray:
    """Subtract from [..., H, W] its mean over all planes and a `window` px square."""
    mean = planes.reshape(-1, *planes.shape[-2:]).mean(0)
    return planes - cv2.blur(mean, (window, window), borderType=cv2.BORDER_REPLICATE)


def open_session(
    model: ModelInfo,
    graph_name: str,
    options: RuntimeOptions,
    shape: tuple[int, ...] | None = None,
    call_count: int = 1,
    *,
    streams: int = 1,
    allow_int8: bool = False,
    allow_phases: bool = False,
) -> InferenceSession:
    """Return a cached session for the graph named `graph_name`, run `call_count` times on `shape`.

    A static shape runs faster in half the memory, and Winograd halves the float32 arithmetic.
    Each takes seconds longer to compile, so it is used only for a large enough workload.
    `streams` threads can call the session concurrently, each on its share of the cores.
    `allow_int8` requires a model with the trait `int8`; `options.exact` overrides it.
    With `allow_phases`, an upscaler may return its output as `remove_pixel_shuffle` describes.
    """
    assert model.directory is not None
    card_mtime = (model.directory / CARD_FILENAME).stat().st_mtime_ns
    options = replace(options, memory=1)
    key = model, card_mtime, graph_name, options, streams, allow_int8, allow_phases
    pixel_count = call_count * shape[-2] * shape[-1] if shape else 0
    multiply_adds = model.card["parameters"] * pixel_count / model.spec.multiple**2
    with _cache.lock:
        if not shape or multiply_adds < _STATIC_SHAPE_THRESHOLD:
            return _cache.open_dynamic(*key)
        rows = model.spec.rows
        use_winograd = bool(rows and shape[-2] % rows == 0 and multiply_adds > _WINOGRAD_THRESHOLD)
        return _cache.open_static(*key, shape, use_winograd)


def _create_session(
    model: ModelInfo,
    card_mtime: int,
    graph_name: str,
    options: RuntimeOptions,
    streams: int,
    allow_int8: bool,
    allow_phases: bool,
    shape: tuple[int, ...] | None = None,
    use_winograd: bool = False,
) -> InferenceSession:
    """`card_mtime` is only a cache key: a run that has been trained further is reloaded."""
    device, precision = get_runtime_info(options)
    if device != "cpu":
        from viewfill.backends.torch_session import TorchSession, resolve_torch_device

        return TorchSession(model, graph_name, resolve_torch_device(device), options.exact)

    from viewfill.backends.openvino_session import OpenVinoSession, read_graph

    graph_name += "-rows" if use_winograd and precision == "float32" else ""
    if (path := model.get_graph_path(graph_name)).is_file():
        onnx = path.read_bytes()
    else:
        require_extra(f"the unfinished run '{model.name}'", "train", "torch")
        from viewfill.models.serialization import get_serialized_graph, load_network

        load_network(model)  # validates the card and the weights
        onnx = get_serialized_graph(model.card["recipe"]["network"], graph_name)
    graph = read_graph(onnx, str(path), weights := model.load_weights())
    if allow_int8 and uses_int8(options):
        from viewfill.backends.openvino_int8 import quantize_convolutions

        quantize_convolutions(graph, weights, graph_name.removeprefix("x"))
    if allow_phases:
        remove_pixel_shuffle(graph)
    return OpenVinoSession(graph, options.threads, precision, shape, streams)


class _SessionCache:
    """The inference sessions of one process."""

    def __init__(self) -> None:
        self.lock = threading.Lock()  # threads that request the same session compile it once
        self.open_dynamic = lru_cache(12)(_create_session)
        self.open_static = lru_cache(1)(_create_session)  # each uses a whole memory budget


def _replace_cache() -> None:
    """Sessions depend on threads and GPU contexts, which a forked child does not inherit."""
    global _cache
    leak_objects(_cache)
    _cache = _SessionCache()


_cache = _SessionCache()
call_after_fork(_replace_cache)
