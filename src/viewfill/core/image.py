"""`Image`, which holds decoded pixels; `LazyImage` and `AnimatedImage`, which decode on demand."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import DTypeLike

from viewfill.core.errors import InputError
from viewfill.core.light_field import LightField, Metadata


@dataclass(frozen=True, eq=False, repr=False)
class Image:
    """One image, with its EXIF orientation already applied.

    Attributes:
        pixels: [H, W, C], with the dtypes and channels of `LightField`. [H, W] is grayscale.
        metadata: The color profile and tags of the source file.
    """

    pixels: np.ndarray
    metadata: Metadata = field(default_factory=Metadata)

    def __post_init__(self) -> None:
        shape = np.shape(self.pixels)
        if len(shape) not in (2, 3):
            raise InputError(f"an image must have shape [height, width(, channels)], not {shape}")
        object.__setattr__(self, "pixels", LightField(self.pixels[None, None]).views[0, 0])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape

    @property
    def dtype(self) -> np.dtype:
        return self.pixels.dtype

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.pixels, dtype, copy=copy)

    def with_pixels(self, pixels: np.ndarray) -> Image:
        """Return an image with `pixels` and the same metadata."""
        return replace(self, pixels=pixels)

    def __repr__(self) -> str:
        height, width, channels = self.shape
        return f"Image({width}x{height} px, {channels} channels, {self.dtype})"

    def _repr_png_(self) -> bytes:
        from viewfill.visualization.notebook import encode_preview_png

        return encode_preview_png(self.pixels, self.metadata.icc)


@dataclass(frozen=True)
class LazyImage:
    """An image file's parsed headers. `load` decodes pixels of `shape`, [H, W, C], and `dtype`.

    Attributes:
        load_reduced: Given a factor of 2, 4 or 8, decodes [ceil(H / factor), ceil(W / factor), C]
            faster than `load`. None if the format cannot.
        is_animated: The file has several frames, which `open_animation` reads; `load` raises.
    """

    format: str
    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[], np.ndarray]
    metadata: Metadata = field(default_factory=Metadata)
    load_reduced: Callable[[int], np.ndarray] | None = None
    is_animated: bool = False


@dataclass(frozen=True, eq=False)
class AnimatedImage:
    """An animation whose frames are decoded or computed one at a time, on each iteration.

    Attributes:
        frame_shape: [H, W, C], with the channels of `LightField`.
        durations_ms: The display time of each frame.
        play_count: How often the animation plays; 0 is forever.
        iterate_frames: Yields each frame as uint8 of `frame_shape`.
        metadata: The color profile and tags of the source file.
    """

    frame_shape: tuple[int, ...]
    durations_ms: tuple[float, ...] = field(repr=False)
    play_count: int
    iterate_frames: Callable[[], Iterator[np.ndarray]] = field(repr=False)
    metadata: Metadata = field(default_factory=Metadata, repr=False)

    @property
    def frame_count(self) -> int:
        return len(self.durations_ms)

    @property
    def frame_size(self) -> tuple[int, int]:
        """(height, width) in px."""
        return self.frame_shape[0], self.frame_shape[1]
