import cv2
import numpy as np
import pytest

from support import make_disc_scene, make_texture
from viewfill.core.pixels import compute_luma, to_float
from viewfill.geometry.flow import estimate_view_flows
from viewfill.geometry.plane_sweep import estimate_disparity


def estimate_cell_disparity(corners):
    cell = to_float(corners)
    return estimate_disparity(compute_luma(cell), estimate_view_flows(cell, fine=True, threads=1))


@pytest.mark.parametrize(("far", "near"), [(-2, 9), (3, -8), (30, 42), (0, -40)])
def test_estimate_disparity_two_layers_finds_both_and_their_order(far, near):
    result = estimate_cell_disparity(make_disc_scene((2, 2), far, near, (160, 200)))
    shifts = result.parallax.offset[1, 0] + result.parallax.axis[1, 0] * result.disparity
    radius = np.hypot(*(np.mgrid[:160, :200].T - (80, 100)).T)
    foreground, background = radius < 36, (radius > 70) & (radius < 76)
    assert np.mean(np.abs(shifts[foreground] - near) < 1) > 0.9
    assert np.median(shifts[background]) == pytest.approx(far, abs=0.3)
    assert np.median(result.disparity[foreground]) > np.median(result.disparity[background])


def test_estimate_disparity_ground_plane_without_occlusion_gives_depth_order():
    texture, (y, x) = make_texture(200, 240), np.mgrid[:160, :200]
    disparity = 3 * (y - 79.5) / 128
    corners = np.empty((2, 2, 160, 200, 3), np.uint8)
    for index in np.ndindex(2, 2):
        v, u = 2 * np.array(index) - 1
        grid = np.dstack([x + 20 + disparity * u, y + 20 + disparity * v]).astype(np.float32)
        corners[index] = np.rint(cv2.remap(texture, grid, None, cv2.INTER_LANCZOS4))
    result = estimate_cell_disparity(corners)
    assert not result.is_reversed
    assert result.depth_order_confidence > 0.5
    assert estimate_cell_disparity(corners[::-1, ::-1]).is_reversed


@pytest.mark.parametrize("position", [(0, 0), (0.25, 1)])
def test_forward_warp_disparity_region_matches_full_view(position):
    result, region = estimate_cell_disparity(make_disc_scene((2, 2), -6, 14)), np.s_[20:70, 60:128]
    expected = result.forward_warp_disparity(position)[region]
    assert np.array_equal(result.forward_warp_disparity(position, region), expected)
