import importlib
import logging

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from support import INTERIOR, get_corners, make_disc_scene, make_texture, score_psnr
from training_support import fine_tune_model
from viewfill import densify
from viewfill.models.registry import find_model
from viewfill.models.serialization import load_network
from viewfill.nn import SweepNet


def to_tensor(views):
    return torch.tensor(views, dtype=torch.float32).movedim(-1, -3)


def test_network_with_prototype_weights_matches_prototype(shared, monkeypatch):
    monkeypatch.syspath_prepend(shared.parent / "reference")
    prototype = importlib.import_module("sweepnet")
    expected_network = prototype.SweepNet(**prototype.COMPACT_CONFIG).eval()
    network = SweepNet((48, 64, 96), (4, 4, 4), ("small", "medium")).eval()
    for module in network, expected_network:
        module.load_state_dict(load_file(shared.parent / "weights" / "sweepnet.safetensors"))
    corners, positions = (
        to_tensor(get_corners(make_disc_scene()) / 255),
        torch.tensor([[0.5, 0.3], [0, 0.8]]),
    )
    densify_cell = importlib.import_module("densify").densify_cell
    expected = densify_cell(expected_network, corners, positions, "medium", 3)
    with torch.no_grad():
        views = network(corners.flatten(0, 1)[None], positions[None])[0]
    assert (views - expected).abs().mean() < 2e-4


@pytest.mark.parametrize(("model", "head"), [("sweepnet", None), ("sweepnet-fast", "micro")])
@pytest.mark.parametrize("row_count", [1, 2])
def test_densify_matches_torch_network(model, head, row_count):
    corners = make_disc_scene((row_count, 2), size=(75, 101)).astype(np.float32) / 255
    grid, index, y = ((1, 5), (0, 1), 0.5) if row_count == 1 else ((5, 5), (3, 1), 0.75)
    inputs = to_tensor(np.broadcast_to(corners, (2, *corners.shape[1:]))).flatten(0, 1)[None]
    baseline = torch.tensor([[1.0, row_count - 1]])
    with torch.no_grad():
        network = load_network(find_model(model))
        expected = network(inputs, torch.tensor([[[0.25, y]]]), baseline, head)[0, 0].clamp(0, 1)
    errors = (to_tensor(densify(corners, grid, model).views[index]) - expected).abs()
    assert errors.mean() < 2e-5


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(("dtype", "scale"), [(np.uint8, 1), (np.uint16, 2), (np.float64, 1 / 255)])
def test_densify_any_pixel_format_interpolates_every_channel(channels, dtype, scale):
    views = make_disc_scene((3, 3), size=(64, 80))[..., [0, 1, 2, 0][:channels]].astype(float)
    dense = densify((get_corners(views) * scale).astype(dtype), (3, 3), "sweepnet").views
    assert dense.dtype == dtype
    assert np.abs(dense / scale - views)[1, 1].mean((0, 1)).max() < 2


@pytest.mark.parametrize("size", [(1, 1), (2, 300), (37, 3)])
@pytest.mark.parametrize("level", [0, 77, 255])
def test_densify_flat_views_stay_flat(size, level):
    corners = np.full((2, 2, *size, 3), level, np.uint8)
    assert (densify(corners, (3, 3), "sweepnet").views == level).all()


@pytest.mark.parametrize(
    "reorder", [lambda v: v[::-1], lambda v: v[::-1, ::-1], lambda v: v.swapaxes(0, 1)]
)
def test_densify_reordered_views_have_same_quality(reorder):
    views = make_disc_scene((3, 3))
    clean, other = (
        score_psnr(densify(get_corners(v), (3, 3), "sweepnet"), v) for v in (views, reorder(views))
    )
    assert other > clean - 1


def test_densify_column_equals_transposed_row():
    row = make_disc_scene((1, 2), far=4, near=12)
    expected = densify(row, (1, 4), "sweepnet").views
    column = densify(row.transpose(1, 0, 3, 2, 4), (4, 1), "sweepnet").views
    np.testing.assert_array_equal(column.transpose(1, 0, 3, 2, 4), expected)


