"""The description of a job, and the inputs that all jobs share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from measurement import Size, make_corners
from PIL import Image

import viewfill

INPUT_NAMES = {"PNGs": "views", "`.npy`": "views.npy", "`.mat`": "views.mat", "`.h5`": "views.h5"}


class Inputs:
    """A directory of inputs of one size, with the same in memory. Outputs go to `out` within it."""

    def __init__(self, directory: Path) -> None:
        self.directory, self.out = directory, directory / "out"
        self.light_field = viewfill.read(directory / "views.npy")
        self.views = self.light_field.views
        self.images = self.views.reshape(-1, *self.views.shape[2:])
        self.corners = self.views[::6, ::6]
        self.central_views = viewfill.LightField(self.views[2:5, 2:5])
        self.blend = np.load(directory / "blend.npy")

    @staticmethod
    def write(directory: Path, size: Size) -> None:
        inputs = viewfill.LightField(make_corners(size))
        dense = viewfill.densify(inputs, model="flow")
        for name in INPUT_NAMES.values():
            viewfill.write(dense, directory / name)
        viewfill.write(inputs, directory / "corners")
        viewfill.write(inputs.views[0, 0], directory / "photo.png")
        viewfill.write(viewfill.densify(inputs, model="blend"), directory / "blend.npy")
        for suffix in ".avif", ".heic":
            viewfill.write(dense.views[0, 0], directory / f"photo{suffix}")
        first, *others = map(Image.fromarray, dense.views[3])
        first.save(directory / "clip.gif", save_all=True, append_images=others, duration=80)
        left, right = dense.views[3, ::6]
        viewfill.write(left, directory / "left.jpg")
        viewfill.write(right, directory / "right.jpg")
        Image.fromarray(np.hstack([right, left])).save(directory / "pair.jps", "JPEG", quality=95)
        frames = np.pad(dense.views[3, ::2], ((0, 0), (12, 12), (6, 6), (0, 0)))
        viewfill.write(np.hstack(frames), directory / "scan.tif")


Call = Callable[[Inputs], object]


@dataclass(frozen=True)
class Job:
    """`skipped_sizes` names the input sizes that would take too long."""

    command: str
    call: Call
    baseline_name: str
    baseline: Call
    skipped_sizes: tuple[str, ...] = ()
