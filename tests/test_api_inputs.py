"""The types and layouts that the Python API accepts."""

import io
import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms

import viewfill
from viewfill import InputError, LightField


def make_texture(height=24, width=32, seed=0):
    noise = np.random.default_rng(seed).random((height, width, 3))
    smooth = cv2.GaussianBlur(noise, (0, 0), 1.5)
    return cv2.normalize(smooth, None, 20, 230, cv2.NORM_MINMAX).astype(np.uint8)


def make_views(rows=2, columns=2):
    """Views of two planes, with disparities of 1 and 4 px."""
    far, near = make_texture(72, 96), make_texture(72, 96, seed=1)
    views = np.empty((rows, columns, *far.shape), np.uint8)
    for row, column in np.ndindex(rows, columns):
        views[row, column] = np.roll(far, (row, column), (0, 1))
        views[row, column, :, :48] = np.roll(near, (4 * row, 4 * column), (0, 1))[:, :48]
    return views


def upscale_bicubic(source):
    return viewfill.upscale(source, 2, "bicubic")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_asarray_light_field_returns_views():
    light_field = LightField(make_views())
    assert np.asarray(light_field) is light_field.views
    assert not np.shares_memory(np.array(light_field), light_field.views)


def test_light_field_channels_last_batch_raises():
    with pytest.raises(InputError, match="batch"):
        LightField(make_views()[0])


@pytest.mark.parametrize("grid", [(1, 2), (1, 3), (1, 4), (2, 2)])
def test_densify_batch_is_arranged_by_parallax(grid):
    views = make_views(*grid)
    expected = viewfill.densify(LightField(views), model="blend").views
    batch = views.reshape(-1, *views.shape[2:])
    for source in (batch, list(batch), [Image.fromarray(view) for view in batch]):
        assert np.array_equal(viewfill.densify(source, model="blend").views, expected)


def test_densify_batch_without_parallax_raises():
    with pytest.raises(InputError, match="reshape"):
        viewfill.densify(np.zeros((4, 24, 32, 3), np.uint8), model="blend")


def test_densify_path_rows_and_channels_first_match_light_field(tmp_path):
    views = make_views()
    np.save(tmp_path / "views.npy", views)
    expected = viewfill.densify(LightField(views), (3, 3), "blend").views
    rows = [[Image.fromarray(view) for view in row] for row in views]
    for source in (tmp_path / "views.npy", rows, np.moveaxis(views, -1, 2)):
        assert np.array_equal(viewfill.densify(source, (3, 3), "blend").views, expected)


@pytest.mark.parametrize("grid", [(1, 3), (2, 2), (3, 3), (4, 1)])
def test_densify_four_axes_are_grayscale_views(grid):
    views = make_views(*grid)[..., 0]
    assert np.array_equal(viewfill.densify(views, grid, "blend").views[..., 0], views)


def test_upscale_channels_first_keeps_layout():
    image = make_texture()
    expected = upscale_bicubic(image).transpose(2, 0, 1)
    assert np.array_equal(upscale_bicubic(image.transpose(2, 0, 1)), expected)
    assert np.array_equal(upscale_bicubic(image.transpose(2, 0, 1)[None]), expected[None])


@pytest.mark.parametrize("model", [None, "multiview"])
def test_upscale_batch_treats_images_independently(model):
    images = [make_texture(seed=seed) for seed in range(2)]
    expected = [viewfill.upscale(image, 2, model, exact=True) for image in images]
    result = viewfill.upscale(np.stack(images), 2, model, exact=True)
    np.testing.assert_allclose(result.astype(int), expected, atol=1)


@pytest.mark.parametrize("dtype_name", ["float32", "bfloat16"])
def test_upscale_tensor_keeps_type_and_layout(torch, dtype_name):
    image, dtype = make_texture() / np.float32(255), getattr(torch, dtype_name)
    tensor = torch.tensor(image).permute(2, 0, 1)[None].to(dtype).requires_grad_()
    result = upscale_bicubic(tensor)
    assert (result.dtype, result.shape) == (dtype, (1, 3, 48, 64))
    np.testing.assert_allclose(
        result[0].permute(1, 2, 0).float(), upscale_bicubic(image), atol=0.01
    )


@pytest.mark.parametrize(
    ("mode", "expected_mode"),
    [("P", "RGB"), ("CMYK", "RGB"), ("YCbCr", "RGB"), ("HSV", "RGB"), ("PA", "RGBA"), ("1", "L")],
)
def test_upscale_pillow_mode_is_converted_first(mode, expected_mode):
    image = Image.fromarray(make_texture()).convert(mode)
    result = upscale_bicubic(image)
    assert result.mode == expected_mode
    assert np.array_equal(result, upscale_bicubic(np.asarray(image.convert(expected_mode))))


@pytest.mark.parametrize("mode", ["I;16", "I"])
def test_upscale_pillow_16_bit_keeps_bit_depth(mode):
    pixels = make_texture()[..., 0] * np.uint16(250)
    result = upscale_bicubic(Image.fromarray(pixels).convert(mode))
    assert np.array_equal(result, upscale_bicubic(pixels))


