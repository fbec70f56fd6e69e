"""`viewfill score` on files and directories."""

import json

import h5py
import numpy as np
import pytest

from support import make_random_pixels, save_image
from viewfill import LightField, write
from viewfill.core.pixels import compute_luma

ONE_LEVEL = pytest.approx(-20 * np.log10(219 / 255**2), abs=1e-3)


@pytest.fixture
def run_score(cli):
    def run(*arguments):
        done = cli("score", *arguments, "--json")
        assert done.code == 0, done.err
        return json.loads(done.out, parse_constant=pytest.fail)

    return run


@pytest.fixture
def image_directories(tmp_path):
    for seed, name in enumerate(["img1", "img10", "img1_b"]):
        ground_truth = make_random_pixels(21, 23, 3, seed=seed)
        save_image(tmp_path / f"truth/HR/{name}.png", ground_truth)
        save_image(tmp_path / f"truth/LR_x2/{name}.png", ground_truth[::2, ::2])
        save_image(tmp_path / f"result/{name}x2_Ours.bmp", ground_truth[:20, :22] + 1)
    return tmp_path / "result", tmp_path / "truth"


def test_score_with_different_formats_and_grids_matches_views(cli, run_score, tmp_path):
    ground_truth = make_random_pixels(5, 5, 55, 55, 3)
    np.save(tmp_path / "truth.npy", ground_truth)
    write(LightField(ground_truth[1:4, 1:4] + 1), tmp_path / "result")
    actual = run_score(tmp_path / "result", tmp_path / "truth.npy")
    assert (actual["psnr"], actual["protocol"], actual["views"]) == (ONE_LEVEL, "angular", 5)
    text = cli("score", tmp_path / "result", tmp_path / "truth.npy").out
    assert "angular protocol, 2x2 given" in text
    assert "49.45" in text


def test_score_with_layout_applies_it_to_the_packed_input(run_score, tmp_path):
    ground_truth = make_random_pixels(3, 3, 55, 55, 3)
    np.save(tmp_path / "truth.npy", ground_truth)
    save_image(tmp_path / "result.png", ground_truth.swapaxes(1, 2).reshape(165, 165, 3) + 1)
    options = "--layout", "mosaic", "--in-grid", "3x3"
    assert run_score(tmp_path / "result.png", tmp_path / "truth.npy", *options)["psnr"] == ONE_LEVEL


def test_score_luma_against_distgasr_label_compares_y(run_score, tmp_path):
    y = compute_luma(make_random_pixels(3, 3, 55, 55, 3))
    (tmp_path / "Test_2x2-3x3").mkdir()
    with h5py.File(ground_truth := tmp_path / "Test_2x2-3x3/scene.h5", "w") as file:
        file["data"] = y[::2, ::2].swapaxes(1, 2).reshape(110, 110).T
        file["label"] = y.swapaxes(1, 2).reshape(165, 165).T
    np.save(tmp_path / "result.npy", y + 0.01)
    actual = run_score(tmp_path / "result.npy", ground_truth, "--luma", "result")
    assert actual["psnr"] == pytest.approx(40, abs=0.01)


def test_score_identical_images_prints_strict_json_and_notice(cli, run_score, tmp_path):
    save_image(path := tmp_path / "a.png", make_random_pixels(20, 20, 3))
    actual = run_score(path, path)
    assert (actual["psnr"], actual["ssim"], actual["protocol"]) == (100, 1, "image")
    assert "count as 100 dB" in cli("score", path, path).err


def test_score_directories_matches_files_by_name(run_score, image_directories):
    actual = run_score(*image_directories, "--scale", 2)
    assert sorted(scene["scene"] for scene in actual["scenes"]) == ["img1", "img10", "img1_b"]
    assert (actual["psnr"], actual["border"]) == (ONE_LEVEL, [2, 2])


@pytest.mark.parametrize(
    ("gone", "message"),
    [("result/img10x2_Ours.bmp", "no result for"), ("truth/HR/img10.png", "no truth named img10")],
)
def test_score_unmatched_image_is_named(cli, image_directories, tmp_path, gone, message):
    (tmp_path / gone).unlink()
    done = cli("score", *image_directories, "--scale", 2)
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err
    assert "img10" in done.err


def test_score_size_mismatch_names_image_and_option(cli, image_directories):
    done = cli("score", *image_directories)
    assert done.code == 2
    assert "_Ours.bmp" in done.err
    assert "give --scale" in done.err
