import json

import numpy as np
import pytest

import viewfill
from support import compute_error, get_corners, make_disc_scene
from viewfill.models.registry import find_model

CORNERS = get_corners(make_disc_scene((2, 2)))


@pytest.fixture
def source(tmp_path):
    return viewfill.write(viewfill.LightField(CORNERS), tmp_path / "corners")


def test_densify_command_matches_library_and_upscales(cli, source, tmp_path):
    assert cli("densify", source, tmp_path / "dense").code == 0
    assert np.array_equal(viewfill.read(tmp_path / "dense").views, viewfill.densify(CORNERS).views)
    assert cli("densify", source, tmp_path / "x2.npy", "--grid", "3x4", "--scale", 2).code == 0
    assert viewfill.read(tmp_path / "x2.npy").views.shape == (3, 4, 192, 256, 3)


@pytest.mark.parametrize(
    "corrupt_view",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(path.read_bytes()[:300]),
        lambda path: viewfill.write(np.zeros((9, 9, 3), np.uint8), path, overwrite=True),
    ],
    ids=["missing", "truncated", "wrong size"],
)
def test_densify_command_invalid_view_is_named_without_output(cli, source, tmp_path, corrupt_view):
    corrupt_view(source / "view_02_01.png")
    run = cli("densify", source, tmp_path / "out")
    assert (run.code, run.err.count("\n")) == (2, 1)
    assert "view_02_01" in run.err
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(("model", "scene"), [("guided", "bikes"), ("prexnet", "bicycle")])
def test_evaluate_command_pretrained_densifier_matches_card_score(cli, shared, model, scene):
    run = cli("evaluate", shared / "lightfields" / scene, "--model", model, "--json")
    expected = find_model(model).card["scores"]["angular"][scene]["psnr"]
    assert json.loads(run.out)["sets"][0]["psnr"] == pytest.approx(expected, abs=0.05)


def test_densify_command_stereo_pair_to_quilt_centers_disparity(cli, shared, tmp_path):
    path = shared / "samples" / "stereo.mpo"
    assert cli("densify", path, tmp_path / "q_qs3x2.png").code == 0
    row = viewfill.read(next(tmp_path.glob("q_qs3x2*.png"))).views[0]
    assert len(row) == 6
    assert compute_error(row[0], row[-1]) < 0.5 * compute_error(*viewfill.read(path).views[0])
