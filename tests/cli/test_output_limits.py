"""Limits and names of outputs are checked before the work, and errors name the file."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import viewfill
from viewfill import InputError, LightField

VIEWS = np.tile(np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8), (2, 2, 1, 1, 1))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("views.npy", VIEWS)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("upscale wide/a.webp out.webp --scale 4", "16383"),
        ("upscale wide out --scale 4", "16383"),
        ("upscale transparent.png out.jpg --scale 2", "transparency"),
        ("upscale wide.npy out.webp --scale 4", "16383"),
        ("upscale wide.npy out.jpg --scale 8", "65500"),
        ("densify wide.npy out.jpg --grid 1x20", "65500"),
        ("densify wide.npy out --grid 1x9999 --scale 8", "16 GB"),
        ("densify square.npy out.png --grid 99x99 --scale 4", "500 megapixels"),
        ("densify transparent.npy out.jpg", "transparency"),
        ("densify views.npy directory.npy --overwrite", "has that name"),
        ("densify views.npy file --overwrite", "has that name"),
        ("densify views.npy out_eslf.png", "another layout"),
    ],
)
def test_command_past_a_limit_fails_before_the_work(cli, monkeypatch, command, message):
    Path("wide").mkdir()
    Path("directory.npy").mkdir()
    Path("file").touch()
    Image.new("RGB", (4100, 4)).save("wide/a.webp")
    Image.new("RGBA", (4, 4)).save("transparent.png")
    np.save("wide.npy", np.zeros((1, 2, 4, 4100, 3), np.uint8))
    np.save("transparent.npy", np.zeros((2, 2, 4, 4, 4), np.uint8))
    np.save("square.npy", np.zeros((2, 2, 64, 64), np.uint8))
    for name in ("upscale", "densify"):
        monkeypatch.setattr(f"viewfill.pipelines.{name}.{name}", lambda *a, **k: pytest.fail("ran"))
    result = cli(*command.split())
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert message in result.err
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize("value", [np.nan, np.inf, 255.0])
@pytest.mark.parametrize("name", ["out", "out.npy", "out.mat", "out.tif", "out.gif", "out.html"])
def test_write_light_field_with_invalid_floats_raises(name, value):
    views = VIEWS / 255
    views[1, 1, 0, 0] = value
    with pytest.raises(InputError, match=r"0\.\.1"):
        viewfill.write(LightField(views), name)
    assert not Path(name).exists()


def test_write_image_with_floats_up_to_255_raises():
    with pytest.raises(InputError, match=r"0\.\.1"):
        viewfill.write(VIEWS[0, 0].astype(np.float32), "out.tif")


def test_write_mosaic_past_pixel_limit_raises(monkeypatch):
    monkeypatch.setattr("viewfill.core.limits.MAX_PIXELS", 100)
    with pytest.raises(InputError, match="limit"):
        viewfill.write(LightField(VIEWS), "out.png")
    assert viewfill.read(viewfill.write(LightField(VIEWS), "out")).grid == (2, 2)


@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_write_pillow_image_stores_its_colors(mode):
    image = Image.fromarray(VIEWS[0, 0]).convert(mode)
    pixels = viewfill.read_picture(viewfill.write(image, "out.png")).pixels
    assert np.array_equal(pixels, image.convert("RGB"))


@pytest.mark.parametrize("name", ["out.jxl", "out.MKV", "out.zip", "cat_qs7x7a1.7778.mp4"])
def test_convert_to_unsupported_suffix_creates_no_directory(cli, name):
    result = cli("convert", "views.npy", name)
    assert result.code == 2
    assert name in result.err
    assert not Path(name).exists()


@pytest.mark.parametrize("name", ["scene.v2", "x2.5"])
def test_convert_to_name_with_a_dot_creates_directory(cli, name):
    assert cli("convert", "views.npy", name).code == 0
    assert np.array_equal(viewfill.read(name).views, VIEWS)


@pytest.mark.parametrize("command", ["convert", "upscale --scale 1 --model bicubic"])
def test_command_with_quilt_input_writes_quilt_of_whole_views(cli, command):
    pixels = np.tile(VIEWS[0, 0], (2, 3, 1))
    Image.fromarray(pixels).save("in_qs3x2a1.77778.png")
    assert cli(*command.split(), "in_qs3x2a1.77778.png", "out.png").code == 0
    assert np.array_equal(viewfill.read_picture("out_qs3x2a1.77778.png").pixels, pixels)


def test_command_with_cp1252_stdout_prints_non_ascii_name():
    result = subprocess.run(
        [sys.executable, "-m", "viewfill", "convert", "views.npy", "猫.npy"],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
    )
    assert (result.returncode, result.stderr) == (0, b"")
    assert rb"\u732b.npy" in result.stdout


@pytest.mark.parametrize("name", ["out", "out.npy", "out.png", "out.h5"])
def test_command_with_failing_write_names_output_and_cause(cli, name):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        result = cli("convert", "views.npy", name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (result.code, result.err) == (1, f"viewfill: {name}: File too large\n")


def test_command_with_overlong_output_name_names_the_cause(cli):
    result = cli("convert", "views.npy", f"{'a' * 300}.npy")
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert "too long" in result.err


def test_command_with_inaccessible_input_names_the_cause(cli, monkeypatch):
    get_status = os.stat

    def deny_input(path, **options):
        if str(path) == "private.npy":
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return get_status(path, **options)

    monkeypatch.setattr(os, "stat", deny_input)
    result = cli("convert", "private.npy", "out")
    assert (result.code, result.err) == (
        2,
        "viewfill: cannot read private.npy: Permission denied\n",
    )


def test_convert_hdf5_suffix_accepts_mosaic_layout(cli):
    with h5py.File("mosaic.hdf5", "w") as file:
        file["data"] = np.full((8, 8), 0.5, np.float32)
    assert (
        cli("convert", "mosaic.hdf5", "a.npy", "--layout", "mosaic", "--in-grid", "2x2").code == 0
    )
    assert viewfill.read("a.npy").grid == (2, 2)
