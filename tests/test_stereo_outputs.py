"""Anaglyphs, quilt presets, depth strength, and the crop to the area that all views cover."""

import cv2
import numpy as np
import pytest
from PIL import Image

import viewfill
from support import compute_error, make_disc_scene, make_texture
from viewfill import LightField
from viewfill.core.light_field import Metadata
from viewfill.geometry.registration import crop_to_valid_area
from viewfill.io.light_fields.quilt import PRESETS

ORDERED = Metadata(view_order_is_explicit=True)


def make_row(view_count, strength=1):
    """A disc that moves 6 × `strength` px to the left, before a wall that moves right."""
    return make_disc_scene((1, view_count), far=2 * strength, near=-6 * strength)


def make_misaligned_pair(x, y, angle=0):
    """Two 128×96 px views of a plane, the second shifted by (x, y) and rotated."""
    texture = make_texture(160, 192).astype(np.uint8)
    matrix = cv2.getRotationMatrix2D((96, 80), angle, 1) + np.array([[0, 0, x], [0, 0, y]])
    views = np.array([[texture, cv2.warpAffine(texture, matrix, (192, 160))]])
    return LightField(views[:, :, 32:-32, 32:-32], ORDERED)


@pytest.mark.parametrize(("x", "y", "angle"), [(12, -5, 0), (-12, 5, 0), (0, 0, 3)])
def test_crop_to_valid_area_keeps_only_own_pixels(x, y, angle):
    views = make_misaligned_pair(x, y, angle).views
    alpha = np.broadcast_to(np.uint8([255, 128])[:, None, None, None], (1, 2, 96, 128, 1))
    aligned = viewfill.densify(np.concatenate([views, alpha], -1), (1, 2), "blend", align=True)
    assert aligned.views[0, 1, ..., 3].max() == 255  # filled from the first view
    cropped = crop_to_valid_area(aligned)
    assert (cropped.views[0, 1, ..., 3] == 128).all()
    assert cropped.width >= 128 - abs(x) - 8
    assert cropped.height >= 96 - abs(y) - 8


def test_write_centered_views_crops_only_display_outputs(tmp_path):
    centered = viewfill.densify(make_misaligned_pair(12, 0), (1, 2), "blend", centre=True)
    centered = viewfill.upscale(centered, 2, "bicubic")
    assert viewfill.read(viewfill.write(centered, tmp_path / "a.npy")).width == 256
    quilt = viewfill.read(viewfill.write(centered, tmp_path / "a.png", layout="quilt"))
    assert 226 <= quilt.width <= 232
    for name, layout in ("a.gif", None), ("a.jpg", "anaglyph"):
        with Image.open(viewfill.write(centered, tmp_path / name, layout=layout)) as image:
            assert image.size == (quilt.width, 192)


def test_crop_to_valid_area_quilt_keeps_aspect():
    metadata = Metadata(display_aspect=0.75, valid_area=(0.2, 0, 1, 1))
    cropped = crop_to_valid_area(LightField(np.zeros((1, 2, 40, 30), np.uint8), metadata))
    assert (cropped.height, cropped.width) == (32, 24)


@pytest.mark.parametrize("step", [1, -1])
def test_write_anaglyph_has_left_view_in_red(tmp_path, step):
    views = make_row(3)
    path = viewfill.write(LightField(views[:, ::step]), tmp_path / "a.png", layout="anaglyph")
    expected = np.dstack([views[0, 0, ..., :1], views[0, 2, ..., 1:]])
    np.testing.assert_array_equal(viewfill.read_picture(path).pixels, expected)


def test_write_anaglyph_grayscale_with_alpha_becomes_rgba(tmp_path):
    views = np.broadcast_to(np.uint16([[100, 0], [900, 65535]])[:, None, None], (1, 2, 8, 8, 2))
    path = viewfill.write(LightField(views, ORDERED), tmp_path / "a.png", layout="anaglyph")
    assert viewfill.read_picture(path).pixels[0, 0].tolist() == [100, 900, 900, 65535]


def test_densify_command_anaglyph_is_centered(cli, tmp_path):
    source = viewfill.write(pair := make_misaligned_pair(12, 0), tmp_path / "in.npy")
    run = cli("densify", source, tmp_path / "a.png", "--out-layout=anaglyph", "--model=blend")
    pixels = viewfill.read_picture(tmp_path / "a.png").pixels
    assert f"{pixels.shape[1]}x96 px" in run.out
    assert compute_error(pixels, pair.views[0, 0, :, : pixels.shape[1]]) < 1


@pytest.mark.parametrize(("view_count", "strength"), [(2, 0), (2, 0.5), (2, 2), (9, 0.3), (9, 2)])
def test_write_depth_strength_scales_parallax(tmp_path, view_count, strength):
    source = LightField(make_row(view_count), ORDERED)
    path = viewfill.write(source, tmp_path / "a.png", layout="quilt", depth_strength=strength)
    result = viewfill.read(path)
    windows = [np.s_[..., x : x + result.width, :] for x in range(129 - result.width)]
    errors = [
        min(compute_error(result.views, expected[window]) for window in windows)
        for expected in (make_row(view_count, strength), source.views)
    ]
    assert errors[0] < 0.5 * errors[1]


@pytest.mark.parametrize(
    ("preset", "name", "size"),
    [
        ("16-portrait", "a_qs11x6a0.5625.bmp", (5995, 6000)),
        ("65", "a_qs8x9a1.77778.bmp", (8192, 8192)),
    ],
)
def test_write_quilt_preset_has_display_size_and_whole_tiles(tmp_path, preset, name, size):
    levels = np.arange(1, 1 + PRESETS[preset].rows * PRESETS[preset].columns, dtype=np.uint8)
    views = np.broadcast_to(levels[:, None, None], (1, len(levels), 8, 8))
    path = viewfill.write(LightField(views, ORDERED), tmp_path / "a.bmp", quilt=preset)
    with Image.open(path) as image:
        assert (path.name, image.size) == (name, size)
    assert (viewfill.read(path).views[0, :, [0, -1], 0, 0] == levels).all()
