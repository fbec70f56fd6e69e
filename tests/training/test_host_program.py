"""`viewfill.train` within a host program."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch

import viewfill
from support import make_texture
from viewfill.models.registry import find_model


@pytest.fixture
def train_one_step(tmp_path):
    image = viewfill.write(make_texture(200, 200).astype("uint8"), tmp_path / "image.png")
    recipe = tmp_path / "small.toml"
    recipe.write_text('extends = "fsrcnn"\ntrain.optimiser = "adam"\ndata = {patch = 8, batch = 1}')
    return partial(viewfill.train, recipe, image, tmp_path / "run", steps=1, device="cpu")


def test_train_in_worker_thread_finishes_run(train_one_step):
    with ThreadPoolExecutor(1) as executor:
        run = executor.submit(train_one_step).result()
    assert find_model(run).card["training"][-1]["steps"] == 1


def test_train_on_cpu_with_unusable_gpu_finishes_run(train_one_step, monkeypatch):
    def get_rng_state(device):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "get_rng_state", get_rng_state)
    assert find_model(train_one_step()).card["training"][-1]["steps"] == 1
