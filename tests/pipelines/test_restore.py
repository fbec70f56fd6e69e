import io
from functools import partial

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import viewfill
from support import make_texture
from training_support import fine_tune_model
from viewfill.core.pixels import compute_luma
from viewfill.core.resize import resize
from viewfill.data.drawings import draw_screen_content
from viewfill.models.registry import find_model
from viewfill.models.serialization import load_network
from viewfill.pipelines.upscale.selection import _has_jpeg_grid
from viewfill.sample import CORNERS


@pytest.fixture(scope="module")
def original():
    return viewfill.read(CORNERS).views[0, 0, 100:356, 100:356]


@pytest.fixture(scope="module")
def clean(original):
    return resize(original, (128, 128))


def compress_jpeg(pixels, quality=60):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.array(Image.open(file))


def add_noise(pixels):
    noise = np.random.default_rng(0).normal(0, 8, pixels.shape)
    return (pixels + noise).round().clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("degrade", [compress_jpeg, add_noise])
def test_upscale_default_on_degraded_image_beats_bicubic_and_afbnet(original, clean, degrade):
    default, *others = (
        viewfill.score(viewfill.upscale(degrade(clean), 2, model), original, scale=2).psnr
        for model in (None, "bicubic", "afbnet")
    )
    assert default > max(others) + 0.5


def test_upscale_default_on_clean_image_equals_afbnet(clean):
    np.testing.assert_array_equal(viewfill.upscale(clean, 2), viewfill.upscale(clean, 2, "afbnet"))


def test_upscale_default_on_clean_random_texture_equals_afbnet():
    texture = resize(make_texture(256, 256).astype(np.uint8), (128, 128))
    default, expected = (viewfill.upscale(texture, 2, model) for model in (None, "afbnet"))
    np.testing.assert_array_equal(default, expected)


@pytest.mark.parametrize(("dtype", "scale"), [(np.uint16, 257), (np.float32, 1 / 255)])
def test_upscale_default_on_high_bit_depth_does_not_denoise(clean, dtype, scale):
    noisy = (add_noise(clean) * float(scale)).astype(dtype)
    np.testing.assert_array_equal(viewfill.upscale(noisy, 2), viewfill.upscale(noisy, 2, "afbnet"))


def test_upscale_default_on_batch_selects_for_each_image(clean):
    images = [clean, add_noise(clean)]
    results = viewfill.upscale(np.stack(images), 2)
    for image, result, model in zip(images, results, ("afbnet", "restore"), strict=True):
        np.testing.assert_array_equal(result, viewfill.upscale(image, 2, model))


def test_upscale_default_on_screen_content_keeps_hard_edges():
    screen = draw_screen_content(np.random.default_rng(1), 96)
    expected = screen.repeat(2, 0).repeat(2, 1)
    default, bicubic = (
        viewfill.score(viewfill.upscale(screen, 2, model), expected).psnr
        for model in (None, "bicubic")
    )
    assert default > bicubic + 2


def test_upscale_default_on_sparse_screen_content_equals_restore():
    screen = np.full((200, 1000), 240, np.uint8)
    screen[20:180, 200:300] = 30  # between the sampled patches
    np.testing.assert_array_equal(
        viewfill.upscale(screen, 2), viewfill.upscale(screen, 2, "restore")
    )


def test_has_jpeg_grid_is_true_only_after_compression(clean):
    images = clean, add_noise(clean), compress_jpeg(clean, 90)
    assert [_has_jpeg_grid(compute_luma(image)) for image in images] == [False, False, True]


def test_restore_three_color_dither_is_not_removed_as_noise():
    palette = Image.new("P", (1, 1))
    palette.putpalette([255, 255, 255, 192, 192, 192, 0, 255, 255])
    dither = Image.new("RGB", (96, 96), (215, 238, 238)).quantize(palette=palette).convert("RGB")
    result = viewfill.upscale(pixels := np.array(dither), 2, "restore")
    error = result - pixels.repeat(2, 0).repeat(2, 1).astype(float)
    assert cv2.blur(np.abs(error), (16, 16)).max() < 12


def test_restore_gray_bevel_keeps_local_brightness():
    screen = np.full((96, 96), 255, np.uint8)
    for stop, level in (70, 0), (69, 128), (68, 192):
        screen[:stop, :stop] = level
    error = viewfill.upscale(screen, 2, "restore") - screen.repeat(2, 0).repeat(2, 1).astype(float)
    assert np.abs(cv2.blur(error, (10, 10))).max() < 8


def test_upscale_default_on_clean_light_field_equals_multiview(clean):
    light_field = viewfill.LightField(np.array([[clean, np.roll(clean, 1, 1)]]))
    default, expected = (viewfill.upscale(light_field, 2, m).views for m in (None, "multiview"))
    np.testing.assert_array_equal(default, expected)


@pytest.mark.parametrize("model", [None, "multiview"])
@pytest.mark.parametrize("degrade", [partial(compress_jpeg, quality=90), compress_jpeg, add_noise])
def test_upscale_degraded_light_field_is_no_worse_than_separate_views(original, degrade, model):
    originals = [np.roll(original, index, (0, 1))[:192, :192] for index in np.ndindex(2, 2)]
    views = np.array([degrade(resize(view, (96, 96))) for view in originals])
    joint = viewfill.upscale(viewfill.LightField(views.reshape(2, 2, 96, 96, 3)), 2, model)
    joint_psnr, separate_psnr = (
        viewfill.score(view, originals[0], scale=2).psnr
        for view in (joint[0, 0], viewfill.upscale(views[0], 2))
    )
    assert joint_psnr >= separate_psnr


@pytest.mark.parametrize(
    ("options", "expected"), [((), "Upscaling with restore\n"), (["--quiet"], "")]
)
def test_upscale_command_names_selected_model(cli, clean, tmp_path, options, expected):
    source = viewfill.write(add_noise(clean), tmp_path / "in.png")
    assert cli("upscale", source, tmp_path / "out.png", "--scale", 2, *options).err == expected


def test_restore_matches_torch_network_at_odd_size(clean):
    pixels = clean[:37, :50].astype(np.float32) / 255
    with torch.no_grad():
        expected = load_network(find_model("restore"))(torch.tensor(pixels).movedim(2, 0)[None], 3)
    result = viewfill.upscale(pixels, 3, "restore", exact=True)
    np.testing.assert_allclose(result, expected[0].movedim(0, 2).clamp(0, 1), atol=1e-4)


def test_restore_small_memory_has_no_seams(original):
    whole, tiled = (
        viewfill.upscale(original[:255, :253], 2, "restore", memory=m, exact=True)
        for m in (10**9, 3 * 10**7)
    )
    assert np.abs(whole.astype(int) - tiled).max() <= 1


@pytest.mark.parametrize("color", [[90], [90, 128], [200, 30, 7], [200, 30, 7, 128]])
def test_restore_flat_color_stays_flat(color):
    assert (
        viewfill.upscale(np.full((9, 21, len(color)), color, np.uint8), 2.5, "restore") == color
    ).all()


def test_train_restore_recipe_updates_weights(cli, original, tmp_path):
    data_keys = "patch = 16\nline_art = 0.3\nscreens = 0.3"
    run = fine_tune_model(cli, tmp_path, "restore", "restore", original, data_keys)
    tuned, initial = (
        find_model(model).load_weights()["conv_in.weight"] for model in (run, "restore")
    )
    assert 0 < np.abs(tuned - initial).max() < 0.01
