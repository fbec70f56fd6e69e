import numpy as np
import pytest
from PIL import Image

from support import make_texture


@pytest.mark.parametrize(("width", "expected"), [(1300, 1080), (2000, 1080), (1120, 1000)])
def test_densify_shifted_pair_fits_animation_size_after_crop(cli, tmp_path, width, expected):
    scene = make_texture(200, width // 4 + 30).repeat(4, axis=1).astype(np.uint8)
    np.save(tmp_path / "in.npy", [[scene[:, :width], scene[:, 120:]]])
    run = cli("densify", tmp_path / "in.npy", tmp_path / "a.webp", "--model=blend", "--grid=1x3")
    assert run.code == 0, run.err
    with Image.open(tmp_path / "a.webp") as image:
        assert image.width == pytest.approx(expected, abs=0 if expected == 1080 else 10)
