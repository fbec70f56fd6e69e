"""A quick comparison of a GPU with the CPU, on the kinds of operator that the networks use."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

# Of the largest expected magnitude. TF32 and float16 keep 10 bits of mantissa.
_FLOAT32_TOLERANCE, _REDUCED_TOLERANCE = 1e-4, 1e-2

type _Operator = Callable[[Tensor, Tensor], Tensor]  # of images [2, 16, 24, 32] and a kernel


def _sample_images(images: Tensor, _: Tensor) -> Tensor:
    grid = 1.2 * images[:, :2].movedim(1, -1)  # partly outside
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def _scatter_maxima(images: Tensor, _: Tensor) -> Tensor:
    values = images.flatten(2)
    index = (torch.arange(values.shape[2], device=values.device) % 97).expand_as(values)
    return torch.zeros_like(values).scatter_reduce(2, index, values, "amax")


CONVOLUTIONS: dict[str, _Operator] = {
    "conv2d": lambda images, kernel: F.conv2d(images, kernel, padding=1),
    "matmul": lambda images, kernel: kernel[..., 0, 0] @ images.flatten(2),
}
OPERATORS: dict[str, _Operator] = CONVOLUTIONS | {
    "grid_sample": _sample_images,
    "scatter_reduce": _scatter_maxima,
    "pixel_shuffle": lambda images, _: F.pixel_shuffle(images, 2),
    "interpolate": lambda images, _: F.interpolate(images, scale_factor=2, mode="bilinear"),
    "avg_pool2d": lambda images, _: F.avg_pool2d(images, 3, 1, 1, count_include_pad=False),
    "max_pool2d": lambda images, _: F.max_pool2d(images, 3, 1, 1),
    "softmax": lambda images, _: images.softmax(1),
}


def find_mismatch(device: torch.device, precision: str) -> str | None:
    """The name of the first operator whose result on `device` differs from the CPU's, if any.

    `precision` is `float32`, or `tf32` or `float16` to test only `CONVOLUTIONS`. The caller sets
    the TF32 flags.
    """
    generator = torch.Generator().manual_seed(0)
    inputs = [
        2 * torch.rand(shape, generator=generator, dtype=torch.float32, device="cpu") - 1
        for shape in ((2, 16, 24, 32), (16, 16, 3, 3))
    ]
    dtype = torch.float16 if precision == "float16" else torch.float32
    device_inputs = [tensor.to(device, dtype) for tensor in inputs]
    tolerance = _FLOAT32_TOLERANCE if precision == "float32" else _REDUCED_TOLERANCE
    for name, operator in (OPERATORS if precision == "float32" else CONVOLUTIONS).items():
        expected, actual = operator(*inputs), operator(*device_inputs).cpu()
        if not (actual - expected).abs().max() <= tolerance * expected.abs().max():  # or NaN
            return name
    return None
