"""`crop` and `max_size` on reading."""

import numpy as np
import pytest
from PIL import Image

import viewfill
from support import compute_error, make_disc_scene, make_texture, save_image
from viewfill import InputError, LightField
from viewfill.io.light_fields import lazy
from viewfill.io.reduction import Reduction, map_source_point

VIEWS = make_disc_scene((3, 3), size=(48, 64))


def average_blocks(pixels, size):
    *batch, height, width, channels = pixels.shape
    return pixels.reshape(*batch, height // size, size, width // size, size, channels).mean(
        (-4, -2)
    )


@pytest.mark.parametrize("batch_bytes", [2 * VIEWS[0, 0].nbytes, VIEWS.nbytes])
@pytest.mark.parametrize("name", ["views", "views.npy", "views.mat", "views.h5", "views.png"])
def test_read_with_crop_and_max_size_reduces_each_view(tmp_path, monkeypatch, name, batch_bytes):
    monkeypatch.setattr(lazy, "_MAX_BATCH_BYTES", batch_bytes)
    path = viewfill.write(LightField(VIEWS), tmp_path / name)
    options = {"layout": "mosaic", "grid": (3, 3)} if name.endswith(".png") else {}
    options |= {"crop": (8, 4, 40, 24), "take": (1, 3) if name.endswith(".h5") else (3, 3)}
    expected = VIEWS[slice(1, 2) if name.endswith(".h5") else slice(3), :, 4:28, 8:48]
    np.testing.assert_array_equal(viewfill.read(path, **options, max_size=99).views, expected)
    reduced = viewfill.read(path, **options, max_size=20).views
    np.testing.assert_allclose(reduced, average_blocks(expected, 2), atol=0.51)
    info = viewfill.io.probe_input(path, **options, max_size=20)
    assert (info.height, info.width) == (12, 20)


def test_read_rotated_jpegs_with_reduction_matches_full_decoding(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    paths = [tmp_path / "a.jpg", tmp_path / "b.jpg"]
    for seed, path in enumerate(paths):
        Image.fromarray(make_texture(256, 320, seed).astype(np.uint8)).save(path, exif=exif)
    expected = average_blocks(viewfill.read(paths).views[:, :, 64:320, 32:160], 8)
    assert compute_error(viewfill.read(paths, crop=(32, 64, 128, 256), max_size=32), expected) < 1.5


@pytest.mark.parametrize(("dtype", "white"), [("uint8", 255), ("uint16", 65535), ("float16", 1)])
def test_reduce_pixels_with_alpha_ignores_transparent_color(dtype, white):
    pixels = np.zeros((2, 4, 2), dtype)
    pixels[0, :2] = white
    reduced = Reduction(max_size=2).reduce_pixels(pixels)
    assert reduced.dtype == dtype
    np.testing.assert_allclose(reduced / white, [[[1, 0.5], [0, 0]]], atol=0.01)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--crop=1,2,3", "takes X,Y,W,H"),
        ("--crop=-1,0,8,8", "at least 0"),
        ("--crop=60,0,8,8", "beyond the 64x48 px"),
        ("--max-size=0", "at least 1"),
    ],
)
def test_convert_invalid_reduction_exits_with_message(cli, tmp_path, option, message):
    np.save(tmp_path / "in.npy", VIEWS)
    run = cli("convert", tmp_path / "in.npy", tmp_path / "out", option)
    assert (run.code, message in run.err) == (2, True)


def test_convert_image_with_reduction_writes_reduced_image(cli, tmp_path):
    save_image(tmp_path / "in.png", VIEWS[0, 0])
    cli("convert", tmp_path / "in.png", tmp_path / "out.png", "--crop=0,8,64,32", "--max-size=32")
    result = viewfill.read_picture(tmp_path / "out.png").pixels
    np.testing.assert_allclose(result, average_blocks(VIEWS[0, 0, 8:40], 2), atol=0.51)


def test_score_images_with_crop_reduces_ground_truth(cli, tmp_path):
    save_image(tmp_path / "truth.png", VIEWS[0, 0])
    save_image(tmp_path / "result.png", VIEWS[0, 0, 8:40, :48] + 1)
    run = cli("score", tmp_path / "result.png", tmp_path / "truth.png", "--crop=0,8,48,32")
    assert run.code == 0, run.err


def test_map_source_point_after_reduction_returns_view_coordinates(tmp_path):
    np.save(tmp_path / "in.npy", VIEWS)
    light_field = viewfill.read(tmp_path / "in.npy", crop=(8, 4, 40, 24), max_size=20)
    assert map_source_point(light_field, (18.5, 10.5)) == (5, 3)
    with pytest.raises(InputError, match="outside"):
        map_source_point(light_field, (4, 10))


@pytest.mark.parametrize(
    ("name", "options", "width"),
    [("out.gif", [], 1080), ("out.gif", ["--max-size=1120"], 1120), ("out.npy", [], 1200)],
)
def test_densify_wide_pair_reads_at_output_size(cli, tmp_path, name, options, width):
    np.save(tmp_path / "in.npy", make_disc_scene((1, 2), far=0, near=0, size=(60, 1200)))
    options = [*options, "--model=blend", "--grid=1x3", "--focus=1190,30"]
    run = cli("densify", tmp_path / "in.npy", tmp_path / name, *options)
    assert f"views of {width}x" in run.out, run.err


@pytest.mark.parametrize("size", [90, 75, 60])
def test_reduce_pixels_small_ratio_is_closer_to_lanczos_than_area_averaging(size):
    image = Image.fromarray(make_texture(100, 100).astype(np.uint8))
    lanczos, area = (np.asarray(image.resize((size, size), f)) for f in (Image.LANCZOS, Image.BOX))
    result = Reduction(max_size=size).reduce_pixels(np.asarray(image))
    assert compute_error(result, lanczos) < compute_error(area, lanczos)
