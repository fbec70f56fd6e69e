import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from viewfill import InputError
from viewfill.core.resize import resize


def read_pixels(path):
    return np.atleast_3d(np.asarray(Image.open(path)))


def resize_reference(pixels, size):
    """MATLAB's bicubic `imresize` from its definition, one output pixel at a time."""
    for axis, output_size in enumerate(size):
        samples = np.moveaxis(pixels, axis, 0)
        input_size = len(samples)
        kernel_scale = max(1, input_size / output_size)
        margin = int(2 * kernel_scale) + 2
        padded = np.pad(samples, [(margin, margin), (0, 0), (0, 0)], mode="symmetric")
        outputs = []
        for index in range(output_size):
            center = (index + 0.5) * input_size / output_size - 0.5
            x = np.abs(np.arange(-margin, input_size + margin) - center) / kernel_scale
            kernel = (1.5 * x**3 - 2.5 * x**2 + 1) * (x <= 1)
            kernel += (-0.5 * x**3 + 2.5 * x**2 - 4 * x + 2) * ((x > 1) & (x < 2))
            outputs.append(np.tensordot(kernel / kernel.sum(), padded, 1))
        pixels = np.moveaxis(np.array(outputs), 0, axis)
    return pixels


def test_resize_benchmark_images_match_published_files_exactly(shared):
    comparison_count = 0
    for path in sorted(shared.glob("images/*/HR/*.png")):
        original = read_pixels(path)
        for scale in (2, 3, 4):
            height, width = original.shape[0] // scale, original.shape[1] // scale
            result = resize(original[: height * scale, : width * scale], (height, width))
            assert np.array_equal(
                result, read_pixels(path.parents[1] / f"LR_x{scale}" / path.name)
            ), path
            comparison_count += 1
    assert comparison_count == 57


SIZES = st.tuples(st.integers(1, 150), st.integers(1, 70))


@given(SIZES, SIZES, st.integers(1, 4))
def test_resize_any_size_matches_reference(input_size, output_size, channels):
    pixels = np.random.default_rng(0).random((*input_size, channels))
    np.testing.assert_allclose(
        resize(pixels, output_size), resize_reference(pixels, output_size), atol=1e-12
    )


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float16", "float32", "float64"])
def test_resize_white_image_keeps_dtype_and_value(dtype):
    max_value = np.iinfo(dtype).max if dtype[0] == "u" else 1
    result = resize(np.full((9, 11, 3), max_value, dtype), (20, 5))
    assert result.dtype == dtype
    np.testing.assert_allclose(result, np.full((20, 5, 3), max_value), rtol=1e-6)


def test_resize_upsampling_rounds_once():
    pixels = np.random.default_rng(0).integers(0, 256, (9, 11, 3), np.uint8)
    expected = resize_reference(pixels, (18, 33)).clip(0, 255)
    assert np.abs(resize(pixels, (18, 33)) - expected).max() < 0.501


def test_resize_integer_overshoot_is_clipped():
    edge = np.repeat(np.uint16([0, 65535]), 4).reshape(1, 8, 1)
    assert (np.diff(resize(edge, (1, 32)).ravel().astype(int)) >= 0).all()


def test_resize_strided_batch_matches_single_image():
    views = np.random.default_rng(0).integers(0, 256, (2, 3, 24, 10, 4), np.uint8)
    views = views[:, ::-1, ::2, :, :3]
    result = resize(views, (30, 7))
    assert result.shape == (2, 3, 30, 7, 3)
    assert np.array_equal(result[1, 2], resize(views[1, 2].copy(), (30, 7)))


def test_resize_tall_image_peak_memory_is_near_output_size():
    pixels = np.zeros((3000, 100, 3), np.uint8)
    tracemalloc.start()
    result = resize(pixels, (9000, 300))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 1.5 * result.nbytes


def test_resize_zero_size_is_rejected():
    with pytest.raises(InputError, match="4x0"):
        resize(np.zeros((3, 3, 1), np.uint8), (0, 4))
