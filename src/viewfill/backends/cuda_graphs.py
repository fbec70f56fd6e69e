"""Replaying repeated calls as CUDA graphs, which launch thousands of small kernels at once."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

_MAX_SIGNATURE_COUNT = 64
_MAX_GRAPH_COUNT = 8

type TensorFunction = Callable[..., Sequence[Tensor]]


@dataclass(frozen=True)
class _Capture:
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: Sequence[Tensor]


def call_eagerly(function: TensorFunction, *inputs: Tensor, **constants: Any) -> Sequence[Tensor]:
    """The equivalent of `CudaGraphCache.call` without graphs."""
    return function(*inputs, **constants)


class CudaGraphCache:
    """The graphs of one device. They share one memory pool, so it is not thread-safe."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.stream = device, torch.cuda.Stream(device)
        self.last_replay = torch.cuda.Event()
        self.signatures: set[Hashable] = set()
        self.captures: OrderedDict[Hashable, _Capture] = OrderedDict()

    def call(self, function: TensorFunction, *inputs: Tensor, **constants: Any) -> Sequence[Tensor]:
        """Return `function(*inputs, **constants)`, from a graph if the signature has recurred.

        `function` must not synchronize, copy from the host, or modify `inputs`. The tensors that
        it reads besides `inputs` must outlive this cache. `constants` are hashable.
        """
        precision = torch.backends.cuda.matmul.fp32_precision
        key = function, precision, *constants.items(), *((x.shape, x.dtype) for x in inputs)
        if key not in self.signatures and key not in self.captures:
            if len(self.signatures) == _MAX_SIGNATURE_COUNT:
                self.signatures.clear()
            self.signatures.add(key)
            return function(*inputs, **constants)
        with torch.cuda.device(self.device):
            self.last_replay.wait()  # the caller may have changed the current stream
            if key not in self.captures:
                self.captures[key] = self._capture(function, inputs, constants)
            self.captures.move_to_end(key)
            if len(self.captures) > _MAX_GRAPH_COUNT:
                self.signatures.discard(self.captures.popitem(last=False)[0])
            capture = self.captures[key]
            for static, tensor in zip(capture.inputs, inputs, strict=True):
                static.copy_(tensor)
            capture.graph.replay()
            outputs = [output.clone() for output in capture.outputs]  # any replay overwrites them
            self.last_replay.record()
        return outputs

    def _capture(
        self, function: TensorFunction, inputs: Sequence[Tensor], constants: dict[str, Any]
    ) -> _Capture:
        graph, static_inputs = torch.cuda.CUDAGraph(), [x.clone() for x in inputs]
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):  # allocates the stream's cuBLAS workspace
            function(*static_inputs, **constants)
        pool = next((capture.graph.pool() for capture in self.captures.values()), None)
        # Other threads of the host program may use CUDA during the capture.
        with torch.cuda.graph(graph, pool, self.stream, capture_error_mode="thread_local"):
            outputs = function(*static_inputs, **constants)
        return _Capture(graph, static_inputs, outputs)
