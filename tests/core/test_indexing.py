"""`LightField` as an array: indexing and conversion."""

import numpy as np
import pytest

import viewfill
from support import make_disc_scene, make_random_pixels
from viewfill import InputError, LightField
from viewfill.core.image import Image
from viewfill.core.light_field import Metadata

VIEWS = make_random_pixels(5, 7, 8, 10, 4)
LIGHT_FIELD = LightField(VIEWS, Metadata(icc=b"profile", dpi=(72, 72)))
S = np.s_


@pytest.mark.parametrize(
    ("key", "equivalent_key", "is_copy"),
    [
        (S[::4, ::6], S[::4, ::6], False),
        (S[::-1, 5:0:-2], S[::-1, 5:0:-2], False),
        (S[2], S[2:3], False),
        (S[-1, 1:], S[4:, 1:], False),
        (S[:, np.int64(-2)], S[:, 5:6], False),
        (S[...], S[:], False),
        (S[1:, ...], S[1:], False),
        (S[..., :3], S[..., :3], False),
        (S[1, :, 2:6, ::2], S[1:2, :, 2:6, ::2], False),
        (S[[4, 0]], S[::-4], True),
        (S[1, [0, -1]], S[1:2, ::6], True),
        (S[:, np.arange(7) % 3 == 0], S[:, ::3], True),
        (np.ix_([0, 4], [0, 3, 6]), S[::4, ::3], True),
    ],
)
def test_getitem_view_axes_gives_light_field_with_metadata(key, equivalent_key, is_copy):
    result = LIGHT_FIELD[key]
    np.testing.assert_array_equal(result.views, VIEWS[equivalent_key], strict=True)
    assert (result.metadata.icc, result.metadata.dpi) == (b"profile", (72, 72))
    assert np.shares_memory(result.views, VIEWS) != is_copy


@pytest.mark.parametrize("key", [S[1, -1], S[1, 2, ...], S[1, 2, :4, 3:]])
def test_getitem_two_integers_gives_image(key):
    image = LIGHT_FIELD[key]
    assert isinstance(image, Image)
    assert image.metadata == LIGHT_FIELD.metadata
    np.testing.assert_array_equal(np.asarray(image), VIEWS[key], strict=True)


@pytest.mark.parametrize("key", [S[2, :, 3], S[..., 0], S[..., ::-1], S[1, 1, 2, 3], S[..., 3:]])
def test_getitem_result_that_is_not_views_gives_array(key):
    assert isinstance(LIGHT_FIELD[key], np.ndarray)
    np.testing.assert_array_equal(LIGHT_FIELD[key], VIEWS[key], strict=True)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (5, "row index must be an integer from -5 to 4"),
        (S[0, -8], "column index must be an integer from -7 to 6"),
        (S[0, [1, 7]], "column index"),
        (1.5, "row index"),
        ("center", "row index"),
        (np.ones((5, 7), bool), "row index"),
        (S[3:3], "no row"),
        (S[:, []], "no column"),
        (S[:, :, 9:], "no pixel"),
        (S[::0], "step cannot be zero"),
        (S[0.5:], "slice indices"),
        (S[[0, 4], [0, 6]], r"np\.ix_"),
        (S[None], "cannot gain an axis"),
        (S[0, 0, 0, 0, 0, 0], "at most"),
        (S[..., 0, ...], "one ellipsis"),
        (S[0, 0, 8], "out of bounds"),
    ],
)
def test_getitem_invalid_key_raises_index_and_input_error(key, message):
    with pytest.raises(IndexError, match=f"cannot index 5x7 views .*{message}") as raised:
        LIGHT_FIELD[key]
    assert isinstance(raised.value, InputError)


def test_getitem_reversed_columns_makes_order_explicit():
    assert LIGHT_FIELD[:, ::-1].metadata.view_order_is_explicit
    assert not LIGHT_FIELD[:, ::2].metadata.view_order_is_explicit


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (S[::2], (0.2, 0.25, 0.9, 1)),
        (S[:, :, :4, 5:], (0, 0.5, 0.8, 1)),
        (S[:, :, ::2, ::-1], (0.1, 0.25, 0.8, 1)),
        (S[:, :, :2], None),
    ],
)
def test_getitem_pixel_slice_maps_valid_area(key, expected):
    light_field = LightField(VIEWS, Metadata(valid_area=(0.2, 0.25, 0.9, 1)))
    assert light_field[key].metadata.valid_area == pytest.approx(expected)


@pytest.mark.parametrize(
    "function",
    [
        lambda source: viewfill.densify(source, grid=(3, 3)),
        lambda source: viewfill.upscale(source, 2),
        lambda source: viewfill.upscale(source[0, 1], 2),
        viewfill.estimate_disparity,
    ],
    ids=["densify", "upscale", "upscale image", "estimate_disparity"],
)
def test_api_negative_strides_gives_result_of_contiguous_views(function):
    corners = LightField(make_disc_scene((3, 3), size=(48, 48)))[::-2, ::-2, ::-1, ::-1]
    expected = function(corners.with_views(corners.views.copy()))
    np.testing.assert_array_equal(function(corners), expected)


@pytest.mark.parametrize("source", [LIGHT_FIELD, LIGHT_FIELD[0, 0]], ids=repr)
def test_array_protocol_copies_only_if_required(source):
    assert np.asarray(source).shape == source.shape
    assert np.shares_memory(np.asarray(source, copy=False), VIEWS)
    assert not np.shares_memory(np.array(source), VIEWS)
    assert np.asarray(source, np.float32).dtype == np.float32
    with pytest.raises(ValueError, match="copy"):
        np.asarray(source, np.float32, copy=False)
