import numpy as np
import pytest
import torch

from viewfill.backends.devices import uses_int8
from viewfill.backends.sessions import open_session
from viewfill.core.options import RuntimeOptions
from viewfill.models.network_config import build_validated_network
from viewfill.models.registry import find_model
from viewfill.models.serialization import save_graphs, save_model

CONFIG = {"name": "bounded", "scales": [3], "width": 16, "kernel_sizes": [1, 3]}


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    network = build_validated_network(CONFIG).eval()
    stack = network.stacks["3"]
    torch.nn.init.normal_(stack.kernels[-1], std=0.1)
    for activation in stack.activations:
        torch.nn.init.normal_(activation.shift, std=0.5)
    return network


@pytest.mark.parametrize("method", ["forward_body", "simulate_int8"])
def test_residual_of_flat_input_is_zero_despite_shifts(network, method):
    assert not getattr(network, method)(3, torch.zeros(1, 1, 9, 9)).any()


def test_float_output_matches_int8_simulation_when_activations_saturate(network):
    detail = 3 * torch.randn(1, 1, 24, 28, generator=torch.Generator().manual_seed(0))
    expected = network.simulate_int8(3, detail)
    assert (network.forward_body(3, detail) - expected).std() < 0.03 * expected.std()


def test_overlap_equals_receptive_radius(network):
    image = torch.rand(1, 1, 31, 31, requires_grad=True)
    network(image)[0, 0, 45:48, 45:48].sum().backward()
    assert 15 - image.grad[0, 0].nonzero().min() == network.get_inference_spec()["overlap"]


@pytest.mark.skipif(not uses_int8(RuntimeOptions("cpu")), reason="this CPU does not run int8")
def test_int8_session_matches_training_simulation(network, tmp_path):
    save_model(tmp_path, network, {"network": CONFIG})
    save_graphs(tmp_path, network)
    detail = 0.05 * torch.randn(1, 1, 24, 28, generator=torch.Generator().manual_seed(0))
    session = open_session(find_model(tmp_path), "x3", RuntimeOptions("cpu"), allow_int8=True)
    actual = session(detail.numpy())
    with torch.no_grad():
        simulated, unrounded = network.simulate_int8(3, detail), network.forward_body(3, detail)
    assert np.std(actual - simulated.numpy()) < 0.8 * np.std(actual - unrounded.numpy())


@pytest.mark.parametrize("options", [{"width": 15}, {"kernel_sizes": [3, 2]}, {"scales": []}])
def test_build_validated_network_invalid_option_names_it(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        build_validated_network(CONFIG | options)
