import csv
import json
import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import viewfill
from support import get_corners, make_disc_scene, make_texture, score_psnr
from viewfill import LightField
from viewfill.models.registry import find_model
from viewfill.nn.losses import LOSSES
from viewfill.training.run import train

TINY_RECIPE = """
extends = "prexnet"
[network]
groups = 1
width = 8
up_width = 4
stem_widths = [8]
gates = 16
[data]
patch = 16
batch = 4
generated = 0.25
[train]
warmup = 2
rate = 5e-3
"""


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    light_field = LightField(make_disc_scene(far=-2, near=3, size=(64, 64)))
    viewfill.write(light_field, directory / "disc.npy")
    viewfill.write(make_texture(150, 170).astype(np.uint8), directory / "images" / "noise.png")
    return directory


@pytest.fixture
def recipe_path(tmp_path):
    (tmp_path / "tiny.toml").write_text(TINY_RECIPE)
    return tmp_path / "tiny.toml"


@pytest.fixture
def get_arguments(data_directory, recipe_path, tmp_path):
    """A function that returns the arguments to train a tiny Prex-Net in `tmp_path / name`."""
    common = ["train", recipe_path, "--data", data_directory, "--device", "cpu", "--exact"]
    return lambda name, *options: list(map(str, (*common, "--out", tmp_path / name, *options)))


def load_weights(run_directory):
    return load_file(run_directory / "model.safetensors")


def assert_weights_close(run_directory, expected, tolerance=0):
    torch.testing.assert_close(load_weights(run_directory), expected, atol=tolerance, rtol=0)


def read_log(run_directory):
    with (run_directory / "log.csv").open() as file:
        return list(csv.DictReader(file))


def test_train_new_run_writes_logs_and_usable_model(cli, get_arguments, data_directory, tmp_path):
    run_directory, scene_path = tmp_path / "run", data_directory / "disc.npy"
    result = cli(*get_arguments("run", "--steps", 60, "--validate", scene_path))
    assert result.code == 0
    assert "dB on validation patches" in result.err
    rows = read_log(run_directory)
    assert [row["step"] for row in rows] == ["0", "20", "40", "60"]
    assert float(rows[-1]["psnr"]) > float(rows[0]["psnr"]) + 0.5
    events = EventAccumulator(str(run_directory / "tensorboard")).Reload().Scalars("psnr")
    assert [event.value for event in events] == pytest.approx([float(row["psnr"]) for row in rows])
    assert (run_directory / "curves.png").read_bytes().startswith(b"\x89PNG")

    ground_truth = viewfill.read(scene_path).views
    trained_psnr, baseline_psnr = (
        score_psnr(viewfill.densify(get_corners(ground_truth), model=model), ground_truth)
        for model in (run_directory, "blend")
    )
    assert trained_psnr > baseline_psnr + 0.5
    assert cli(*get_arguments("next", "--steps", 1, "--from", run_directory)).code == 0
    assert [stage["steps"] for stage in find_model(tmp_path / "next").card["training"]] == [60, 1]


@pytest.mark.parametrize(
    ("signal_number", "loader_keys"), [(signal.SIGKILL, ""), (signal.SIGTERM, "reuse = 3\n")]
)
def test_train_interrupted_run_resumes_to_identical_weights(
    cli, get_arguments, recipe_path, tmp_path, signal_number, loader_keys
):
    recipe_path.write_text(TINY_RECIPE.replace("[train]", f"{loader_keys}[train]"))
    arguments = get_arguments("resumed", "--steps", 30, "--checkpoint-every", 10)
    command = [sys.executable, "-m", "viewfill", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        assert process.stderr.readline().startswith(b"step 10")
        process.send_signal(signal_number)
    assert process.returncode != 0
    assert viewfill.densify(np.zeros((2, 2, 8, 8)), model=tmp_path / "resumed").grid == (7, 7)
    assert "resuming from step" in cli(*arguments).err
    cli(*get_arguments("uninterrupted", "--steps", 30))
    assert_weights_close(tmp_path / "resumed", load_weights(tmp_path / "uninterrupted"))


def test_train_two_ranks_match_one_process(cli, get_arguments, recipe_path, tmp_path):
    recipe_path.write_text(TINY_RECIPE + 'optimiser = "adam"')
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", *options, "-m", "viewfill"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    subprocess.run([*torchrun, *get_arguments("two", "--steps", 8)], check=True, env=environment)
    cli(*get_arguments("one", "--steps", 8))
    assert_weights_close(tmp_path / "two", load_weights(tmp_path / "one"), tolerance=1e-4)
    assert load_weights(tmp_path / "two")["output.weight"].abs().max() > 1e-2


@pytest.mark.parametrize(
    ("fault", "message"),
    [("recipe", "another recipe train rate"), ("checkpoint", "corrupt"), ("loss", "not finite")],
)
def test_train_resume_with_fault_fails_and_keeps_weights(
    cli, get_arguments, recipe_path, tmp_path, monkeypatch, fault, message
):
    cli(*get_arguments("run", "--steps", 2))
    expected = load_weights(tmp_path / "run")
    if fault == "recipe":
        recipe_path.write_text(TINY_RECIPE.replace("5e-3", "1e-3"))
    elif fault == "checkpoint":
        checkpoint_path = tmp_path / "run" / "checkpoint.safetensors"
        checkpoint_path.write_bytes(checkpoint_path.read_bytes()[:-4] + b"flip")
    else:
        monkeypatch.setitem(LOSSES, "patch-charbonnier", lambda a, b: (a - b).mean() / 0)
    result = cli(*get_arguments("run", "--steps", 4))
    assert result.code == 2
    assert message in result.err
    assert_weights_close(tmp_path / "run", expected)


def test_train_directory_with_unrelated_files_is_rejected(cli, get_arguments):
    result = cli(*get_arguments(".", "--steps", 1))
    assert result.code == 2
    assert "not a training run" in result.err


@pytest.mark.parametrize("name", ["prexnet", "afbnet"])
def test_train_from_pretrained_model_improves_psnr(cli, data_directory, tmp_path, name):
    options = "--data", data_directory, "--out", tmp_path / "run", "--steps", 8
    assert cli("train", f"{name}-tune", "--from", name, *options).code == 0
    first, *_, last = (float(row["psnr"]) for row in read_log(tmp_path / "run"))
    assert 35 < first < last


def test_train_on_pack_records_it_in_card(cli, data_directory, tmp_path):
    pack_path = tmp_path / "images.h5"
    assert "4 sub-images" in cli("pack", data_directory, pack_path, "--size", 146).out
    options = "--data", pack_path, "--out", tmp_path / "run", "--steps", 1
    assert cli("train", "afbnet-tune", *options).code == 0
    card = json.loads(cli("models", tmp_path / "run").out)
    assert card["training"][0]["data"] == ["4 sub-images: images.h5"]


def test_train_with_layout_and_grid_matches_npy(data_directory, recipe_path, tmp_path):
    scene_path, mosaic_path = data_directory / "disc.npy", tmp_path / "disc.png"
    viewfill.write(viewfill.read(scene_path), mosaic_path, layout="mosaic")
    train(recipe_path, [scene_path], tmp_path / "npy", steps=1)
    train(recipe_path, [mosaic_path], tmp_path / "png", steps=1, layout="mosaic", grid=(7, 7))
    assert_weights_close(tmp_path / "png", load_weights(tmp_path / "npy"))
