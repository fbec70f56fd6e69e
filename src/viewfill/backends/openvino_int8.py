"""Rewriting an OpenVINO graph so that its convolutions run in int8."""

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.quantization import (
    LIMITS_PREFIX,
    MAX_ACTIVATION_LEVEL,
    compute_activation_steps,
    compute_weight_steps,
)
from viewfill.core.telemetry import disable_telemetry

with disable_telemetry("OPENVINO_TELEMETRY_OPTOUT"):
    import openvino.opset13 as operators
    from openvino import Model
    from openvino.passes import ConstantFolding, Manager


def quantize_convolutions(graph: Model, weights: dict[str, np.ndarray], scale: str) -> None:
    """Quantize all but the first convolution of an upscaler's `graph` for `scale`, in place."""
    passes = Manager()
    passes.register_pass(ConstantFolding())  # kernels are sums of parameters
    passes.run_passes(graph)
    convolutions = [op for op in graph.get_ordered_ops() if op.get_type_name() == "Convolution"]
    limits = np.exp(weights.get(LIMITS_PREFIX + scale, []), dtype=np.float32)
    if limits.shape != (2 * len(convolutions) - 2,) or not np.isfinite(limits).all():
        raise InputError(f"the model's weights have no valid {LIMITS_PREFIX}{scale}")
    steps, zero_points = compute_activation_steps(limits.reshape(-1, 2))
    for conv, step, zero_point in zip(convolutions[1:], steps, zero_points, strict=True):
        source, kernel = conv.input_values()
        levels = np.array([0, MAX_ACTIVATION_LEVEL], np.float32) - zero_point.round()
        low, high = (operators.constant(limit) for limit in levels * step)
        activations = operators.fake_quantize(
            source, low, high, low, high, MAX_ACTIVATION_LEVEL + 1
        )
        weight = kernel.get_node().get_data()
        weight_steps = compute_weight_steps(weight, np.amax)
        integers = operators.constant((weight / weight_steps).round().astype(np.int8))
        dequantized = operators.multiply(operators.convert(integers, np.float32), weight_steps)
        conv.set_arguments([activations.output(0), dequantized.output(0)])
    graph.validate_nodes_and_infer_types()
