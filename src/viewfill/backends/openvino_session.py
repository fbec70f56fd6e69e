"""Running an ONNX graph on the CPU, with OpenVINO."""

import threading
from functools import partial
from queue import LifoQueue
from typing import Any

import numpy as np

from viewfill.backends.fork import call_after_fork, leak_objects
from viewfill.core.errors import InputError
from viewfill.core.options import release_freed_memory
from viewfill.core.telemetry import disable_telemetry
from viewfill.models.registry import WEIGHT_INPUT_PREFIX

with disable_telemetry("OPENVINO_TELEMETRY_OPTOUT"):  # it would report its own import
    import openvino

_CORE = openvino.Core()
# OpenVINO's Python bindings initialize on first use, and deadlock if two threads do so at once.
_BINDINGS_LOCK = threading.Lock()
_MAX_SHAPES = 32
_PRECISION_HINTS = {"float32": "f32", "bfloat16": "bf16"}

Shape = tuple[int, ...]
RequestQueue = LifoQueue[openvino.InferRequest]

_has_worker_threads = False
_lost_worker_threads = False


def _reset_after_fork() -> None:
    """A child inherits OpenVINO's thread pools without their threads.

    Work submitted to such a pool never runs, and OpenVINO gives idle pools to new models. The
    child's sessions therefore use no pool (0 streams) and infer synchronously.
    """
    global _BINDINGS_LOCK, _lost_worker_threads
    _BINDINGS_LOCK, _lost_worker_threads = threading.Lock(), _has_worker_threads
    leak_objects(_CORE)


call_after_fork(_reset_after_fork)


def get_cpu_name() -> str:
    return str(_CORE.get_property("CPU", "FULL_DEVICE_NAME")).strip()


def has_native_bfloat16() -> bool:
    """Whether the CPU computes in bfloat16: AVX512_BF16, which every CPU with AMX also has.

    OpenVINO's default precision is bfloat16 on exactly those CPUs. Its OPTIMIZATION_CAPABILITIES
    also lists BF16 for AVX2_VNNI_2, which only converts the type and is slower than float32.
    """
    return bool(_CORE.get_property("CPU", "INFERENCE_PRECISION_HINT") == openvino.Type.bf16)


def read_graph(onnx: bytes, name: str, weights: dict[str, np.ndarray]) -> openvino.Model:
    """Parse the graph, and replace its weight inputs with constants. `name` is for errors."""
    try:
        graph = _CORE.read_model(onnx)
        for port in graph.get_parameters():
            if (key := port.friendly_name).startswith(WEIGHT_INPUT_PREFIX):
                values = weights[key.removeprefix(WEIGHT_INPUT_PREFIX)].astype(np.float32)
                constant = openvino.op.Constant(values.reshape(list(port.shape)))
                port.output(0).replace(constant.output(0))
                graph.remove_parameter(port)
        graph.validate_nodes_and_infer_types()
    except RuntimeError, KeyError, ValueError:
        raise InputError(f"{name} is corrupt or does not match the model's weights") from None
    return graph


def _compile_graph(graph: openvino.Model, settings: dict[str, Any], streams: int) -> RequestQueue:
    compiled, requests = _CORE.compile_model(graph, "CPU", settings), RequestQueue()
    for _ in range(streams):
        requests.put(compiled.create_infer_request())
    return requests


class OpenVinoSession:
    """A compiled graph with a dynamic shape, or with the static height and width of `shape`.

    The threads are divided among `streams` concurrent calls; further calls block.
    """

    def __init__(
        self,
        graph: openvino.Model,
        threads: int | None,
        precision: str,
        shape: Shape | None,
        streams: int,
    ) -> None:
        global _has_worker_threads
        _has_worker_threads = True
        if shape:
            sizes = {
                index: [*(axis.get_length() for axis in port.partial_shape[:2]), *shape[2:]]
                for index, port in enumerate(graph.inputs)
                if len(port.partial_shape) == len(shape)
            }
            graph.reshape(sizes)
        settings = {
            "INFERENCE_PRECISION_HINT": _PRECISION_HINTS[precision],
            "INFERENCE_NUM_THREADS": threads or 0,
            "NUM_STREAMS": 0 if _lost_worker_threads else streams,
            "ENABLE_CPU_PINNING": False,  # pinned threads collide with other processes
        }
        self._compile = partial(_compile_graph, graph, settings, streams)
        self._requests, self._recompile_lock = self._compile(), threading.Lock()
        self._shapes: set[Shape] = set()

    def _get_request_queue(self, shape: Shape) -> RequestQueue:
        """Recompile after `_MAX_SHAPES` distinct shapes, since each one retains memory."""
        with self._recompile_lock:
            self._shapes.add(shape)
            if len(self._shapes) > _MAX_SHAPES:
                self._requests, self._shapes = self._compile(), {shape}
                release_freed_memory()
            return self._requests

    def __call__(self, *inputs: np.ndarray) -> Any:
        arrays = [np.ascontiguousarray(x) for x in inputs]
        request = (requests := self._get_request_queue(inputs[0].shape)).get()
        try:
            with _BINDINGS_LOCK:
                start = request.infer if _lost_worker_threads else request.start_async
                start(arrays, share_inputs=True)
            request.wait()
            with _BINDINGS_LOCK:
                outputs = [tensor.data for tensor in request.output_tensors]
                for index, tensor in enumerate(request.output_tensors):  # saves copying `outputs`
                    request.set_output_tensor(
                        index, openvino.Tensor(tensor.element_type, tensor.shape)
                    )
            return outputs[0] if len(outputs) == 1 else outputs
        finally:
            requests.put(request)
