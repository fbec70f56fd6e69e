"""In-memory Pillow images of any mode, to and from `Image`."""

import struct
from dataclasses import replace

import numpy as np
import PIL.Image

from viewfill.core.errors import InputError
from viewfill.core.image import Image, LazyImage
from viewfill.core.light_field import Metadata
from viewfill.core.pixels import from_float, to_float
from viewfill.io.images import color, exif, pillow, png_color
from viewfill.io.images.metadata import update_metadata


def convert_from_pillow(image: PIL.Image.Image) -> Image:
    """The current frame of `image` with its metadata, as grayscale or RGB, oriented upright."""
    image.load()
    mode = pillow.get_decoded_mode(image)
    is_high_bit_depth = image.mode == "F" or image.mode.startswith("I")
    metadata = _read_metadata(image, is_grayscale=is_high_bit_depth or mode.startswith("L"))
    if is_high_bit_depth:
        pixels = np.atleast_3d(np.asarray(image))
        if image.mode != "F":
            if pixels.min() < 0 or pixels.max() > np.iinfo(np.uint16).max:
                raise InputError(f"an image of mode {image.mode} must hold values in 0..65535")
            pixels = pixels.astype(np.uint16)
    elif image.mode == "CMYK":
        pixels = color.convert_cmyk_to_rgb(np.asarray(image), metadata.icc)
        metadata = replace(metadata, icc=None)
    else:
        pixels = np.atleast_3d(np.asarray(image.convert("LA" if image.mode == "La" else mode)))
    stored = LazyImage("Pillow", pixels.shape, pixels.dtype, lambda: pixels, metadata)
    oriented = exif.apply_exif_orientation(stored)
    return Image(np.ascontiguousarray(oriented.load()), oriented.metadata)


def _read_metadata(image: PIL.Image.Image, is_grayscale: bool) -> Metadata:
    info, chunks = image.info, {}
    if "gamma" in info:
        chunks["gAMA"] = struct.pack(">I", round(info["gamma"] * 1e5))
    if len(info.get("chromaticity", ())) == 8:
        chunks["cHRM"] = struct.pack(">8I", *(round(v * 1e5) for v in info["chromaticity"]))
    if "srgb" in info:
        chunks["sRGB"] = bytes([info["srgb"]])
    tags, dpi = info.get("exif"), tuple(map(float, info.get("dpi", (0, 0))))
    segments = [block for block in getattr(image, "applist", ()) if block[0] in ("COM", "APP13")]
    return Metadata(
        icc=info.get("icc_profile") or png_color.derive_profile(chunks, is_grayscale),
        exif=tags and exif.PREFIX + tags.removeprefix(exif.PREFIX),
        xmp=info.get("xmp"),
        dpi=(dpi[0], dpi[1]) if all(value > 0 for value in dpi) else None,
        blocks=(*chunks.items(), *segments),
    )


def convert_to_pillow(image: Image) -> PIL.Image.Image:
    """`image` as a Pillow image whose `info` holds the metadata."""
    pixels, metadata = image.pixels, update_metadata(image.metadata, image.pixels.shape)
    if pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    elif pixels.dtype != np.uint8:  # Pillow has no multichannel mode above 8 bits
        pixels = from_float(to_float(pixels), np.uint8)
    pillow_image = PIL.Image.fromarray(pixels)
    pillow_image.info |= pillow.get_pillow_info(metadata)
    return pillow_image
