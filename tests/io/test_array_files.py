import h5py
import numpy as np
import pytest
from scipy.io import savemat

import viewfill

VIEWS = np.random.default_rng(0).integers(0, 2**16, (3, 3, 8, 6, 2), np.uint16)


def test_read_mat_grayscale_weight_channel_is_dropped(tmp_path):
    savemat(tmp_path / "a.mat", {"LF": VIEWS})
    np.testing.assert_array_equal(viewfill.read(tmp_path / "a.mat").views, VIEWS[..., :1])


def test_write_mat_grayscale_alpha_round_trips(tmp_path):
    path = viewfill.write(viewfill.LightField(VIEWS), tmp_path / "a.mat")
    np.testing.assert_array_equal(viewfill.read(path).views, VIEWS)


@pytest.mark.parametrize("suffix", [".h5", ".hdf5"])
def test_read_hdf5_mosaic_layout_is_accepted(tmp_path, suffix):
    with h5py.File(path := tmp_path / f"a{suffix}", "w") as file:
        file["Lr_SAI_y"] = np.full((12, 24), 0.5, np.float32)
    assert viewfill.read(path, layout="mosaic", grid=(3, 2)).views.shape == (3, 2, 8, 6, 1)
