"""Exporting a network with its weights as one ONNX file, for use in other programs."""

from collections.abc import Callable
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch

from viewfill.core.errors import InputError
from viewfill.core.telemetry import disable_telemetry
from viewfill.models.custom_network import CustomNetwork
from viewfill.models.imports import format_exception, is_torch_module
from viewfill.models.onnx_graph import embed_weights, export_graph
from viewfill.models.registry import ModelInfo, get_custom_graph_name
from viewfill.models.serialization import load_network
from viewfill.models.sweepnet_export import export_sweepnet, make_sweepnet_inputs
from viewfill.nn.base import Graph, Network, use_evaluation_mode
from viewfill.nn.sweepnet import SweepNet

_TELEMETRY_VARIABLE = "ORT_DISABLE_TELEMETRY"  # read when ONNX Runtime initializes

with disable_telemetry(_TELEMETRY_VARIABLE):
    import onnxruntime

_LUMA = "BT.601 studio-range luma, Y = (16 + 65.481 R + 128.553 G + 24.966 B) / 255"
_GUIDANCE_NOTE = ", then guidance features (viewfill.core.channel_layout) or zeros"
_PART_NOTE = "\nThis is the Prex-Net alone: the fusion network takes warps that viewfill computes"
_SWEEPNET_DESCRIPTION = """\
corners: float32 [1, 4, 3, H, W], the corner views in row-major order, RGB in 0..1
positions: float32 [1, T, 2], the (x, y) of each new view, in 0..1 across the corners
baseline: float32 [1, 2], (1, 1); for a row, (1, 0) with its two views given twice and y = 0.5
output: float32 [1, T, 3, H, W], not clipped"""
_EXAMPLE_SIZE, _PROBE_SIZE, _CUSTOM_PROBE_SIZE = (17, 19), (26, 35), (96, 32)
_MAX_ERROR = 1e-3
_MAX_SWEEPNET_ERROR = 1e-2  # a splat that rounds to another block changes a few pixels


class ExportResult(NamedTuple):
    onnx: bytes
    description: str
    error: float | None  # maximum absolute difference from PyTorch; None for a custom run


class _Export(NamedTuple):
    """An ONNX model with its weights, and the inputs and function to check it with."""

    graph: onnx.ModelProto
    probes: list[torch.Tensor]
    function: Callable[..., Any] | None
    max_error: float = _MAX_ERROR


def export_model(model: ModelInfo, scale: int | None, part: str | None = None) -> ExportResult:
    """Export `model`, and compare it with PyTorch at an input size other than the example's.

    `part` must be `prexnet` for a guided model, and None for any other.
    """
    if model.spec.chooses and part != "prexnet":
        raise InputError(
            f"'{model.name}' cannot be exported whole: its fusion network takes warped views that "
            "only viewfill computes; `part` prexnet exports its Prex-Net alone"
        )
    if part is not None and not model.spec.chooses:
        raise InputError(f"'{model.name}' is exported whole; omit `part`")
    with ExitStack() as stack, torch.no_grad():
        if is_torch_module(model.source):
            module = _convert_to_cpu_float32(model.source)
            stack.enter_context(use_evaluation_mode(module))
            export = _export_module(replace(model, source=module), scale)
        elif model.source is not None:
            raise InputError(f"'{model.name}' is not a torch module, so it cannot be exported")
        elif model.is_custom:
            export = _export_custom_run(model, model.resolve_scale(scale))
        else:
            export = _export_network(model, load_network(model), model.resolve_scale(scale))
        expected = export.function(*export.probes).numpy() if export.function else None
    output = _run_graph(model, export)
    error = None
    if expected is not None:
        error = float(abs(output - expected).max()) if output.shape == expected.shape else np.inf
        if not error < export.max_error * max(1, abs(expected).max()):
            raise InputError(f"the export of '{model.name}' differs from PyTorch by {error:.2g}")
    description = _describe_graph(export, output.shape) + _PART_NOTE * model.spec.chooses
    export.graph.doc_string = description
    return ExportResult(export.graph.SerializeToString(), description, error)


