"""The error of `estimate_disparity` on generated scenes. It needs the `train` extra."""

from collections.abc import Callable

import numpy as np
import torch
from tables import publish_table

import viewfill
from viewfill.core.pixels import from_float
from viewfill.data.batch_random import CPU, BatchRandom
from viewfill.data.pixel_store import PixelStore
from viewfill.data.scenes import render_scenes
from viewfill.geometry.analysis import estimate_flow_disparity
from viewfill.sample import CORNERS

_SCENE_COUNT = 16
_SIZE = 160  # px
_MAX_DISPARITY = 16  # px across the grid
_NOISE = 1 / 255
_SPAN = 4  # view steps across the grid
_INPUTS: dict[str, tuple[slice, slice]] = {
    "5×5": np.s_[:, :],
    "3×3": np.s_[::2, ::2],
    "2×2": np.s_[::4, ::4],
    "1×2": np.s_[2:3, ::4],
}


def render_scene(seed: int, texture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """5×5 views, and the maximum and minimum true disparity within each pixel."""
    random, textures = BatchRandom(seed, 1), PixelStore([texture], CPU)
    positions = torch.cartesian_prod(*[torch.linspace(0, 1, _SPAN + 1)] * 2).flip(1)
    views, bounds = render_scenes(
        random, textures, _SIZE, _MAX_DISPARITY, positions[None], torch.ones(1, 2)
    )
    noisy = views.numpy() + random.rng.normal(0, _NOISE, views.shape)
    return from_float(noisy, np.uint8).reshape(5, 5, _SIZE, _SIZE, 1), bounds[0].numpy()


def main() -> None:
    texture = viewfill.read(CORNERS).views[0, 0]
    scenes = [render_scene(seed, texture) for seed in range(_SCENE_COUNT)]
    methods: list[tuple[str, Callable[..., np.ndarray], tuple[slice, slice]]] = [
        (f"`depth`, {name}", viewfill.estimate_disparity, s) for name, s in _INPUTS.items()
    ]
    methods.append(("Optical flow (DIS), 5×5", estimate_flow_disparity, _INPUTS["5×5"]))
    rows: list[list[str | None]] = []
    for name, estimate, selection in methods:
        errors = np.empty((_SCENE_COUNT, _SIZE, _SIZE))
        for error, (views, (maximum, minimum)) in zip(errors, scenes, strict=True):
            light_field = viewfill.LightField(views[selection])
            disparity = estimate(light_field) * (max(light_field.grid) - 1)
            error[:] = np.abs(disparity - disparity.clip(minimum, maximum))
        cells = f"{np.median(errors):.2f}", f"{errors.mean():.2f}", f"{np.mean(errors > 1):.1%}"
        rows.append([name, *cells])
    header = ["Method and input", "Median error, px", "Mean error, px", "Pixels over 1 px"]
    publish_table("disparity", header, rows)


if __name__ == "__main__":
    main()
