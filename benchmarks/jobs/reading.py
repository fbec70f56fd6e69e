"""Reading each input format."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageSequence

import viewfill
from jobs.base import INPUT_NAMES, Call, Inputs, Job


def _read_pngs(inputs: Inputs) -> object:
    return [np.asarray(Image.open(file)) for file in (inputs.directory / "views").iterdir()]


def _read_mat(inputs: Inputs) -> object:
    from scipy.io import loadmat

    return np.ascontiguousarray(loadmat(inputs.directory / "views.mat")["LF"])


def _read_h5(inputs: Inputs) -> object:
    import h5py

    with h5py.File(inputs.directory / "views.h5") as file:
        return file["LF"][()]


def _read_heic(inputs: Inputs) -> object:
    import pillow_heif

    return np.asarray(pillow_heif.open_heif(inputs.directory / "photo.heic"))


def _make_read_job(label: str, baseline_name: str, baseline: Call) -> tuple[str, Job]:
    command = f"convert {INPUT_NAMES[label]} out/a.npy"
    job = Job(
        command,
        lambda inputs: viewfill.read(inputs.directory / INPUT_NAMES[label]),
        baseline_name,
        baseline,
    )
    return f"Read {label}", job


def _make_image_read_job(name: str, baseline_name: str, baseline: Call) -> tuple[str, Job]:
    return f"Read `{Path(name).suffix}`", Job(
        f"convert {name} out/a.png",
        lambda inputs: viewfill.read_picture(inputs.directory / name),
        baseline_name,
        baseline,
    )


def _make_row_read_job(label: str, names: list[str], command: str, **keys: Any) -> tuple[str, Job]:
    def read_with_pillow(inputs: Inputs) -> object:
        images = (Image.open(inputs.directory / name) for name in names)
        return [np.asarray(f.convert("RGB")) for i in images for f in ImageSequence.Iterator(i)]

    def read_row(inputs: Inputs) -> object:
        return viewfill.read([inputs.directory / name for name in names], **keys)

    command = command.format(f"{' '.join(names)} out/a.npy")
    return f"Read {label}", Job(command, read_row, "Pillow, unchanged", read_with_pillow)


JOBS = dict(
    [
        _make_read_job("PNGs", "Pillow", _read_pngs),
        _make_read_job("`.npy`", "NumPy", lambda inputs: np.load(inputs.directory / "views.npy")),
        _make_read_job("`.mat`", "SciPy", _read_mat),
        _make_read_job("`.h5`", "h5py", _read_h5),
        _make_image_read_job(
            "photo.avif",
            "Pillow",
            lambda inputs: np.asarray(Image.open(inputs.directory / "photo.avif")),
        ),
        _make_image_read_job("photo.heic", "pillow-heif", _read_heic),
        _make_row_read_job(
            "two JPEGs, cropped and reduced",
            ["left.jpg", "right.jpg"],
            "convert {} --crop 0,0,64,64 --max-size 32",
            crop=(0, 0, 64, 64),
            max_size=32,
        ),
        _make_row_read_job("`.jps`", ["pair.jps"], "convert {}"),
        _make_row_read_job("a GIF as views", ["clip.gif"], "convert {}"),
        _make_row_read_job(
            "a scan with borders",
            ["scan.tif"],
            "densify {} --layout strip --in-grid 1x4 --align --model blend --grid 1x4",
            layout="strip",
            grid=(1, 4),
            trim=True,
        ),
    ]
)
