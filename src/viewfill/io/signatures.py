"""Rejection of files whose signature shows an unsupported format, whatever their suffix."""

import re
from pathlib import Path

from viewfill.core.errors import InputError

_UNSUPPORTED_FORMATS = {
    rb"\xff\x0a|\0\0\0\x0cJXL ": "JPEG XL",
    rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ": "JPEG 2000",
    rb"II\xbc": "JPEG XR",
    rb"P[14]\s": "PBM",
    rb"P7\s": "PAM",
    rb"P[Ff]\s": "PFM",
    rb"8BPS": "Photoshop",
    rb"v/1\x01": "OpenEXR",
    rb"qoif": "QOI",
    rb"%PDF-": "PDF",
    rb"PK\x03\x04": "ZIP",
    rb"(?i)\s*<(?:!doctype html|html)": "HTML",
}


def check_signature(path: Path) -> bytes:
    """Return the first bytes of `path`, unless it is empty, a Git LFS pointer or unsupported."""
    with path.open("rb") as file:
        header = file.read(128)
    if not header:
        raise InputError(f"cannot read {path}: the file is empty")
    if header.startswith(b"version https://git-lfs.github.com/spec/"):
        raise InputError(
            f"cannot read {path}: it is a Git LFS pointer; download the file with `git lfs pull`"
        )
    for pattern, name in _UNSUPPORTED_FORMATS.items():
        if re.match(pattern, header, re.DOTALL):
            raise InputError(f"cannot read {path}: its format, {name}, is not supported")
    return header
