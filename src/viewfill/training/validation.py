"""Cheap validation PSNR on fixed patches. Only `viewfill evaluate` follows a published protocol."""

from collections.abc import Callable
from statistics import fmean

import torch
from torch import nn

from viewfill.data.datasets.base import PatchDataset
from viewfill.evaluation.metrics import compute_psnr
from viewfill.training.loader import move_to_device
from viewfill.training.trainer import crop_border, split_output

VALIDATION_SEED = 2**32  # independent of the run's seed, so that runs are comparable
_BATCH_COUNT = 6  # costs about two training steps, and is a multiple of 1, 2 and 3 scales


def create_validator(
    module: nn.Module, dataset: PatchDataset, border: int, device: torch.device
) -> Callable[[], float]:
    """Return a function that computes the mean PSNR of `module` on the dataset's first batches."""
    batches = [move_to_device(dataset.get_batch(step), device) for step in range(_BATCH_COUNT)]

    @torch.no_grad()
    def compute_mean_psnr() -> float:
        scores: list[float] = []
        for *inputs, target in batches:
            prediction, _ = split_output(module(*inputs))
            cropped = (crop_border(x, border).cpu().numpy() for x in (prediction, target))
            scores += map(compute_psnr, *cropped, strict=True)
        return fmean(scores)

    return compute_mean_psnr
