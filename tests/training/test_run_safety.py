"""`train` overwrites no model or unrelated file, and resumes only the run that was started."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import viewfill
from viewfill.training import checkpoint, trainer
from viewfill.training.logger import MetricsLogger

RECIPE = """
network = { name = "fsrcnn", scales = [2], d = 4, s = 2, m = 1 }
train = { steps = 2 }
[data]
patch = 8
"""
CHECKPOINT = "checkpoint.safetensors"


def write_image(seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (32, 32, 3), np.uint8)
    viewfill.write(pixels, "images/noise.png", overwrite=True)


def read_files(directory):
    """The content of every file but the lock."""
    paths = (path for path in Path(directory).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in paths if path.name != "run.lock"}


def get_arguments(output_directory, *options):
    common = "--data", "images", "--device", "cpu", "--out", output_directory
    return ["train", "recipe.toml", *common, *map(str, options)]


@pytest.fixture
def train(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(MetricsLogger, "_render_plot", lambda self: b"plot")  # slow
    Path("recipe.toml").write_text(RECIPE)
    write_image(0)
    return lambda *arguments: cli(*get_arguments(*arguments))


def assert_rejected(train, message, *options, protected_directory="run"):
    expected = read_files(protected_directory)
    result = train("run", "--steps", 4, *options)
    assert result.code == 2
    assert message in result.err
    assert read_files(protected_directory) == expected


def test_train_model_without_checkpoint_is_rejected(train):
    train("run")
    Path("run", CHECKPOINT).unlink()
    assert_rejected(train, "--from run")


@pytest.mark.parametrize("options", [("--seed", 1), ("--steps", 3)], ids=["other run", "newer"])
def test_train_model_unrelated_to_checkpoint_is_rejected(train, options):
    train("run")
    train("other", *options)
    for name in "model.safetensors", "card.json":
        shutil.copy(Path("other", name), "run")
    assert_rejected(train, "--from run")


def test_train_symlinks_to_another_run_are_rejected(train):
    train("other")
    Path("run").mkdir()
    for path in Path("other").glob("*.safetensors"):
        Path("run", path.name).symlink_to(path.resolve())
    assert_rejected(train, "symbolic link", protected_directory="other")


def test_train_unrelated_log_beside_lock_file_is_rejected(train):
    Path("run").mkdir()
    Path("run/run.lock").touch()
    Path("run/log.csv").write_text("user data")
    assert_rejected(train, "log.csv")


def test_train_resume_keeps_unrelated_files_and_removes_stale_cache(train):
    train("run")
    Path("run/cache").mkdir()
    unrelated_files = [Path("run/cache/notes.txt"), Path("run/graph-exported.onnx")]
    for path in [*unrelated_files, Path("run/.viewfill-cache-stale")]:
        path.write_text("user data")
    assert train("run", "--steps", 4).code == 0
    assert [path.read_text() for path in unrelated_files] == ["user data"] * 2
    assert not list(Path("run").glob(".*"))


def test_train_non_finite_update_keeps_checkpoint(train, monkeypatch):
    train("run")
    expected = Path("run/model.safetensors").read_bytes()
    monkeypatch.setattr(trainer, "get_learning_rate", lambda *arguments: float("inf"))
    result = train("run", "--steps", 3)
    assert (result.code, "not finite" in result.err) == (2, True)
    assert Path("run/model.safetensors").read_bytes() == expected


def test_train_resume_on_other_pixels_is_rejected(train):
    train("run")
    write_image(1)
    assert_rejected(train, "pixels differ")


def test_train_output_inside_data_directory_resumes(train):
    train("images/run")
    shutil.copy("images/noise.png", "images/run/curves.png")
    assert "resuming from step 2" in train("images/run", "--steps", 3).err


def test_train_resume_accepts_only_its_initial_model(train):
    train("first")
    train("second", "--seed", 1)
    train("run", "--from", "first")
    assert_rejected(train, "omit --from", "--from", "second")
    Path("first").rename("moved")
    for options in ("--from", "moved"), ("--from", "first"), ("--from", "run"), ():
        assert "resuming from step 2" in train("run", *options).err


def test_train_checkpoint_without_digests_resumes(train):
    train("first")
    train("run", "--from", "first")
    with safe_open(path := Path("run", CHECKPOINT), "pt") as file:
        state = json.loads(file.metadata()["state"])
    keys = "identity", "earlier", "history", "step", "seconds", "cpu_seconds"
    text = json.dumps({key: state[key] for key in keys})
    tensors = {key: tensor.clone() for key, tensor in load_file(path).items()}
    checksum = checkpoint._compute_checksum(tensors, text)
    save_file(tensors, path, {"format": "1", "state": text, "crc32": checksum})
    assert_rejected(train, "omit --from", "--from", "fsrcnn")
    assert "resuming from step 2" in train("run", "--from", "first", "--steps", 3).err
    write_image(1)
    assert_rejected(train, "pixels differ")


@pytest.mark.parametrize("is_in_recipe", [False, True], ids=["bundled", "own"])
def test_train_checkpoint_with_workers_and_reuse_resumes(train, is_in_recipe):
    train("run")
    state, tensors = checkpoint.read_checkpoint(Path("run"))
    state.identity["recipe"]["data"] |= {"workers": 2, "reuse": 12}
    header = {"format": "1", "state": json.dumps(vars(state))}
    header["crc32"] = checkpoint._compute_checksum(tensors, header["state"])
    save_file(tensors, f"run/{CHECKPOINT}", header)
    Path("recipe.toml").write_text(RECIPE + "workers = 2\nreuse = 12" * is_in_recipe)
    result = train("run", "--steps", 3)
    assert result.code == 0
    assert "resuming from step 2" in result.err


@pytest.mark.skipif(not hasattr(os, "killpg"), reason="needs process groups")
def test_train_sigterm_to_process_group_saves_checkpoint(train):
    script = """
