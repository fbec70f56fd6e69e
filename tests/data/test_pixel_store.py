import numpy as np
import pytest
import torch

from viewfill.core.pixels import from_float, to_float
from viewfill.data import pixel_store
from viewfill.data.batch_random import CPU
from viewfill.data.pixel_store import PixelStore, normalize_pixels


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("budget", [100, 2**20], ids=["mapped", "uploaded"])
def test_crop_patches_of_mixed_arrays_match_slices(monkeypatch, budget, dtype):
    monkeypatch.setattr(pixel_store, "get_memory_budget", lambda device: budget)
    rng = np.random.default_rng(0)
    light_field = from_float(rng.random((2, 3, 9, 7, 4)), dtype)
    gray_image = from_float(rng.random((6, 8, 2)), np.uint8)
    store = PixelStore([light_field, gray_image], CPU)
    origins = torch.tensor([[[0, 0, 2, 4]], [[1, 2, 5, 1]]])
    patches = normalize_pixels(store.crop_patches(np.array([1, 0]), origins, 4))
    np.testing.assert_array_equal(patches[0, 0], to_float(gray_image[2:, 4:, [0, 0, 0]]))
    np.testing.assert_array_equal(patches[1, 0], to_float(light_field[1, 2, 5:, 1:5, :3]))
    assert (store._buffer is None) == (budget == 100)
