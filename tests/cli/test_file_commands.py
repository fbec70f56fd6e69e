import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
import typer
from PIL import Image

from viewfill import InputError, LightField, write
from viewfill.cli.input_options import parse_shard
from viewfill.cli.output_options import report_batch
from viewfill.core.light_field import Metadata
from viewfill.io import read, read_image
from viewfill.io.batch import BatchResult

VIEWS = np.random.default_rng(0).integers(0, 256, (2, 3, 4, 5, 3), np.uint8)


@pytest.fixture
def directory(tmp_path):
    return write(LightField(VIEWS, Metadata(icc=b"a profile")), tmp_path / "in")


def test_convert_round_trip_keeps_pixels(cli, directory, tmp_path):
    packed, back = tmp_path / "a.png", tmp_path / "back"
    assert cli("convert", directory, packed, "--out-layout", "lenslet", "--transpose").code == 0
    result = cli("convert", packed, back, "--layout", "lenslet", "--in-grid", "3x2", "--transpose")
    assert (result.code, result.err) == (0, "")
    assert np.array_equal(read(back).views, VIEWS)
    assert read(back).metadata.icc == b"a profile"


def test_convert_single_image_keeps_pixels(cli, directory, tmp_path):
    assert cli("convert", directory / "view_01_02.png", tmp_path / "a.tif").code == 0
    assert np.array_equal(read_image(tmp_path / "a.tif").pixels, VIEWS[0, 1])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda view: view.unlink(),
        lambda view: view.write_bytes(view.read_bytes()[:80]),
        lambda view: Image.new("RGB", (6, 4)).save(view),
        lambda view: Image.new("L", (5, 4)).save(view),
    ],
    ids=["missing", "corrupt", "larger", "grayscale"],
)
def test_convert_corrupt_view_prints_one_line_and_writes_nothing(cli, directory, tmp_path, spoil):
    spoil(directory / "view_01_01.png")
    result = cli("convert", directory, tmp_path / "out")
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert "view_01_01.png" in result.err
    assert list(tmp_path.iterdir()) == [directory]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("out --take 3x3", "cannot take 3x3 of the 2x3"),
        ("out --in-grid 3x2", "holds 2x3 views"),
        ("out --in-grid seven", "not a grid"),
        ("out --flip up", "rows, columns or both"),
        ("out --layout tiles", "not a layout"),
        ("out --layout mosaic", "one image"),
        ("out --scene 2", "no scene 2"),
        ("out --quilt go", "one image"),
        ("a.png --quilt huge", "portrait, go"),
        ("a.png --quilt go --out-layout mosaic", "not a mosaic"),
        ("a_eslf.png", "another layout"),
        ("a.mpo", "cannot write"),
    ],
)
def test_command_with_invalid_arguments_names_the_cause(
    cli, directory, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    result = cli("convert", directory, *arguments.split())
    assert result.code == 2
    assert message in result.err
    assert list(tmp_path.iterdir()) == [directory]


def test_info_reports_kind_grid_and_size(cli, directory, tmp_path):
    facts = json.loads(cli("info", directory, "--json").out)
    expected = {"grid": [2, 3], "height": 4, "width": 5, "channels": 3, "dtype": "uint8"}
    assert expected.items() <= facts.items()
    assert "2x3 (rows x columns)" in cli("info", directory).out
    assert "picture" in cli("info", directory / "view_01_01.png").out
    assert "does not exist" in cli("info", tmp_path / "absent").err


def test_info_with_analyse_reports_disparity_and_axes(cli, tmp_path):
    texture = cv2.GaussianBlur(np.random.default_rng(0).random((70, 70), np.float32), (0, 0), 1)
    views = np.array([[texture[r : r + 64, c : c + 64] for c in range(3)] for r in range(3)])
    path = write(LightField(views), tmp_path / "a.npy")
    facts = json.loads(cli("info", path, "--analyse", "--json").out)
    assert np.abs(facts["disparity"]) == pytest.approx([1, 1], abs=0.2)
    assert facts["axes_agree"] is True
    assert "disagree" in cli("info", path, "--analyse", "--flip", "rows").out


def test_probe_input_on_views_imports_no_heavy_library(directory):
    script = (
        "import sys; from viewfill.io import probe_input; probe_input(sys.argv[1]);"
        "print({'cv2', 'h5py', 'scipy', 'tifffile'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, directory]).strip() == b"set()"


def test_batch_report_and_shard_are_printed_and_parsed(tmp_path, capsys):
    with pytest.raises(typer.Exit) as stop:
        report_batch(BatchResult([tmp_path], [], {tmp_path: "a.png is damaged"}), tmp_path)
    out, err = capsys.readouterr()
    assert (stop.value.exit_code, err) == (2, "viewfill: a.png is damaged\n")
    assert "1 written, 0 already done, 1 failed" in out
    assert parse_shard("2/4") == (2, 4)
    with pytest.raises(InputError, match="I/N"):
        parse_shard("2")
