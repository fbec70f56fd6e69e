"""NumPy's `.npy`: [rows, columns, height, width] with or without channels."""

from pathlib import Path

import numpy as np
from numpy.lib.format import read_array_header_1_0, read_array_header_2_0, read_magic

from viewfill.core.limits import check_size
from viewfill.io.light_fields.lazy import LazyLightField, ReadOptions, normalize_shape
from viewfill.io.signatures import check_signature


def open_light_field(path: Path, options: ReadOptions) -> LazyLightField:
    check_signature(path)
    with path.open("rb") as file:
        is_version_1 = read_magic(file) == (1, 0)
        stored, _, dtype = (read_array_header_1_0 if is_version_1 else read_array_header_2_0)(file)
        data_size = path.stat().st_size - file.tell()
    shape = normalize_shape(path, stored)
    if not dtype.hasobject and data_size < np.prod(shape, dtype=float) * dtype.itemsize:
        check_size(path, shape, dtype)
        raise ValueError("the file is truncated")

    def load_views(rows: slice, columns: slice) -> np.ndarray:
        return np.array(np.load(path, mmap_mode="r").reshape(shape)[rows, columns], order="C")

    return LazyLightField("NumPy", shape, dtype, load_views)


def save_views(views: np.ndarray, path: Path) -> None:
    with path.open("wb") as file:
        header = {"descr": views.dtype.str, "fortran_order": False, "shape": views.shape}
        np.lib.format.write_array_header_1_0(file, header)
        # Not `np.save`, whose C stream does not report a full disk on close.
        file.writelines(view.tobytes() for row in views for view in row)
