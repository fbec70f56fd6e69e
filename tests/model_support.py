"""Helpers for the tests that run on every pretrained model and on small untrained networks."""

import numpy as np
import torch

from viewfill.backends.sessions import open_session
from viewfill.backends.torch_session import TorchSession
from viewfill.core.options import RuntimeOptions
from viewfill.models.registry import find_model, list_models
from viewfill.models.serialization import load_network, save_graphs, save_model
from viewfill.nn.registry import build_network

PRETRAINED_NAMES = [model.name for model in list_models() if model.directory]
SMALL_NETWORKS = {
    "kernel-4": {"name": "prexnet", "groups": 1, "kernel": 4, "width": 4, "stem_widths": [4]},
    "kernel-8": {"name": "prexnet", "groups": 1, "kernel": 8, "width": 4, "stem_widths": [4]},
    "no-dc": {"name": "afbnet", "d": 8, "m": 1, "dynamic": False},
    "no-ab-or-gm": {"name": "afbnet", "d": 8, "m": 1, "attention": False, "gate": False},
    "small-afbnet": {"name": "afbnet", "scales": [2], "d": 8, "m": 2},
    "small-fsrcnn": {"name": "fsrcnn", "scales": [3], "d": 8},
}
MODEL_NAMES = [*PRETRAINED_NAMES, *SMALL_NETWORKS]


def get_model_argument(name, tmp_path_factory):
    """Return the `model=` value for an entry of `MODEL_NAMES`: a name or a run directory."""
    if name in PRETRAINED_NAMES:
        return name
    if not (directory := tmp_path_factory.getbasetemp() / name).exists():
        directory.mkdir()
        torch.manual_seed(0)
        network = build_network(SMALL_NETWORKS[name])
        save_model(directory, network, {"network": SMALL_NETWORKS[name]})
        save_graphs(directory, network)
    return directory


def load_test_model(name, tmp_path_factory):
    return find_model(get_model_argument(name, tmp_path_factory))


def make_graph_inputs(graph):
    """Return seeded float32 inputs with twice the traced height and three times the width.

    They are positive, because some are weights that a graph divides by.
    """
    rng = np.random.default_rng(0)
    shapes = [
        (*x.shape[:-2], 2 * x.shape[-2], 3 * x.shape[-1]) if x.ndim >= 4 else x.shape
        for x in graph.example_inputs
    ]
    return [0.01 + 0.2 * rng.random(tuple(shape), np.float32) for shape in shapes]


def _assert_outputs_close(actual, expected, graph_name):
    """Compare two results of a session: one array each, or lists of arrays."""
    tolerance = 2e-3 if graph_name == "geometry" else 1e-4  # disparity in px, or intensity in 0..1
    outputs = [x if isinstance(x, list) else [x] for x in (actual, expected)]
    for actual_array, expected_array in zip(*outputs, strict=True):
        assert np.isfinite(expected_array).all()
        np.testing.assert_allclose(actual_array, expected_array, atol=tolerance, strict=True)


def assert_graphs_match_cpu(model, device):
    """Compare every graph of `model` in PyTorch on `device` with the CPU backend, in float32."""
    for name, graph in load_network(model).get_graphs().items():
        inputs = make_graph_inputs(graph)
        actual = TorchSession(model, name, torch.device(device), force_float32=True)(*inputs)
        expected = open_session(model, name, RuntimeOptions("cpu", exact=True))(*inputs)
        _assert_outputs_close(actual, expected, name)


def count_parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


def perturb_weights(network):
    """Return `network` in float64, with noise added so that no weight is zero."""
    for parameter in network.parameters():
        parameter.data += 0.03 * torch.randn_like(parameter)
    return network.double()
