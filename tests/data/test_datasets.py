from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from support import make_texture
from training_support import RECIPE_NAMES, create_small_dataset
from viewfill import InputError
from viewfill.core.cell import CORNER_POSITIONS, get_bilinear_weights
from viewfill.core.pixels import compute_luma
from viewfill.core.resize import resize
from viewfill.data import pixel_store
from viewfill.data.datasets.base import BatchSettings
from viewfill.data.datasets.cells import CellDataset, Cells, CellSettings, _flip_cells
from viewfill.data.datasets.images import ImageDataset, ImageSettings
from viewfill.data.datasets.light_field_pairs import LightFieldPairDataset
from viewfill.data.datasets.views import ViewDataset, ViewSettings
from viewfill.data.sources import TrainingData
from viewfill.nn.registry import build_network

IMAGE = make_texture(64, 64).astype(np.uint8)


def render_plane(center_view, disparity, positions, baseline):
    """Return the corner views and the views at `positions` of a plane of integer shifts."""
    positions = torch.cat([torch.tensor(CORNER_POSITIONS), positions])
    shifts = (disparity * baseline * (positions - 0.5)).round().int().tolist()
    return torch.stack([center_view.roll(shift, (1, 0)) for shift in shifts])


@pytest.mark.parametrize("baseline", [(1.0, 1.0), (1.0, 0.0)], ids=["square", "row"])
def test_flip_cells_every_symmetry_keeps_views_consistent_with_geometry(baseline):
    center_view, baseline = torch.tensor(IMAGE[:16, :16, 0]).float(), torch.tensor(baseline)
    positions = torch.tensor([[0.5, 0.5], [0.25, 1], [0.75, 0.25]])
    # The mean of the bounds is the disparity; their difference tracks the image content.
    bounds = torch.stack([4 + center_view, 4 - center_view])
    cell = render_plane(center_view, 4, positions, baseline), positions, baseline, bounds
    cells = Cells(*(x[None] for x in cell))
    symmetries = set()
    for seed in range(40):
        flipped = Cells(*(x[0] for x in _flip_cells(np.random.default_rng(seed), cells)))
        (maximum, minimum), disparity = flipped.disparity, float(flipped.disparity.mean())
        expected = render_plane(flipped.views[4], disparity, flipped.positions, flipped.baseline)
        assert torch.equal(flipped.views, expected)
        assert torch.equal((maximum - minimum) / 2, flipped.views[4])
        symmetries.add((disparity, flipped.views[4].numpy().tobytes()))
    assert len(symmetries) == 8


@pytest.mark.parametrize("augment", [False, True])
@pytest.mark.parametrize("grid", [(9, 9), (3, 6)])
def test_cell_dataset_real_targets_lie_at_their_positions(grid, augment):
    # With values linear in all indices, each view is a bilinear blend of the corners, at any shear.
    ramp = np.tensordot([0.05, 0.02, 0.001, 0.003], np.indices((*grid, 48, 56)), 1)
    data = TrainingData([ramp[..., None].astype(np.float32)])
    settings = CellSettings(patch=32, batch=10, augment=augment, views=3)
    batches = map(CellDataset(settings, None, data, 0).get_batch, range(6))
    corners, positions, baselines, disparity, _, targets = map(
        torch.cat, zip(*batches, strict=True)
    )
    weights = torch.stack(get_bilinear_weights(*positions.unbind(-1)), -1)
    torch.testing.assert_close(targets, torch.einsum("ntc,nchw->nthw", weights, corners))
    assert weights.max() < 1  # no target is a corner
    is_row = baselines[:, 1] == 0
    assert 0 < is_row.sum() < 30
    assert torch.equal(corners[is_row, :2], corners[is_row, 2:])
    assert disparity.isnan().all()


@pytest.mark.parametrize("disparity", [-2, 0, 3])
def test_view_dataset_augmented_plane_is_sheared_to_small_disparity(disparity):
    shifts = disparity * np.moveaxis(np.indices((8, 9)), 0, -1)
    views = np.array([[np.roll(IMAGE, shift, (0, 1)) for shift in row] for row in shifts])
    settings = ViewSettings(patch=16, batch=4, augment=True)
    dataset, residuals = ViewDataset(settings, None, TrainingData([views]), 0), set()
    for step in range(8):
        corners, targets = dataset.get_batch(step)
        assert torch.equal(corners, targets[:, [0, 6, 42, 48]])
        for sample in targets:
            (residual,) = (  # the same shift leads to the next row and to the next column
                shift
                for shift in range(-4, 5)
                if torch.allclose(sample[0].roll(shift, 0)[4:-4], sample[7, 4:-4])
                and torch.allclose(sample[0].roll(shift, 1)[:, 4:-4], sample[1, :, 4:-4])
            )
            residuals.add(residual)
    assert {-1, 1} <= residuals <= {-1, 0, 1}


def test_view_dataset_without_augmentation_gives_central_luma():
    views = np.random.default_rng(0).integers(256, size=(9, 7, 8, 8, 4), dtype=np.uint8)
    _, targets = ViewDataset(ViewSettings(patch=8), None, TrainingData([views]), 0).get_batch(0)
    np.testing.assert_allclose(targets[0], compute_luma(views[1:8]).reshape(49, 8, 8), atol=1e-6)


