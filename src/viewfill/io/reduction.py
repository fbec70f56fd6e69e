"""`crop` and `max_size`: the reduction of each view or image while it is read."""

import math
import reprlib
from dataclasses import dataclass, replace

import numpy as np

from viewfill.core.arguments import convert_integer, unwrap_value
from viewfill.core.errors import InputError
from viewfill.core.image import LazyImage
from viewfill.core.light_field import LightField, Metadata
from viewfill.core.pixels import count_color_channels, from_float, to_float

type Box = tuple[int, int, int, int]  # (x, y, width, height) in px

_DECODER_FACTORS = (1, 2, 4, 8)  # of `LazyImage.load_reduced`
_MIN_OVERSAMPLING = 1.8  # area averaging by a smaller ratio blurs unevenly
_ANTIALIAS_SIGMA = 0.45  # output px; with cubic interpolation, the closest match to Lanczos


@dataclass(frozen=True)
class Reduction:
    """A crop, then downsampling to a longer side of `max_size` px. It never upsamples."""

    crop: Box | None = None
    max_size: int | None = None

    def __post_init__(self) -> None:
        if self.crop is not None:
            object.__setattr__(self, "crop", _convert_box(self.crop))
        if self.max_size is not None:
            object.__setattr__(self, "max_size", convert_integer(self.max_size, "max_size"))
            if self.max_size < 1:
                raise InputError(f"--max-size must be at least 1 px, not {self.max_size}")

    def get_box(self, shape: tuple[int, ...]) -> Box:
        """The region that is kept of pixels of `shape`, [..., H, W, C]."""
        height, width = shape[-3:-1]
        box = x, y, box_width, box_height = self.crop or (0, 0, width, height)
        if x + box_width > width or y + box_height > height:
            raise InputError(
                f"--crop {x},{y},{box_width},{box_height} (X,Y,W,H) extends beyond the "
                f"{width}x{height} px of the input"
            )
        return box

    def reduce_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """`shape`, [..., H, W, C], after the reduction."""
        _, _, width, height = self.get_box(shape)
        factor = min(1, self.max_size / max(width, height)) if self.max_size else 1
        height, width = (max(1, round(length * factor)) for length in (height, width))
        return (*shape[:-3], height, width, shape[-1])

    def reduce_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """A reduced copy of `pixels`, [H, W, C]."""
        x, y, width, height = self.get_box(pixels.shape)
        size = self.reduce_shape(pixels.shape)[:2]
        return _downsample(pixels[y : y + height, x : x + width], size)

    def reduce_image(self, image: LazyImage) -> LazyImage:
        """`image` with the reduced shape, pixels and metadata. Nothing is decoded yet."""
        shape = self.reduce_shape(image.shape)
        if shape == image.shape:
            return image

        def load() -> np.ndarray:
            max_factor = min(width / shape[1], height / shape[0]) / _MIN_OVERSAMPLING
            factor = max(factor for factor in _DECODER_FACTORS if factor <= max(1, max_factor))
            if factor == 1 or not image.load_reduced:
                return self.reduce_pixels(image.load())
            return _downsample(load_cropped(factor), shape[:2])

        def load_cropped(factor: int) -> np.ndarray:
            assert image.load_reduced is not None
            rows = slice(y // factor, y // factor + math.ceil(height / factor))
            columns = slice(x // factor, x // factor + math.ceil(width / factor))
            return image.load_reduced(factor)[rows, columns]

        x, y, width, height = self.get_box(image.shape)
        is_crop_only = image.load_reduced and shape[:2] == (height, width)
        return replace(
            image,
            shape=shape,
            load=load,
            load_reduced=load_cropped if is_crop_only else None,
            metadata=self.reduce_metadata(image.metadata, image.shape),
        )

    def reduce_metadata(self, metadata: Metadata, shape: tuple[int, ...]) -> Metadata:
        """The `metadata` of pixels of `shape`, [..., H, W, C], after the reduction."""
        if (reduced_shape := self.reduce_shape(shape)) == shape:
            return metadata
        box = _, _, width, height = self.get_box(shape)
        dpi, aspect, factor = metadata.dpi, metadata.display_aspect, reduced_shape[-2] / width
        if aspect and self.crop:
            aspect = float(f"{aspect * width / shape[-2] * shape[-3] / height:.5g}")
        dpi = dpi and (dpi[0] * factor, dpi[1] * factor)
        return replace(metadata, dpi=dpi, display_aspect=aspect, source_box=box)


def downsample_views(light_field: LightField, max_size: int) -> LightField:
    """`light_field` with views of at most `max_size` px on the longer side."""
    reduction = Reduction(max_size=max_size)
    views = np.empty(reduction.reduce_shape(light_field.views.shape), light_field.dtype)
    for index in np.ndindex(light_field.grid):
        views[index] = reduction.reduce_pixels(light_field.views[index])
    return light_field.with_views(views)


def map_source_point(
    light_field: LightField, point: tuple[float, float], name: str = "point"
) -> tuple[float, float]:
    """The pixel (x, y) of the file, in the views that were read with `crop` or `max_size`."""
    if (box := light_field.metadata.source_box) is None:
        return point
    (x, y), (left, top, width, height) = point, box
    if not (left <= x < left + width and top <= y < top + height):
        raise InputError(
            f"the {name} {x:g},{y:g} is outside the {width}x{height} px that are read "
            f"from {left},{top} of the view"
        )
    return (
        max(0, (x - left + 0.5) * light_field.width / width - 0.5),
        max(0, (y - top + 0.5) * light_field.height / height - 0.5),
    )


def _convert_box(value: object) -> Box:
    match unwrap_value(value):
        case (_, _, _, _) as numbers:
            x, y, width, height = (convert_integer(number, "crop") for number in numbers)
            if min(x, y) >= 0 and min(width, height) >= 1:
                return x, y, width, height
    raise InputError(
        "--crop takes X,Y,W,H with X and Y at least 0 and W and H at least 1, "
        f"not {reprlib.repr(value)}"
    )


def _downsample(pixels: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """A copy of [H, W, C] at `size`, (height, width), by area averaging weighted with alpha.

    Opaque integer pixels at a ratio below `_MIN_OVERSAMPLING` are low-pass filtered and
    interpolated instead, which is sharper. Floats and alpha weights must not overshoot.
    """
    if pixels.shape[:2] == size:
        return pixels.copy()
    import cv2

    def resize(values: np.ndarray) -> np.ndarray:
        return np.atleast_3d(cv2.resize(values, size[::-1], interpolation=cv2.INTER_AREA))

    dtype = pixels.dtype.newbyteorder("=")
    pixels = pixels.astype(np.float32 if dtype == np.float16 else dtype, copy=False)
    color_count = count_color_channels(pixels.shape[2])
    has_alpha, ratio = pixels.shape[2] > color_count, max(np.divide(pixels.shape[:2], size))
    if ratio < _MIN_OVERSAMPLING and dtype.kind == "u" and not has_alpha:
        filtered = cv2.GaussianBlur(pixels, (3, 3), _ANTIALIAS_SIGMA * math.sqrt(ratio**2 - 1))
        return np.atleast_3d(cv2.resize(filtered, size[::-1], interpolation=cv2.INTER_CUBIC))
    result = resize(pixels).astype(dtype, copy=False)
    if has_alpha:
        weights = resize(alpha := to_float(pixels[..., -1]))[..., 0]
        is_visible = weights > 0
        for channel in range(color_count):
            weighted = resize(to_float(pixels[..., channel]) * alpha)[is_visible, 0]
            result[is_visible, channel] = from_float(weighted / weights[is_visible], dtype)
    return result
