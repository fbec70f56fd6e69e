"""Test the two papers' ablations with short runs, and rewrite their tables in docs/papers.md.

python benchmarks/ablations.py SCENES IMAGES TEST [--longer FACTOR] [--only PAPER] [--jobs N]

SCENES and IMAGES are trained on. TEST holds `bikes`, `bicycle`, `Set5` and `Set14` at any depth.
Every run has one thread, and they fill the machine's cores.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from quality import find_sets
from tables import describe_machine, publish_table

import viewfill
from viewfill import io
from viewfill.core.options import RuntimeOptions
from viewfill.models.registry import find_model
from viewfill.nn import AFB
from viewfill.training.run import train

NARROW_PREXNET = """
extends = "prexnet"
data = {{ patch = 32, batch = 4 }}
train = {{ warmup = 10, rate = 3e-3 }}
inference = {{ passes = 1 }}
network = {{ width = 32, up_width = 8, stem_widths = [64], gates = 0, groups = {}, kernel = {} }}
"""
SHAPES = [(3, 6), (6, 6), (9, 6), (12, 6), (15, 6), (12, 4), (12, 8)]
MINUTES = 1.0

LEAN_UPSCALER = """
extends = "{}"
network = {{ colours = 1, lean = true }}
data = {{ patch = 24, batch = 8, busiest_of = 2 }}
train = {{ optimiser = "soap", rate = 5e-3, warmup = 20, decay = 0.8, steps = 1 }}
"""
VARIANTS = {
    "AFBNet": "afbnet-x4",
    "Without DC": "afbnet-x4-no-dc",
    "Without AB": "afbnet-x4-no-ab",
    "Without GM": "afbnet-x4-no-gm",
    "Two-step downsampling": "afbnet-x4-two-step",
    "FSRCNN": "fsrcnn-x4",
}
STEPS = 5000
SEEDS = 3
HEADER = ["Network", "Parameters, K", "Steps"]

RunResult = tuple[int, int, list[float]]


def train_and_score(recipe: str, data: list[Path], tests: list[Path], **options: Any) -> RunResult:
    """Train, and return the parameters, the steps, and the PSNR on each test set."""
    with tempfile.TemporaryDirectory() as name:
        file, directory = Path(name, "recipe.toml"), Path(name, "run")
        file.write_text(recipe, encoding="utf-8")
        state = train(
            file,
            data,
            directory,
            runtime_options=RuntimeOptions(threads=1),
            log=lambda line: None,
            **options,
        )
        model = find_model(directory)
        results = [
            viewfill.evaluate(t, directory, scale=model.resolve_scale(None), threads=1)
            for t in tests
        ]
    scores = [result.means["run"].score.psnr for item in results for result in item.sets.values()]
    return model.card["parameters"], state.step, scores


def format_row(name: str, runs: list[Future[RunResult]]) -> list[str]:
    parameters, steps, scores = zip(*(item.result() for item in runs), strict=True)
    cells = [
        f"{fmean(seeds):.2f}" + (f" ± {stdev(seeds):.2f}" if len(seeds) > 1 else "")
        for seeds in zip(*scores, strict=True)
    ]
    return [name, f"{parameters[0] / 1e3:.0f}", f"{fmean(steps):.0f}", *cells]


def count_block_parameters() -> None:
    """The parameters of one block of width 64; the others' follow from their papers' layers."""

    def count_conv_parameters(inputs: int, outputs: int, size: int = 3) -> int:
        return (inputs * size * size + 1) * outputs

    counts = {
        "AFB": sum(parameter.numel() for parameter in AFB(64).parameters()),
        "EDSR: two 3×3 convolutions": 2 * count_conv_parameters(64, 64),
        "The same at EDSR's own width, 256": 2 * count_conv_parameters(256, 256),
        "RCAN: two 3×3 convolutions and channel attention, reduced 16 times": (
            2 * count_conv_parameters(64, 64)
            + count_conv_parameters(64, 4, 1)
            + count_conv_parameters(4, 64, 1)
        ),
        "RDN: eight dense 3×3 convolutions of growth 64, and a 1×1": (
            sum(count_conv_parameters(64 * layer, 64) for layer in range(1, 9))
            + count_conv_parameters(64 * 9, 64, 1)
        ),
    }
    rows = [[name, f"{count / 1e3:.0f}"] for name, count in counts.items()]
    publish_table("blocks", ["Block of width 64", "Parameters, K"], rows)


def prepare_data(scenes: Path, image_data: Path, directory: Path) -> tuple[Path, Path]:
    """The data in forms that each run loads at once."""
    for number, scene in enumerate(io.find_light_fields(scenes)):
        viewfill.write(viewfill.read(scene, take=(7, 7)), directory / "scenes" / f"{number}.npy")
    pack = [sys.executable, "-m", "viewfill", "pack", image_data, directory / "photos.h5"]
    subprocess.run([*pack, "--size", "240", "--step", "480"], check=True)
    return directory / "scenes", directory / "photos.h5"


def run_prexnet_ablations(pool: Executor, data: list[Path], test: Path, factor: float) -> None:
    tests, minutes = find_sets(test, ["bikes", "bicycle"]), MINUTES * factor
    submit = partial(pool.submit, train_and_score, data=data, tests=[*tests.values()])
    runs = {
        f"{groups} groups, {size}×{size}": [
            submit(NARROW_PREXNET.format(groups, size), seed=seed, minutes=minutes)
            for seed in range(SEEDS if (groups, size) == (12, 6) else 1)
        ]
        for groups, size in SHAPES
    }
    rows = [format_row(*item) for item in runs.items()]
    note = f"Each run had {60 * minutes:g} seconds. {describe_machine(1)}"
    publish_table("prexnet-ablations", [*HEADER, *tests], rows, note)


def run_afbnet_ablations(pool: Executor, data: list[Path], test: Path, factor: float) -> None:
    tests, steps = find_sets(test, ["Set5", "Set14"]), round(STEPS * factor)
    submit = partial(pool.submit, train_and_score, data=data, tests=[*tests.values()], steps=steps)
    runs = {
        name: [submit(LEAN_UPSCALER.format(base), seed=seed) for seed in range(SEEDS)]
        for name, base in VARIANTS.items()
    }
    publish_table("afbnet-ablations", [*HEADER, *tests], [format_row(*x) for x in runs.items()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "scenes", "images", "test":
        parser.add_argument(name, type=Path)
    parser.add_argument("--longer", type=float, default=1, help="multiplies every run's length")
    parser.add_argument("--only", choices=["prexnet", "afbnet"], help="one paper's ablations")
    parser.add_argument("--jobs", type=int, help="concurrent runs; by default one for each core")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    count_block_parameters()

    with (
        tempfile.TemporaryDirectory() as directory,
        ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool,
    ):
        scenes, images = prepare_data(options.scenes, options.images, Path(directory))
        if options.only != "afbnet":
            run_prexnet_ablations(pool, [scenes, images], options.test, options.longer)
        if options.only != "prexnet":
            run_afbnet_ablations(pool, [images], options.test, options.longer)


if __name__ == "__main__":
    main()
