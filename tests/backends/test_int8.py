import shutil

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

import viewfill
from viewfill.backends.devices import uses_int8
from viewfill.backends.sessions import open_session
from viewfill.core.options import RuntimeOptions
from viewfill.core.quantization import compute_weight_steps
from viewfill.models.registry import find_model
from viewfill.models.serialization import save_graphs, save_model
from viewfill.nn.registry import build_network

CONFIG = {"name": "slim", "scales": [2], "d": 8, "s": 16, "m": 2, "apart": True, "int8": True}
pytestmark = pytest.mark.skipif(
    not uses_int8(RuntimeOptions("cpu")), reason="this CPU does not run int8"
)


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    network = build_network(CONFIG).eval()
    torch.nn.init.normal_(network.heads["2"][0].weight, std=0.3)
    return network


@pytest.fixture(scope="module")
def run(network, tmp_path_factory):
    save_model(directory := tmp_path_factory.mktemp("int8"), network, {"network": CONFIG})
    save_graphs(directory, network)
    return directory


@pytest.fixture
def pixels():
    return np.random.default_rng(0).integers(96, 160, (24, 28, 3), np.uint8)


@pytest.mark.parametrize("amplitude", [0.05, 3], ids=["within limits", "saturated"])
def test_int8_session_matches_training_simulation(network, run, amplitude):
    detail = amplitude * torch.randn(1, 1, 24, 28, generator=torch.Generator().manual_seed(0))
    options = RuntimeOptions("cpu")
    actual = open_session(find_model(run), "x2", options, allow_int8=True)(detail.numpy())
    with torch.no_grad():
        simulated, unrounded = network.simulate_int8(2, detail), network.forward_body(2, detail)
    assert np.std(actual - simulated.numpy()) < 0.7 * np.std(actual - unrounded.numpy())


def test_upscale_uses_int8_only_for_8_bit_pixels_without_exact(run, pixels):
    def upscale(source, **options):
        return viewfill.upscale(source, 2, run, device="cpu", **options).astype(float)

    expected = 255 * upscale(pixels.astype(np.float32) / 255, exact=True)
    assert np.abs(upscale(pixels, exact=True) - expected).max() < 0.501
    assert np.abs(upscale(pixels.astype(np.uint16) * 257) / 257 - expected).max() < 0.4
    assert np.abs(upscale(pixels) - expected).max() > 0.7


@pytest.mark.parametrize(("exact", "expected"), [(False, "int8"), (True, "float32")])
def test_evaluate_reports_precision_of_int8_model(run, pixels, exact, expected):
    result = viewfill.evaluate(pixels, run, scale=2, device="cpu", exact=exact)
    assert result.conditions["precision"].startswith(expected)


def test_compute_weight_steps_keeps_pair_products_within_16_bits():
    weight = np.random.default_rng(0).uniform(0, 1, (8, 16, 3, 3))
    levels = (weight / compute_weight_steps(weight, np.amax)).round()
    assert 32000 < 255 * (levels[:, ::2] + levels[:, 1::2]).max() < 2**15


def test_training_mode_gives_gradients_to_limits():
    network = build_network(CONFIG)
    torch.nn.init.normal_(network.heads["2"][0].weight)
    network(torch.rand(2, 1, 12, 12)).square().mean().backward()
    assert network.log_limits["2"].grad.count_nonzero() == 2 * (CONFIG["m"] + 3)


def test_load_pretrained_converts_between_int8_and_float_networks(network):
    plain, quantized = build_network(CONFIG | {"int8": False}), build_network(CONFIG)
    plain.load_pretrained(network)
    quantized.load_pretrained(plain)
    detail = 0.05 * torch.randn(1, 1, 24, 28)
    expected = network.forward_body(2, detail)
    torch.testing.assert_close(plain.forward_body(2, detail), expected)
    calibrated, initial = (x.simulate_int8(2, detail) - expected for x in (quantized, network))
    assert calibrated.std() < 0.7 * initial.std()


def test_upscale_weights_without_limits_raises_input_error(run, pixels, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    weights = find_model(copy).load_weights() | {"log_limits.2": np.full(10, np.nan, np.float32)}
    save_file(weights, copy / "model.safetensors")
    with pytest.raises(viewfill.InputError, match=r"no valid log_limits\.2"):
        viewfill.upscale(pixels, 2, copy, device="cpu")
