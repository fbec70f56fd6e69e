"""The command line without PyTorch and ONNX, and without network access."""

import subprocess
import sys

import viewfill
from support import get_corners, make_disc_scene
from viewfill.models.registry import PRETRAINED_DIRECTORY

BASE_INSTALL_SCRIPT = """
import os, sys, time
for name in "torch", "onnx", "onnxruntime":
    sys.modules[name] = None
def reject_event(event, arguments):
    if event.startswith(("socket.", "urllib.", "http.", "os.fork", "subprocess.")):
        print("attempted", event, arguments, flush=True)
        os._exit(9)
sys.addaudithook(reject_event)
from viewfill.cli.main import main
main()
"""


def run_in_base_install(home_directory, *arguments):
    command = [sys.executable, "-c", BASE_INSTALL_SCRIPT, *map(str, arguments)]
    environment = {"HOME": str(home_directory), "PYTHONPATH": str(PRETRAINED_DIRECTORY.parents[1])}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_densify_base_install_uses_no_pytorch_network_or_home_directory(tmp_path):
    corners = viewfill.LightField(get_corners(make_disc_scene(size=(32, 32))))
    paths = viewfill.write(corners, tmp_path / "in.npy"), tmp_path / "out.npy"
    (home_directory := tmp_path / "home").mkdir()
    process = run_in_base_install(home_directory, "densify", *paths, "--scale", 2)
    assert process.returncode == 0, process.stdout + process.stderr
    assert not list(home_directory.iterdir())


def test_train_base_install_prints_install_command(tmp_path):
    arguments = "train", "prexnet", "--data", tmp_path, "--out", tmp_path
    process = run_in_base_install(tmp_path, *arguments)
    assert (process.returncode, "pip install" in process.stderr) == (2, True)