@pytest.mark.parametrize("file_format", ["PNG", "TIFF", "WEBP"])
def test_upscale_pillow_applies_orientation_once_and_keeps_profile(file_format):
    pixels, tags, file = make_texture(), Image.Exif(), io.BytesIO()
    tags[274] = 6
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(pixels).save(file, file_format, exif=tags, icc_profile=profile, lossless=True)
    result = upscale_bicubic(Image.open(file))
    assert np.array_equal(result, upscale_bicubic(np.rot90(pixels, -1)))
    assert (result.getexif().get(274, 1), result.info["icc_profile"]) == (1, profile)


def test_score_image_types_agree(tmp_path):
    ground_truth = make_texture()
    result = ground_truth + np.uint8([1, 2, 9])
    paths = tmp_path / "result.png", tmp_path / "target.png"
    images = [Image.fromarray(pixels) for pixels in (result, ground_truth)]
    for image, path in zip(images, paths, strict=True):
        image.save(path)
    expected = viewfill.score(result, ground_truth).psnr
    channels_first = result.transpose(2, 0, 1), ground_truth
    for pair in (paths, images, map(viewfill.read_picture, paths), channels_first):
        assert viewfill.score(*pair).psnr == pytest.approx(expected)


def test_score_batch_is_mean_of_images(torch):
    ground_truth = np.stack([make_texture(60, 60, seed) for seed in range(2)])
    result = ground_truth + np.uint8([[1, 2, 9], [5, 1, 0]])[:, None, None]
    scores = [viewfill.score(*pair).psnr for pair in zip(result, ground_truth, strict=True)]
    tensors = [torch.tensor(batch).permute(0, 3, 1, 2) for batch in (result, ground_truth)]
    assert viewfill.score(result, ground_truth).psnr == pytest.approx(np.mean(scores))
    assert viewfill.score(*tensors).psnr == pytest.approx(np.mean(scores))
    assert viewfill.score(*(tensor[:1] for tensor in tensors)).psnr == pytest.approx(scores[0])


def test_score_ambiguous_four_axes_raises():
    image = make_texture(60, 60).transpose(2, 0, 1)[None]
    with pytest.raises(InputError, match=r"ambiguous shape \(1, 3, 60, 60\)"):
        viewfill.score(image + 1, image)


def test_numpy_scalars_lists_and_floats_match_builtin_types():
    views, image = make_views(), make_texture()
    options = {"memory": 2e7, "threads": np.int64(1)}
    dense = viewfill.densify(views, [np.uint8(3), 3], "flow", focus=np.array([9, 9]), **options)
    assert np.array_equal(dense, viewfill.densify(views, (3, 3), "flow", focus=(9, 9)))
    result = viewfill.upscale(image, np.array([2, 3]), "fast", **options)
    assert np.array_equal(result, viewfill.upscale(image, (2, 3), "fast", threads=1))


@pytest.mark.parametrize("source", [None, 3, {}, [], [[1, 2], [3]], np.zeros(5), "absent.png"])
@pytest.mark.parametrize(
    "call",
    [
        upscale_bicubic,
        viewfill.densify,
        lambda source: viewfill.refocus(source, disparity=0),
        lambda source: viewfill.score(source, source),
        lambda source: viewfill.evaluate(source, "blend"),
    ],
)
def test_invalid_source_raises_input_error(call, source):
    with pytest.raises(InputError):
        call(source)


@pytest.mark.parametrize(
    "options",
    [
        {"memory": "2GB"},
        {"memory": float("inf")},
        {"threads": 1.5},
        {"device": 0},
        {"grid": 7},
        {"grid": (2.5, 3)},
        {"focus": 3},
        {"passes": "2"},
        {"model": 3},
    ],
)
def test_densify_invalid_option_names_parameter(options):
    with pytest.raises(InputError, match=next(iter(options))):
        viewfill.densify(make_views(), **options)


HOST_PROGRAM = """
import json, logging, os, random, sys, warnings
import cv2, numpy as np, scipy.io
from PIL import Image

def get_settings():
    return {
        "opencv threads": cv2.getNumThreads(),
        "environment": sorted(os.environ.items()),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "random": (random.getstate(), np.random.get_state()[1].tobytes()),
        "floating-point errors": np.geterr(),
        "pixel limit": Image.MAX_IMAGE_PIXELS,
        "Pillow warnings": [entry for entry in warnings.filters if "PIL" in repr(entry)],
    }

cv2.setNumThreads(3)
before = get_settings()
import viewfill
image = viewfill.upscale(viewfill.read_picture(sys.argv[1]), 2, "fast", threads=1, device="cpu")
viewfill.score(image.pixels, image.pixels)
viewfill.densify(np.tile(image.pixels, (2, 2, 1, 1, 1)), (3, 3), "flow", threads=1)
print(json.dumps([key for key, value in get_settings().items() if value != before[key]]))
"""


def test_api_calls_leave_host_settings_unchanged(tmp_path):
    Image.fromarray(make_texture()).save(tmp_path / "image.jpg")
    command = [sys.executable, "-c", HOST_PROGRAM, tmp_path / "image.jpg"]
    assert json.loads(subprocess.check_output(command)) == []
