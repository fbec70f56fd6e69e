"""Images cut into sub-images and packed in one HDF5 file (section 3.2 of the AFBNet paper).

Each image is one uncompressed dataset [sub-images, H, W, C] of the group `photos`, so that
training can memory-map it without decoding.
"""

from collections.abc import Iterable
from itertools import product
from pathlib import Path

import h5py
import numpy as np

from viewfill.core.errors import InputError
from viewfill.io.light_fields.h5 import create_h5_file

PACK_FORMAT = 1
_FORMAT_ATTRIBUTE = "viewfill_pack_format"


def _list_crop_offsets(length: int, size: int, step: int) -> list[int]:
    """Return the offsets along one axis; the last crop ends at `length`."""
    last = max(0, length - size)
    return [*range(0, last, step), last]


def write_pack(images: Iterable[tuple[str, np.ndarray]], path: Path, size: int, step: int) -> int:
    """Pack named [H, W, C] images and return the sub-image count. An axis below `size` is uncut."""
    count = 0
    with create_h5_file(path) as file:
        file.attrs[_FORMAT_ATTRIBUTE] = PACK_FORMAT
        group = file.create_group("photos")
        for image_index, (name, pixels) in enumerate(images):
            offsets = list(product(*(_list_crop_offsets(n, size, step) for n in pixels.shape[:2])))
            shape = (len(offsets), *pixels[:size, :size].shape)
            dataset = group.create_dataset(f"{image_index:07}", shape, pixels.dtype)
            dataset.attrs["name"] = name.encode(errors="replace")
            for index, (top, left) in enumerate(offsets):
                dataset[index] = pixels[top : top + size, left : left + size]
            count += len(offsets)
    return count


def is_pack(path: Path) -> bool:
    """False for a file that cannot be opened, whose error the light field reader reports."""
    try:
        with h5py.File(path) as file:
            return _FORMAT_ATTRIBUTE in file.attrs
    except OSError:
        return False


def read_pack(path: Path) -> list[np.ndarray]:
    """Return every sub-image [H, W, C], memory-mapped."""
    mapping = np.memmap(path, mode="r")
    images: list[np.ndarray] = []
    with h5py.File(path) as file:
        if (version := file.attrs[_FORMAT_ATTRIBUTE]) != PACK_FORMAT:
            raise InputError(f"{path} has format {version}; this viewfill reads {PACK_FORMAT}")
        for dataset in file["photos"].values():
            if (offset := dataset.id.get_offset()) is None:
                raise InputError(f"{path} is compressed or chunked; recreate it with viewfill pack")
            images += list(np.ndarray(dataset.shape, dataset.dtype, mapping, offset))
    return images
