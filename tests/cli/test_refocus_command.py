import numpy as np
import pytest
from PIL import Image

import viewfill
from support import FAR_REGION, NEAR_REGION, compute_error, make_two_depth_scene
from viewfill.geometry.shift_and_add import shift_and_add


@pytest.mark.parametrize("focus", [("--disparity", -6), ("--at", "24,30")])
def test_refocus_command_corners_are_densified_and_keep_disparity_units(cli, tmp_path, focus):
    views, texture = make_two_depth_scene()
    np.save(tmp_path / "in.npy", views[::6, ::6])
    run = cli("refocus", tmp_path / "in.npy", tmp_path / "out.png", *focus, "--model", "flow")
    assert run.code == 0
    assert float(run.out.split("disparity ")[1].split()[0]) == pytest.approx(-6, abs=0.4)
    image = np.asarray(Image.open(tmp_path / "out.png"))
    assert compute_error(image[NEAR_REGION], texture[NEAR_REGION]) < 3
    expected = viewfill.refocus(viewfill.LightField(views), disparity=-1)[FAR_REGION]
    aliased = shift_and_add((views[3 + r, 3 + c], 0.25, (-c, -r)) for r in (-3, 3) for c in (-3, 3))
    aliased_error = compute_error(aliased[FAR_REGION], expected)
    assert compute_error(image[FAR_REGION], expected) < aliased_error / 2


def test_refocus_command_sweep_focuses_on_both_depths(cli, tmp_path):
    views, texture = make_two_depth_scene()
    np.save(tmp_path / "in.npy", views)
    assert cli("refocus", tmp_path / "in.npy", tmp_path / "out.webp", "--sweep").code == 0
    with Image.open(tmp_path / "out.webp") as animation:
        first = np.asarray(animation.convert("L"))
        animation.seek(animation.n_frames // 2)
        middle = np.asarray(animation.convert("L"))
    expected = np.asarray(Image.fromarray(texture).convert("L"))
    for region, sharp, blurred in (NEAR_REGION, first, middle), (FAR_REGION, middle, first):
        blurred_error = compute_error(blurred[region], expected[region])
        assert compute_error(sharp[region], expected[region]) < blurred_error / 2


@pytest.mark.parametrize(
    ("filename", "options"),
    [
        ("out.png", []),
        ("out.png", ["--at", "3"]),
        ("out.png", ["--at", "900,3"]),
        ("out.png", ["--sweep"]),
        ("out.mp4", ["--disparity", "1"]),
        ("out.gif", ["--sweep", "--disparity", "1"]),
    ],
)
def test_refocus_command_invalid_options_print_one_line_error(cli, tmp_path, filename, options):
    np.save(tmp_path / "in.npy", make_two_depth_scene(2, 2)[0])
    run = cli("refocus", tmp_path / "in.npy", tmp_path / filename, *options)
    assert (run.code, run.err.count("\n")) == (2, 1)
    assert [path.name for path in tmp_path.iterdir()] == ["in.npy"]
