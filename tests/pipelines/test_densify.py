from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

import viewfill
from support import INTERIOR, compute_error, get_corners, make_disc_scene, score_psnr
from viewfill import InputError, densify
from viewfill.backends.tiling import plan_tiles
from viewfill.geometry import analysis
from viewfill.models.registry import BASELINES, find_model, list_models
from viewfill.pipelines.densify import DENSIFIERS, get_densifier_class
from viewfill.pipelines.densify.base import Densifier
from viewfill.sample import CORNERS


@pytest.fixture(scope="module")
def scene():
    return make_disc_scene()


def score_model(views, model, **options):
    """Return the PSNR of densifying the corners of `views`."""
    return score_psnr(densify(get_corners(views), model=model, **options), views)


def test_densify_each_model_beats_simpler_model_in_luma_and_color(scene):
    blend, flow, prexnet, guided = (
        viewfill.score(densify(get_corners(scene), model=model), scene)
        for model in ("blend", "flow", "prexnet", "guided")
    )
    assert blend.psnr + 3 < flow.psnr < prexnet.psnr - 0.5
    assert prexnet.psnr < guided.psnr
    assert blend.psnr_rgb + 3 < flow.psnr_rgb < prexnet.psnr_rgb < guided.psnr_rgb


@pytest.mark.parametrize("model", ["guided", "prexnet", "flow", "blend"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32, np.float64])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_densify_any_pixel_format_keeps_dtype_and_input_views(scene, model, dtype, channels):
    corners = get_corners(scene)[:, :, :33, :41, [0, 1, 2, 0][:channels]]
    corners = (corners * {np.uint8: 1, np.uint16: 257.0}.get(dtype, 1 / 255)).astype(dtype)
    dense = densify(corners, model=model).views
    assert (dense.shape, dense.dtype) == ((7, 7, 33, 41, channels), dtype)
    assert np.array_equal(get_corners(dense), corners)
    assert compute_error(dense[3, 3], corners.mean((0, 1))) < 0.1 * corners.max()


@pytest.mark.parametrize("size", [(1, 1), (2, 300), (37, 3)])
@pytest.mark.parametrize("value", [0, 77, 255])
def test_densify_constant_views_of_any_size_stay_constant(size, value):
    assert (densify(np.full((2, 2, *size, 3), value, np.uint8)).views == value).all()


def test_densify_dark_16_bit_input_scores_like_bright_input(scene):
    dark = densify(get_corners(scene).astype(np.uint16) * 2).views
    assert score_psnr(dark / 510, scene) > score_model(scene, None) - 0.5


@pytest.mark.parametrize(
    "reorder", [lambda v: v[::-1], lambda v: v[:, ::-1], lambda v: v.swapaxes(0, 1)[::-1]]
)
@pytest.mark.parametrize("model", ["guided", "prexnet"])
def test_densify_any_view_order_keeps_order_and_quality(scene, reorder, model):
    assert score_model(reorder(scene), model) > score_model(scene, model) - 0.3


@pytest.mark.parametrize(("far", "near"), [(16, 24), (-24, -16), (-14, 22)])
def test_prexnet_beyond_max_disparity_is_no_worse_than_flow(far, near):
    views = make_disc_scene(far=far, near=near, size=(128, 160))
    assert score_model(views, "prexnet") > score_model(views, "flow") - 0.2


@pytest.mark.parametrize("grid", [(8, 8), (3, 13), (1, 9)])
def test_densify_off_7x7_grid_keeps_quality(scene, grid):
    on_grid, off_grid = (densify(get_corners(scene), g).views[INTERIOR] for g in ((7, 7), grid))
    on_grid_error = compute_error(on_grid[3], scene[INTERIOR][3])
    assert compute_error(off_grid, make_disc_scene(grid)[INTERIOR]) < 1.1 * on_grid_error


def test_prexnet_more_passes_improve_psnr(scene):
    odd_sized = scene[:, :, :95, :127]
    one, three, eight = (score_model(odd_sized, "prexnet", passes=count) for count in (1, 3, 8))
    assert one + 0.1 < min(three, eight)


def test_densify_more_input_views_reduce_error(scene):
    few, many = (densify(scene[::step, ::step], (7, 7)).views for step in (6, 3))
    assert np.array_equal(many[::3, ::3], scene[::3, ::3])
    assert compute_error(many[1, 1], scene[1, 1]) < 0.8 * compute_error(few[1, 1], scene[1, 1])


def test_densify_wide_baseline_pair_gives_accurate_row():
    expected = make_disc_scene((1, 25), far=26, near=32)
    row = densify(get_corners(expected))
    assert row.grid == (1, 25)
    assert compute_error(row.views[INTERIOR], expected[INTERIOR]) < 2


