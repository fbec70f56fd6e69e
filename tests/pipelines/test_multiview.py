"""Upscaling light fields with detail from neighboring views."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import viewfill
from support import make_disc_scene
from viewfill import LightField, upscale
from viewfill.backends.tiling import plan_tiles
from viewfill.core.resize import resize
from viewfill.models.registry import find_model
from viewfill.pipelines.upscale.neighborhood import plan_neighborhoods


def resize_views(views, size):
    return np.array([[resize(view, size) for view in row] for row in views])


def make_fine_scene(grid):
    """Detail down to the pixel, moving by fractions of one from view to view."""
    span = max(grid) - 1
    return resize_views(make_disc_scene(grid, -1.9 * span, 3.3 * span, (256, 256)), (64, 64))


def score_model(model, ground_truth):
    high_resolution = upscale(LightField(resize_views(ground_truth, (32, 32))), 2, model)
    return viewfill.score(high_resolution, ground_truth, protocol="spatial").psnr


@pytest.fixture(scope="module")
def ground_truth():
    return make_fine_scene((5, 5))


@pytest.mark.parametrize(("grid", "gain"), [((5, 5), 1.5), ((7, 7), 1.5), ((2, 3), 0), ((1, 6), 0)])
def test_multiview_on_any_grid_beats_single_view_model(grid, gain):
    ground_truth = make_fine_scene(grid)
    assert score_model("multiview", ground_truth) > score_model("afbnet", ground_truth) + gain


@pytest.mark.parametrize("reorder", [lambda v: v[::-1], lambda v: v.swapaxes(0, 1)[::-1, ::-1]])
def test_multiview_reordered_views_have_same_quality(ground_truth, reorder):
    assert (
        score_model("multiview", reorder(ground_truth))
        > score_model("multiview", ground_truth) - 0.3
    )


def test_multiview_misaligned_views_keep_quality():
    views = make_disc_scene((5, 5), -7.6, 13.2, (256, 256))
    shifts = np.random.default_rng(0).integers(
        -1, 2, (5, 5, 2)
    )  # an eighth of a low-resolution pixel
    moved = [[np.roll(views[r, c], shifts[r, c], (0, 1)) for c in range(5)] for r in range(5)]
    steady, shaken = (score_model("multiview", resize_views(v, (64, 64))) for v in (views, moved))
    assert shaken > steady - 0.7


def test_multiview_unrelated_views_match_single_view_quality(ground_truth):
    turned = np.array([[np.rot90(ground_truth[r, c], 2 * r + c) for c in (0, 1)] for r in (0, 1)])
    turned = turned.astype(np.uint16) * 257  # in 8 bits, `restore` would take it for noise
    assert score_model("multiview", turned) > score_model("afbnet", turned) - 0.5


@pytest.mark.parametrize("shape", [(2, 2, 1, 1, 3), (1, 3, 9, 40, 1), (6, 2, 12, 7, 4)])
@pytest.mark.parametrize("level", [np.uint8(201), np.uint16(900), np.float32(0.25)])
def test_multiview_flat_views_stay_flat(shape, level):
    high_resolution = upscale(LightField(np.full(shape, level)), 5).views
    assert (high_resolution.shape, high_resolution.dtype) == (
        (*shape[:2], 5 * shape[2], 5 * shape[3], shape[4]),
        level.dtype,
    )
    np.testing.assert_allclose(high_resolution, level, atol=1e-5)


def test_upscale_with_small_memory_has_no_seams():
    light_field, memory = LightField(make_disc_scene((2, 2), -1.3, 2.4, (150, 150))), 25 * 10**6
    assert len(plan_tiles((150, 150), find_model("multiview").spec, memory)) >= 4
    whole, tiled = (
        upscale(light_field, 2, exact=True, threads=1, memory=m).views for m in (10**9, memory)
    )
    assert np.abs(whole.astype(int) - tiled).max() <= 1


@given(st.integers(1, 17), st.integers(2, 17))
def test_plan_neighborhoods_assigns_each_view_once(rows, columns):
    served = np.zeros((rows, columns), int)
    for block, views in plan_neighborhoods((rows, columns)):
        assert 2 <= served[block].size <= 25
        for index in views:
            served[block][index] += 1
    assert (served == 1).all()


def test_train_multiview_gives_usable_run(cli, tmp_path):
    light_field = LightField(make_disc_scene((5, 5), size=(128, 128)))
    data, recipe = viewfill.write(light_field, tmp_path / "disc.npy"), tmp_path / "small.toml"
    recipe.write_text(
        'extends = "multiview"\n[network]\nscales = [2]\nd = 8\ns = 8\nm = 1\n'
        "[data]\npatch = 16\nbatch = 2\ngenerated = 0.1\n[train]\nwarmup = 2"
    )
    run = tmp_path / "run"
    assert cli("train", recipe, "--data", data, "--out", run, "--steps", 60).code == 0
    ground_truth = make_fine_scene((5, 5))
    assert score_model(run, ground_truth) > score_model("bicubic", ground_truth) + 0.1


def test_multiview_on_bikes_matches_card_score(cli, shared):
    bikes = shared / "lightfields" / "bikes"
    run = cli("evaluate", bikes, "--model", "multiview", "--scale", 4, "--json")
    stated = find_model("multiview").card["scores"]["spatial x4"]["bikes"]
    assert json.loads(run.out)["sets"][0]["psnr"] == pytest.approx(stated["psnr"], abs=0.05)
