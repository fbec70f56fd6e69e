"""HDF5 files of the HCI benchmark, Prex-Net, LFASR, BasicLFSR and DistgASR."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.grid import Grid
from viewfill.core.limits import check_pixel_format, check_size
from viewfill.core.pixels import LUMA_OFFSET, LUMA_RANGE, YCBCR_TO_RGB, to_float
from viewfill.io.light_fields.layouts import compute_view_size, unpack_views
from viewfill.io.light_fields.lazy import LazyLightField, ReadOptions, normalize_shape
from viewfill.io.signatures import check_signature

_FLOAT32 = np.dtype(np.float32)
_DATASET_PAIRS = (("Lr_SAI_y", "Hr_SAI_y"), ("data", "label"))  # (input, ground truth)
# The scripts that write these pairs name their directories SR_5x5_2x or TestData_HCI_2x2-7x7.
_DIRECTORY_GRID_PATTERN = re.compile(r"(?<![^_])(\d\d?)x(\d\d?)(?:[-_](\d\d?)x(\d\d?))?(?![^_])")


def open_light_field(path: Path, options: ReadOptions) -> LazyLightField:
    check_signature(path)
    with h5py.File(path) as file:
        if "LF" in file:
            return _open_view_array(path, file["LF"])
        for name in ("LFI_ycbcr", "LFI"):
            if name in file:
                return _open_scene_stack(path, file[name], options.scene or 1)
        for pair in _DATASET_PAIRS:
            if names := [name for name in pair if name in file]:
                name = names[-1 if options.truth else 0]
                grid = options.grid or _parse_directory_grid(path, is_target=name == pair[1])
                return _open_mosaic(path, file[name], grid)
        raise InputError(
            f"{path} has no dataset LF, LFI, LFI_ycbcr, Lr_SAI_y, Hr_SAI_y, data or label; "
            f"it has {', '.join(file) or 'none'}"
        )


def _read_dataset(path: Path, name: str, *index: Any) -> np.ndarray:
    with h5py.File(path) as file:
        return np.asarray(file[name][index])


def _open_view_array(path: Path, dataset: h5py.Dataset) -> LazyLightField:
    shape = normalize_shape(path, dataset.shape)
    channels_first = shape[4] > 4 and shape[0] in (1, 3)

    def load_views(rows: slice, columns: slice) -> np.ndarray:
        if channels_first:
            return np.moveaxis(_read_dataset(path, "LF", slice(None), rows, columns), 0, -1)
        views = _read_dataset(path, "LF", rows, columns)
        return views.reshape(*views.shape[:4], -1)

    shape = (*shape[1:], shape[0]) if channels_first else shape
    return LazyLightField("HDF5 (LF)", shape, dataset.dtype, load_views)


def _open_scene_stack(path: Path, dataset: h5py.Dataset, scene: int) -> LazyLightField:
    name, shape = dataset.name, normalize_shape(path, dataset.shape[1:])
    check_pixel_format(path, shape, dataset.dtype)

    def load_views(rows: slice, columns: slice) -> np.ndarray:
        ycbcr = _read_dataset(path, name, scene - 1, rows, columns)
        return _convert_ycbcr_to_rgb(ycbcr.reshape(*ycbcr.shape[:4], -1))

    format_name, scene_count = f"HDF5 ({name[1:]})", dataset.shape[0]
    return LazyLightField(format_name, shape, _FLOAT32, load_views, scene_count=scene_count)


def _open_mosaic(path: Path, dataset: h5py.Dataset, grid: Grid) -> LazyLightField:
    if dataset.ndim != 2:
        raise InputError(f"{path}: {dataset.name[1:]} has shape {dataset.shape}, expected two axes")
    name, shape = dataset.name, (*dataset.shape[::-1], 1)
    check_size(path, shape, dataset.dtype)
    check_pixel_format(path, shape, dataset.dtype)

    def load_views(rows: slice, columns: slice) -> np.ndarray:
        views = unpack_views(_read_dataset(path, name).T[..., None], "mosaic", grid)
        return _convert_ycbcr_to_rgb(views[rows, columns])

    size = compute_view_size(path, shape, "mosaic", grid)
    return LazyLightField(f"HDF5 ({name[1:]})", (*grid, *size, 1), _FLOAT32, load_views)


def _parse_directory_grid(path: Path, is_target: bool) -> Grid:
    for parent in path.absolute().parents[:3]:
        if match := _DIRECTORY_GRID_PATTERN.search(parent.name):
            rows, columns = match.group(3, 4) if is_target and match[3] else match.group(1, 2)
            return int(rows), int(columns)
    raise InputError(f"{path} does not record its grid; set it with --in-grid, such as 5x5")


def _convert_ycbcr_to_rgb(ycbcr: np.ndarray) -> np.ndarray:
    """Studio-range Y or YCbCr views as float32 grayscale or RGB, unclipped to preserve Y."""
    views = np.empty(ycbcr.shape, _FLOAT32)
    to_rgb = YCBCR_TO_RGB.astype(_FLOAT32)
    for index in np.ndindex(ycbcr.shape[:2]):
        view = to_float(ycbcr[index])
        if view.shape[-1] == 1:
            views[index] = (view - LUMA_OFFSET) / LUMA_RANGE
        else:
            views[index] = view @ to_rgb[:, :3].T + to_rgb[:, 3]
    return views


@contextmanager
def create_h5_file(path: Path, **options: int) -> Iterator[h5py.File]:
    """A new HDF5 file, written through Python so that a full disk is a plain `OSError`."""
    with path.open("w+b") as stream, h5py.File(stream, "w", **options) as file:
        yield file


def save_views(views: np.ndarray, path: Path) -> None:
    with create_h5_file(path) as file:
        dataset = file.create_dataset("LF", views.shape, views.dtype)
        for row, values in enumerate(views):
            dataset[row] = values
