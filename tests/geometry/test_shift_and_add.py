import cv2
import numpy as np
import pytest
from scipy import ndimage

from viewfill.geometry.shift_and_add import shift_and_add


def test_shift_and_add_transparent_pixel_contributes_no_color():
    red, transparent = np.uint8([[[255, 0, 0, 255]]]), np.uint8([[[0, 255, 0, 0]]])
    result = shift_and_add([(red, 0.6, (0, 0)), (transparent, 0.4, (0, 0))])
    assert result.tolist() == [[[255, 0, 0, 153]]]


@pytest.mark.parametrize("shift", [(0.3, -1.6), (-2, 4), (50.5, -50.5)])
def test_shift_and_add_single_view_matches_scipy(shift):
    image = cv2.GaussianBlur(np.random.default_rng(0).random((20, 24)), (0, 0), 2)
    expected = ndimage.shift(image, (-shift[1], -shift[0]), mode="nearest")
    result = shift_and_add([(image[..., None], 1, shift)])
    np.testing.assert_allclose(result[..., 0], expected, atol=2e-3)
