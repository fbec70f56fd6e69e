"""SweepNet's head, which runs once for each new view.

Its 1×1 convolutions are written as matrix products over planes: a CPU backend stores the inputs of
convolutions channels-last, and reordering these 140 planes would cost a third of the head's time.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewfill.nn.sweepnet.projection import ViewGuidance
from viewfill.nn.sweepnet.sampling import box_filter
from viewfill.nn.unet import UNet

DETAIL_GAIN = 16
_MAX_LOGIT = 40  # keeps exp() finite without a pass that finds the maximum
# Input channels: residuals, their magnitudes, features of the layers, other planes, the viewpoint.
_INPUT_SIZES = [36, 32, 1, 16, 6, 8, 5]


def blend_candidates(candidates: Tensor, weights: Tensor, residuals: Tensor) -> Tensor:
    """Candidates [M, C, 32, h, w], their weights and residuals [M, C, 4, h, w] to [M, C, H, W]."""
    blocks = (weights[:, None] * candidates).unflatten(2, (8, 4)).sum(2)
    return F.pixel_shuffle((blocks + residuals).flatten(1, 2), 2)


class FusionNet(nn.Module):
    """Weighs eight candidates for each pixel, and predicts a luma residual over their blend."""

    def __init__(self, widths: Sequence[int], depths: Sequence[int], filter_count: int) -> None:
        super().__init__()
        self.unet = UNet(widths, depths)
        self.conv_in = nn.Conv2d(sum(_INPUT_SIZES), widths[0], 1)
        self.filters = nn.Conv2d(40, filter_count, 3, padding=1, bias=False)
        self.conv_out = nn.Conv2d(widths[0], 40 + filter_count, 1)
        self.project = nn.Conv2d(filter_count, 8, 1, bias=False)
        with torch.no_grad():
            for parameter in self.conv_out.parameters():
                parameter[:40].zero_()
            self.project.weight.zero_()

    def _encode_inputs(self, residuals: Tensor, guidance: ViewGuidance) -> tuple[Tensor, Tensor]:
        """`conv_in` of all inputs, and the local magnitude [M, 1, h, w] of `residuals`."""
        assert self.conv_in.bias is not None
        absolute = residuals.abs()
        magnitude = box_filter(absolute.detach().mean(1, keepdim=True), 3) + 0.04
        spread = guidance.disparity[:, :1] - guidance.disparity[:, 1:]
        bounded = torch.cat([guidance.mismatch, spread / 2, spread / 12], 1).tanh()
        position = 2 * guidance.viewpoint[:, :2] - 1
        viewpoint = torch.cat([position, position.square(), guidance.viewpoint[:, 2:]], 1)
        weights = self.conv_in.weight.flatten(1).split(_INPUT_SIZES, 1)
        padded = F.pad(weights[1], [0, 4])  # cheaper than slicing `absolute`
        signal = weights[0] @ residuals.flatten(2) + padded @ absolute.flatten(2)
        planes = [magnitude.log() + 2, guidance.features, guidance.holes, bounded, guidance.phasors]
        encoded = (
            signal / magnitude.flatten(2)
            + torch.cat(weights[2:6], 1) @ torch.cat(planes, 1).flatten(2)
            + F.linear(viewpoint, weights[6], self.conv_in.bias)[..., None]
        )
        return encoded.relu().reshape(residuals.shape[0], -1, *residuals.shape[2:]), magnitude

    def forward(self, luma: Tensor, *planes: Tensor) -> tuple[Tensor, Tensor]:
        """Candidates [M, 32, h, w] and the fields of their `ViewGuidance`, to the weights
        [M, 32, h, w], which sum to 1 for each pixel, and the residual [M, 4, h, w]."""
        assert self.conv_out.bias is not None
        guidance = ViewGuidance(*planes)
        count, _, height, width = luma.shape
        luma = luma.unflatten(1, (8, 4))
        prior = (guidance.prior / guidance.prior.sum(1, keepdim=True))[:, :, None]
        base = (luma * prior).sum(1)
        detail = 0.3 * DETAIL_GAIN * (base - box_filter(base.mean(1, keepdim=True), 3))
        residuals = torch.cat([(DETAIL_GAIN * (luma - base[:, None])).flatten(1, 2), detail], 1)
        encoded, magnitude = self._encode_inputs(residuals, guidance)

        def multiply_planes(weight: Tensor, channels_last: Tensor) -> Tensor:
            pixels = channels_last.permute(0, 2, 3, 1).flatten(1, 2).transpose(1, 2)
            return (weight.flatten(1) @ pixels).reshape(count, -1, height, width)

        weight, bias = self.conv_out.weight, self.conv_out.bias
        hidden = self.unet(encoded)
        filtered = F.conv2d(residuals, self.filters.weight[:, :36], padding=1)
        gates = F.conv2d(hidden, weight[40:], bias[40:])
        filtered = multiply_planes(self.project.weight[:4], filtered * gates)
        logits = multiply_planes(2 * weight[:32], hidden).unflatten(1, (8, 4))
        offset = multiply_planes(weight[32:36], hidden) + bias[32:36, None, None]
        logits = logits + 2 * bias[:32].reshape(8, 4, 1, 1)
        weights = logits.clamp(-_MAX_LOGIT, _MAX_LOGIT).exp() * prior
        weights = weights / weights.sum(1, keepdim=True)
        return weights.flatten(1, 2), (offset * magnitude + filtered) / (2 * DETAIL_GAIN)
