"""SweepNet as one ONNX graph for views of any size.

The depth of its pyramid depends on the size, so the graph has the maximum depth, and zeroes the
result of each surplus level, which has few pixels. Each stage is exported once and then inlined:
through all levels at once, torch.export takes many minutes to simplify the symbolic sizes.
"""

from collections.abc import Callable
from typing import Any

import onnx
import onnx.inliner
import torch
import torch.nn.functional as F
from onnx import helper
from torch import Tensor

from viewfill.core.cell import count_pyramid_levels
from viewfill.models.onnx_graph import OPSET_VERSION, export_graph
from viewfill.nn import sweepnet
from viewfill.nn.base import Graph
from viewfill.nn.sweepnet.geometry import Geometry

_MAX_SIZE = 5120  # px; larger views get fewer levels than in PyTorch
_MIN_SIZES = {count_pyramid_levels(size, size): size for size in range(_MAX_SIZE, 0, -1)}
_LEVEL_COUNT = max(_MIN_SIZES)
_DOMAIN = "viewfill"


def make_sweepnet_inputs(size: tuple[int, int] = (45, 170)) -> list[Tensor]:
    """Corners of a textured plane at a disparity of 2 px, three positions, and the baseline."""
    height, width = size
    noise = torch.rand(1, 3, height // 3, width // 3, generator=torch.Generator().manual_seed(0))
    plane = F.interpolate(noise, (height + 2, width + 2), mode="bilinear")
    corners = [plane[..., y : y + height, x : x + width] for y in (0, 2) for x in (0, 2)]
    positions = torch.tensor([[[0.5, 0.5], [0.3, 0.9], [0.8, 0.0]]])
    return [torch.stack(corners, 1), positions, torch.ones(1, 2)]


class _GraphBuilder:
    """Chains exported stages, whose inputs and outputs are the names of values."""

    def __init__(self, network: sweepnet.SweepNet) -> None:
        self._network = network
        self._functions: list[onnx.FunctionProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._weights: dict[str, onnx.ValueInfoProto] = {}

    def export_stage(
        self, function: Callable[..., Any], *examples: Tensor, **options: Any
    ) -> Callable[..., list[str]]:
        """Export `function`, and return a function that appends a call of it to the graph."""
        model = export_graph(self._network, lambda: Graph(function, examples, **options))
        graph, name = model.graph, f"Stage{len(self._functions)}"
        nodes = [helper.make_node("Constant", [], [x.name], value=x) for x in graph.initializer]
        inputs, outputs = ([port.name for port in ports] for ports in (graph.input, graph.output))
        arguments = inputs, outputs, [*nodes, *graph.node], model.opset_import
        self._functions.append(helper.make_function(_DOMAIN, name, *arguments))
        weights = {port.name: port for port in graph.input[len(examples) :]}
        self._weights |= weights
        self._ir_version = model.ir_version

        def append_call(*values: str) -> list[str]:
            results = [f"stage{len(self._nodes)}_{index}" for index in range(len(outputs))]
            self._nodes.append(helper.make_node(name, [*values, *weights], results, domain=_DOMAIN))
            return results

        return append_call

    def build_model(self, shapes: dict[str, list[int | str]]) -> onnx.ModelProto:
        """`shapes` are those of the inputs and, last, of the last call's result."""
        *inputs, output = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
            for name, shape in shapes.items()
        )
        self._nodes[-1].output[0] = output.name
        graph = helper.make_graph(
            self._nodes, "SweepNet", [*inputs, *self._weights.values()], [output]
        )
        opsets = [helper.make_opsetid("", OPSET_VERSION), helper.make_opsetid(_DOMAIN, 1)]
        model = helper.make_model(
            graph, functions=self._functions, opset_imports=opsets, ir_version=self._ir_version
        )
        model = onnx.inliner.inline_local_functions(model)
        del model.opset_import[1:]
        return model


def _prepare_corners(corners: Tensor) -> tuple[Tensor, ...]:
    """The padded corners, their luma, and whether each level after the first is used."""
    padded, size = (
        sweepnet.pad_corners(corners),
        corners.new_ones(()).mul(torch.sym_max(*corners.shape[3:])),
    )
    is_used = [size.ge(_MIN_SIZES.get(count, 1)) for count in range(2, _LEVEL_COUNT + 1)]
    return padded, sweepnet.compute_corner_luma(padded), *is_used


def _upsample_if_used(luma: Tensor, is_used: Tensor, *coarser: Tensor) -> tuple[Tensor, Tensor]:
    return sweepnet.upsample_geometry(luma, *(torch.where(is_used, x, 0) for x in coarser))


def _crop_views(views: Tensor, corners: Tensor) -> Tensor:
    return views[..., : corners.shape[3], : corners.shape[4]]


def export_sweepnet(network: sweepnet.SweepNet, head: str | None) -> onnx.ModelProto:
    """Export `SweepNet.forward` for RGB, as `export_graph` does."""

    def render_views(
        corners: Tensor, positions: Tensor, baseline: Tensor, *level: Tensor
    ) -> Tensor:
        return network.render_views(corners, Geometry(*level), positions, baseline, head)

    corners, positions, baseline = make_sweepnet_inputs((75, 107))
    padded, luma, is_used, *_ = _prepare_corners(corners)
    initial = sweepnet.initialize_geometry(luma)
    coarser = sweepnet.initialize_geometry(sweepnet.downsample_level(luma))
    geometry = [x.contiguous() for x in network.refine_level(luma, *initial, baseline)]
    views = render_views(padded, positions, baseline, *geometry)

    builder = _GraphBuilder(network)
    prepare = builder.export_stage(_prepare_corners, corners)
    downsample = builder.export_stage(sweepnet.downsample_level, luma)
    initialize = builder.export_stage(sweepnet.initialize_geometry, luma)
    upsample = builder.export_stage(_upsample_if_used, luma, is_used, *coarser)
    refine = builder.export_stage(network.refine_level, luma, *initial, baseline)
    examples = padded, positions, baseline, *geometry
    render = builder.export_stage(render_views, *examples, dynamic_axes=((1, 1),))
    crop = builder.export_stage(_crop_views, views, corners, dynamic_axes=((0, 1),))

    padded_name, finest, *flags = prepare("corners")
    pyramid = [finest]
    for _ in flags:
        pyramid += downsample(pyramid[-1])
    coarsest = pyramid.pop()
    level = refine(coarsest, *initialize(coarsest), "baseline")
    for luma_name, flag in reversed(list(zip(pyramid, flags, strict=True))):
        disparity, _, offsets, _ = level
        level = refine(luma_name, *upsample(luma_name, flag, disparity, offsets), "baseline")
    crop(*render(padded_name, "positions", "baseline", *level), "corners")
    return builder.build_model(
        {
            "corners": [1, 4, 3, "height", "width"],
            "positions": [1, "view_count", 2],
            "baseline": [1, 2],
            "output": [1, "view_count", 3, "height", "width"],
        }
    )
