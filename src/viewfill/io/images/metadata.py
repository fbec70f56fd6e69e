"""Keeping metadata consistent with the pixels that it is written with."""

from dataclasses import replace
from pathlib import Path

from viewfill.core.light_field import Metadata
from viewfill.core.limits import log_warning
from viewfill.io.images import color, exif, xmp

DROPPED_DATA = "dropped"
"""The name of a `Metadata.blocks` entry that names data of the input that was not decoded."""
LOSSY_BLOCK = ("lossy", b"")
"""The `Metadata.blocks` entry of a lossy WebP, AVIF or HEIF input, whose WebP output is lossy."""


def update_metadata(metadata: Metadata, shape: tuple[int, ...]) -> Metadata:
    """`metadata` with the dimensions and color space of pixels of `shape`, [H, W, C]."""
    height, width, channel_count = shape
    return replace(
        metadata,
        icc=color.adapt_profile(metadata.icc, channel_count),
        exif=metadata.exif and exif.update_exif(metadata.exif, (width, height), metadata.dpi),
        xmp=metadata.xmp and xmp.update_xmp(metadata.xmp, (width, height)),
    )


def report_dropped_data(path: Path, metadata: Metadata) -> None:
    """Log the gain maps, depth maps and extra channels of the input that output `path` lacks."""
    names = {contents.decode() for name, contents in metadata.blocks if name == DROPPED_DATA}
    if names := names | xmp.find_auxiliary_data(metadata.xmp or b""):
        log_warning(f"{path}: dropped the input's {' and '.join(sorted(names))}")
