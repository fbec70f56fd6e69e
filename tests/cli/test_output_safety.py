"""No command replaces an input or a file that viewfill would not have written."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import viewfill
from viewfill import InputError, LightField
from viewfill.core.atomic import atomic_write, atomic_write_directory

VIEWS = np.tile(np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8), (3, 3, 1, 1, 1))
requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX file modes")


def snapshot_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    """The working directory, with inputs of each kind and links to them."""
    monkeypatch.chdir(tmp_path)
    light_field = LightField(VIEWS)
    viewfill.write(light_field, "views")
    viewfill.write(light_field, "array.npy")
    viewfill.write(light_field, "cat.png", layout="quilt")
    viewfill.write(VIEWS[0, 0], "images/a.png")
    with h5py.File("scenes.h5", "w") as file:
        file["LFI"] = np.stack([VIEWS[..., 0]] * 2)
    Path("symlink.npy").symlink_to("array.npy")
    Path("hardlink.npy").hardlink_to("array.npy")
    Path("views-symlink").symlink_to("views")
    Path("pack.h5").symlink_to("images/a.png")
    for name in ("views", "images"):
        Path(f"{name}-links").mkdir()
        for path in Path(name).iterdir():
            Path(f"{name}-links", path.name).symlink_to(path.absolute())
    return tmp_path


@pytest.mark.parametrize("options", [[], ["--overwrite"]])
@pytest.mark.parametrize(
    "command",
    [
        "densify scenes.h5 scenes.h5 --scene 1 --model blend",
        "densify views views/view_01_01.png --model blend",
        "convert views views --take 1x1",
        "convert views views-symlink",
        "convert views views-links",
        "convert views-links views",
        "convert array.npy symlink.npy --take 1x1",
        "convert array.npy hardlink.npy",
        "convert views/view_01_01.png views --layout mosaic --in-grid 2x2",
        "convert cat_qs3x1a1.png cat.png --out-layout quilt",
        "upscale images images --scale 2",
        "upscale images images-links --scale 2",
        "upscale images-links images --scale 2",
        "upscale images/a.png images --scale 2",
        "refocus views views/view_02_02.png --disparity 0",
        "pack images pack.h5",
    ],
)
def test_command_with_input_as_output_changes_nothing(cli, inputs, command, options):
    before = snapshot_tree(inputs)
    result = cli(*command.split(), *options)
    assert result.code == 2
    assert "is the input" in result.err
    assert "--overwrite" not in result.err
    assert snapshot_tree(inputs) == before


@pytest.mark.parametrize("name", ["views", "array.npy", "images/a.png"])
def test_write_to_path_that_was_read_raises(inputs, name):
    read = viewfill.read_picture if name.endswith(".png") else viewfill.read
    result = viewfill.upscale(read(name), 2, "bicubic")
    before = snapshot_tree(inputs)
    with pytest.raises(InputError, match="is the input"):
        viewfill.write(result, name, overwrite=True)
    assert snapshot_tree(inputs) == before


@pytest.mark.parametrize("output", ["views/dense", "views/mosaic.png", "views/array.npy"])
def test_overwrite_of_output_inside_input_directory_succeeds(cli, inputs, output):
    assert cli("convert", "views", output).code == 0
    assert cli("convert", "views", output, "--overwrite").code == 0
    assert np.array_equal(viewfill.read("views").views, VIEWS)


def test_overwrite_directory_keeps_files_with_similar_names(cli, inputs):
    output = viewfill.write(LightField(VIEWS), "output")
    kept = [output / "view_2024_05.jpg", output / "view_2024_05.png", output / "old/view_01_01.png"]
    (output / "old").mkdir()
    for path in kept:
        Image.new("RGB", (3, 3)).save(path)
    assert cli("convert", "array.npy", output, "--take", "1x2", "--overwrite").code == 0
    assert all(path.exists() for path in kept)
    assert viewfill.read(output).grid == (1, 2)


@pytest.mark.parametrize(
    "name", ["view_01_01.png/notes.png", "view_01_01.jpg", "view_1_2.png", "view_00_00.png"]
)
def test_overwrite_directory_with_conflicting_entry_changes_nothing(cli, inputs, name):
    viewfill.write(VIEWS[0, 0], Path("output", name))
    before = snapshot_tree(inputs)
    result = cli("convert", "array.npy", "output", "--overwrite")
    assert result.code == 2
    assert Path(name).parts[0] in result.err
    assert snapshot_tree(inputs) == before


def test_overwrite_directory_removes_stale_views_beyond_column_99(tmp_path):
    viewfill.write(LightField(np.zeros((1, 102, 1, 1), np.uint8)), tmp_path)
    viewfill.write(LightField(VIEWS), tmp_path, overwrite=True)
    assert len(list(tmp_path.iterdir())) == 9


def test_atomic_write_directory_with_subdirectory_of_an_output_name_keeps_it(tmp_path):
    kept = tmp_path / "report.html" / "notes.txt"
    kept.parent.mkdir()
    kept.write_text("notes")
    with pytest.raises(InputError, match=r"report\.html"):  # noqa: SIM117
        with atomic_write_directory(tmp_path, overwrite=True) as directory:
            (directory / "report.html").write_text("report")
    assert kept.read_text() == "notes"


@requires_posix
@pytest.mark.parametrize(("output", "file"), [("a.npy", "a.npy"), ("a", "a/view_01_01.png")])
def test_overwrite_keeps_file_mode(tmp_path, output, file):
    viewfill.write(LightField(VIEWS), tmp_path / output)
    (tmp_path / file).chmod(0o600)
    viewfill.write(LightField(VIEWS), tmp_path / output, overwrite=True)
    assert stat.S_IMODE((tmp_path / file).stat().st_mode) == 0o600


@requires_posix
def test_new_directory_output_has_default_mode(tmp_path):
    (tmp_path / "reference").mkdir()
    output = viewfill.write(LightField(VIEWS), tmp_path / "output")
    assert output.stat().st_mode == (tmp_path / "reference").stat().st_mode


@pytest.mark.parametrize(
    ("name", "stage"), [("new/a.npy", atomic_write), ("new/a", atomic_write_directory)]
)
def test_second_writer_of_an_output_is_rejected_and_first_completes(tmp_path, name, stage):
    with stage(tmp_path / name) as temporary_path:
        file = temporary_path / "a.txt" if temporary_path.is_dir() else temporary_path
        file.write_text("first")
        with pytest.raises(InputError, match="being written by another"):
            viewfill.write(LightField(VIEWS), tmp_path / name)
    assert [content for content in snapshot_tree(tmp_path).values() if content] == [b"first"]


def test_write_after_killed_writer_removes_its_temporary_files(tmp_path):
    script = (
        "import os, sys; from viewfill.core.atomic import atomic_write\n"
        "with atomic_write(sys.argv[1]) as path: path.write_text('partial'); os._exit(0)"
    )
    output = tmp_path / "new" / "a.npy"
    subprocess.run([sys.executable, "-c", script, output], check=True)
    assert b"partial" in snapshot_tree(tmp_path).values()
    viewfill.write(LightField(VIEWS), shutil.copy(__file__, output), overwrite=True)
    assert set(snapshot_tree(tmp_path)) == {output.parent, output}


@pytest.mark.parametrize("name", ["a.npy", "a.png", "views"])
def test_write_flushes_every_file_before_it_appears(tmp_path, monkeypatch, name):
    output, flushed_inodes = tmp_path / name, set()

    def record_fsync(descriptor):
        if not output.exists():
            flushed_inodes.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", record_fsync)
    viewfill.write(LightField(VIEWS), output)
    files = list(output.iterdir()) if output.is_dir() else [output]
    assert {file.stat().st_ino for file in files} <= flushed_inodes
