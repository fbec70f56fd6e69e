import json

import numpy as np
import pytest

from support import make_disc_scene, make_random_pixels
from viewfill import LightField
from viewfill.visualization.viewer_scene import describe_scene


@pytest.mark.parametrize("grid", [(1, 2), (2, 1), (2, 2), (1, 9)])
@pytest.mark.parametrize("size", [(1, 1), (3, 700), (40, 30)])
@pytest.mark.parametrize("is_flat", [False, True])
def test_describe_scene_without_matches_is_usable(grid, size, is_flat):
    views = make_random_pixels(*grid, *size, 3) * (not is_flat)
    scene = describe_scene(LightField(views), size[::-1])
    assert json.loads(json.dumps(scene, allow_nan=False))["grid"] == list(grid[::-1])
    assert min(scene["canvasSize"]) >= 1
    assert scene["focusSlider"]["min"] < scene["focusSlider"]["max"]


def test_describe_scene_row_slider_spans_both_depths_and_subject_is_foreground():
    scene = describe_scene(LightField(make_disc_scene((1, 7), far=-6, near=12)), (128, 96))
    assert -1.7 < scene["focusSlider"]["min"] < -1
    assert 2 < scene["focusSlider"]["max"] < 2.7
    assert np.hypot(*np.subtract(scene["subject"], (64, 48))) < 20
