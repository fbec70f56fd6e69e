"""SweepNet's device pipeline against its CPU pipeline, on CUDA or else PyTorch's CPU device."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import viewfill
from support import make_disc_scene, make_texture
from viewfill.backends import devices
from viewfill.io import inputs
from viewfill.models.registry import find_model
from viewfill.models.serialization import load_network
from viewfill.pipelines import densify as pipeline
from viewfill.pipelines.densify.sweepnet import device_stages as stages

SIZE = 43, 61


@pytest.fixture
def device(cpu_backend, monkeypatch):
    """The device of tensors. With `device="cuda"`, the device pipeline runs on it."""
    if torch.cuda.is_available():
        return "cuda"
    monkeypatch.setattr(devices, "find_gpu", lambda x: "cpu" if x.device == "cuda" else None)
    for module in pipeline, inputs:
        monkeypatch.setattr(module, "is_gpu_tensor", torch.is_tensor)
    return "cpu"


def densify_on_device(views, grid, model="sweepnet-fast", **options):
    return viewfill.densify(views, grid, model, device="cuda", **{"exact": True} | options)


def assert_matches_cpu(actual, views, model="sweepnet-fast", mean_error=0.02, **options):
    """Errors are in 8-bit levels. A few pixels differ more, where a splat rounds differently."""
    expected = viewfill.densify(views, actual.shape[:2], model, device="cpu", **options).views
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    scale = 255 if actual.dtype.kind == "f" else 255 / np.iinfo(actual.dtype).max
    errors = np.abs(actual.astype(float) - expected) * scale
    assert errors.mean() < mean_error
    assert (errors > 1.5).mean() < mean_error / 10


@pytest.mark.parametrize(
    ("channels", "dtype", "scale"),
    [(1, np.uint8, 1), (2, np.uint16, 257), (3, np.float32, 1 / 200), (4, np.uint16, 4)],
)
def test_densify_array_of_any_pixel_format_matches_cpu(device, channels, dtype, scale):
    views = make_disc_scene((2, 2), size=SIZE)[..., [0, 1, 2, 0][:channels]]
    views = (views * float(scale)).astype(dtype)
    assert_matches_cpu(densify_on_device(views, (3, 3)).views, views)


@pytest.mark.parametrize(
    ("input_grid", "grid", "options"),
    [
        ((1, 2), (1, 4), {}),
        ((3, 1), (4, 1), {}),
        ((2, 3), (3, 4), {"model": "sweepnet"}),
        ((2, 2), (1, 3), {"passes": 5}),
        ((1, 2), (1, 3), {"centre": True}),
    ],
)
def test_densify_tensor_of_any_grid_matches_cpu(device, input_grid, grid, options):
    views = make_disc_scene(input_grid, size=SIZE)
    result = densify_on_device(torch.tensor(views, device=device), grid, **options)
    assert result.device.type == device
    assert_matches_cpu(result.cpu().numpy(), views, **options)


@pytest.mark.parametrize(
    "make_views",
    [
        lambda: make_disc_scene((2, 2))[::-1],
        lambda: make_disc_scene((2, 2)).swapaxes(0, 1),
        lambda: make_disc_scene((3, 2), far=-6, near=8)[:2],
        lambda: make_disc_scene((1, 2), far=20, near=24),
    ],
    ids=["reversed", "transposed", "unequal-baselines", "large-median"],
)
def test_densify_tensor_of_nondefault_geometry_matches_cpu(device, make_views):
    views = make_views().copy()
    result = densify_on_device(torch.tensor(views, device=device), (2 * len(views) - 1, 3))
    assert_matches_cpu(result.cpu().numpy(), views)


@pytest.mark.parametrize(
    ("convert", "shape"),
    [
        (lambda x: x.movedim(-1, 2).div(255).contiguous().requires_grad_(), (1, 3, 3, *SIZE)),
        (lambda x: x[0].movedim(-1, 1).div(255).bfloat16(), (1, 3, 3, *SIZE)),
        (lambda x: x[0].int().mul(257).to(torch.uint16), (1, 3, *SIZE, 3)),
        (lambda x: x[..., 0], (1, 3, *SIZE)),
    ],
)
@pytest.mark.parametrize("model", ["sweepnet-fast", "flow"])
def test_densify_tensor_keeps_layout_dtype_and_input_views(device, convert, shape, model):
    views = convert(torch.tensor(make_disc_scene((1, 2), size=SIZE), device=device))
    result = densify_on_device(views, (1, 3), model)
    assert (result.shape, result.dtype, result.device) == (shape, views.dtype, views.device)
    assert result.is_contiguous()
    assert not result.is_inference()
    result, views = result[0].float(), views.float().reshape(2, *shape[2:])
    assert torch.equal(result[::2], views)
    assert (result[1] - views.mean(0)).abs().mean() < 0.1 * views.mean()


def test_densify_tensor_of_unrelated_views_raises_input_error(device):
    views = np.stack([make_texture(96, 128, seed) for seed in (0, 1)]).astype(np.uint8)
    with pytest.raises(viewfill.InputError, match="one scene"):
        densify_on_device(torch.tensor(views[None], device=device), (1, 3))


def test_densify_small_memory_has_no_seams(device):
    views = make_disc_scene((2, 2), far=-8, near=12, size=(150, 211))
    whole, tiled = (densify_on_device(views, (1, 3), memory=m).views for m in (10**9, 24 * 10**6))
    errors = np.abs(whole.astype(int) - tiled)
    assert errors.any()
    assert (errors > 2).mean() < 1e-3


def test_densify_views_in_unequal_batches_match_cpu(device):
    views = make_disc_scene((2, 2), size=SIZE)
    steps = []
    result = densify_on_device(views, (5, 5), memory=2 * 10**7, progress=lambda *x: steps.append(x))
    assert steps[-2:] == [(1, 2), (2, 2)]
    assert_matches_cpu(result.views, views)


class DeviceRecorder(TorchDispatchMode):
    """Records the device type of every tensor that an operator reads or returns."""

    def __init__(self):
        super().__init__()
        self.device_types = set()

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        result = operator(*arguments, **keywords or {})
        self.device_types |= {x.device.type for x in (*arguments, result) if torch.is_tensor(x)}
        return result


def test_stages_use_no_host_tensor_and_read_no_value():
    """A CUDA graph can capture neither, and reading a value raises on the meta device."""
    network = load_network(find_model("sweepnet")).requires_grad_(False).to("meta")
    cell, matrix, baseline, disparity, positions = (
        torch.empty(shape, device="meta") for shape in ((2, *SIZE, 3), (3, 3), (1, 2), (), (5, 2))
    )
    with DeviceRecorder() as recorder:
        geometry = stages.estimate_geometry(
            cell, matrix, baseline, disparity, network=network, memory=10**9
        )
        arguments = *stages.upsample_corners(cell, matrix), baseline, positions, matrix, *geometry
        (views,) = stages.render_views(*arguments, head=network.heads["tiny"], blocks=np.s_[4:, :])
    assert views.shape == (5, 40, 64, 3)
    assert recorder.device_types == {"meta"}
