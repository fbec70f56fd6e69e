"""Recognizing image files that viewfill does not read, so that they are reported, not skipped."""

import re
from contextlib import suppress
from pathlib import Path

from viewfill.core.errors import InputError
from viewfill.io import images
from viewfill.io.light_fields.readers import LIGHT_FIELD_SUFFIXES, LYTRO_SUFFIXES

UNSUPPORTED_IMAGE_SUFFIXES = frozenset(
    """
    .avifs .cur .dcm .dds .dib .dpx .eps .exr .fit .fits .hdr .heics
    .icns .ico .j2c .j2k .jp2 .jpf .jpx .jxl .jxr .kra .ktx .ktx2 .ora .pam .pbm .pcx .pfm
    .psb .psd .qoi .ras .sgi .svg .tga .wbmp .wdp .xbm .xcf .xpm
    .3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef .raf .raw
    .rw2 .rwl .sr2 .srf .srw .x3f
    """.split()  # noqa: SIM905
) - set(images.READABLE_SUFFIXES)
# PNG, JPEG, TIFF, WebP, GIF, AVIF and HEIF, JPEG XL and JPEG 2000, PSD, OpenEXR.
_IMAGE_SIGNATURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|II[*+]\0|MM\0[*+]|RIFF....WEBP|GIF8[79]a|....ftyp(avi[fs]|hei[cx]|mif1)"
    rb"|\0\0\0\x0c(JXL |jP  )|8BPS|\x76\x2f\x31\x01",
    re.DOTALL,
)


def looks_like_image(path: Path) -> bool:
    """Whether the suffix or the first bytes of a file are an image's, supported or not."""
    suffix = path.suffix.lower()
    if images.is_image_path(path) or suffix in UNSUPPORTED_IMAGE_SUFFIXES:
        return True
    if suffix in LIGHT_FIELD_SUFFIXES or not path.is_file():
        return suffix in (".mpo", *LYTRO_SUFFIXES)
    with suppress(OSError), path.open("rb") as file:
        return bool(_IMAGE_SIGNATURE.match(file.read(12)))
    return False


def check_supported_suffix(path: Path) -> None:
    """Raise `InputError` for an unsupported image format. Raw files have TIFF's signature."""
    if path.suffix.lower() in UNSUPPORTED_IMAGE_SUFFIXES:
        raise InputError(
            f"cannot read {path}: {path.suffix.lower()} is not supported; convert it to PNG or TIFF"
        )
