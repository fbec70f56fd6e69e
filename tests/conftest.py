import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import settings

from support import make_random_pixels
from viewfill.cli.main import main

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The directory of external test data; the test is skipped without it."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("outside test data is absent")
    return directory


@pytest.fixture
def scenes(tmp_path):
    (directory := tmp_path / "scenes").mkdir()
    for seed, name in enumerate("ab"):
        np.save(directory / f"{name}.npy", make_random_pixels(3, 3, 56, 58, 3, seed=seed))
    return directory


@pytest.fixture
def cpu_backend(monkeypatch):
    """Run graphs for `device="cpu"` in PyTorch if OpenVINO is not installed, as on a GPU host."""
    if find_spec("openvino"):
        return
    import torch

    from viewfill.backends import sessions
    from viewfill.backends.torch_session import TorchSession

    def create_session(model, card_mtime, graph_name, options, *_):
        return TorchSession(model, graph_name, torch.device(options.device), options.exact)

    monkeypatch.setattr(sessions, "_create_session", create_session)
    monkeypatch.setattr(sessions, "_cache", sessions._SessionCache())


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process; the result has `.code`, `.out` and `.err`."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["viewfill", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code or 0, out=out, err=err)

    threads = cv2.getNumThreads()  # --threads sets it for the whole process
    yield run
    cv2.setNumThreads(threads)