import os, signal
from viewfill.cli.main import main
from viewfill.training.loader import BatchLoader
get_batch = BatchLoader.get_batch
def signal_before_batch(loader, step):
    if step == 5:
        os.killpg(0, signal.SIGTERM)
    return get_batch(loader, step)
BatchLoader.get_batch = signal_before_batch
main()
"""
    command = [sys.executable, "-c", script, *get_arguments("run", "--steps", 100)]
    process = subprocess.run(command, start_new_session=True, capture_output=True, timeout=120)
    assert process.returncode != 0
    assert b"Traceback" not in process.stderr
    assert checkpoint.read_checkpoint(Path("run"))[0].step == 6


def test_train_exact_disables_tf32_during_steps(train, monkeypatch):
    precisions, run_step = [], trainer.run_training_step

    def record_precision(*arguments):
        precisions.append(torch.backends.cudnn.conv.fp32_precision)
        return run_step(*arguments)

    monkeypatch.setattr(trainer, "run_training_step", record_precision)
    train("run", "--exact")
    assert precisions == ["ieee", "ieee"]
    assert torch.backends.cudnn.conv.fp32_precision == "tf32"


def test_train_log_open_in_another_program_finishes(train, monkeypatch):
    replace = os.replace

    def replace_unless_log(source, destination):
        if Path(destination).name == "log.csv":
            raise PermissionError(13, "the file is being used by another process")
        replace(source, destination)

    monkeypatch.setattr(os, "replace", replace_unless_log)
    assert train("run").code == 0
    assert Path("run/graph-x2.onnx").is_file()
    assert not Path("run/log.csv").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_train_two_ranks_decode_each_image_once(train):
    Path("recipe.toml").write_text(RECIPE + "batch = 2")
    script = """
import functools, os, torch.distributed as dist, viewfill.io
from viewfill.cli.main import main
dist.init_process_group = functools.partial(
    dist.init_process_group, store=dist.FileStore("store", 2), rank=int(os.environ["RANK"]),
    world_size=2,
)
read_image = viewfill.io.read_image
viewfill.io.read_image = lambda path: print("decoded") or read_image(path)
main()
"""
    command = [sys.executable, "-c", script, *get_arguments("run")]
    environment = os.environ | {"WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}
    processes = [
        subprocess.Popen(command, env=environment | {"RANK": rank}, stdout=subprocess.PIPE)
        for rank in "01"
    ]
    try:
        outputs = [process.communicate(timeout=120)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0]
    assert [output.count(b"decoded") for output in outputs] == [1, 0]
