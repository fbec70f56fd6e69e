"""Refocusing, alignment and upscaling on sparse, featureless and oversized inputs."""

import tracemalloc

import cv2
import numpy as np
import pytest

import viewfill
from viewfill import InputError, LightField
from viewfill.core.resize import resize


def make_texture(height, width):
    noise = cv2.GaussianBlur(np.random.default_rng(0).random((height, width, 3)), (0, 0), 1.5)
    return cv2.normalize(noise, None, 20, 230, cv2.NORM_MINMAX).astype(np.uint8)


def make_views(texture, rows, columns):
    shifts = [[(3 * row, 3 * column) for column in range(columns)] for row in range(rows)]
    return np.array([[np.roll(texture, shift, (0, 1)) for shift in row] for row in shifts])


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        (["--disparity", -4], {"disparity": -4}),
        (["--at", "9,9", "--model", "flow"], {"at": [9, 9], "model": "flow", "device": "cpu"}),
    ],
)
def test_refocus_sparse_array_matches_command(cli, tmp_path, arguments, options):
    views = make_views(make_texture(48, 48), 2, 2)
    np.save(tmp_path / "views.npy", views)
    assert cli("refocus", tmp_path / "views.npy", tmp_path / "image.png", *arguments).code == 0
    expected = viewfill.read_picture(tmp_path / "image.png").pixels
    assert np.array_equal(viewfill.refocus(LightField(views), **options), expected)
    assert np.array_equal(viewfill.refocus(views, **options), expected)


def test_align_one_featureless_view_warns(caplog):
    views = make_views(make_texture(64, 64), 1, 3)
    views[0, 2] = 128
    viewfill.densify(views, (1, 3), "blend", align=True)
    assert "row 1, column 3" in caplog.text


@pytest.mark.parametrize("options", [{"align": True}, {"focus": (5, 5)}])
def test_align_featureless_views_raises(options):
    with pytest.raises(InputError, match=f"cannot apply --{next(iter(options))}"):
        viewfill.densify(np.full((1, 2, 64, 64, 3), 128, np.uint8), (1, 3), "blend", **options)


def test_focus_with_few_matches_keeps_the_point_still():
    image = np.full((960, 960, 3), 128, np.uint8)
    image[476:484, 476:484] = 128 + (make_texture(8, 8) - 128.0) * 0.3
    views = make_views(image, 1, 2)
    first, second = viewfill.densify(views, (1, 2), "blend", focus=(480, 480)).views[0]
    assert cv2.norm(first, second) < cv2.norm(*views[0]) / 2


def test_upscale_anisotropic_scale_holds_no_isotropic_intermediate():
    image, scale = make_texture(256, 256), (1, 8)
    viewfill.upscale(image[:32, :32], scale, "fast", device="cpu")  # loads the model
    tracemalloc.start()
    try:
        viewfill.upscale(image, scale, "fast", device="cpu", memory=10**7)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 32 * image.nbytes


@pytest.mark.parametrize("scale", [(1, 4), (3.3, 1.7)])
def test_upscale_tiled_resampling_matches_whole_image(scale):
    image = make_texture(131, 150)
    tiled = viewfill.upscale(image, scale, "fast", exact=True, memory=6 * 10**6)
    expected = resize(viewfill.upscale(image, 4, "fast", exact=True), tiled.shape[:2])
    np.testing.assert_allclose(tiled.astype(int), expected, atol=1)


def test_multiview_side_past_warp_limit_raises():
    with pytest.raises(InputError, match="at most 32000 px"):
        viewfill.upscale(LightField(np.zeros((1, 2, 2, 32_767, 1), np.uint8)), 2)


def test_refocus_output_is_an_input_view_raises(cli, tmp_path):
    directory = viewfill.write(LightField(make_views(make_texture(48, 48), 2, 2)), tmp_path / "in")
    view = directory / "view_01_01.png"
    contents = view.read_bytes()
    run = cli("refocus", directory, view, "--disparity", 0, "--model", "blend", "--overwrite")
    assert (run.code, view.read_bytes()) == (2, contents)
