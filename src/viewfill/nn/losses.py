"""Losses between a prediction and its target, both [N, C, H, W]."""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor

from viewfill.core.pixels import LUMA_RANGE, RGB_TO_YCBCR

_LUMA_WEIGHTS = (RGB_TO_YCBCR[0, :3] / LUMA_RANGE).tolist()


def compute_charbonnier(prediction: Tensor, target: Tensor, epsilon: float = 1e-3) -> Tensor:
    """Prex-Net's Eq. 16 and AFBNet's Eq. 15, per pixel."""
    return ((prediction - target).square() + epsilon**2).sqrt().mean()


def compute_patch_charbonnier(prediction: Tensor, target: Tensor) -> Tensor:
    """Charbonnier of each patch's RMS error: optimizes PSNR like L2, but no patch dominates."""
    return ((prediction - target).square().mean((1, 2, 3)) + 3e-3**2).sqrt().mean()


def compute_view_charbonnier(prediction: Tensor, target: Tensor) -> Tensor:
    """The patch Charbonnier loss with each channel (one view) as a separate patch."""
    return compute_patch_charbonnier(*(x.flatten(0, 1)[:, None] for x in (prediction, target)))


def compute_view_root_loss(prediction: Tensor, target: Tensor) -> Tensor:
    """The square root of each view's RMS error, which is close to maximizing the mean PSNR."""
    return (((prediction - target).square().mean((2, 3)) + 3e-3**2) ** 0.25).mean()


def compute_restoration_loss(prediction: Tensor, target: Tensor) -> Tensor:
    """For RGB: close to maximizing the mean PSNR, mostly of luma, plus a low-frequency term.

    The first term has almost no gradient in difficult patches, such as text. The second prevents
    smudges there.
    """
    error = prediction - target
    luma_error = sum(weight * error[:, index] for index, weight in enumerate(_LUMA_WEIGHTS))
    squared_error = (0.3 * error.square().mean(1) + 0.7 * luma_error**2).mean((1, 2))
    block_means = (F.avg_pool2d(x, 8, ceil_mode=True) for x in (prediction, target))
    return ((squared_error + 3e-3**2) ** 0.2).mean() + 1.5 * compute_patch_charbonnier(*block_means)


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "l1": F.l1_loss,  # AFBNet's Eq. 14
    "l2": F.mse_loss,  # AFBNet's Eq. 13
    "charbonnier": compute_charbonnier,
    "patch-charbonnier": compute_patch_charbonnier,
    "view-charbonnier": compute_view_charbonnier,
    "view-root": compute_view_root_loss,
    "restoration": compute_restoration_loss,
}
