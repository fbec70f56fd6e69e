"""Pixels and metadata to and from Pillow, without its process-wide size limit.

`PIL.Image.open` and `PIL.Image.crop` apply that limit, which belongs to the host program. Files are
opened through their plugin's class instead, and `check_size` limits them.
"""

from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import PIL.Image
from PIL import ImageFile

from viewfill.core.errors import InputError
from viewfill.core.image import Image, LazyImage
from viewfill.core.light_field import Metadata

_BAND_HEIGHT = 512


def get_decoded_mode(image: PIL.Image.Image) -> str:
    """L, LA, RGB or RGBA: the smallest of these modes that holds `image`."""
    is_grayscale = image.mode in ("1", "L", "LA", "La")
    if image.palette and image.mode in ("P", "PA"):
        raw_mode, entries = image.palette.getdata()
        stride = len(raw_mode.replace(";", ""))
        is_grayscale = entries[0::stride] == entries[1::stride] == entries[2::stride]
    return ("L" if is_grayscale else "RGB") + "A" * image.has_transparency_data


def copy_pixels(image: PIL.Image.Image) -> np.ndarray:
    """An 8-bit image without a palette as [H, W, C], in bands since each step makes a copy."""
    pixels = np.empty((image.height, image.width, len(image.getbands())), np.uint8)
    for top in range(0, image.height, _BAND_HEIGHT):
        band = PIL.Image.new(image.mode, (image.width, min(_BAND_HEIGHT, image.height - top)), None)
        band.paste(image, (0, -top))
        pixels[top : top + _BAND_HEIGHT] = np.atleast_3d(np.asarray(band))
    return pixels


def open_with_plugin(path: Path, plugin: type[ImageFile.ImageFile]) -> LazyImage:
    """An image that `plugin` decodes, without its metadata."""
    with plugin(path) as image:
        is_animated = getattr(image, "is_animated", False)
        mode = get_decoded_mode(image)
        shape = (image.height, image.width, len(mode))
    load = partial(decode_with_plugin, path, plugin, mode)
    return LazyImage(str(plugin.format), shape, np.dtype(np.uint8), load, is_animated=is_animated)


def decode_with_plugin(path: Path, plugin: type[ImageFile.ImageFile], mode: str) -> np.ndarray:
    with plugin(path) as image:
        image.load()
        return copy_pixels(image if image.mode == mode else image.convert(mode))


def create_image(pixels: np.ndarray) -> PIL.Image.Image:
    """A Pillow image of [H, W, C] `pixels`."""
    return PIL.Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def get_pillow_info(metadata: Metadata) -> dict[Any, Any]:
    """The entries of `metadata` that are set, by their keys in Pillow's `Image.info`."""
    values = (metadata.icc, metadata.exif, metadata.xmp, metadata.dpi)
    return {k: v for k, v in zip(("icc_profile", "exif", "xmp", "dpi"), values, strict=True) if v}


def encode_image(image: Image, file: BinaryIO, format_name: str, **options: Any) -> None:
    """Write 8-bit pixels and their metadata with the Pillow encoder `format_name`."""
    info = get_pillow_info(image.metadata)
    if "dpi" in info:
        info["dpi"] = tuple(min(value, 65535) for value in info["dpi"])
    # Pillow's own file writes do not report ENOSPC in the last block.
    encoded = BytesIO()
    try:
        create_image(image.pixels).save(encoded, format_name, **options, **info)
    except ValueError as error:
        raise InputError(f"cannot encode this image as {format_name}: {error}; use .png") from error
    file.write(encoded.getbuffer())
