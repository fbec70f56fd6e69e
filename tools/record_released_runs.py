"""Write tests/fixtures/runs with viewfill 0.1.0, whose files later versions must keep reading.

    PYTHONPATH=PATH_TO_0.1.0/src python tools/record_released_runs.py

Do not run it with a later version: the fixtures are only useful as files of the old one.
"""

import io
import json
import shutil
import sys
import tarfile
import tempfile
from contextlib import redirect_stderr
from pathlib import Path
from unittest.mock import patch

import numpy as np
from safetensors.numpy import load_file, save_file
from viewfill.training.feed import Feed  # type: ignore[import-not-found]

import viewfill
from viewfill.cli.main import main
from viewfill.sample import CORNERS

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from reference_outputs import FIXTURES, record_reference

SNAPSHOT_STEP = 5
# The plot is large, and the name of a TensorBoard file holds the host name.
EXCLUDED = shutil.ignore_patterns("cache", "tensorboard", "curves.png")
# The widths of these axes of `guided` are fixed. Channels that are zero on both sides get no
# gradient, so they stay zero, and 2.4 MB of weights compress to a few kB.
PRUNED_AXES = {
    "prexnet.stem.0.weight": 0,
    "prexnet.stem.0.bias": 0,
    "prexnet.refine.0.weight": 1,
    "prexnet.bank.filters.weight": 0,
    "prexnet.output.weight": 1,
}


class SnapshotStream(io.StringIO):
    """A stderr that copies `run` to `snapshot` when the first checkpoint is reported."""

    def __init__(self, run: Path, snapshot: Path) -> None:
        super().__init__()
        self.run, self.snapshot = run, snapshot

    def write(self, text: str) -> int:
        if text.startswith(f"step {SNAPSHOT_STEP}:"):
            shutil.copytree(self.run, self.snapshot, ignore=EXCLUDED)
        return sys.__stderr__.write(text)


def run_command(*arguments: object) -> None:
    sys.argv = ["viewfill", *map(str, arguments)]
    try:
        main()
    except SystemExit as stop:
        if stop.code:
            raise


def write_archive(directory: Path, name: str) -> None:
    def remove_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tarfile.open(FIXTURES / "runs" / f"{name}.tar.xz", "w:xz", preset=9) as archive:
        archive.add(directory, name, filter=remove_owner)


def write_data(directory: Path) -> None:
    """Write the sample crop, and from the sample a 7×7 grayscale scene, an image and its pack."""
    corners = viewfill.read(CORNERS).views
    np.save(FIXTURES / "sample_crop.npy", corners[:, :, 160:208, 296:360])
    scene = viewfill.densify(corners[:, :, 140:196, 60:116, 1], exact=True)
    viewfill.write(scene, directory / "scene.npy")
    viewfill.write(corners[0, 0, 150:222, 290:370], directory / "images" / "crop.png")
    run_command("pack", directory / "images", directory / "pack.h5", "--size", 64)


def perturb_weights(path: Path) -> None:
    """Add noise, so that layers initialized to zero affect the output too."""
    rng = np.random.default_rng(0)
    weights = load_file(path)
    for key, tensor in weights.items():
        if key in PRUNED_AXES:
            tensor.swapaxes(0, PRUNED_AXES[key])[2:] = 0
            tensor = tensor.swapaxes(0, PRUNED_AXES[key])[:2]
        tensor += rng.normal(0, 0.1, tensor.shape)
    save_file(weights, path)


def write_runs(recipe: Path, data: Path, directory: Path) -> None:
    """Write the `unfinished` and `finished` states of one run, each with its reference output."""
    uses_scenes = recipe.stem.startswith(("guided", "prexnet", "multiview"))
    sources = ["scene.npy", "images"] if uses_scenes else ["pack.h5"]
    command = ["train", recipe, "--device", "cpu", "--exact", "--seed", 3]
    command += [argument for source in sources for argument in ("--data", data / source)]
    initial, run, output = directory / "initial", directory / "run", directory / "output"
    run_command(*command, "--out", initial, "--steps", 100)
    perturb_weights(initial / "model.safetensors")
    with redirect_stderr(SnapshotStream(run, output / "unfinished")):
        run_command(*command, "--out", run, "--from", initial, "--checkpoint-every", SNAPSHOT_STEP)
    shutil.copytree(run, output / "finished", ignore=EXCLUDED)
    if recipe.stem != "fsrcnn":  # the one finished run that a test extends
        (output / "finished" / "checkpoint.safetensors").unlink()
    (output / "sources.json").write_text(json.dumps(sources))
    card = json.loads((run / "card.json").read_bytes())
    for state in "unfinished", "finished":
        scales = card["traits"].get("scales", [])
        record_reference(output / state, card["task"], scales, output / f"{state}.npz")
    write_archive(output, recipe.stem)


def write_batches(recipe: Path, directory: Path) -> None:
    """Resume the archived `unfinished` run, and write its batches, with floats as float16."""
    for name in "data", recipe.stem:
        shutil.unpack_archive(FIXTURES / "runs" / f"{name}.tar.xz", directory)
    arrays, get_batch = {}, Feed.batch

    def record_batch(feed: Feed, step: int) -> object:
        for index, tensor in enumerate(batch := get_batch(feed, step)):
            stored = tensor.half() if tensor.is_floating_point() else tensor
            arrays[f"{step}/{index}"] = stored.numpy()
        return batch

    command = ["train", recipe, "--device", "cpu", "--exact", "--seed", 3]
    for source in json.loads((directory / recipe.stem / "sources.json").read_bytes()):
        command += "--data", directory / "data" / source
    with patch.object(Feed, "batch", record_batch):
        run_command(*command, "--out", directory / recipe.stem / "unfinished")
    np.savez_compressed(FIXTURES / "runs" / f"{recipe.stem}-batches.npz", **arrays)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        data = Path(temporary, "data")
        write_data(data)
        write_archive(data, "data")
        for recipe in sorted((FIXTURES / "recipes").glob("*.toml")):
            write_runs(recipe, data, Path(temporary, recipe.stem))
            write_batches(recipe, Path(temporary, "resumed"))
