"""AFBNet (Eq. 24–28): FSRCNN with adaptive feature fusion blocks as its nonlinear mapping."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from viewfill.nn.afb import AFB
from viewfill.nn.base import Graph, copy_with_shared_weights
from viewfill.nn.layers import PReLU
from viewfill.nn.upscaling import UpscalingNetwork

_KERNEL_COUNT = 3


class AFBNet(UpscalingNetwork):
    """Images [N, colours, H, W] in 0..1 to [N, colours, H × scale, W × scale].

    The defaults are the paper's network at ×4.

    Args:
        scales: One output head for each. With several, the blocks are scale-aware.
        colours: 3 for RGB, 1 for luma.
        d: Channels of the first and last feature maps.
        s: Channels of the blocks.
        m: Number of blocks.
        dynamic, attention, gate: The components of `AFB` that the ablations disable.
        lean: Predict the residual over bicubic interpolation from the input minus its local mean,
            with no biases and a one-layer head. Constant regions then stay exactly constant.
    """

    def __init__(
        self,
        scales: Sequence[int] = (4,),
        *,
        colours: int = 3,
        d: int = 56,
        s: int = 12,
        m: int = 4,
        dynamic: bool = True,
        attention: bool = True,
        gate: bool = True,
        lean: bool = False,
    ) -> None:
        super().__init__(scales, colours, d, s, lean)
        self.receptive_radius, self.dynamic = 2 * m, dynamic and m > 0
        components = {"dynamic": dynamic, "attention": attention, "gate": gate}
        self.blocks = nn.ModuleList(
            AFB(s, scale_aware=len(scales) > 1, kernels=_KERNEL_COUNT, bias=not lean, **components)
            for _ in range(m)
        )
        self.act = PReLU()

    def map_features(self, x: Tensor, scale: int, routing_weights: Tensor | None) -> Tensor:
        rows = [None] * len(self.blocks) if routing_weights is None else routing_weights.split(1)
        for block, weights in zip(self.blocks, rows, strict=True):
            x = block(x, (scale, scale), weights)
        return self.act(x)

    def compute_routing_weights(self, scale: int, x: Tensor) -> Tensor:
        """Return the routing weights of all blocks, [m, kernels], for one image."""
        x = self.extract_features(x)
        weights = []
        for block in self.blocks:
            assert isinstance(block, AFB)
            weights.append(block.compute_routing_weights(x, (scale, scale)))
            x = block(x, routing_weights=weights[-1])
        return torch.cat(weights)

    def get_graphs(self) -> dict[str, Graph]:
        network = copy_with_shared_weights(self)
        for block in network.blocks if self.bias_free_residual else []:
            assert isinstance(block, AFB)
            block.fuse_input_conv()
        routing_weights = torch.zeros(len(self.blocks), _KERNEL_COUNT)
        graphs = UpscalingNetwork.get_graphs(network)
        for scale in self.scales if self.dynamic else []:
            inputs = graphs[name := f"x{scale}"].example_inputs
            graphs[name] = Graph(graphs[name].function, (*inputs, routing_weights))
            router = partial(network.compute_routing_weights, scale)
            graphs[f"{name}-pooled"] = Graph(router, inputs)
        return graphs

    def get_inference_spec(self) -> dict[str, Any]:
        return super().get_inference_spec() | {"pooled": self.dynamic}
