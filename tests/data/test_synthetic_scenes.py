import cv2
import numpy as np
import torch

from support import make_texture
from viewfill.data.batch_random import CPU, BatchRandom
from viewfill.data.pixel_store import PixelStore
from viewfill.data.scenes import render_light_fields, render_scenes

TEXTURES = PixelStore([make_texture(99, 99) / 255], CPU)


def compute_warp_error(view, center_view, disparity, step):
    """The median error of `view`, at `step` (x, y) from the center, warped to `center_view`."""
    y, x = np.indices(view.shape, np.float32)
    warped = cv2.remap(view, x + disparity * step[0], y + disparity * step[1], cv2.INTER_CUBIC)
    return np.median(np.abs(warped - center_view)[8:-8, 8:-8])


def test_render_light_fields_view_difference_grows_with_distance():
    views = render_light_fields(BatchRandom(1, 6), TEXTURES, 33, 1.5, 7)
    assert views.shape == (6, 7, 7, 33, 33)
    for line in views[:, 3], views[:, :, 3]:
        differences = [(line[:, 0] - line[:, index]).abs().mean() for index in (1, 3, 6)]
        assert 0 < differences[0] < differences[1] < differences[2]


def test_render_light_fields_zero_disparity_and_tiny_texture_give_finite_views():
    textures = PixelStore([np.full((1, 3, 1), 99, np.uint8)], CPU)
    assert render_light_fields(BatchRandom(0, 2), textures, 8, 0, 2).isfinite().all()


def test_render_scenes_disparity_minimizes_warp_error():
    positions = torch.tensor([[0.5, 0.5], [0, 0], [1, 0], [0, 1], [1, 1]]).expand(3, -1, -1)
    baselines = torch.tensor([[1, 1], [1, 0.5], [1, 0]])
    steps = ((positions[:, 1:] - 0.5) * baselines[:, None]).tolist()
    biases, best_biases = [-4, -2, -1, 0, 1, 2, 4], []
    for seed in range(7):
        scenes = render_scenes(BatchRandom(seed, 3), TEXTURES, 48, 12, positions, baselines, 0)
        for views, (maximum, minimum), scene_steps in zip(
            *(x.numpy() for x in scenes), steps, strict=True
        ):
            assert (maximum >= minimum).all()
            errors = [
                [compute_warp_error(view, views[0], maximum + bias, step) for bias in biases]
                for view, step in zip(views[1:], scene_steps, strict=True)
            ]
            best_biases.append(biases[np.sum(errors, 0).argmin()])
    assert best_biases.count(0) >= 19, best_biases  # lens coma can bias a scene
