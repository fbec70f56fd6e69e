import json
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms

import viewfill
from support import compute_error
from viewfill import InputError, LightField, upscale
from viewfill.backends.tiling import plan_tiles
from viewfill.core.resize import resize
from viewfill.models.registry import find_model
from viewfill.sample import CORNERS


@pytest.fixture(scope="module")
def image():
    return viewfill.read(CORNERS).views[0, 0, 120:360, 120:360]


@pytest.mark.parametrize("scale", [2, 3, 4, 2.5, 6])
@pytest.mark.parametrize("model", ["afbnet", "fast", "fsrcnn"])
def test_upscale_with_network_beats_bicubic(image, model, scale):
    low_resolution = resize(image, (round(240 / scale),) * 2)
    plain, sharp = (
        viewfill.score(upscale(low_resolution, scale, m), image) for m in ("bicubic", model)
    )
    assert sharp.psnr > plain.psnr + 0.3


@pytest.mark.parametrize(
    ("shape", "scale", "output_shape"),
    [
        ((1, 1), 4, (4, 4)),
        ((5, 7, 1), 2.5, (13, 18, 1)),
        ((5, 7, 2), (2, 3), (10, 21, 2)),
        ((5, 7, 3), 1, (5, 7, 3)),
        ((5, 7, 4), 8, (40, 56, 4)),
    ],
)
@pytest.mark.parametrize("level", [np.uint8(201), np.uint16(40_001), np.float32(0.25)])
def test_upscale_flat_color_stays_flat(shape, scale, output_shape, level):
    result = upscale(np.full(shape, level), scale)
    assert (result.shape, result.dtype) == (output_shape, level.dtype)
    np.testing.assert_allclose(result, level, atol=1e-5)


def test_upscale_transparent_color_leaves_no_fringe():
    logo = np.zeros((24, 24, 4), np.uint8)
    logo[6:18, 6:18] = 250, 200, 30, 255
    high_resolution = upscale(logo, 4)
    assert 0 < high_resolution[48, 23, 3] < 255
    assert (
        np.abs(high_resolution[high_resolution[..., 3] > 0][:, :3] - np.array([250, 200, 30])).max()
        <= 2
    )


def test_upscale_dark_16bit_image_keeps_levels_and_sharpness(image):
    grayscale = image[..., 1].astype(np.uint16)
    low_resolution = resize(grayscale[..., None] * 2, (120, 120))[..., 0]
    high_resolution = upscale(low_resolution, 2)
    assert len(np.unique(high_resolution)) > 300
    assert compute_error(high_resolution, grayscale * 2) < 0.9 * compute_error(
        upscale(low_resolution, 2, "bicubic"), grayscale * 2
    )


@pytest.mark.parametrize("model", ["afbnet", "fast"])
def test_upscale_with_small_memory_has_no_seams(image, model):
    assert len(plan_tiles((240, 240), find_model(model).spec, 10**7)) >= 9
    whole, tiled = (
        upscale(image, 3, model, exact=True, memory=memory) for memory in (10**9, 10**7)
    )
    assert np.abs(whole.astype(int) - tiled).max() <= 1


def test_upscale_light_field_upscales_every_view(image):
    views = image[:40, :60].reshape(2, 20, 3, 20, 3).swapaxes(1, 2)
    high_resolution = upscale(LightField(views), 2, "afbnet", exact=True)
    assert compute_error(high_resolution.views[1, 2], upscale(views[1, 2], 2, exact=True)) < 0.01


@pytest.mark.parametrize("scale", [0, 0.5, 9, float("nan"), "big", (2, 2, 2)])
def test_upscale_invalid_scale_raises(image, scale):
    with pytest.raises(InputError, match="scale"):
        upscale(image, scale)


def test_upscale_command_keeps_profile_and_applies_orientation(cli, image, tmp_path):
    profile, tags = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), Image.Exif()
    tags.update({274: 6, 271: "Lytro"})
    Image.fromarray(image[:20, :30]).save(tmp_path / "in.JPG", icc_profile=profile, exif=tags)
    assert cli("upscale", tmp_path / "in.JPG", tmp_path / "out.png", "--scale", "2").code == 0
    with Image.open(tmp_path / "out.png") as high_resolution:
        assert (high_resolution.size, high_resolution.info["icc_profile"]) == ((40, 60), profile)
        assert (high_resolution.getexif()[271], high_resolution.getexif().get(274, 1)) == (
            "Lytro",
            1,
        )


def test_upscale_batch_with_corrupt_file_writes_the_rest(cli, image, tmp_path):
    for number in range(1, 5):
        viewfill.write(image[:8, :8], tmp_path / "in" / "day" / f"{number}.png")
    (tmp_path / "in" / "bad.png").write_text("not a picture")
    command = "upscale", tmp_path / "in", tmp_path / "out", "--scale", "2"
    first, again = cli(*command), cli(*command)
    assert (first.code, "bad.png" in first.err, "4 written" in first.out) == (2, True, True)
    assert "0 written, 4 already done" in again.out
    assert cv2.imread(tmp_path / "out" / "day" / "4.png").shape == (16, 16, 3)


@pytest.mark.parametrize(("content", "scale"), [(None, "12"), (b"junk", "2")])
def test_upscale_command_with_invalid_arguments_writes_nothing(
    cli, image, tmp_path, content, scale
):
    source = viewfill.write(image, tmp_path / "in.png")
    source.write_bytes(content or source.read_bytes())
    run = cli("upscale", source, tmp_path / "out.png", "--scale", scale)
    assert (run.code, run.err.count("\n")) == (2, 1)
    assert list(tmp_path.iterdir()) == [source]


def test_upscale_microscope_frame_stays_16bit_grayscale(cli, shared, tmp_path):
    frame = cv2.imread(shared / "samples" / "microscope_16bit.tif", cv2.IMREAD_UNCHANGED)[:99, :80]
    source = viewfill.write(frame, tmp_path / "in.tif")
    assert cli("upscale", source, tmp_path / "out.tif", "--scale", "2").code == 0
    high_resolution = cv2.imread(tmp_path / "out.tif", cv2.IMREAD_UNCHANGED)
    assert (high_resolution.shape, high_resolution.dtype) == ((198, 160), np.uint16)
    assert high_resolution.mean() == pytest.approx(frame.mean(), rel=0.01)


@pytest.mark.parametrize("model", ["afbnet", "fast", "fsrcnn"])
def test_upscaler_on_set5_matches_card_score(cli, shared, model):
    run = cli("evaluate", shared / "images" / "Set5", "--model", model, "--scale", 4, "--json")
    stated = find_model(model).card["scores"]["image x4"]["Set5"]
    assert json.loads(run.out)["sets"][0]["psnr"] == pytest.approx(stated["psnr"], abs=0.05)


def test_upscale_from_threads_across_session_recompilation_is_consistent(image):
    pictures = [image[: 8 + index, :12] for index in range(40)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda source_image: upscale(source_image, 2, "fast"), pictures))
    for source_image, high_resolution in zip(pictures, together, strict=True):
        assert np.array_equal(high_resolution, upscale(source_image, 2, "fast"))


def test_upscale_image_to_directory_keeps_name_and_input(cli, tmp_path, image):
    source = viewfill.write(image[:20, :20], tmp_path / "in" / "a.png")
    assert cli("upscale", source, tmp_path, "--scale", 2).code == 0
    assert viewfill.read_picture(tmp_path / "a.png").pixels.shape == (40, 40, 3)
    assert cli("upscale", source, source.parent, "--scale", 2).code == 2
    assert viewfill.read_picture(source).pixels.shape == (20, 20, 3)
