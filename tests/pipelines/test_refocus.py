import numpy as np
import pytest

from support import FAR_REGION, NEAR_REGION, compute_error, make_two_depth_scene
from viewfill import InputError, LightField, refocus
from viewfill.pipelines.refocus import get_refocus_grid


@pytest.mark.parametrize("grid", [(7, 7), (1, 7), (7, 1)])
@pytest.mark.parametrize(
    ("disparity", "sharp", "blurred"), [(-1, NEAR_REGION, FAR_REGION), (1, FAR_REGION, NEAR_REGION)]
)
def test_refocus_disparity_blurs_only_other_depth(grid, disparity, sharp, blurred):
    views, texture = make_two_depth_scene(*grid)
    image = refocus(LightField(views), disparity=disparity, model="flow")
    assert compute_error(image[sharp], texture[sharp]) <= (0 if grid == (7, 7) else 1)
    assert compute_error(image[blurred], texture[blurred]) > 8


@pytest.mark.parametrize(
    "reorder",
    [lambda v: v, lambda v: v[::-1], lambda v: v[:, ::-1], lambda v: v.swapaxes(0, 1)[::-1]],
)
def test_refocus_any_view_order_focuses_on_point(reorder):
    views, texture = make_two_depth_scene()
    image = refocus(LightField(reorder(views)), at=(24, 30))
    assert compute_error(image[NEAR_REGION], texture[NEAR_REGION]) < 2
    assert compute_error(image[FAR_REGION], texture[FAR_REGION]) > 8


def test_refocus_larger_aperture_increases_blur():
    views, texture = make_two_depth_scene()
    errors = [
        compute_error(refocus(LightField(views), disparity=1, aperture=aperture), texture)
        for aperture in (0, 0.2, 1)
    ]
    assert 0 == errors[0] < errors[1] < errors[2]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float16, np.float64])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_refocus_any_pixel_format_keeps_dtype(dtype, channels):
    views = np.full((2, 3, 5, 7, channels), 0.25 if np.dtype(dtype).kind == "f" else 9, dtype)
    image = refocus(LightField(views), disparity=0.7)
    assert image.dtype == dtype
    np.testing.assert_allclose(image, views[0, 0], rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either"),
        ({"disparity": 1, "at": (1, 1)}, "either"),
        ({"disparity": float("nan")}, "disparity must be a finite number, not nan"),
        ({"disparity": -9}, "disparity -9 exceeds the view size of 8 px"),
        ({"at": (8, 0)}, "outside"),
        ({"disparity": 0, "aperture": 17}, "aperture"),
    ],
)
def test_refocus_invalid_argument_raises(options, message):
    with pytest.raises(InputError, match=message):
        refocus(LightField(np.zeros((2, 2, 8, 8), np.uint8)), **options)


def test_get_refocus_grid_sparse_grid_grows_with_disparity_range():
    assert get_refocus_grid((7, 7), (-5, 5)) == (7, 7)
    assert get_refocus_grid((2, 2), (-1, 1)) == (7, 7)
    assert get_refocus_grid((2, 2), (-50, 50)) == (13, 13)
    assert get_refocus_grid((1, 4), (-1, 1)) == (1, 25)
