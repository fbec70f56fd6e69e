"""`viewfill export`: a network with its weights as one ONNX file."""

import shutil

import numpy as np
import pytest
import torch
from torch import nn

import viewfill
from model_support import get_model_argument
from support import get_corners, make_disc_scene
from viewfill.backends.torch_session import force_ieee_float32
from viewfill.models.export import onnxruntime
from viewfill.models.registry import PRETRAINED_DIRECTORY, find_model
from viewfill.models.serialization import load_network
from viewfill.models.sweepnet_export import make_sweepnet_inputs

# One for each `forward`; an export takes seconds.
EXPORTED_NAMES = ["afbnet", "guided", "kernel-8", "multiview", "restore", "small-fsrcnn"]


@pytest.mark.parametrize("name", EXPORTED_NAMES)
def test_export_other_input_size_matches_pytorch_and_loads_back(
    cli, tmp_path_factory, tmp_path, name
):
    argument = get_model_argument(name, tmp_path_factory)
    options = ["--part", "prexnet"] if name == "guided" else []
    assert "input: float32" in cli("export", argument, tmp_path / "network.onnx", *options).out
    session = onnxruntime.InferenceSession(tmp_path / "network.onnx")
    model, channels = find_model(argument), session.get_inputs()[0].shape[1]
    probe = torch.rand(1, channels, 30, 13, generator=torch.Generator().manual_seed(1))
    # Full-range guidance features would amplify the error of ONNX Runtime's approximate sigmoid.
    probe[:, channels - model.spec.clues :] /= 10
    expected = load_network(model).get_export_module()(probe).detach().numpy()
    np.testing.assert_allclose(session.run(None, {"input": probe.numpy()})[0], expected, atol=1e-4)
    views, path = make_disc_scene(size=(16, 24)), tmp_path / "network.onnx"
    if scale := model.resolve_scale(None):
        assert viewfill.upscale(views[0, 0], scale, path).shape == (16 * scale, 24 * scale, 3)
    else:
        assert viewfill.densify(get_corners(views), model=path).views.shape == views.shape


def test_export_sweepnet_matches_pytorch_at_any_pyramid_depth_and_loads_back(tmp_path):
    path, model = viewfill.export("sweepnet-fast", tmp_path / "a.onnx"), find_model("sweepnet-fast")
    session, network = onnxruntime.InferenceSession(path), load_network(model)
    for size in (9, 14), (30, 160), (161, 24), (17, 330):
        corners, positions, baseline = make_sweepnet_inputs(size)
        inputs = {"corners": corners, "positions": positions[:, 1:2], "baseline": baseline}
        [output] = session.run(None, {name: x.numpy() for name, x in inputs.items()})
        expected = network(**inputs, head=model.inference.head).detach().numpy()
        np.testing.assert_allclose(output, expected, atol=2e-4, strict=True)
    corners = get_corners(make_disc_scene(size=(40, 50)))
    views, expected = (viewfill.densify(corners, (3, 3), x).views for x in (path, "sweepnet-fast"))
    assert np.abs(views / 255 - expected / 255).mean() < 1 / 255


def test_export_wide_conv3d_without_bias_loads_back(tmp_path):
    module = nn.Sequential(
        nn.Unflatten(1, (1, 4)),
        nn.Conv3d(1, 200, (4, 3, 3), padding=(0, 1, 1), bias=False),
        nn.Flatten(1, 2),
        nn.Conv2d(200, 49, 1),
    )
    corners, path = get_corners(make_disc_scene(size=(16, 24))), tmp_path / "a.onnx"
    viewfill.export(module, path)
    views, expected = (viewfill.densify(corners, model=x).views for x in (path, module))
    np.testing.assert_allclose(views, expected, atol=1)


def test_export_with_host_precision_keeps_it_and_writes_no_source_paths(tmp_path):
    with force_ieee_float32():
        content = viewfill.export(nn.Conv2d(4, 49, 1), tmp_path / "a.onnx").read_bytes()
        assert torch.backends.cudnn.conv.fp32_precision == "ieee"
    assert b"network.weight" in content
    assert b".py" not in content


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["guided"], "--part prexnet"),
        (["json:dumps"], "not a torch module"),
        (["fsrcnn", "--part", "prexnet"], "omit --part"),
    ],
)
def test_export_unsupported_model_or_part_writes_nothing(cli, tmp_path, arguments, message):
    result = cli("export", *arguments, tmp_path / "network.onnx")
    assert (result.code, message in result.err) == (2, True)
    assert not any(tmp_path.iterdir())


def test_export_onto_own_weights_is_rejected(cli, tmp_path):
    directory = shutil.copytree(PRETRAINED_DIRECTORY / "fsrcnn", tmp_path / "model")
    expected = (directory / "model.safetensors").read_bytes()
    assert cli("export", directory, directory / "model.safetensors", "--overwrite").code == 2
    assert (directory / "model.safetensors").read_bytes() == expected
