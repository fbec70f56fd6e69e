import pytest
import torch

from model_support import count_parameters, perturb_weights
from viewfill.nn import AFB, FSRCNN, AFBNet
from viewfill.nn.layers import PReLU
from viewfill.nn.losses import LOSSES


def test_charbonnier_loss_two_pixels_averages_per_pixel():
    error = torch.tensor([0.0, 0.3]).reshape(1, 1, 1, 2)
    assert LOSSES["charbonnier"](error, 0 * error).item() == pytest.approx(0.1505, abs=1e-5)


@pytest.mark.parametrize("component", ["dynamic", "attention", "gate"])
def test_afb_disabled_component_keeps_shape_with_fewer_parameters(component):
    block, x = AFB(8, **{component: False}), torch.rand(2, 8, 7, 5)
    assert block(x).shape == x.shape
    assert count_parameters(block) < count_parameters(AFB(8))


def test_afb_routing_weights_depend_on_image_and_scale():
    block, x = perturb_weights(AFB(8, scale_aware=True)), torch.randn(2, 8, 6, 6).double()
    x[1] += 3
    weights = block.compute_routing_weights(x, (2, 2))
    torch.testing.assert_close(weights.sum(1), torch.ones(2).double())
    assert (weights[0] - weights[1]).abs().max() > 1e-3
    assert (weights - block.compute_routing_weights(x, (2, 4))).abs().max() > 1e-3
    torch.testing.assert_close(block(x, (2, 2))[1:], block(x[1:], (2, 2)))


@pytest.mark.parametrize("network_class", [AFBNet, FSRCNN])
@pytest.mark.parametrize("scale", [2, 3])
def test_upscaling_network_each_scale_returns_scaled_shape(network_class, scale):
    assert network_class([2, 3], d=8)(torch.rand(2, 3, 5, 7), scale).shape == (
        2,
        3,
        5 * scale,
        7 * scale,
    )


@pytest.mark.parametrize("disabled", [[], ["dynamic"], ["attention"], ["gate"]])
def test_afbnet_graphs_with_fused_input_conv_match_unfused_network(disabled):
    network = perturb_weights(
        AFBNet((2, 3), colours=1, m=2, lean=True, **dict.fromkeys(disabled, False))
    )
    graphs, x = network.get_graphs(), torch.randn(1, 1, 7, 6).double() / 20
    routing_weights = [graphs["x3-pooled"].function(x)] if network.dynamic else []
    torch.testing.assert_close(
        graphs["x3"].function(x, *routing_weights), network.forward_body(3, x)
    )


def test_prelu_custom_gradient_matches_pytorch():
    x = torch.randn(2, 3, 4, 5, requires_grad=True)
    for slope_count in 1, 3:
        actual, expected = (
            torch.autograd.grad(layer(x).square().sum(), [x, layer.weight])
            for layer in (PReLU(slope_count), torch.nn.PReLU(slope_count))
        )
        torch.testing.assert_close(actual, expected)


def test_afbnet_lean_constant_image_stays_constant():
    output = perturb_weights(AFBNet(colours=1, lean=True))(torch.full((1, 1, 6, 6), 0.3).double())
    torch.testing.assert_close(output, torch.full_like(output, 0.3))
