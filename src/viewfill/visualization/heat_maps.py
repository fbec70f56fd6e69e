"""Activation maps of AFBNet's blocks, branches and gates (the paper's Figures 18, 20 and 22)."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from viewfill.core.errors import InputError
from viewfill.core.pixels import compute_luma, count_color_channels, to_float
from viewfill.models.registry import ModelInfo
from viewfill.models.serialization import load_network
from viewfill.nn import AFBNet
from viewfill.visualization.srgb import apply_colormap

_MAX_PIXELS = 2_000_000  # the image is not tiled


def _compute_magnitude(features: Tensor) -> np.ndarray:
    """Return the mean magnitude of [1, C, H, W] over C, divided by its 99.5th percentile."""
    magnitude = features[0].abs().mean(0).numpy()
    return magnitude / (np.percentile(magnitude, 99.5) or 1)


def render_heat_maps(
    model: ModelInfo, pixels: np.ndarray, scale: int | None
) -> dict[str, np.ndarray]:
    """Return uint8 RGB maps of the size of [H, W, C] `pixels`, by names such as `block2_ab`."""
    network = load_network(model)
    if not isinstance(network, AFBNet):
        raise InputError(f"'{model.name}' has no AFB blocks to visualize")
    if pixels.shape[0] * pixels.shape[1] > _MAX_PIXELS:
        raise InputError(f"a heat map takes at most {_MAX_PIXELS // 10**6} megapixels; crop it")
    maps: dict[str, np.ndarray] = {}
    outputs: dict[str, Tensor] = {}

    def record_output(name: str, module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        outputs[name] = output

    def render_block(name: str, block: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        dc, ab = outputs["dc"], outputs["ab"]
        features = {"": output, "_dc": dc, "_ab": ab, "_sum": dc + ab}
        planes = {suffix: _compute_magnitude(tensor) for suffix, tensor in features.items()}
        if "gm" in outputs:
            dc_gate, ab_gate = outputs["gm"][0]
            planes["_gated"] = _compute_magnitude(dc_gate * dc + ab_gate * ab)
            planes |= {"_gate_dc": dc_gate.numpy(), "_gate_ab": ab_gate.numpy()}
        maps.update({name + suffix: apply_colormap(plane) for suffix, plane in planes.items()})

    for number, block in enumerate(network.blocks, 1):
        block.register_forward_hook(partial(render_block, f"block{number}"))
        for name, child in block.named_children():
            child.register_forward_hook(partial(record_output, name))
    color = to_float(pixels[..., : count_color_channels(pixels.shape[2])]).transpose(2, 0, 1)
    planes = torch.tensor(compute_luma(pixels) if network.colours == 1 else color)
    with torch.no_grad():
        network(planes.expand(1, network.colours, -1, -1), model.resolve_scale(scale))
    return maps
