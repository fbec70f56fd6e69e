"""Batched crops of training data: one gather on the device, or reads from the mapped files."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from viewfill.core.pixels import count_color_channels, to_float
from viewfill.data.batch_random import BatchRandom, upload_array


def get_memory_budget(device: torch.device) -> int:
    """Return the bytes that one store may upload to `device`: a quarter of a GPU's free memory."""
    return torch.cuda.mem_get_info(device)[0] // 4 if device.type == "cuda" else 0


def normalize_pixels(pixels: Tensor) -> Tensor:
    """Convert uint8 to float32 in 0..1."""
    return pixels / 255 if pixels.dtype == torch.uint8 else pixels


class PixelStore:
    """Light fields [rows, columns, H, W, C], or images [H, W, C], which have one view.

    Crops are RGB on `device`: uint8 if all arrays are, else float32 in 0..1. They are the same
    whether or not the arrays fit in the memory budget.
    """

    def __init__(self, arrays: Sequence[np.ndarray], device: torch.device) -> None:
        self.arrays, self.device = [x[None, None] if x.ndim == 3 else x for x in arrays], device
        self.shapes = np.array([x.shape[:4] for x in self.arrays], np.int64).reshape(-1, 4)
        self.is_uint8 = np.array([x.dtype == np.uint8 for x in arrays])
        self.min_sizes = self.shapes[:, 2:].min(1)  # in px
        self._dtype = torch.uint8 if self.is_uint8.all() else torch.float32
        self._offsets = np.cumsum([0, *self.shapes.prod(1)])  # in px

    def __len__(self) -> int:
        return len(self.arrays)

    def _convert_pixels(self, pixels: np.ndarray) -> np.ndarray:
        pixels = pixels[..., : count_color_channels(pixels.shape[-1])]
        return pixels if self._dtype == torch.uint8 else to_float(pixels)

    @cached_property
    def _buffer(self) -> Tensor | None:
        """All pixels [P, 3] on the device, or None if they exceed the memory budget."""
        if 3 * self._offsets[-1] * self._dtype.itemsize > get_memory_budget(self.device):
            return None
        buffer = torch.empty(self._offsets[-1], 3, dtype=self._dtype, device=self.device)
        for array, offset in zip(self.arrays, self._offsets, strict=False):
            pixels = torch.from_numpy(self._convert_pixels(array).copy()).flatten(0, 3)
            buffer[offset : offset + len(pixels)] = pixels.to(self.device, non_blocking=True)
        return buffer

    def crop_patches(self, indices: np.ndarray, origins: Tensor, size: int) -> Tensor:
        """Return [N, V, size, size, 3] of the arrays `indices` [N].

        `origins` [N, V, 4] is (view row, view column, top, left), on the host or the device.
        """
        if self._buffer is None:
            shape, pin_memory = (*origins.shape[:2], size, size, 3), self.device.type == "cuda"
            patches = torch.empty(shape, dtype=self._dtype, pin_memory=pin_memory)
            for outputs, index, views in zip(
                patches.numpy(), indices, origins.tolist(), strict=True
            ):
                for output, (row, column, top, left) in zip(outputs, views, strict=True):
                    patch = self.arrays[index][row, column, top : top + size, left : left + size]
                    output[:] = self._convert_pixels(patch)
            return patches.to(self.device, non_blocking=True)
        layouts = np.column_stack([self._offsets[indices], self.shapes[indices, 1:]])
        offset, columns, height, width = upload_array(layouts, self.device).T[..., None, None]
        row, column, top, left = origins.to(self.device, non_blocking=True).split(1, -1)
        y = top + torch.arange(size, device=self.device)
        starts = offset + ((row * columns + column) * height + y) * width + left
        return self._buffer.flatten().unfold(0, 3 * size, 3)[starts].unflatten(-1, (size, 3))

    def crop_randomly(self, random: BatchRandom, indices: np.ndarray, size: int) -> Tensor:
        """Return [N, K, size, size, 3]: a random patch of each of the images `indices` [N, K]."""
        stops = self.shapes[indices] - (0, 0, size - 1, size - 1)
        origins = torch.from_numpy(random.draw_indices(stops, *stops.shape[1:]))
        patches = self.crop_patches(indices.ravel(), origins.view(-1, 1, 4), size)
        return patches.view(*indices.shape, size, size, 3)
