import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import viewfill
from support import INTERIOR, compute_error, get_corners, make_disc_scene, make_texture, score_psnr
from viewfill import densify
from viewfill.core.pixels import to_float
from viewfill.geometry.flow import estimate_view_flows
from viewfill.pipelines.densify import guided
from viewfill.pipelines.densify.guided.aberration import estimate_aberration

VIEW_SIZE = (160, 200)


def make_warped_plane(compute_shift):
    """7×7 views of a plane. `compute_shift(u, v, x, y)`: u, v in -1..1; x, y in half diagonals."""
    texture, (y, x) = make_texture(200, 240), np.mgrid[:160, :200]
    views = np.empty((7, 7, *VIEW_SIZE, 3), np.uint8)
    for index in np.ndindex(7, 7):
        v, u = np.array(index) / 3 - 1
        dx, dy = compute_shift(u, v, (x - 99.5) / 128, (y - 79.5) / 128)
        grid = np.dstack([x + 20 - dx, y + 20 - dy]).astype(np.float32)
        views[index] = np.rint(cv2.remap(texture, grid, None, cv2.INTER_LANCZOS4))
    return views


def estimate_corner_aberration(views):
    flows = estimate_view_flows(to_float(get_corners(views)), fine=True, threads=1)
    return estimate_aberration(flows, 0)


def test_guided_with_coma_estimates_and_applies_it(monkeypatch):
    def compute_shift(u, v, x, y):
        coma_x, coma_y = (0.2 - 0.6 * x) / 8, -0.6 * y / 8
        return (
            u + coma_x * (3 * u * u + v * v) + coma_y * 2 * u * v,
            v + coma_y * (3 * v * v + u * u) + coma_x * 2 * u * v,
        )

    views = make_warped_plane(compute_shift)
    aberration = estimate_corner_aberration(views)
    assert [*aberration.coma, aberration.coma_slope] == pytest.approx([0.2, 0, -0.6], abs=0.08)
    psnr = score_psnr(densify(get_corners(views)), views)
    monkeypatch.setattr(guided, "estimate_aberration", lambda *arguments: None)
    assert psnr > score_psnr(densify(get_corners(views)), views) + 2


def test_estimate_aberration_separate_cameras_returns_none():
    rng = np.random.default_rng(0)

    def compute_shift(u, v, x, y):
        rotation, zoom, dx, dy = rng.normal(0, 0.4, 4)
        return 2 * u + dx + zoom * x - rotation * y, 2 * v + dy + zoom * y + rotation * x

    assert estimate_corner_aberration(make_disc_scene(size=VIEW_SIZE)) is None
    for _ in range(4):
        assert estimate_corner_aberration(make_warped_plane(compute_shift)) is None


@pytest.mark.parametrize("grid", [(3, 3), (1, 5), (5, 1)])
@pytest.mark.parametrize(("far", "near"), [(-4, 5), (-14, 22), (50, 36)])
def test_guided_any_disparity_and_grid_beats_flow(grid, far, near):
    views = make_disc_scene(grid, far, near, VIEW_SIZE)
    corners = get_corners(views)
    flow_score, guided_score = (
        viewfill.score(densify(corners, grid, model), views, given=corners.shape[:2])
        for model in ("flow", "guided")
    )
    assert guided_score.psnr > flow_score.psnr + 0.5
    assert guided_score.psnr_rgb > flow_score.psnr_rgb


@pytest.mark.parametrize(
    "degrade",
    [
        lambda views, noise: views + 25 * noise,
        lambda views, noise: views * 3.0 - 200,
        lambda views, noise: views * 0.03 + 100,
    ],
    ids=["noisy", "saturated", "low contrast"],
)
def test_guided_degraded_input_beats_flow(degrade):
    views = make_disc_scene()
    noise = np.random.default_rng(0).standard_normal(views.shape)
    views = np.rint(degrade(views, noise)).clip(0, 255).astype(np.uint8)
    flow_psnr, guided_psnr = (
        score_psnr(densify(get_corners(views), model=model), views) for model in ("flow", "guided")
    )
    assert guided_psnr > flow_psnr


@given(
    st.sampled_from([(2, 2), (1, 2), (2, 1)]),
    st.integers(1, 9),
    st.integers(1, 9),
    st.integers(1, 4),
)
def test_guided_tiny_random_views_give_finite_values(grid, height, width, channels):
    views = np.random.default_rng(0).random((*grid, height, width, channels), np.float32)
    dense = densify(views, tuple(2 * count - 1 for count in grid), "guided")
    assert np.isfinite(viewfill.upscale(dense, 2).views).all()


def test_guided_several_cells_give_continuous_parallax():
    expected = make_disc_scene((1, 13), far=-9, near=21)
    prediction = densify(expected[:, ::4], (1, 13), "guided").views
    steps, expected_steps = (
        np.diff(views[INTERIOR][0].astype(float), axis=0) for views in (prediction, expected)
    )
    errors = list(map(compute_error, steps, expected_steps, strict=True))
    assert max(errors) < min(1.5 * np.median(errors), np.abs(expected_steps).mean() / 3)


@pytest.mark.parametrize("grid", [(3, 3), (1, 4)])
def test_guided_reversed_views_give_reversed_result(grid):
    corners = get_corners(make_disc_scene(grid, far=3, near=-8))
    forward, backward = (
        densify(views, grid, "guided").views for views in (corners, corners[::-1, ::-1])
    )
    assert compute_error(forward, backward[::-1, ::-1]) < 0.02
