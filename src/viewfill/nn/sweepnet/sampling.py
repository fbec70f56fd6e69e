"""Resampling operators of SweepNet, which works on blocks of 2×2 px.

h and w are half of the height H and the width W. `viewfill.core.cell` gives the conventions.
"""

import torch
import torch.nn.functional as F
from torch import Tensor


def box_filter(x: Tensor, size: int) -> Tensor:
    """The mean of [N, C, H, W] over the part of a `size` × `size` window that lies inside."""
    return F.avg_pool2d(x, size, 1, size // 2, count_include_pad=False)


def get_corner_steps(baseline: Tensor) -> Tensor:
    """[N, 2] to [N, 4, 2]: each corner's displacement from the center per unit of disparity."""
    return (get_block_phases(baseline.device) - 0.5) * baseline[:, None]


def get_block_phases(device: torch.device) -> Tensor:
    """[4, 2]: the (x, y) of the four pixels of a block, or of the four corners of a cell."""
    index = torch.arange(4, device=device)
    return torch.stack([index % 2, index // 2], -1).float()


def get_block_centers(blocks: Tensor) -> Tensor:
    """[h, w, 2]: the (x, y) of each block of [..., h, w], in px from the top left edge."""
    y, x = (2 * torch.arange(size, device=blocks.device) + 1.0 for size in blocks.shape[-2:])
    return torch.stack(torch.meshgrid(y, x, indexing="ij")[::-1], -1)


def resize_offsets(offsets: Tensor, factor: int) -> Tensor:
    """Upsample [N, 4, 2, a, b] bilinearly by `factor`; the values are not scaled."""
    resized = F.interpolate(offsets.flatten(1, 2), scale_factor=factor, mode="bilinear")
    return resized.unflatten(1, (4, 2))


def remove_disparity_component(offsets: Tensor, steps: Tensor) -> Tensor:
    """[N, 4, 2, a, b] less its mean over the corners and the part that a disparity explains."""
    steps = steps[..., None, None]
    offsets = offsets - offsets.mean(1, keepdim=True)
    disparity = (offsets * steps).sum((1, 2), keepdim=True)
    return offsets - steps * disparity / steps.square().sum((1, 2), keepdim=True)


def upsample_twice(images: Tensor) -> Tensor:
    """Lanczos-4 upsampling of [N, C, H, W], after which bilinear sampling is accurate enough."""
    taps = torch.arange(8, device=images.device) - 3.75
    kernel = torch.sinc(taps) * torch.sinc(taps / 4)
    kernel = kernel / kernel.sum()
    for _ in range(2):
        size = images.shape[-1]
        padded = F.pad(images, [4, 4, 0, 0], mode="replicate")
        even = odd = images.new_zeros(())
        for k in range(8):
            even = even.addcmul(kernel[k], padded[..., k : k + size])
            odd = odd.addcmul(kernel[k], padded[..., 8 - k : 8 - k + size])
        images = torch.stack([even, odd], -1).flatten(-2).transpose(-1, -2)
    return images.contiguous()


def warp_blocks(images: Tensor, centers: Tensor, disparity: Tensor, steps: Tensor) -> Tensor:
    """Sample the four corners, or fewer, for each block, once for each of K disparities.

    Args:
        images: [N, 4, C, 2H', 2W'], from `upsample_twice`.
        centers: [N, 4, T, h, w, 2]: where each block lies in each corner at zero disparity, in px.
        disparity: [N, T, K, h, w].
        steps: [N, 4, T, 2]: the displacement per unit of disparity.

    Returns:
        [N, 4, C, T, K, 4, h, w], with the four pixels of a block on their own axis.
    """
    count, view_count, plane_count, height, width = disparity.shape
    scale = 4 / torch.stack([images.new_ones(()) * size for size in images.shape[:2:-1]])

    def repeat_along_row(vectors: Tensor) -> Tensor:
        """[..., 2] to [..., 2w]: with x and y interleaved, each operation runs over whole rows."""
        return vectors[..., None, :].expand(*vectors.shape[:-1], width, 2).flatten(-2)

    phases = repeat_along_row((get_block_phases(images.device) - 0.5) * scale - 1)[:, None]
    origins = (centers.flatten(-2) * repeat_along_row(scale))[:, :, :, None] + phases
    steps = repeat_along_row(steps * scale)
    doubled = torch.stack([disparity, disparity], -1).flatten(-2)
    grid = origins[:, :, :, None] + doubled[:, None, :, :, None] * steps[:, :, :, None, None, None]
    warped = F.grid_sample(
        images.flatten(0, 1),
        grid.reshape(count * images.shape[1], -1, width, 2),
        padding_mode="border",
        align_corners=False,
    )
    return warped.reshape(count, images.shape[1], -1, view_count, plane_count, 4, height, width)
