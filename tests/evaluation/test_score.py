import json

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import make_random_pixels, save_image
from viewfill import InputError, LightField, score
from viewfill.core.pixels import compute_luma
from viewfill.core.scale import compute_scaled_size
from viewfill.evaluation.protocols import Protocol


def make_densified_pair(grid, steps):
    ground_truth = make_random_pixels(*grid, 55, 55, 1)
    result = ground_truth + 1
    result[:: steps[0], :: steps[1]] = ground_truth[:: steps[0], :: steps[1]]
    return result, ground_truth


def save_images(directory, names, offset=0):
    for name in names:
        save_image(directory / f"{name}.png", make_random_pixels(56, 56, 3) + offset)


def approx_psnr(levels):
    """The expected luma PSNR for an error of `levels` 8-bit levels in every channel."""
    return pytest.approx(-20 * np.log10(levels / 255 * 219 / 255), abs=1e-3)


@pytest.mark.parametrize(
    ("grid", "steps", "view_count"),
    [((9, 9), (4, 4), 72), ((7, 7), (6, 2), 41), ((1, 7), (1, 3), 4)],
)
def test_score_default_excludes_every_input_view(grid, steps, view_count):
    actual = score(*make_densified_pair(grid, steps))
    assert (actual.psnr, actual.views, actual.identical) == (approx_psnr(1), view_count, 0)


def test_score_reencoded_input_views_raises():
    result, ground_truth = make_densified_pair((5, 5), (2, 2))
    result = result + np.uint8(1) + np.uint8(3) * (result != ground_truth)
    with pytest.raises(InputError, match="`given` 3x3"):
        score(result, ground_truth)
    assert score(result, ground_truth, given=[3, 3]).views == 16


@pytest.mark.parametrize("given", [(4, 4), (3, 4), (1, 3)])
def test_score_input_grid_not_a_subgrid_raises(given):
    with pytest.raises(InputError, match="do not fall on a 9x9 grid"):
        score(*make_densified_pair((9, 9), (4, 4)), given=given)


def test_score_luma_against_grayscale_raises():
    gray = make_random_pixels(20, 20, 1)
    with pytest.raises(InputError, match="`luma` result"):
        score(compute_luma(gray) + 0.002, gray)


def test_score_angular_excludes_border_and_input_views():
    ground_truth = make_random_pixels(7, 7, 55, 56, 3)
    result = np.zeros_like(ground_truth)
    result[:, :, 22:-22, 22:-22] = ground_truth[:, :, 22:-22, 22:-22] + 2
    result[::6, ::6] = 0
    actual = score(LightField(result), ground_truth)
    assert (actual.protocol, actual.views, actual.psnr) == ("angular", 45, approx_psnr(2))
    assert actual.psnr_rgb == pytest.approx(20 * np.log10(255 / 2), abs=1e-3)
    assert actual.ssim < actual.ssim_range2 < 1
    assert np.argwhere(np.isnan(actual.view_psnr)).tolist() == [[0, 0], [0, 6], [6, 0], [6, 6]]
    assert score(result, ground_truth, given=(3, 3)).views == 40
    assert score(result[:1], ground_truth[:1]).views == 5


def test_score_several_views_averages_psnr_in_db():
    ground_truth = make_random_pixels(1, 4, 55, 55, 3)
    result = ground_truth + np.uint8([0, 1, 16, 0]).reshape(4, 1, 1, 1)
    assert score(result, ground_truth).psnr == approx_psnr(4)


def test_score_image_crops_to_scale_and_excludes_border():
    ground_truth = make_random_pixels(31, 35, 3)
    result = np.zeros((30, 33, 3), np.uint8)
    result[3:-3, 3:-3] = ground_truth[3:27, 3:30] + 1
    actual = score(result, ground_truth, scale=3)
    assert (actual.protocol, actual.psnr) == ("image", approx_psnr(1))
    with pytest.raises(InputError, match=r"33x30 px and the truth 35x31; give `scale`"):
        score(result, ground_truth)


def test_score_spatial_uses_central_views_without_border():
    ground_truth = make_random_pixels(9, 9, 12, 12, 3)
    result = ground_truth[1:8, 1:8].copy()
    result[1:6, 1:6] += 3
    actual = score(result, ground_truth, scale=2)
    assert (actual.protocol, actual.views, actual.psnr) == ("spatial", 25, approx_psnr(3))


@given(st.integers(8, 60), st.floats(1, 8))
def test_protocol_any_scale_upscales_input_to_cropped_size(size, factor):
    protocol = Protocol("image", scale=(factor, 2))
    ground_truth = protocol.crop(LightField(make_random_pixels(1, 1, size, 9, 1)))
    low_resolution = protocol.make_input(ground_truth)
    assert compute_scaled_size((low_resolution.height, low_resolution.width), (factor, 2)) == (
        ground_truth.height,
        8,
    )
    assert size - factor - 1 < ground_truth.height == protocol.crop(ground_truth).height


@pytest.mark.parametrize(("size", "start"), [(14, 3), (9, 1), (8, 0)])
def test_score_larger_ground_truth_uses_central_views(size, start):
    ground_truth = make_random_pixels(size, size, 55, 55, 1)
    assert score(
        ground_truth[start : start + 7, start : start + 7] + 1, ground_truth
    ).psnr == approx_psnr(1)


def test_score_non_central_result_raises():
    ground_truth = make_random_pixels(14, 14, 55, 55, 1)
    with pytest.raises(InputError, match="starts at row 5, column 5"):
        score(ground_truth[4:11, 4:11] + 1, ground_truth)


