"""SweepNet's geometry: one pyramid level of a learned plane sweep. All levels share the weights."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewfill.core.cell import OFFSET_STRIDE
from viewfill.nn.sweepnet.sampling import (
    box_filter,
    get_block_centers,
    get_corner_steps,
    remove_disparity_component,
    resize_offsets,
    upsample_twice,
    warp_blocks,
)
from viewfill.nn.unet import UNet

PLANE_COUNT = 10  # per layer
PLANE_SPACING = 1.5  # px of disparity, at the level's resolution
LAYER_FEATURES = 8
# The gate averages its logits. Unbounded, a few pixels learn to outweigh their window, and the
# U-Net's activations grow until training diverges.
_MAX_GATE_LOGIT = 64
_CORNER_PAIRS = (0, 1), (2, 3), (0, 2), (1, 3)


class Geometry(NamedTuple):
    """A cell's geometry in the frame of its center view, in px of the H × W level."""

    disparity: Tensor  # [N, 2, H/2, W/2]: two layers, the local maximum and the local minimum
    features: Tensor  # [N, 2 * LAYER_FEATURES, H/2, W/2]
    offsets: Tensor  # [N, 4, 2, H/8, W/8]: each corner's misalignment
    coma: Tensor  # [N, 2, H/8, W/8]


