"""Array layouts that NumPy and PyTorch users pass, mapped to and from the light field layout."""

import sys
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from viewfill.core.errors import InputError

InputKind = Literal["image", "batch", "light field"]
MAX_CHANNELS = 4
_LIGHT_FIELD_AXES = "UVHWC"
_CHANNEL_COUNTS = (1, 3, 4)


@dataclass(frozen=True)
class ArrayLayout:
    """The meaning of an array's axes.

    Attributes:
        axes: One letter per axis: U view row, V view column, N batch index, H, W, C channel.
    """

    axes: str

    @property
    def kind(self) -> InputKind:
        return "light field" if "U" in self.axes else "batch" if "N" in self.axes else "image"

    def convert_to_views(self, array: np.ndarray) -> np.ndarray:
        """`array` as [rows, columns, H, W, C], not copied. A batch becomes one row."""
        expanded = array.reshape(array.shape + (1,) * (5 - array.ndim))
        return expanded.transpose(np.argsort(self._get_axis_order()))

    def convert_from_views(self, views: np.ndarray) -> np.ndarray:
        """The inverse of `convert_to_views`, as a C-contiguous array."""
        array = views.transpose(self._get_axis_order())
        return np.ascontiguousarray(array.reshape(array.shape[: len(self.axes)]))

    def _get_axis_order(self) -> list[int]:
        """The light field axis of each array axis, followed by those that the array lacks."""
        present_axes = [_LIGHT_FIELD_AXES.index(axis) for axis in self.axes.replace("N", "V")]
        return present_axes + [axis for axis in range(5) if axis not in present_axes]


def is_tensor(value: object) -> bool:
    """Whether `value` is a `torch.Tensor`, without importing PyTorch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_gpu_tensor(value: Any) -> bool:
    return is_tensor(value) and not value.is_cpu


def convert_to_array(value: Any, parameter: str) -> np.ndarray:
    """`value` as a NumPy array. A tensor may be on any device, require gradients or be bfloat16."""
    try:
        if is_tensor(value):
            is_bfloat16 = value.dtype == sys.modules["torch"].bfloat16
            return np.asarray((value.float() if is_bfloat16 else value).numpy(force=True))
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"cannot convert {parameter} to an array: {reason}") from error
    if array.ndim == 0:
        raise InputError(f"{parameter} must hold pixels, not be a {type(value).__name__}")
    return array


def is_channels_last_batch(shape: tuple[int, ...]) -> bool:
    """Whether `shape` is [N, H, W, C], rather than [rows, columns, H, W]."""
    return len(shape) == 4 and shape[3] <= MAX_CHANNELS < min(shape[1:3])


def infer_layout(
    shape: tuple[int, ...], parameter: str, *, tensor: bool, prefer: InputKind | None = None
) -> ArrayLayout:
    """Infer the meaning of each axis from `shape`.

    Args:
        shape: The shape of the array.
        parameter: The array's name in error messages.
        tensor: Whether it came from PyTorch, where channels come first by convention.
        prefer: The kind that the caller expects; it resolves some ambiguous four-axis shapes.

    Raises:
        InputError: If `shape` fits no layout, or fits two that give different results.
    """
    axes = None if 0 in shape else _infer_axes(shape, parameter, tensor, prefer)
    if axes is None:
        raise InputError(
            f"{parameter} has shape {shape}; expected an image [H, W], [H, W, C] or [C, H, W], a "
            "batch [N, H, W, C] or [N, C, H, W], or a light field [rows, columns, H, W, C], "
            f"with 1 to {MAX_CHANNELS} channels"
        )
    return ArrayLayout(axes)


def _infer_axes(
    shape: tuple[int, ...], parameter: str, tensor: bool, prefer: InputKind | None
) -> str | None:
    match shape:
        case (_, _):
            return "HW"
        case (first, _, last):
            if first <= MAX_CHANNELS and (tensor or last > MAX_CHANNELS):
                return "CHW"
            return "HWC" if last <= MAX_CHANNELS else None
        case (_, _, _, _):
            return _infer_four_axes(shape, parameter, tensor, prefer)
        case (_, _, _, _, last) if last <= MAX_CHANNELS:
            return "UVHWC"
        case (first, second, third, _, _) if third in _CHANNEL_COUNTS:
            could_be_cuvhw = first in (1, 3) and second == third > 1
            return None if could_be_cuvhw else "UVCHW"
    return None


def _infer_four_axes(
    shape: tuple[int, ...], parameter: str, tensor: bool, prefer: InputKind | None
) -> str:
    first, second = shape[:2]
    if is_channels_last_batch(shape):
        return "NHWC"
    if second not in _CHANNEL_COUNTS or (prefer == "light field" and 1 in (first, second)):
        return "UVHW"
    expects_channels_first = tensor or prefer == "batch"
    if first == second == 1 or (expects_channels_first and first != second):
        return "NCHW"
    if first == second and not expects_channels_first:
        return "UVHW"
    raise InputError(
        f"{parameter} has the ambiguous shape {shape}: for images [N, C, H, W], move the channel "
        f"axis last; for {first}x{second} grayscale views, pass viewfill.LightField({parameter})"
    )
