"""HEIF (HEIC) through pillow-heif, which is never registered as a Pillow plugin."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from viewfill.core.extras import require_extra
from viewfill.core.image import Image, LazyImage
from viewfill.core.light_field import Metadata
from viewfill.core.limits import wrap_decode_errors
from viewfill.core.pixels import from_float, to_float
from viewfill.io.images import exif, png_color
from viewfill.io.images.metadata import DROPPED_DATA, LOSSY_BLOCK

if TYPE_CHECKING:
    from pillow_heif import HeifFile

_DEFAULT_QUALITY = 70
_TILE_SIZE = 512  # as Apple's cameras write; hardware decoders limit the size of a tile
_MAX_TILE_COUNT = 900  # libheif reads at most 1000 items


def _open_container(path: Path) -> HeifFile:
    require_extra(f"reading {path}, a HEIF image,", "heif", "pillow_heif")
    import pillow_heif

    return pillow_heif.open_heif(path, convert_hdr_to_8bit=False)


def _find_stereo_indices(container: HeifFile) -> list[int]:
    """The indices of the left and the right image; empty if there is no stereo pair."""
    for group in container.info.get("entity_groups", ()):
        if group["type"] == "ster" and len(set(group["images"]) - {None}) == 2:
            return list(group["images"])
    return []


def open_file(path: Path) -> LazyImage:
    """The primary image."""
    container = _open_container(path)
    dropped = ["further HEIF images"] * (len(container) > 1)
    return _open_item(path, container, container.primary_index, dropped)


def open_stereo_pair(path: Path) -> list[LazyImage]:
    """The left and the right image of a spatial photo; empty for any other HEIF file."""
    with wrap_decode_errors(path):
        container = _open_container(path)
        return [_open_item(path, container, index, []) for index in _find_stereo_indices(container)]


def _open_item(path: Path, container: HeifFile, index: int, dropped: list[str]) -> LazyImage:
    item = container[index]
    width, height = item.size
    bands, _, bit_depth = item.mode.partition(";")
    dtype = np.dtype(np.uint16 if bit_depth else np.uint8)

    def load() -> np.ndarray:
        # A container caches its decoded pixels, so this one is released after the call.
        pixels = np.atleast_3d(np.array(_open_container(path)[index], dtype))
        if bit_depth:  # the samples are shifted left; bit replication gives the full range
            pixels |= pixels >> item.info["bit_depth"]
        if item.premultiplied_alpha:
            values = to_float(pixels)
            values[..., :-1] /= np.maximum(values[..., -1:], 1e-6)
            pixels = from_float(values, dtype)
        return pixels

    metadata = _read_metadata(item.info, dropped, is_grayscale=len(bands) < 3)
    return LazyImage("HEIF", (height, width, len(bands)), dtype, load, metadata)


def _read_metadata(info: dict[str, Any], dropped: list[str], is_grayscale: bool) -> Metadata:
    names = dropped + ["depth map"] * bool(info["depth_images"])
    names += ["HDR gain map"] * any("gainmap" in name for name in info.get("aux", ()))
    profile = info.get("icc_profile") or None
    if not profile and (nclx := info.get("nclx_profile")):
        code_points = nclx["color_primaries"], nclx["transfer_characteristics"]
        profile = png_color.derive_nclx_profile(*code_points, is_grayscale)
    tags = info["exif"]
    metadata = Metadata(
        icc=profile,
        exif=exif.PREFIX + tags.removeprefix(exif.PREFIX) if tags else None,
        xmp=info.get("xmp"),
        blocks=(LOSSY_BLOCK, *((DROPPED_DATA, name.encode()) for name in names)),
    )
    # libheif applies the container's rotation and mirroring, which the EXIF tag only repeats.
    return exif.reset_orientation(replace(metadata, dpi=exif.get_dpi(metadata)))


def write_file(image: Image, file: BinaryIO, quality: int | None) -> None:
    """16-bit pixels are stored with 10 bits."""
    import pillow_heif

    pixels, metadata = image.pixels, image.metadata
    height, width, channel_count = pixels.shape
    mode = ("L", "LA", "RGB", "RGBA")[channel_count - 1] + ";16" * (pixels.dtype == np.uint16)
    tile_size = _TILE_SIZE
    while -(-height // tile_size) * -(-width // tile_size) > _MAX_TILE_COUNT:
        tile_size *= 2
    tags = {"icc_profile": metadata.icc, "exif": metadata.exif, "xmp": metadata.xmp}
    pillow_heif.encode(
        mode,
        (width, height),
        pixels.tobytes(),
        file,
        quality=quality or _DEFAULT_QUALITY,
        tile_size=tile_size,
        enc_params={"preset": "veryfast"},
        **{name: value for name, value in tags.items() if value},
    )
