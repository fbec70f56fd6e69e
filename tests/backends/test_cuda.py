"""The GPU path, against the CPU. Skipped where there is no CUDA device.

tests/pipelines/test_sweepnet_device.py also runs on CUDA where there is one.
"""

import csv
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import viewfill
from model_support import PRETRAINED_NAMES, assert_graphs_match_cpu
from support import get_corners, make_disc_scene, make_texture, score_psnr
from viewfill import LightField
from viewfill.backends.cuda_graphs import CudaGraphCache
from viewfill.backends.torch_session import compare_with_cpu
from viewfill.models.registry import find_model
from viewfill.nn import AFB

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
    pytest.mark.usefixtures("cpu_backend"),
]


def densify_on_cuda(views, **options):
    return viewfill.densify(torch.tensor(views, device="cuda"), (5, 5), "sweepnet", **options)


def test_compare_with_cpu_on_cuda_finds_no_mismatch():
    assert compare_with_cpu(torch.device("cuda")) is None


@pytest.mark.parametrize("name", PRETRAINED_NAMES)
def test_torch_session_on_cuda_matches_cpu(name):
    assert_graphs_match_cpu(find_model(name), "cuda")


@pytest.mark.parametrize("name", PRETRAINED_NAMES)
def test_pipeline_default_precision_is_within_one_level_of_float32(name):
    light_field = LightField(get_corners(make_disc_scene(near=3, size=(64, 80))))

    def compute_views(force_float32):
        options = {"model": name, "device": "cuda", "exact": force_float32}
        if find_model(name).task == "densify":
            return viewfill.densify(light_field, **options).views.astype(int)
        return viewfill.upscale(light_field, 3, **options).views.astype(int)

    assert (np.abs(compute_views(False) - compute_views(True)) > 1).mean() < 1e-3


def test_densify_tensor_with_default_options_has_quality_of_cpu():
    views = make_disc_scene((5, 5))
    result = densify_on_cuda(get_corners(views))
    assert result.is_cuda
    expected = viewfill.densify(get_corners(views), (5, 5), "sweepnet", device="cpu")
    actual_psnr = score_psnr(result.cpu().numpy(), views)
    assert actual_psnr == pytest.approx(score_psnr(expected, views), abs=0.03)


def test_densify_replayed_graphs_follow_inputs_in_any_thread_and_stream():
    scenes = [make_disc_scene((2, 2), near=near, size=(56, 72)) for near in (3, 5)]
    expected = [viewfill.densify(x, (5, 5), "sweepnet", device="cpu").views for x in scenes]

    def densify_in_stream(views):
        with torch.cuda.stream(torch.cuda.Stream()):
            return densify_on_cuda(views, exact=True).cpu().numpy()

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(densify_in_stream, scenes * 3))
    for actual, views in zip(results, expected * 3, strict=True):
        assert np.abs(actual.astype(int) - views).mean() < 0.02


@pytest.mark.parametrize(("size", "memory"), [((240, 320), 2 * 10**8), ((720, 960), 3 * 10**8)])
def test_densify_peak_allocation_is_within_memory_option(size, memory):
    corners = make_disc_scene((2, 2), size=size)
    densify_on_cuda(corners[:, :, :40, :40])  # loads the weights and the libraries' workspaces
    torch.cuda.reset_peak_memory_stats()
    result = densify_on_cuda(corners, memory=memory)
    working_bytes = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    assert 0.2 * memory < working_bytes < 1.1 * memory
    assert result.shape == (5, 5, *size, 3)


def test_cuda_graph_cache_replays_without_calling_and_keeps_earlier_results():
    cache, calls = CudaGraphCache(torch.device("cuda", 0)), []

    def scale_values(values, *, factor):
        calls.append(factor)
        return ((values + 1) * factor,)

    arguments = [(value, factor) for factor in range(12) for value in range(5)]  # evicts graphs
    results = [
        cache.call(scale_values, torch.tensor(value, device="cuda"), factor=factor)[0]
        for value, factor in arguments
    ]
    assert [x.item() for x in results] == [(value + 1) * factor for value, factor in arguments]
    assert calls.count(11) == 3  # eager, warm-up and capture


def test_afb_batch_on_cuda_matches_cpu():
    block, images = AFB(8).double(), torch.randn(3, 8, 9, 9).double()
    torch.nn.init.normal_(block.dc.bias)
    expected = block(images)
    torch.testing.assert_close(block.cuda()(images.cuda()).cpu(), expected)


def test_train_on_cuda_improves_psnr_and_resumes(cli, tmp_path):
    image_path = viewfill.write(
        make_texture(250, 250).astype(np.uint8), tmp_path / "images" / "noise.png"
    )
    command = "train", "fsrcnn-gpu", "--data", image_path.parent, "--out", tmp_path / "run"
    assert cli(*command, "--device", "cuda", "--steps", 20).code == 0
    assert "resuming from step 20" in cli(*command, "--device", "cuda", "--steps", 400).err
    with (tmp_path / "run" / "log.csv").open() as file:
        first, *_, last = (float(row["psnr"]) for row in csv.DictReader(file))
    assert last > first + 0.1
    assert find_model(tmp_path / "run").card["training"][0]["device"] == "cuda"