def _convert_to_cpu_float32(module: torch.nn.Module) -> torch.nn.Module:
    """`module` itself if it already is, and otherwise a copy."""
    floats = (x for x in module.state_dict().values() if x.is_floating_point())
    is_converted = all(x.is_cpu and x.dtype == torch.float32 for x in floats)
    return module if is_converted else deepcopy(module).to("cpu", torch.float32)


def _get_weights(network: Network) -> dict[str, np.ndarray]:
    return {key: tensor.numpy() for key, tensor in network.state_dict().items()}


def _make_probe(graph: onnx.ModelProto, size: tuple[int, int]) -> torch.Tensor:
    """A random first input, with `size` if height and width are dynamic, and 3 for other axes."""
    axes = graph.graph.input[0].type.tensor_type.shape.dim
    defaults = [3] * (len(axes) - 2) + list(size)
    shape = [axis.dim_value or default for axis, default in zip(axes, defaults, strict=True)]
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def _export_network(model: ModelInfo, network: Network, scale: int | None) -> _Export:
    if isinstance(network, SweepNet):
        function = partial(network, head=model.inference.head)
        graph = embed_weights(export_sweepnet(network, model.inference.head), _get_weights(network))
        return _Export(graph, make_sweepnet_inputs(), function, _MAX_SWEEPNET_ERROR)
    network = network.get_export_module()
    inputs = torch.zeros(1, model.spec.colours + model.spec.clues if scale else 4, *_EXAMPLE_SIZE)

    def build_graph() -> Graph:
        return Graph(
            partial(network, scale=scale) if scale else network.get_training_module(), (inputs,)
        )

    graph = embed_weights(export_graph(network, build_graph), _get_weights(network))
    return _Export(graph, [_make_probe(graph, _PROBE_SIZE)], build_graph().function)


def _export_module(model: ModelInfo, scale: int | None) -> _Export:
    if isinstance(model.source, SweepNet):
        return _export_network(model, model.source, model.resolve_scale(scale))
    network = CustomNetwork(model.source, model.name)
    name = get_custom_graph_name(model.resolve_scale(scale, network.scales))
    source = network.get_graphs()[name]
    graph = embed_weights(export_graph(model.source, lambda: source), _get_weights(network))
    return _Export(graph, [_make_probe(graph, _CUSTOM_PROBE_SIZE)], source.function)


def _export_custom_run(model: ModelInfo, scale: int | None) -> _Export:
    """The stored graph, since the module that the card names is never imported."""
    path, weights = model.get_custom_graph_path(scale), model.load_weights()
    try:
        graph = embed_weights(onnx.load(path, load_external_data=False), weights)
        return _Export(graph, [_make_probe(graph, _CUSTOM_PROBE_SIZE)], None)
    except Exception:
        raise InputError(f"{path} is corrupt or does not match the model's weights") from None


def _run_graph(model: ModelInfo, export: _Export) -> np.ndarray:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # an error is reported by its exception
    ports = export.graph.graph.input
    inputs = {port.name: x.numpy() for port, x in zip(ports, export.probes, strict=False)}
    try:
        with disable_telemetry(_TELEMETRY_VARIABLE):
            content = export.graph.SerializeToString()
            session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        return session.run(None, inputs)[0]
    except Exception as error:  # its exceptions have no common base class
        reason = format_exception(error)
        raise InputError(f"ONNX Runtime cannot run '{model.name}': {reason}") from error


def _describe_graph(export: _Export, output_shape: tuple[int, ...]) -> str:
    if len(export.probes) > 1:
        return _SWEEPNET_DESCRIPTION
    *_, channels, _, width = export.probes[0].shape
    if (scale := output_shape[-1] // width) == 1:
        size = round(output_shape[1] ** 0.5)
        return (
            f"input: float32 [1, 4, H, W], the corner views in row-major order, {_LUMA}\n"
            f"output: float32 [1, {output_shape[1]}, H, W], the {size}x{size} views in row-major "
            "order, not clipped"
        )
    views, image_channels = "rows, columns, " * (len(output_shape) > 4), output_shape[-3]
    encoding = _LUMA if image_channels == 1 else "RGB in 0..1"
    note = _GUIDANCE_NOTE * (channels > image_channels)
    return (
        f"input: float32 [1, {views}{channels}, H, W], {encoding}{note}\n"
        f"output: float32 [1, {views}{image_channels}, {scale} H, {scale} W], the same, not clipped"
    )
