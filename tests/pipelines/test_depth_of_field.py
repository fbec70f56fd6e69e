"""Refocusing with `all_in_focus`, an aperture above 1, and `scale`."""

import cv2
import numpy as np
import pytest
from PIL import Image

from support import compute_error, make_occlusion_scene, make_two_depth_scene
from viewfill import InputError, LightField, refocus
from viewfill.core.resize import resize
from viewfill.pipelines.refocus.defocus import render_defocus


def make_aliased_plane(rows, columns):
    """Views of 40×48 px with a disparity of 0.5, and the central view at twice the resolution."""
    noise = cv2.GaussianBlur(np.random.default_rng(0).random((160, 192)), (0, 0), 1.6)
    texture = cv2.normalize(noise, None, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)[..., None]
    views = [
        [np.roll(texture, (2 * r - rows + 1, 2 * c - columns + 1), (0, 1)) for c in range(columns)]
        for r in range(rows)
    ]
    return resize(np.array(views), (40, 48)), resize(texture, (80, 96))


def test_refocus_all_in_focus_reduces_noise_at_both_depths():
    views, mask = make_occlusion_scene()
    noise = np.random.default_rng(0).normal(0, 4, views.shape)
    noisy = (views + noise).round().clip(0, 255).astype(np.uint8)
    image = refocus(LightField(noisy), all_in_focus=True)
    for region in mask, ~mask:
        expected = views[2, 2][region]
        assert compute_error(image[region], expected) < 0.6 * compute_error(
            noisy[2, 2][region], expected
        )


def test_refocus_all_in_focus_from_corners_gives_central_view():
    views, _ = make_occlusion_scene(3, 3)
    image = refocus(LightField(views[::2, ::2]), all_in_focus=True)
    assert compute_error(image, views[1, 1]) < 3


@pytest.mark.parametrize("order", [1, -1])
def test_refocus_aperture_above_one_blurs_only_background(order):
    views, mask = make_occlusion_scene()
    images = [refocus(LightField(views[::order, ::order]), at=(48, 32), aperture=a) for a in (1, 3)]
    assert compute_error(images[1][mask], views[2, 2][mask]) < 3
    assert images[1][:, 72:, 1].std() < 0.7 * images[0][:, 72:, 1].std()


@pytest.mark.parametrize("radius", [4, 12, 30])
def test_render_defocus_sharp_subject_has_no_halo(radius):
    mask = make_occlusion_scene()[1].repeat(2, 0).repeat(2, 1)
    image = np.where(mask[..., None], np.uint8(250), np.uint8(20))
    result = render_defocus(image, np.where(mask, np.float32(0), np.float32(-radius)))
    assert np.array_equal(result, image)


def test_render_defocus_blurred_foreground_has_soft_edge():
    image = np.zeros((64, 64, 1), np.uint8)
    image[:, 32:] = 200
    row = render_defocus(image, np.where(image[..., 0], np.float32(8), 0))[32, :, 0].astype(int)
    assert (row[:20].max(), row[44:].min()) == (0, 200)
    assert 0 <= np.diff(row).min() <= np.diff(row).max() < 30


@pytest.mark.parametrize(
    ("grid", "reorder", "options"),
    [
        ((7, 7), lambda v: v, {"disparity": 0.5}),
        ((8, 8), lambda v: v[::-1], {"disparity": 0.5}),
        ((4, 5), lambda v: v.swapaxes(0, 1), {"all_in_focus": True}),
    ],
)
def test_refocus_scale_in_focus_is_closer_than_bicubic(grid, reorder, options):
    views, expected = make_aliased_plane(*grid)
    light_field, interior = LightField(reorder(views)), np.s_[10:-10, 10:-10]
    bicubic = resize(refocus(light_field, **options), (80, 96))
    errors = [
        compute_error(image[interior], expected[interior])
        for image in (refocus(light_field, scale=2, **options), bicubic)
    ]
    assert errors[0] < 0.75 * errors[1]


def test_refocus_scale_out_of_focus_adds_no_detail():
    light_field = LightField(make_aliased_plane(7, 7)[0])
    bicubic = resize(refocus(light_field, disparity=-0.5), (80, 96))
    assert compute_error(refocus(light_field, disparity=-0.5, scale=2), bicubic) < 0.6


@pytest.mark.parametrize(
    ("grid", "channels", "dtype"),
    [((1, 2), 1, np.uint16), ((3, 1), 4, np.float16), ((3, 6), 2, np.float64)],
)
def test_refocus_wide_aperture_and_scale_keep_pixel_format(grid, channels, dtype):
    views = np.full((*grid, 5, 7, channels), 900 if dtype == np.uint16 else 0.25, dtype)
    image = refocus(LightField(views), disparity=1, aperture=2, scale=(2, 3))
    assert (image.shape, image.dtype) == ((10, 21, channels), dtype)
    np.testing.assert_allclose(image, views.flat[0], rtol=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"disparity": 0}, "only one"), ({"scale": 9}, "scale"), ({"model": "none"}, "no model")],
)
def test_refocus_all_in_focus_invalid_option_raises(options, message):
    with pytest.raises(InputError, match=message):
        refocus(LightField(np.zeros((2, 2, 8, 8), np.uint8)), all_in_focus=True, **options)


def test_refocus_command_options_match_keywords(cli, tmp_path):
    np.save(tmp_path / "in.npy", views := make_two_depth_scene(3, 3)[0])
    run = cli(
        "refocus", tmp_path / "in.npy", tmp_path / "out.png", "--all-in-focus", "--scale", 1.5
    )
    assert run.code == 0
    expected = refocus(LightField(views), all_in_focus=True, scale=1.5)
    assert np.array_equal(np.asarray(Image.open(tmp_path / "out.png")), expected)


def test_refocus_command_sweep_takes_aperture_above_one(cli, tmp_path):
    np.save(tmp_path / "in.npy", make_occlusion_scene(1, 3)[0])
    run = cli("refocus", tmp_path / "in.npy", tmp_path / "out.gif", "--sweep", "--aperture", 2)
    assert run.code == 0
    with Image.open(tmp_path / "out.gif") as sweep:
        blurred_background = np.asarray(sweep.convert("L"))[:, 72:]
        sweep.seek(sweep.n_frames // 2)
        assert np.asarray(sweep.convert("L"))[:, 72:].std() > 1.2 * blurred_background.std()
