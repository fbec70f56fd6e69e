import pytest
import torch

from model_support import count_parameters, perturb_weights
from viewfill.nn import PrexNet
from viewfill.nn.winograd import run_with_winograd

SMALL_OPTIONS = {"groups": 3, "width": 6, "stem_widths": [8, 6]}


@pytest.mark.parametrize(
    ("groups", "millions"), [(3, 2.89), (6, 4.58), (9, 6.31), (12, 8.08), (15, 9.90)]
)
def test_prexnet_parameter_count_matches_table_3(groups, millions):
    with torch.device("meta"):
        assert count_parameters(PrexNet(groups=groups)) / 1e6 == pytest.approx(millions, abs=0.005)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": 4},
        {"kernel": 6},
        {"kernel": 8},
        {"stem": "2d", "skip": True, "up_width": 4},
        {"stem": "2d", "skip": True, "stride": 2, "gates": 8},
    ],
)
def test_prexnet_folded_module_matches_output_and_gradients(options):
    network, corners = (
        perturb_weights(PrexNet(**SMALL_OPTIONS, **options)),
        torch.rand(2, 4, 11, 9).double(),
    )
    expected, folded = network(corners), network.get_training_module()(corners)
    assert expected.shape == (2, 49, 11, 9)
    torch.testing.assert_close(folded, expected, atol=1e-11, rtol=0)
    gradients = (
        torch.autograd.grad(x.square().sum(), network.parameters()) for x in (folded, expected)
    )
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("kernel", [4, 6])
def test_run_with_winograd_prexnet_matches_direct_convolution(kernel):
    network, corners = (
        perturb_weights(PrexNet(**SMALL_OPTIONS, kernel=kernel)),
        torch.rand(1, 4, 12, 7).double(),
    )
    torch.testing.assert_close(
        run_with_winograd(network.get_training_module().forward_body, corners), network(corners)
    )


def test_prexnet_untrained_with_skip_returns_bilinear_blend():
    corners = torch.rand(1, 4, 8, 8)
    views = PrexNet(**SMALL_OPTIONS, skip=True)(corners)
    torch.testing.assert_close(views[:, [0, 6, 42, 48]], corners)
    torch.testing.assert_close(views[:, 24], corners.mean(1))
    torch.testing.assert_close(views[:, 2], (2 * corners[:, 0] + corners[:, 1]) / 3)


@pytest.mark.parametrize("options", [{"kernel": 5}, {"groups": 0}, {"stem": "1d"}, {"gates": 4}])
def test_prexnet_invalid_option_raises_value_error(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        PrexNet(**options)
