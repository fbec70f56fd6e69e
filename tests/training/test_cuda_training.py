"""Training data and steps on a GPU. The tests are skipped without one."""

import math
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from training_support import RECIPE_NAMES, create_small_dataset, make_training_data
from viewfill.data import pixel_store
from viewfill.data.batch_random import CPU, BatchRandom
from viewfill.data.datasets.base import BatchSettings
from viewfill.data.datasets.light_field_pairs import LightFieldPairDataset
from viewfill.nn.registry import build_network
from viewfill.training.loader import move_to_device
from viewfill.training.recipe import load_recipe
from viewfill.training.trainer import create_optimizer, run_training_step

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
CUDA = torch.device("cuda")
DEVICE_RECIPE_NAMES = ["prexnet", "sweepnet", "fast", "restore"]  # these need no OpenCV


@pytest.mark.parametrize("name", RECIPE_NAMES)
def test_get_batch_on_cuda_matches_cpu(name, monkeypatch):
    monkeypatch.setattr(BatchRandom, "draw_noise", BatchRandom.draw_normal)  # equal on all devices
    datasets = [create_small_dataset(name, device) for device in (CPU, CUDA)]
    for step in range(3):
        for expected, actual in zip(*(x.get_batch(step) for x in datasets), strict=True):
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
            assert actual.is_cuda == (actual.is_floating_point() and name in DEVICE_RECIPE_NAMES)
            assert torch.equal(actual.isnan().cpu(), expected.isnan())
            # Quantization and optical flow amplify rounding errors in a few pixels.
            assert (actual.cpu() - expected).abs().float().nanmedian() < 5e-3


@pytest.mark.parametrize("name", DEVICE_RECIPE_NAMES)
def test_get_batch_on_cuda_beyond_memory_budget_is_identical(name, monkeypatch):
    expected = create_small_dataset(name, CUDA).get_batch(2)
    monkeypatch.setattr(pixel_store, "get_memory_budget", lambda device: 0)
    actual = create_small_dataset(name, CUDA).get_batch(2)
    torch.testing.assert_close(actual, expected, atol=0, rtol=0, equal_nan=True)


@pytest.mark.parametrize("name", DEVICE_RECIPE_NAMES)
def test_get_batch_on_cuda_does_not_synchronize(name):
    dataset = create_small_dataset(name, CUDA)
    dataset.get_batch(0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert dataset.get_batch(30)[-1].is_cuda
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_light_field_pair_batch_on_cuda_matches_cpu():
    network = SimpleNamespace(get_inference_spec=lambda: {"scales": [2], "colours": 3})
    arguments = BatchSettings(patch=8, batch=3, augment=True), network, make_training_data(), 0
    expected, actual = (LightFieldPairDataset(*arguments, x).get_batch(0) for x in (CPU, CUDA))
    torch.testing.assert_close(actual, expected, atol=0.01, rtol=0, check_device=False)


@pytest.mark.parametrize(
    ("name", "dataset_recipe_name"),
    [
        *((name, name) for name in RECIPE_NAMES),
        ("prexnet-3", "prexnet"),
        ("afbnet", "fast"),
        ("fsrcnn", "fast"),
    ],
)
def test_run_training_step_on_cuda_reduces_loss(name, dataset_recipe_name):
    torch.manual_seed(0)
    recipe = load_recipe(name)
    network, settings = build_network(recipe.network).to(CUDA), replace(recipe.train, rate=1e-4)
    module, optimizer = network.get_training_module(), create_optimizer(settings, network)
    batch = move_to_device(create_small_dataset(dataset_recipe_name, CUDA).get_batch(0), CUDA)
    losses = [run_training_step(module, optimizer, batch, settings, False) for _ in range(8)]
    assert all(map(math.isfinite, losses))
    assert losses[-1] < losses[0]
