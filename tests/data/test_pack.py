import h5py
import numpy as np
import pytest

from support import make_texture
from viewfill import InputError
from viewfill.data.pack import read_pack, write_pack


def test_read_pack_last_sub_image_ends_at_image_edge(tmp_path):
    image = make_texture(150, 170).astype(np.uint8)
    assert write_pack([("image.png", image)], tmp_path / "pack.h5", 146, 146) == 4
    np.testing.assert_array_equal(read_pack(tmp_path / "pack.h5")[3], image[-146:, -146:])


def test_read_pack_newer_format_raises(tmp_path):
    write_pack([], tmp_path / "pack.h5", 16, 16)
    with h5py.File(tmp_path / "pack.h5", "r+") as file:
        file.attrs["viewfill_pack_format"] = 2
    with pytest.raises(InputError, match="format 2"):
        read_pack(tmp_path / "pack.h5")