@pytest.mark.parametrize(
    ("focus", "region"), [((64, 48), np.s_[40:56, 56:72]), ((20, 20), np.s_[12:28, 12:28])]
)
def test_densify_focus_point_has_zero_disparity(focus, region):
    row = densify(get_corners(make_disc_scene((1, 2), far=6, near=14)), focus=focus).views[0]
    assert compute_error(row[-1][region], row[0][region]) < 2
    assert compute_error(row[-1], row[0]) > 4


def test_densify_align_removes_rotation_shift_and_exposure():
    pair = make_disc_scene((1, 2), far=0, near=4, size=(160, 200))
    matrix = cv2.getRotationMatrix2D((100, 80), 1.5, 1) + np.array([[0, 0, 0], [0, 0, 4]])
    views = pair.copy()
    warped = cv2.warpAffine(pair[0, 1], matrix, (200, 160), borderMode=cv2.BORDER_REFLECT)
    views[0, 1] = 0.8 * warped
    aligned = densify(views, (1, 2), align=True).views
    assert compute_error(aligned[0, 1][INTERIOR], pair[0, 1][INTERIOR]) < 3


@pytest.mark.parametrize("model", ["guided", "prexnet"])
def test_densify_tiled_matches_untiled(model):
    corners = viewfill.read(CORNERS).views[:, :, :240, :300]
    assert len(plan_tiles((240, 300), find_model(model).spec, 50 * 10**6)) >= 4
    untiled, tiled = (
        densify(corners, (4, 4), model, exact=True, memory=m * 10**6).views for m in (1000, 50)
    )
    assert np.abs(untiled.astype(int) - tiled).max() <= 1


def test_densify_concurrent_calls_match_serial_calls(scene):
    inputs = [get_corners(scene)[:, :, :height] for height in (40, 64, 50, 96)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(densify, inputs))
    for corners, dense in zip(inputs, results, strict=True):
        assert np.array_equal(dense.views, densify(corners).views)


@pytest.mark.parametrize(
    ("model", "options", "expected"),
    [("guided", {}, 2), ("guided", {"align": True}, 2), ("flow", {}, 0)],
)
def test_densify_analysis_matches_each_axis_at_most_once(
    scene, monkeypatch, model, options, expected
):
    spy = Mock(wraps=analysis.find_correspondences)
    monkeypatch.setattr(analysis, "find_correspondences", spy)
    densify(get_corners(scene), (3, 3), model, **options)
    assert spy.call_count == expected


def test_get_densifier_class_listed_models_cover_table():
    classes = {get_densifier_class(model) for model in list_models() if model.task == "densify"}
    assert classes == set(DENSIFIERS.values()) - {DENSIFIERS["function"]}


def test_get_densifier_class_unknown_network_raises():
    model = replace(find_model("prexnet"), card={"recipe": {"network": {"name": "other"}}})
    with pytest.raises(InputError, match="network 'other'"):
        get_densifier_class(model)


def test_densify_registered_class_fills_views(scene, monkeypatch):
    class NearestDensifier(Densifier):
        def fill_cell(self, corners, targets, progress):
            for (y, x), view in targets:
                view[:] = corners[round(y), round(x)]

    monkeypatch.setitem(DENSIFIERS, "nearest", NearestDensifier)
    monkeypatch.setitem(BASELINES, "nearest", replace(BASELINES["blend"], name="nearest"))
    corners = get_corners(scene)
    dense = densify(corners, (4, 4), "nearest")
    assert np.array_equal(dense.views, corners.repeat(2, 0).repeat(2, 1))


@pytest.mark.parametrize(
    ("transform", "options", "message"),
    [
        (lambda v: v[:1, :1], {}, "at least two views"),
        (lambda v: v[:1], {"grid": (7, 7)}, "rows x columns"),
        (lambda v: v[:1], {"model": "prexnet"}, "at least 2x2"),
        (lambda v: v * np.nan, {}, "NaN"),
        (lambda v: v, {"grid": (0, 7)}, "at least 1"),
        (lambda v: v, {"grid": (999, 999)}, "limit"),
        (lambda v: v, {"model": "prex"}, "choose from guided, prexnet, prexnet-12, sweepnet"),
        (lambda v: v, {"model": "bicubic"}, "not for densify"),
        (lambda v: v, {"passes": 9}, "from 1 to 8"),
        (lambda v: v, {"memory": 1000}, "needs at least"),
        (lambda v: v, {"focus": (500, 5)}, "outside"),
    ],
)
def test_densify_invalid_argument_raises(scene, transform, options, message):
    with pytest.raises(InputError, match=message):
        densify(transform(get_corners(scene)), **options)


def test_densify_unrelated_views_raises():
    corners = viewfill.read(CORNERS).views.copy()
    corners[1, 1] = np.rot90(corners[0, 0], 2)
    with pytest.raises(InputError, match="row 2, column 2 do not seem to be of one scene"):
        densify(corners)
