import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

import viewfill
from support import FAR_REGION, NEAR_REGION, make_occlusion_scene, make_two_depth_scene
from viewfill import InputError, LightField
from viewfill.pipelines.disparity.depth_order import measure_occlusion_order


@pytest.mark.parametrize("grid", [(7, 7), (2, 2), (1, 2), (5, 1), (4, 7), (9, 3)])
def test_estimate_disparity_any_grid_gives_px_per_view_step(grid):
    disparity = viewfill.estimate_disparity(LightField(make_two_depth_scene(*grid)[0]))
    assert (disparity.shape, disparity.dtype) == ((64, 96), np.float32)
    assert np.median(disparity[NEAR_REGION]) == pytest.approx(-1, abs=0.25)
    assert np.median(disparity[FAR_REGION]) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(
    ("reorder", "sign"),
    [(lambda v: v[::-1], 1), (lambda v: v[:, ::-1], -1), (lambda v: v.swapaxes(0, 1), 1)],
)
def test_estimate_disparity_any_view_order_is_signed_as_refocus(reorder, sign):
    views, texture = make_two_depth_scene()
    light_field = LightField(reorder(views))
    disparity = np.median(viewfill.estimate_disparity(light_field)[NEAR_REGION])
    assert disparity == pytest.approx(-sign, abs=0.15)
    image = viewfill.refocus(light_field, disparity=round(disparity))
    assert np.array_equal(image[NEAR_REGION], texture[NEAR_REGION])


def test_estimate_disparity_occlusion_edge_is_at_full_resolution():
    views, mask = make_occlusion_scene()
    is_near = viewfill.estimate_disparity(LightField(views)) < -0.5
    assert (is_near != mask).sum() < 0.5 * 2 * (30 + 34)  # half a pixel along the outline


@pytest.mark.parametrize("shape", [(2, 2, 1, 1, 1), (1, 3, 137, 5, 2), (3, 3, 9, 11, 4)])
@pytest.mark.parametrize("dtype", [np.uint16, np.float64])
def test_estimate_disparity_black_views_gives_finite_values(shape, dtype):
    disparity = viewfill.estimate_disparity(LightField(np.zeros(shape, dtype)))
    assert disparity.shape == shape[2:4]
    assert np.isfinite(disparity).all()


@pytest.mark.parametrize(
    ("grid", "model", "message"), [((1, 1), None, "two views"), ((2, 2), "flow", "no disparity")]
)
def test_estimate_disparity_invalid_input_raises(grid, model, message):
    with pytest.raises(InputError, match=message):
        viewfill.estimate_disparity(LightField(make_two_depth_scene(*grid)[0]), model=model)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.NPY", np.load),
        ("out.pfm", lambda path: cv2.imread(path, cv2.IMREAD_UNCHANGED)),
        ("out.tif", tifffile.imread),
    ],
)
def test_depth_command_float_format_stores_exact_values(cli, tmp_path, name, read):
    views = make_occlusion_scene(3, 3)[0][:, :, 10:]
    np.save(tmp_path / "in.npy", views)
    assert cli("depth", tmp_path / "in.npy", tmp_path / name).code == 0
    assert np.array_equal(read(tmp_path / name), viewfill.estimate_disparity(LightField(views)))


@pytest.mark.parametrize("order", [1, -1])
def test_write_depth_rgbd_has_view_on_left_and_near_as_white(tmp_path, order):
    views, mask = make_occlusion_scene()
    viewfill.write_depth(LightField(views[::order, ::order]), tmp_path / "out.png", rgbd=True)
    color, depth = np.hsplit(np.asarray(Image.open(tmp_path / "out.png")), 2)
    assert np.array_equal(color, views[2, 2])
    assert np.median(depth[mask]) > 200 > 55 > np.median(depth[~mask])


@pytest.mark.parametrize(
    "arguments", [["out.gif"], ["out.npy", "--rgbd"], ["in.npy", "--overwrite"]]
)
def test_depth_command_invalid_output_exits_with_one_line(cli, tmp_path, arguments):
    np.save(tmp_path / "in.npy", make_two_depth_scene(2, 2)[0])
    run = cli("depth", tmp_path / "in.npy", tmp_path / arguments[0], *arguments[1:])
    assert (run.code, run.err.count("\n")) == (2, 1)
    assert [path.name for path in tmp_path.iterdir()] == ["in.npy"]


def test_estimate_disparity_unequal_baselines_gives_their_mean():
    disparity = viewfill.estimate_disparity(LightField(make_two_depth_scene()[0][2:5, ::3]))
    assert np.median(disparity[FAR_REGION]) == pytest.approx((1 + 3) / 2, abs=0.25)


def test_estimate_disparity_false_baseline_ratio_is_rejected(monkeypatch):
    monkeypatch.setattr("viewfill.geometry.analysis._estimate_baseline_ratio", lambda *_: 5.0)
    disparity = viewfill.estimate_disparity(LightField(make_two_depth_scene(3, 3)[0]))
    assert np.median(disparity[FAR_REGION]) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("grid", [(3, 3), (1, 5), (5, 1)])
@pytest.mark.parametrize("order", [1, -1])
def test_measure_occlusion_order_has_sign_of_nearer_disparity(grid, order):
    views, mask = make_occlusion_scene(*grid)
    center, disparity = views[grid[0] // 2, grid[1] // 2], np.float32(np.where(mask, -2, 1) * order)
    assert measure_occlusion_order(views[::order, ::order], center, disparity) * order < -1
