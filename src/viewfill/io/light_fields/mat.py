"""MATLAB's `.mat`: the variable `LF`, [rows, columns, height, width, channels].

Version 5 is limited to 2 GB. Version 7.3 is HDF5 behind a short header, with every axis reversed.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.limits import check_size
from viewfill.io.light_fields.lazy import LazyLightField, ReadOptions, normalize_shape
from viewfill.io.signatures import check_signature

_MAX_VERSION_5_BYTES = 2**31 - 2**10
_BLOCK_SIZE = 64  # px
_VERSION_7_3_MARKER = b"\x00\x02IM"  # at the end of the 128-byte header
_MATLAB_CLASSES = {"float64": "double", "float32": "single"}
# LFToolbox appends a weight channel to grayscale and to RGB. This variable marks it as alpha.
_ALPHA_VARIABLE = "LF_has_alpha"


def open_light_field(path: Path, options: ReadOptions) -> LazyLightField:
    is_hdf5 = check_signature(path).endswith(_VERSION_7_3_MARKER)
    variables = _list_variables_v73(path) if is_hdf5 else _list_variables_v5(path)
    candidates = [name for name, (shape, _) in variables.items() if len(shape) in (4, 5)]
    if "LF" not in variables and len(candidates) != 1:
        raise InputError(f"{path} has no variable LF; it has {', '.join(variables) or 'none'}")
    name = "LF" if "LF" in variables else candidates[0]
    shape, dtype = normalize_shape(path, variables[name][0]), np.dtype(variables[name][1])
    channels = shape[4] - (shape[4] in (2, 4) and _ALPHA_VARIABLE not in variables)
    if not is_hdf5:
        check_size(path, shape, dtype)  # version 5 cannot be read in part

    @cache
    def load_version_5() -> np.ndarray:
        from scipy.io import loadmat

        with path.open("rb") as stream:
            return np.asarray(loadmat(stream, variable_names=[name])[name])

    def load_views(rows: slice, columns: slice) -> np.ndarray:
        if is_hdf5:
            import h5py

            with h5py.File(path) as file:
                channel_index = (slice(channels),) * (file[name].ndim - 4)
                views = file[name][*channel_index, :, :, columns, rows].T
        else:
            views = load_version_5()[rows, columns]
        # MATLAB may store integral doubles as integers, so convert to the declared class.
        views = views.reshape(*views.shape[:4], -1)[..., :channels]
        return _copy_to_row_major(views, dtype)

    format_name = "MATLAB 7.3" if is_hdf5 else "MATLAB 5"
    return LazyLightField(format_name, (*shape[:4], channels), dtype, load_views)


def _copy_to_row_major(views: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Copy column-major views in cache-sized blocks, many times faster than one strided copy."""
    result = np.empty(views.shape, dtype)
    for channel in range(views.shape[4]):
        for top in range(0, views.shape[2], _BLOCK_SIZE):
            for left in range(0, views.shape[3], _BLOCK_SIZE):
                block = np.s_[:, :, top : top + _BLOCK_SIZE, left : left + _BLOCK_SIZE, channel]
                np.copyto(result[block], views[block])
    return result


def _list_variables_v5(path: Path) -> dict[str, tuple[tuple[int, ...], str]]:
    from scipy.io import whosmat

    with path.open("rb") as file:
        return {name: (tuple(map(int, shape)), dtype) for name, shape, dtype in whosmat(file)}


def _list_variables_v73(path: Path) -> dict[str, tuple[tuple[int, ...], str]]:
    import h5py

    with h5py.File(path) as file:
        arrays = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}
        return {name: (array.shape[::-1], array.dtype.name) for name, array in arrays.items()}


def save_views(views: np.ndarray, path: Path) -> None:
    variables = {"LF": views.astype(np.float32) if views.dtype == np.float16 else views}
    if views.shape[4] in (2, 4):
        variables[_ALPHA_VARIABLE] = np.ones((1, 1), np.uint8)
    if variables["LF"].nbytes <= _MAX_VERSION_5_BYTES:
        from scipy.io import savemat

        with path.open("wb") as file:
            savemat(file, variables)
    else:
        _save_v73(variables, path)


def _save_v73(variables: dict[str, np.ndarray], path: Path) -> None:
    from viewfill.io.light_fields.h5 import create_h5_file

    with create_h5_file(path, userblock_size=512) as file:
        for name, array in variables.items():
            dataset = file.create_dataset(name, array.T.shape, array.dtype)
            _set_matlab_class(dataset, _MATLAB_CLASSES.get(array.dtype.name, array.dtype.name))
            for channel, values in enumerate(array.T):
                for start in range(0, len(values), 64):  # avoids a full transposed copy
                    dataset[channel, start : start + 64] = values[start : start + 64]
    with path.open("r+b") as stream:
        header = b"MATLAB 7.3 MAT-file, Platform: viewfill, HDF5 schema 1.00 ."
        stream.write(header.ljust(116) + bytes(8) + _VERSION_7_3_MARKER)


def _set_matlab_class(dataset: Any, name: str) -> None:
    """Store `name` as an unterminated C string; matio cannot read h5py's padded strings."""
    from h5py import h5a, h5s, h5t

    string_type = h5t.C_S1.copy()
    string_type.set_size(len(name))
    attribute = h5a.create(dataset.id, b"MATLAB_class", string_type, h5s.create(h5s.SCALAR))
    attribute.write(np.array(name.encode()), mtype=string_type)