@pytest.mark.parametrize("name", RECIPE_NAMES)
def test_get_batch_depends_only_on_seed_and_step(name):
    dataset = create_small_dataset(name, batch=3)
    earlier_batch, expected = dataset.get_batch(0), dataset.get_batch(1)
    for rank in range(2):
        actual = create_small_dataset(name, rank=rank, world_size=2, batch=3).get_batch(1)
        torch.testing.assert_close(actual, [x[rank::2] for x in expected], equal_nan=True)
    for other_batch in earlier_batch, create_small_dataset(name, seed=1, batch=3).get_batch(1):
        assert not torch.equal(other_batch[0], expected[0])


class DeviceCheckMode(TorchDispatchMode):
    """Fails if an operator mixes devices, or uploads synchronously. `meta` forbids downloads."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [x for x in tree_leaves(args) if isinstance(x, torch.Tensor) and x.ndim]
        assert len({x.device for x in tensors}) <= 1, function
        result = function(*args, **kwargs)
        if function is torch.ops.aten._to_copy.default and result.device != args[0].device:
            assert kwargs.get("non_blocking")
        return result


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        *((name, {}) for name in ("prexnet", "sweepnet", "restore")),
        *((name, {"augment": False, "generated": 0}) for name in ("prexnet", "sweepnet")),
        ("fast", {"blur": 1, "noise": 1, "jpeg": 50}),
    ],
)
def test_get_batch_on_accelerator_stays_there_without_synchronizing(monkeypatch, name, keys):
    generator = torch.Generator()
    monkeypatch.setattr(torch, "Generator", lambda device: generator)
    monkeypatch.setattr(pixel_store, "get_memory_budget", lambda device: 2**30)
    dataset = create_small_dataset(name, torch.device("meta"), batch=2, **keys)
    with DeviceCheckMode():
        batch = dataset.get_batch(0)
    assert all(x.is_meta == x.is_floating_point() for x in batch)


def get_image_pair(image, **keys):
    network = build_network({"name": "afbnet", "scales": [4], "d": 4, "s": 4, "m": 1})
    settings = replace(ImageSettings(patch=12), **keys)
    images, _, targets = ImageDataset(settings, network, TrainingData(images=[image]), 0).get_batch(
        0
    )
    return [x[0].permute(1, 2, 0).numpy() for x in (images, targets)]


@pytest.mark.parametrize("max_value", [255, 1], ids=["uint8", "float"])
def test_image_dataset_clean_pair_matches_benchmark_downsampling(max_value):
    image = IMAGE if max_value == 255 else IMAGE / np.float32(200)
    low_resolution, target = get_image_pair(image)
    np.testing.assert_allclose(target, image[8:-8, 8:-8] / max_value, atol=1e-6)
    expected = resize(image, (16, 16))[2:-2, 2:-2] / max_value
    assert np.abs(low_resolution - expected).mean() < 2e-5  # a tie may round the other way


@pytest.mark.parametrize("keys", [{"blur": 2.0}, {"noise": 5.0}, {"jpeg": 30}, {"two_step": True}])
def test_image_dataset_each_degradation_changes_input_slightly(keys):
    (clean, _), (degraded, _) = get_image_pair(IMAGE), get_image_pair(IMAGE, **keys)
    assert 0 < np.abs(clean - degraded).mean() < 0.1


def test_image_dataset_busiest_of_prefers_textured_image():
    data = TrainingData(images=[np.zeros_like(IMAGE), IMAGE])
    _, _, targets = create_small_dataset("fast", data=data, patch=8, busiest_of=16).get_batch(0)
    assert (targets.std((1, 2, 3)) > 0.01).all()


def test_degraded_image_dataset_screen_target_is_nearest_upsampling():
    images, _, targets = create_small_dataset("restore", screens=1.0, line_art=0.0).get_batch(1)
    assert torch.equal(targets, images.repeat_interleave(3, 2).repeat_interleave(3, 3))
    assert images.std() > 0


@pytest.mark.parametrize("channel_count", [1, 3])
def test_light_field_pair_dataset_gives_downsampled_central_views(channel_count):
    views = np.random.default_rng(0).integers(256, size=(7, 5, 24, 24, 3), dtype=np.uint8)
    spec = {"scales": [2], "colours": channel_count}
    arguments = BatchSettings(patch=8), SimpleNamespace(get_inference_spec=lambda: spec)
    images, scales, targets = LightFieldPairDataset(*arguments, TrainingData([views]), 0).get_batch(
        0
    )
    assert (scales.tolist(), targets.shape) == ([2], (1, 25 * channel_count, 16, 16))
    pairs = (
        (images, resize(views, (12, 12))[1:6, :, 2:-2, 2:-2]),
        (targets, views[1:6, :, 4:-4, 4:-4]),
    )
    for actual, pixels in pairs:
        expected = compute_luma(pixels) if channel_count == 1 else np.moveaxis(pixels, 4, 2) / 255
        assert np.abs(actual.numpy().ravel() - expected.ravel()).mean() < 1e-4
    with pytest.raises(InputError, match="5x5 views and 24x24 px"):
        LightFieldPairDataset(*arguments, TrainingData([views[:4]]), 0)