def test_score_any_dtype_or_alpha_gives_same_psnr():
    ground_truth = make_random_pixels(20, 20, 3)
    with_alpha = np.dstack([ground_truth + 1, make_random_pixels(20, 20)])
    for result in (
        with_alpha,
        (ground_truth + 1) / 255,
        (ground_truth + 1).astype(np.uint16) * 257,
    ):
        assert score(result, ground_truth).psnr == approx_psnr(1)


def test_score_luma_result_is_converted_once():
    ground_truth = make_random_pixels(20, 20, 3)
    result = compute_luma(ground_truth) + 0.01
    actual = score(result, ground_truth)
    assert (actual.psnr, actual.psnr_rgb) == (pytest.approx(40, abs=1e-3), None)
    assert score(result, compute_luma(ground_truth), luma="both").psnr == pytest.approx(
        40, abs=1e-3
    )


def test_score_grayscale_against_gray_rgb_stays_grayscale():
    gray = make_random_pixels(20, 20)
    assert score(gray + 1, np.dstack([gray] * 3)).psnr == approx_psnr(1)


def test_score_identical_views_serializes_to_strict_json():
    ground_truth = make_random_pixels(3, 3, 55, 55, 3)
    actual = json.loads(json.dumps(score(ground_truth, ground_truth).as_dict(), allow_nan=False))
    assert (actual["psnr"], actual["ssim"], actual["identical"]) == (100, 1, 5)
    assert actual["view_psnr"][0] == [None, 100, None]


@pytest.mark.parametrize(
    ("result_shape", "ground_truth_shape", "options", "message"),
    [
        ((3, 3, 55, 55), (2, 2, 55, 55), {}, "pass the result first"),
        ((2, 2, 55, 55), (2, 2, 55, 55), {}, "no new views"),
        ((3, 3, 55, 55), (3, 3, 55, 56), {}, "55x55 px and the truth 56x55"),
        ((3, 3, 54, 60), (3, 3, 54, 60), {}, "too small .* 55x55"),
        ((20, 20), (20, 20), {"protocol": "best"}, "choose angular, image, spatial"),
        ((20, 20), (20, 20), {"protocol": "angular", "scale": 2}, "has no scale"),
        ((5, 20, 20), (20, 20, 3), {}, "1 to 4 channels"),
    ],
)
def test_score_invalid_shape_or_option_raises(result_shape, ground_truth_shape, options, message):
    with pytest.raises(InputError, match=message):
        score(make_random_pixels(*result_shape), make_random_pixels(*ground_truth_shape), **options)


def test_score_out_of_range_floats_raises():
    pixels = make_random_pixels(20, 20)
    with pytest.raises(InputError, match=r"scale them to 0\.\.1"):
        score(pixels * 1.0, pixels)
    with pytest.raises(InputError, match="truth has pixels that are not finite"):
        score(pixels, np.full((20, 20), np.nan))


def test_score_command_states_inferred_grid_and_rejects_mixed_grids(cli, tmp_path):
    directories = tmp_path / "result", tmp_path / "truth"
    for name, steps in [("a.npy", (2, 2)), ("b.npy", (4, 4))]:
        for directory, views in zip(directories, make_densified_pair((5, 5), steps), strict=True):
            directory.mkdir(exist_ok=True)
            np.save(directory / name, views)
    assert "3x3 given" in cli("score", *(directory / "a.npy" for directory in directories)).out
    run = cli("score", *directories)
    assert (run.code, "different grids" in run.err) == (2, True)


def test_score_command_one_result_against_a_set_fails(cli, tmp_path):
    save_images(tmp_path / "result", ["a"], offset=1)
    save_images(tmp_path / "truth", ["a", "b"])
    for result in ("result", "result/a.png"):
        run = cli("score", tmp_path / result, tmp_path / "truth")
        assert (run.code, "b.png" in run.err) == (2, True)


def test_score_command_light_field_with_images_fails(cli, tmp_path):
    for name, views in zip(("result", "truth"), make_densified_pair((3, 3), (2, 2)), strict=True):
        save_images(tmp_path / name, ["a", "b"])
        np.save(tmp_path / name / "scene.npy", views)
    run = cli("score", tmp_path / "result", tmp_path / "truth")
    assert (run.code, "both light fields and images" in run.err) == (2, True)


def test_score_command_ground_truth_among_results_fails(cli, tmp_path):
    save_images(tmp_path / "result", ["a_GT", "a_SwinIR"])
    save_images(tmp_path / "truth", ["a"])
    run = cli("score", tmp_path / "result", tmp_path / "truth")
    assert (run.code, "both results" in run.err) == (2, True)


def test_score_command_one_channel_pair_states_both_interpretations(cli, tmp_path):
    paths = tmp_path / "result.png", tmp_path / "truth.png"
    for path, offset in zip(paths, (1, 0), strict=True):
        save_image(path, make_random_pixels(20, 20) + offset)
    output = cli("score", *paths).out
    assert all(text in output for text in ("grayscale", "49.45", "--luma both), PSNR is 48.13"))
    assumed, stated = (
        json.loads(cli("score", *paths, "--json", *options).out)
        for options in ([], ["--luma", "both"])
    )
    assert assumed["psnr_if_luma"] == pytest.approx(stated["psnr"], abs=1e-3)
    assert stated["read_as"] == "result as Y, truth as Y"


def test_score_command_stored_luma_is_converted_once(cli, tmp_path):
    stored = make_random_pixels(1, 3, 3, 55, 55)
    with h5py.File(tmp_path / "truth.h5", "w") as file:
        file["LFI"] = stored
    np.save(tmp_path / "result.npy", stored[0] + 1)
    run = cli("score", tmp_path / "result.npy", tmp_path / "truth.h5", "--luma", "both", "--json")
    assert json.loads(run.out)["psnr"] == pytest.approx(20 * np.log10(255), abs=0.01)
