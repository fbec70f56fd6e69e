"""The OpenVINO and PyTorch sessions, for every graph of every model."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import viewfill
from model_support import (
    MODEL_NAMES,
    PRETRAINED_NAMES,
    assert_graphs_match_cpu,
    get_model_argument,
    load_test_model,
)
from reference_outputs import REFERENCES, assert_matches_reference
from support import get_corners, make_disc_scene
from viewfill.backends import sessions
from viewfill.backends.sessions import open_session
from viewfill.backends.torch_session import TorchSession
from viewfill.core.options import RuntimeOptions
from viewfill.core.pixels import compute_luma
from viewfill.models.registry import find_model
from viewfill.models.serialization import load_network

CPU = torch.device("cpu")
FLOAT32_OPTIONS = RuntimeOptions("cpu", exact=True)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_openvino_session_every_graph_matches_pytorch(tmp_path_factory, name):
    model = load_test_model(name, tmp_path_factory)
    assert all(model.get_graph_path(name).is_file() for name in load_network(model).get_graphs())
    assert_graphs_match_cpu(model, CPU)


@pytest.mark.parametrize("name", PRETRAINED_NAMES)
def test_torch_session_in_pipeline_matches_recorded_reference(monkeypatch, name):
    graph_names = []

    def create_session(model, card_mtime, graph_name, *_):
        graph_names.append(graph_name)
        return TorchSession(model, graph_name, CPU, force_float32=True)

    monkeypatch.setattr(sessions, "_create_session", create_session)
    monkeypatch.setattr(sessions, "_cache", sessions._SessionCache())
    assert_matches_reference(name, REFERENCES / f"{name}.npz")
    assert graph_names


@pytest.mark.parametrize("height", [20, 22], ids=["winograd", "direct"])
def test_open_session_static_shape_matches_dynamic_shape(tmp_path_factory, height):
    model = load_test_model("kernel-4", tmp_path_factory)
    corners = np.random.default_rng(0).random((1, 4, height, 26), np.float32)
    static_session = open_session(model, "body", FLOAT32_OPTIONS, corners.shape, 10**9)
    dynamic_session = open_session(model, "body", FLOAT32_OPTIONS)
    assert static_session is not dynamic_session
    np.testing.assert_allclose(static_session(corners), dynamic_session(corners), atol=1e-5)


@pytest.mark.parametrize("name", ["prexnet", "kernel-4"])
def test_densify_prexnet_luma_matches_network_forward(tmp_path_factory, name):
    model = get_model_argument(name, tmp_path_factory)
    corners = get_corners(make_disc_scene(near=3, size=(50, 62))).astype(np.float32) / 512 + 0.25
    luma = torch.from_numpy(compute_luma(corners)).reshape(1, 4, 50, 62)
    expected = load_network(find_model(model))(luma)[0, 17].detach().numpy()
    corners[0, 0, 0, 0] = -1  # disables clipping at 0, since an untrained network goes below it
    actual = compute_luma(viewfill.densify(corners, model=model, passes=1, exact=True).views[2, 3])
    assert np.abs(actual - expected)[24:, 24:].mean() < 1e-3


CONCURRENT_FIRST_CALLS_SCRIPT = """
import sys, threading, numpy
from viewfill.core.options import RuntimeOptions
from viewfill.models.registry import find_model
from viewfill.backends.sessions import open_session
session = open_session(find_model("fsrcnn"), "x2", RuntimeOptions("cpu"), streams=4)
barrier, planes = threading.Barrier(4), numpy.zeros((1, 1, 8, 8), "f")
sys.setswitchinterval(1e-6)
for _ in range(4):
    threading.Thread(target=lambda: (barrier.wait(), print(session(planes).size))).start()
"""


def test_openvino_session_concurrent_first_calls_do_not_deadlock():
    command = [sys.executable, "-c", CONCURRENT_FIRST_CALLS_SCRIPT]
    assert subprocess.run(command, capture_output=True, timeout=60).stdout.count(b"256") == 4
