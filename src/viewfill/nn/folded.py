"""Prex-Net's fusion blocks, reparameterized to give the same result without pixel shuffles.

A high-resolution map is stored as four times the channels, ordered (row phase, column phase,
channel). This removes the pixel shuffle, and turns a convolution of stride 2 into one of stride 1.
For the 1×1 convolutions the four phases are interleaved along the width, which is a free reshape
in channels-last memory.
"""

import torch.nn.functional as F
from torch import Tensor, nn

from viewfill.nn.fusion_blocks import Expand, Fuse, Squeeze


class _FoldedExpand(Expand):
    def forward(self, x: Tensor) -> Tensor:
        channels = self.conv.out_channels
        weight, bias = (
            p.reshape(channels // 4, 4, -1).transpose(0, 1) for p in self.conv.parameters()
        )
        return self.act(F.conv2d(x, weight.reshape(channels, -1, 3, 3), bias.flatten(), padding=1))


class _FoldedFuse(Fuse):
    def forward(self, x: Tensor) -> Tensor:
        weight: Tensor = self.conv.weight
        kernel_size, channels = self.conv.kernel_size[0], self.conv.out_channels
        if kernel_size % 4 == 0:  # kernels of size 4 and 8 start in the middle of a 2×2 block
            weight = F.pad(weight, [1] * 4)
        folded_size = kernel_size // 4 * 2 + 1
        weight = weight.reshape(channels, -1, folded_size, 2, folded_size, 2)
        shape = channels, 4 * self.conv.in_channels, folded_size, folded_size
        weight = weight.permute(0, 3, 5, 1, 2, 4).reshape(shape)  # with -1, ONNX loses the shape
        return self.act(F.conv2d(x, weight, self.conv.bias, padding=folded_size // 2))


class _InterleavePhases(nn.Module):
    """Rearranges the output of an up-fusion block from [N, 4C, H, W] to [N, H, 4W, C]."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = block

    def forward(self, down_outputs: list[Tensor]) -> Tensor:
        x = self.block(down_outputs).permute(0, 2, 3, 1)
        return x.unflatten(3, (4, -1)).flatten(2, 3)


class _FoldedSqueeze(nn.Module):
    """Maps [N, H, 4W, C] to one [N, 4C, H, W], as a sum of convolutions without concatenation."""

    def __init__(self, layer: Squeeze | None) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, up_outputs: list[Tensor]) -> Tensor:
        x = up_outputs[0]
        if self.layer:
            conv = self.layer.conv
            weights = conv.weight.split(conv.out_channels, 1)
            x = F.conv2d(x.permute(0, 3, 1, 2), weights[0], conv.bias)
            for up_output, weight in zip(up_outputs[1:], weights[1:], strict=True):
                x = F.conv2d(up_output.permute(0, 3, 1, 2), weight) + x
            x = self.layer.act(x).permute(0, 2, 3, 1)
        return x.unflatten(2, (-1, 4)).flatten(3).permute(0, 3, 1, 2)


_FOLDED_LAYERS: dict[type, type] = {Expand: _FoldedExpand, Fuse: _FoldedFuse}


def fold_fusion_blocks(up_blocks: nn.ModuleList, down_blocks: nn.ModuleList) -> None:
    """Convert the blocks to their folded form in place; the parameters are unchanged."""
    for index, (up, down) in enumerate(zip(up_blocks, down_blocks, strict=True)):
        for layer in (*up.children(), *down.children()):
            layer.__class__ = _FOLDED_LAYERS.get(type(layer), type(layer))  # overrides forward
        up_blocks[index] = _InterleavePhases(up)
        down.squeeze = _FoldedSqueeze(down.squeeze)  # type: ignore[arg-type]