def build_matching_inputs(corners: Tensor, means: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Luma [N, 4, H, W] to high-passed images [N, 4, 2H, 2W] and brightness [N, 1, H/2, W/2].

    If `corners` is a window of larger views, `means` [N, 4, 1, 1] are those of the whole views.
    """
    means = corners.mean((2, 3), keepdim=True) if means is None else means
    images = upsample_twice(corners - 0.7 * box_filter(corners, 7) - 0.3 * means)
    return images, F.avg_pool2d((corners - means).mean(1, keepdim=True), 2)


def solve_offsets(aligned: Tensor, confidence: Tensor) -> Tensor:
    """A Lucas-Kanade step over large windows: [N, 4, H, W] to corrections [N, 4, 2, H/8, W/8]."""
    mean = aligned.mean(1, keepdim=True)
    padded, errors = F.pad(mean, [1] * 4, mode="replicate"), aligned - mean
    dx = (padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]) / 2
    dy = (padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]) / 2
    variance = errors.square().mean(1, keepdim=True)
    terms = torch.cat([dx * dx, dy * dy, dx * dy, dx * errors, dy * errors, variance], 1)
    terms = F.avg_pool2d(terms, 2)
    weight = confidence / (box_filter(terms[:, :1] + terms[:, 1:2] + 4 * terms[:, 11:], 3) + 1e-4)
    terms = box_filter(box_filter(F.avg_pool2d(terms[:, :11] * weight, OFFSET_STRIDE // 2), 7), 7)
    xx, yy, xy, xe, ye = terms.split([1, 1, 1, 4, 4], 1)
    xx, yy = xx + 0.004, yy + 0.004
    solution = torch.stack([yy * xe - xy * ye, xx * ye - xy * xe], 2)
    return -0.8 * solution / (xx * yy - xy * xy)[:, :, None]


def _build_unet_inputs(
    corners: list[Tensor], brightness: Tensor, baseline: Tensor, disparity: Tensor
) -> tuple[Tensor, Tensor]:
    """Each corner's sweep [N, planes, 4, h, w] to the U-Net's input and each plane's log cost."""
    pair_costs = [(corners[a] - corners[b]).abs().mean(2) for a, b in _CORNER_PAIRS]
    costs = (torch.cat(pair_costs, 1) + 0.002).log()
    plane_costs = (box_filter(sum(pair_costs[1:], pair_costs[0]), 3) + 0.008).log()
    aligned = torch.cat([sweep[:, k] for sweep in corners for k in (2, PLANE_COUNT + 2)], 1)
    contrast = box_filter(aligned.abs().mean(1, keepdim=True), 3) + 0.004
    spread, mean_cost = disparity[:, :1] - disparity[:, 1:], costs.mean(1, keepdim=True)
    inputs = [
        costs - mean_cost,
        0.5 * aligned / contrast,
        contrast.log() + 4,
        mean_cost + 4.5,
        torch.tanh((disparity - box_filter(disparity, 5)) / 2),
        torch.tanh(spread / 2),
        torch.tanh(spread / 12),
        baseline[:, 1, None, None, None].expand_as(spread),
        4 * box_filter(brightness, 3),
    ]
    return torch.cat(inputs, 1).contiguous(memory_format=torch.channels_last), plane_costs


class GeometryNet(nn.Module):
    """Sweeps planes around the two layers of the coarser level, and refines them with a U-Net."""

    def __init__(self, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        self.unet = UNet(widths, depths)
        self.conv_in = nn.Conv2d(8 * PLANE_COUNT + 40, widths[0], 1)
        self.conv_out = nn.Conv2d(widths[0], 4 * PLANE_COUNT + 2 * LAYER_FEATURES + 8, 1)
        with torch.no_grad():
            self.conv_out.weight.mul_(0.1)

    def forward(
        self,
        images: Tensor,
        brightness: Tensor,
        disparity: Tensor,
        offsets: Tensor,
        baseline: Tensor,
        origin: Tensor,
    ) -> Geometry:
        """Refine the initial `disparity` and `offsets` of one tile.

        `images` and `brightness` are from `build_matching_inputs`. `images` may cover more than
        the tile, which then starts at the (x, y) `origin` [N, 2] in them, in px.
        """
        steps = get_corner_steps(baseline)
        centers = get_block_centers(disparity) + origin[:, None, None, None]
        centers = centers + resize_offsets(offsets, OFFSET_STRIDE // 2).permute(0, 1, 3, 4, 2)

        @torch.no_grad()
        def sweep_planes(planes: Tensor, corners: slice = slice(None)) -> Tensor:
            sources, points, directions = (x[:, corners, None] for x in (images, centers, steps))
            return warp_blocks(sources, points, planes[:, None], directions).flatten(1, 4)

        distances = (torch.arange(PLANE_COUNT, device=images.device) - 2) * PLANE_SPACING
        distances = distances[:, None, None]
        planes = torch.cat([disparity[:, :1] + distances, disparity[:, 1:] - distances], 1)
        # Corner by corner: the coordinates of all four would be the graph's largest tensor.
        sweeps = [sweep_planes(planes, slice(index, index + 1)) for index in range(4)]
        inputs, costs = _build_unet_inputs(sweeps, brightness, baseline, disparity)
        outputs = self.conv_out(self.unet(self.conv_in(inputs)))
        sizes = [4 * PLANE_COUNT, 2 * LAYER_FEATURES, 2, 1, 1, 4]
        logits, features, correction, confidence, coma_gate, _ = outputs.float().split(sizes, 1)
        logits = 2 * logits.unflatten(1, (2, 2 * PLANE_COUNT)) - 3 * costs[:, None]
        disparity = (logits.softmax(2) * planes[:, None]).sum(2) + 0.5 * correction

        aligned = F.pixel_shuffle(sweep_planes(disparity.mean(1, keepdim=True)).flatten(1, 2), 2)
        is_single_layer = 1 / (1 + (disparity[:, :1] - disparity[:, 1:]).detach().square())
        offsets = offsets + solve_offsets(aligned, confidence.sigmoid() * is_single_layer)
        offsets = remove_disparity_component(offsets, steps)
        twist = (offsets[:, 0] - offsets[:, 1] - offsets[:, 2] + offsets[:, 3]) / 4
        coma_gate = coma_gate.clamp(-_MAX_GATE_LOGIT, _MAX_GATE_LOGIT)
        gate = 2 * box_filter(F.avg_pool2d(coma_gate, OFFSET_STRIDE // 2), 7).sigmoid()
        return Geometry(disparity, features, offsets, gate * 0.4 * torch.tanh(twist.flip(1) / 0.4))
