"""Converting a network's graph to ONNX, with `torch.export`."""

import io
import logging
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any

import onnx
import onnx_ir
import onnxscript.optimizer
import torch
import torch.fx.config
from onnx_ir.passes import common as passes
from onnxscript.function_libs.torch_lib.ops.core import aten_convolution
from torch.overrides import TorchFunctionMode

from viewfill.core.errors import InputError
from viewfill.models.imports import format_exception
from viewfill.models.registry import WEIGHT_INPUT_PREFIX
from viewfill.nn.base import Graph

OPSET_VERSION = 18


class _GraphModule(torch.nn.Module):
    """Builds the graph during the export, so derived weights become operations, not constants."""

    def __init__(self, network: torch.nn.Module, build_graph: Callable[[], Graph]) -> None:
        super().__init__()
        self.network, self.build_graph, self.training = network, build_graph, False

    def forward(self, *inputs: torch.Tensor) -> Any:
        with _DynamicLinspace():
            return self.build_graph().function(*inputs)


class _DynamicLinspace(TorchFunctionMode):
    """`torch.linspace`, which builds most sampling grids, would make a symbolic size static."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is torch.linspace:
            options = dict(zip(("start", "end", "steps"), args, strict=False)) | kwargs
            start, end, steps = map(options.pop, ("start", "end", "steps"))
            if isinstance(steps, torch.SymInt):
                fractions = torch.arange(steps, device=options.get("device")) / (steps - 1)
                return (start + (end - start) * fractions).to(options.get("dtype"))
        return function(*args, **kwargs)


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """It warns about its own deprecations and an absent torchvision, and prints a failed trace."""
    logger, config = logging.getLogger("torch.onnx"), torch.fx.config
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        stack.callback(logger.setLevel, logger.level)
        stack.callback(setattr, config, "do_not_emit_stack_traces", config.do_not_emit_stack_traces)
        logger.setLevel(logging.ERROR)
        config.do_not_emit_stack_traces = True
        stack.enter_context(redirect_stdout(io.StringIO()))
        stack.enter_context(redirect_stderr(io.StringIO()))
        yield


@contextmanager
def _align_cudnn_precision() -> Iterator[None]:
    """torch.export reads `cudnn.allow_tf32`, which raises if `fp32_precision` contradicts it."""
    backends: Any = torch.backends
    cudnn = backends.cudnn
    state = backends._get_fp32_precision_state(*cudnn._FP32_PRECISION_STATE_KEYS)
    try:
        for precision in "tf32", "ieee":
            cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = precision
            with suppress(RuntimeError):
                _ = cudnn.allow_tf32
                break
        yield
    finally:
        backends._set_fp32_precision_state(state)


@contextmanager
def _report_errors(name: str) -> Iterator[None]:
    try:
        yield
    except torch.onnx.OnnxExporterError as error:
        reason = format_exception(error.__cause__ or error)
        raise InputError(f"PyTorch cannot export {name}: {reason}") from error


def _translate_conv3d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sequence[int] = (1, 1, 1),
    padding: Sequence[int] = (0, 0, 0),
    dilation: Sequence[int] = (1, 1, 1),
    groups: int = 1,
) -> Any:
    """Without `bias`, the default translation adds zeros of shape [C, 2], which is invalid."""
    return aten_convolution(input, weight, bias, stride, padding, dilation, groups=groups)


def export_graph(network: torch.nn.Module, build_graph: Callable[[], Graph]) -> onnx.ModelProto:
    """Export a graph of a network that is on the CPU and in evaluation mode.

    The result has no weights: those that it uses are further inputs, named `network.` and their
    `state_dict` key.
    """
    graph = build_graph()
    inputs = graph.example_inputs
    dynamic_shapes = [
        dict.fromkeys((x.ndim - 2, x.ndim - 1) if x.ndim >= 4 else (), torch.export.Dim.AUTO)
        for x in inputs
    ]
    for index, axis in graph.dynamic_axes:
        dynamic_shapes[index][axis] = torch.export.Dim.AUTO
    with (
        _report_errors(type(network).__name__),
        _silence_exporter(),
        _align_cudnn_precision(),
        torch.no_grad(),
    ):
        program = torch.onnx.export(
            _GraphModule(network, build_graph),
            inputs,
            input_names=[f"input{i or ''}" for i in range(len(inputs))],
            output_names=["output"],
            dynamic_shapes=(tuple(dynamic_shapes),),
            opset_version=OPSET_VERSION,
            custom_translation_table={torch.ops.aten.conv3d.default: _translate_conv3d},
            optimize=False,  # it would fold and merge weights
            verbose=False,
        )
    assert program is not None
    assert program.exported_program is not None
    check_dynamic_sizes(program.exported_program.range_constraints.values(), type(network).__name__)
    model, weights = program.model, network.state_dict(prefix=WEIGHT_INPUT_PREFIX)
    for name, value in list(model.graph.initializers.items()):
        if name in weights and value.uses() and weights[name].is_floating_point():
            model.graph.initializers.pop(name).const_value = None
            model.graph.inputs.append(value)
    # A small limit on folded constants keeps an identity kernel, for example, out of the file.
    onnxscript.optimizer.optimize(model, output_size_limit=256)
    _remove_debug_information(model)
    return onnx_ir.to_proto(model)


def check_dynamic_sizes(size_ranges: Iterable[Any], name: str) -> None:
    """`Dim.AUTO` silently becomes static if the module converts a size to a Python number."""
    if any(size_range.is_singleton() for size_range in size_ranges):
        raise InputError(
            f"PyTorch cannot export {name} for any input size: it converts a size to a "
            "constant, as int(), range() and NumPy do"
        )


def _remove_debug_information(model: onnx_ir.Model) -> None:
    """Stack traces hold file paths. With names and inferred shapes, they are most of the file."""
    passes.ClearMetadataAndDocStringPass()(model)
    graph = model.graph
    for value in (*graph.inputs, *graph.outputs, *graph.initializers.values()):
        value.metadata_props.clear()
    for index, node in enumerate(onnx_ir.traversal.RecursiveGraphIterator(graph)):
        node.name = None
        for number, value in enumerate(node.outputs):
            value.metadata_props.clear()
            if not value.is_graph_output():
                value.name, value.shape, value.type = f"t{index}_{number}", None, None


def embed_weights(model: onnx.ModelProto, weights: dict[str, Any]) -> onnx.ModelProto:
    """Replace the weight inputs of `model`, in place, with the arrays of a `state_dict`."""
    for port in list(model.graph.input):
        if port.name.startswith(WEIGHT_INPUT_PREFIX):
            array = weights[port.name.removeprefix(WEIGHT_INPUT_PREFIX)].astype("float32")
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, port.name))
            model.graph.input.remove(port)
    return model
