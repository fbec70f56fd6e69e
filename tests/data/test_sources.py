from contextlib import ExitStack

import h5py
import numpy as np
import pytest

import viewfill
from support import make_disc_scene
from viewfill import InputError, LightField
from viewfill.core.progress import ignore_progress
from viewfill.data.sources import decode_data, find_sources, map_data

VIEWS = make_disc_scene((3, 5), size=(32, 48))


@pytest.fixture
def load_data(tmp_path):
    """A function that decodes `tmp_path`, and returns the data and the logged messages."""
    with ExitStack() as stack:

        def decode_directory(grid=None, layout=None):
            messages = []
            sources = find_sources([tmp_path], grid, layout, tmp_path / "none", messages.append)
            decoded = decode_data(*sources, tmp_path, stack, ignore_progress, messages.append)
            return map_data(decoded, tmp_path), messages

        yield decode_directory


@pytest.mark.parametrize("layout", ["mosaic", "lenslet"])
def test_find_sources_layout_applies_only_to_images(load_data, tmp_path, layout):
    viewfill.write(LightField(VIEWS[:, :3]), tmp_path / "a.npy")
    viewfill.write(LightField(VIEWS), tmp_path / "b.png", layout=layout)
    data, _ = load_data((3, 5), layout)
    assert (data.names, data.images) == (["a", "b"], [])
    np.testing.assert_array_equal(data.light_fields[0], VIEWS[:, :3])
    np.testing.assert_array_equal(data.light_fields[1], VIEWS)


def test_find_sources_grid_applies_to_directories_of_that_many_images(load_data, tmp_path):
    for index, view in enumerate(VIEWS.reshape(-1, *VIEWS.shape[2:])):
        viewfill.write(view, tmp_path / "scene" / f"frame{index}.png")
    viewfill.write(VIEWS[0, 0], tmp_path / "textures" / "wall.png")
    data, messages = load_data((3, 5))
    assert data.names == ["scene", "1 photos: textures"]
    np.testing.assert_array_equal(data.light_fields[0], VIEWS)
    assert len(messages) == 1
    assert "textures as images" in messages[0]


def test_find_sources_grid_applies_to_hdf5_mosaic(load_data, tmp_path):
    with h5py.File(tmp_path / "scene.h5", "w") as file:
        file["label"] = np.full((5 * 48, 3 * 32), 0.5, np.float32)
    data, _ = load_data((3, 5))
    assert data.light_fields[0].shape == (3, 5, 32, 48, 1)


@pytest.mark.parametrize(("grid", "message"), [(None, "grid"), ((7, 7), "7x7")])
def test_decode_data_layout_without_matching_grid_raises(load_data, tmp_path, grid, message):
    viewfill.write(VIEWS[0, 0], tmp_path / "image.png")
    with pytest.raises(InputError, match=rf"image\.png.*{message}"):
        load_data(grid, "mosaic")


def test_decode_data_corrupt_image_is_skipped_and_reported(load_data, tmp_path):
    viewfill.write(VIEWS[0, 0], tmp_path / "valid.png")
    (tmp_path / "corrupt.png").write_text("not a PNG")
    data, messages = load_data()
    assert len(data.images) == 1
    assert messages[0].startswith("skipped 1 unreadable")
