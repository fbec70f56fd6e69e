"""Measure the memory of large jobs and of many calls, and rewrite its table in the docs.

python benchmarks/memory.py

Linux only. It takes about three minutes on two cores.
"""

import mmap
import tempfile
from pathlib import Path

import numpy as np
from measurement import make_corners, run_in_subprocess, run_viewfill
from tables import describe_machine, publish_table

import viewfill

COMMANDS = {
    "Four 2.7-megapixel views to a directory of 49": "densify corners views",
    "The same with `sweepnet`": "densify corners sweepnet-views --model sweepnet",
    "A 24-megapixel JPEG ×2": "upscale photo.jpg default.jpg --scale 2",
    "A 24-megapixel JPEG ×2 with `fast`": "upscale photo.jpg large.jpg --scale 2 --model fast",
}


def write_inputs(directory: Path) -> None:
    viewfill.write(viewfill.LightField(make_corners((1370, 1972))), directory / "corners")
    viewfill.write(make_corners((4000, 6000))[0, 0], directory / "photo.jpg")


def measure_repeated_calls() -> list[float]:
    """Resident GB after each 250 calls, every one of a random size."""
    rng, views, results = np.random.default_rng(0), make_corners((96, 96)), []
    for count in range(1, 1001):
        height, width = rng.integers(16, 97, 2)
        if count % 4:
            viewfill.upscale(views[0, 0, :height, :width], rng.uniform(1, 4))
        else:
            viewfill.densify(views[:, :, :height, :width], (3, 3))
        if count % 250 == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            results.append(pages * mmap.PAGESIZE / 1e9)
    return results


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        run_in_subprocess(write_inputs, Path(directory))
        rows = [
            [job, f"{run_viewfill(command, Path(directory))[1]:.2f}"]
            for job, command in COMMANDS.items()
        ]
    resident = " / ".join(f"{size:.2f}" for size in run_in_subprocess(measure_repeated_calls))
    rows.append(
        ["Held after 250 / 500 / 750 / 1,000 calls on small inputs of random sizes", resident]
    )
    publish_table("memory", ["Job", "GB"], rows, describe_machine())


if __name__ == "__main__":
    main()
