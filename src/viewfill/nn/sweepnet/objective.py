"""What SweepNet is trained on: all heads at once, and the disparity at each pyramid level."""

from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewfill.nn.losses import compute_view_root_loss
from viewfill.nn.sweepnet.geometry import Geometry
from viewfill.nn.sweepnet.projection import project_views
from viewfill.nn.sweepnet.sampling import upsample_twice

if TYPE_CHECKING:
    from viewfill.nn.sweepnet import SweepNet

_LEVEL_COUNT = 3


def _measure_sharpness(views: Tensor) -> Tensor:
    """The RMS deviation of [N, T, H, W] within blocks of 2×2 px, over windows of 8×8 px."""
    deviation = views - F.interpolate(F.avg_pool2d(views, 2), scale_factor=2)
    return (F.avg_pool2d(deviation.square(), 8) + 3e-3**2).sqrt()


def _compute_disparity_loss(levels: list[Geometry], ground_truth: Tensor) -> Tensor:
    """The error against the local maximum and minimum of `ground_truth`, where it is not NaN."""
    is_known = ~ground_truth[:, :1, :1, :1].isnan()
    signs = 1 - 2 * torch.arange(2, device=ground_truth.device)[:, None, None]
    signed, loss = ground_truth.nan_to_num() * signs, ground_truth.new_zeros(())
    for level in reversed(levels):
        signed = F.max_pool2d(signed, 2)
        expected = F.max_pool2d(signed, 3, 1, 1) * signs
        error = level.disparity[..., : signed.shape[2], : signed.shape[3]] - expected
        loss = loss + ((2 * error.abs()).log1p() * is_known).mean()
        signed = signed / 2
    return loss


class SweepNetObjective(nn.Module):
    """Gives the last head's views [N, T, P, P], and the loss terms besides the recipe's own."""

    def __init__(self, network: SweepNet) -> None:
        super().__init__()
        self.network = network

    def forward(
        self,
        corners: Tensor,
        positions: Tensor,
        baseline: Tensor,
        disparity: Tensor,
        target: Tensor,
    ) -> tuple[Tensor, Tensor]:
        # Autocast affects only convolutions and matrix products, so coordinates stay in float32.
        levels = self.network.estimate_geometry(corners, baseline, _LEVEL_COUNT)
        images = upsample_twice(corners)[:, :, None]
        candidates, guidance = project_views(images, levels[-1], baseline, positions)
        # Rows become animations, in which a loss of sharpness between the input views shows.
        sharpness_weight = 0.1 + 1.2 * (baseline[:, 1, None, None, None] == 0)
        loss = 0.06 * _compute_disparity_loss(levels, disparity)
        target_sharpness = _measure_sharpness(target)
        for index, head in enumerate(self.network.heads.values(), 1):
            weights, residual = head(candidates[:, 0], *guidance)
            blocks = (weights * candidates[:, 0]).unflatten(1, (8, 4)).sum(1)
            blend, views = (
                F.pixel_shuffle(planes, 2).reshape_as(target)
                for planes in (blocks, blocks + residual)
            )
            sharpness_error = (_measure_sharpness(views) - target_sharpness).abs()
            loss = loss + (sharpness_weight * sharpness_error).mean()
            loss = loss + 0.1 * compute_view_root_loss(blend, target)
            loss = loss + 0.5 * F.l1_loss(views, target)
            if index < len(self.network.heads):
                loss = loss + compute_view_root_loss(views, target)
        return views, loss