@pytest.mark.parametrize("axis", [0, 1])
def test_densify_unequal_baselines_beat_flow(axis):
    views = make_disc_scene((5, 5), far=-3, near=6).take([0, 1, 2], axis).take([0, 2, 4], 1 - axis)
    flow, network = (
        score_psnr(densify(get_corners(views), (3, 3), m), views) for m in ("flow", "sweepnet")
    )
    assert network > flow + 1


def test_densify_disparity_of_quarter_width_is_accurate_and_silent(caplog):
    views = make_disc_scene((1, 3), far=26, near=30)
    dense = densify(get_corners(views), (1, 3), "sweepnet").views
    assert np.abs(dense.astype(int) - views)[INTERIOR][0, 1].mean() < 2
    assert not caplog.records


def test_densify_disparity_past_limit_warns(caplog):
    wide = make_texture(96, 240).astype(np.uint8)
    with caplog.at_level(logging.WARNING):
        densify(np.stack([wide[:, :160], wide[:, 46:206]])[None], (1, 3), "sweepnet")
    assert "past the limit" in caplog.text


def test_densify_small_memory_has_no_seams():
    corners = make_disc_scene((2, 2), size=(240, 320))
    whole, tiled = (
        densify(corners, (3, 3), "sweepnet", memory=m).views for m in (10**9, 4 * 10**7)
    )
    errors = np.abs(whole.astype(int) - tiled)
    assert errors.any()
    assert (errors > 2).mean() < 1e-3


def test_densify_stereo_middle_view_keeps_sharpness():
    rng = np.random.default_rng(0)
    image = cv2.GaussianBlur(rng.uniform(0, 255, (96, 200)), (0, 0), 0.6).astype(np.uint8)
    pair = np.stack([image[:, :160], image[:, 7:167]])[None, ..., None]
    views = densify(pair, (1, 3), "sweepnet").views[INTERIOR][0]
    sharpness = [cv2.Laplacian(view, cv2.CV_32F).std() for view in views]
    assert sharpness[1] > 0.8 * sharpness[0]


@pytest.mark.parametrize("period", [5, 8.5])
def test_densify_periodic_texture_does_not_tear(period):
    ribs = 40 * np.sin(np.arange(220) * 2 * np.pi / period)[:, None]
    wall = (0.6 * make_texture(96, 220) + 50 + ribs).clip(0, 255).astype(np.uint8)
    views = np.stack([wall[:, start : start + 192] for start in (0, 7, 14)])[None]
    dense = densify(get_corners(views), (1, 3), "sweepnet").views
    assert np.percentile(np.abs(dense.astype(int) - views)[INTERIOR][0, 1], 99.9) < 10


def test_densify_noisy_views_are_no_worse_than_flow():
    views = make_disc_scene((3, 3))
    noise = np.random.default_rng(0).normal(0, 25, get_corners(views).shape)
    corners = (get_corners(views) + noise).clip(0, 255).astype(np.uint8)
    flow, network = (score_psnr(densify(corners, (3, 3), m), views) for m in ("flow", "sweepnet"))
    assert network > flow


@pytest.mark.parametrize(
    ("grid", "model"), [((1, 3), "sweepnet"), ((3, 1), "sweepnet"), ((3, 3), "guided")]
)
def test_densify_default_model_depends_on_grid(grid, model):
    corners = get_corners(make_disc_scene(grid, size=(32, 40)))
    np.testing.assert_array_equal(densify(corners, grid).views, densify(corners, grid, model).views)


def test_densify_more_passes_improve_quality():
    views = make_disc_scene((3, 3))
    one, eight = (
        score_psnr(densify(get_corners(views), (3, 3), "sweepnet", passes=n), views) for n in (1, 8)
    )
    assert eight > one + 0.05


def test_train_tune_recipe_gives_usable_run(cli, tmp_path):
    scene, data_keys = make_disc_scene((3, 3), size=(48, 48)), "patch = 32\ngenerated = 0.5"
    run = fine_tune_model(cli, tmp_path, "sweepnet", "sweepnet-tune", scene, data_keys)
    tuned, initial = (find_model(model).load_weights() for model in (run, "sweepnet"))
    for key in "geometry.conv_in.weight", "heads.tiny.conv_in.weight":
        assert not np.array_equal(tuned[key], initial[key])
    views = make_disc_scene((3, 3))
    assert score_psnr(densify(get_corners(views), (3, 3), run), views) > score_psnr(
        densify(get_corners(views), (3, 3), "flow"), views
    )
