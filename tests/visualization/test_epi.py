import numpy as np

from support import make_two_depth_scene
from viewfill import LightField
from viewfill.visualization.epi import extract_epis


def test_extract_epis_returns_one_line_per_view():
    views, _ = make_two_depth_scene(3, 5)
    horizontal, vertical = extract_epis(LightField(views), 70, 20)
    assert (horizontal.shape, vertical.shape) == ((5, 96, 3), (3, 64, 3))
    assert np.array_equal(horizontal[4], views[1, 4, 20])
    assert np.array_equal(vertical[0], views[0, 2, :, 70])
