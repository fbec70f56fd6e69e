"""Training, using and exporting a user's own torch module."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import viewfill
from support import get_corners, make_disc_scene
from viewfill import InputError, LightField
from viewfill.models.custom_network import borrow_module
from viewfill.training.recipe import load_recipe

VIEWS = make_disc_scene(far=-0.5, near=1.0, size=(56, 64))
CORNERS = LightField(get_corners(VIEWS))
MODULE_CODE = """
from pathlib import Path
from torch import nn

Path("imported").touch()

class Net(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(4, width, 3, padding=1), nn.Conv2d(width, 49, 1))

    def forward(self, corners):
        return corners.mean(1, keepdim=True) + self.body(corners - 0.5)
"""
RECIPE = (
    'extends = "prexnet-12"\n[network]\nname = "own_network:Net"\nwidth = 6\n[data]\npatch = 32'
)


class Upscaler(nn.Module):
    """With batch normalization, dropout, tied weights and a `linspace` of the input's width."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 3, 1), nn.Conv2d(3, 3, 1)
        self.second.weight = self.first.weight
        self.normalize = nn.Sequential(nn.BatchNorm2d(3), nn.Dropout(0.1))

    def forward(self, x):
        residual = self.second(self.normalize(self.first(x))) / 10
        ramp = torch.linspace(-0.1, 0.1, x.shape[-1])
        return nn.functional.interpolate(x + residual + ramp, scale_factor=2)


class AllViewsUpscaler(nn.Module):
    takes_all_views = True

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 12, 1)

    def forward(self, views):
        mixed = views + views.mean((1, 2), keepdim=True)
        output = nn.functional.pixel_shuffle(self.conv(mixed.flatten(0, 2)), 2)
        return output.unflatten(0, views.shape[:3])


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own_network.py").write_text(MODULE_CODE)
    (tmp_path / "own.toml").write_text(RECIPE)
    viewfill.write(np.tile(VIEWS, (1, 1, 2, 2, 1)), "scenes/a.npy")
    torch.manual_seed(0)
    yield
    sys.modules.pop("own_network", None)


def assert_same_result(operation, source, models, **options):
    expected, *results = (np.asarray(operation(source, model=m, **options)) for m in models)
    for result in results:
        np.testing.assert_allclose(result, expected, atol=1)


def test_commands_use_custom_run_without_importing_its_module(cli, tmp_path):
    command = "train", "own.toml", "--data", "scenes", "--out", "run", "--steps"
    assert cli(*command, 2).code == 0
    assert "resuming from step 2" in cli(*command, 3).err
    module = sys.modules.pop("own_network").Net(6)
    module.load_state_dict(load_file("run/model.safetensors"))
    (tmp_path / "imported").unlink()

    assert json.loads(cli("models", "run").out)["recipe"]["network"]["name"] == "own_network:Net"
    assert cli("export", "run", "own.onnx").code == 0
    assert_same_result(viewfill.densify, CORNERS, [module, "run", "own.onnx"])
    models = [word for name in ("run", "own.onnx", "blend") for word in ("--model", name)]
    rows = json.loads(cli("evaluate", "scenes", *models, "--json").out)["sets"]
    expected = viewfill.evaluate("scenes", module).sets["scenes"].means["Net"].score.psnr
    assert [row["psnr"] for row in rows[:2]] == pytest.approx([expected] * 2, abs=1e-3)
    result = cli("train", "prexnet", "--from", "run", "--data", "scenes", "--out", "other")
    assert "'run' is a custom model" in result.err
    shutil.copytree("run", "incomplete", ignore=shutil.ignore_patterns("*.onnx"))
    for arguments in ("export", "incomplete", "x.onnx"), ("demo", "x", "--model", "incomplete"):
        assert "never imports its network" in cli(*arguments).err
    assert not (tmp_path / "imported").exists()

    code = (
        "import sys, numpy, viewfill\n"
        "for model in 'run', 'own.onnx': viewfill.densify(numpy.ones((2, 2, 9, 9)), model=model)\n"
        "assert not {'torch', 'onnx', 'own_network'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_train_module_learns_in_place_and_keeps_mode_dtype_and_random_state():
    module = Upscaler().double().eval()
    initial_weight, random_state = module.first.weight.clone(), torch.get_rng_state()
    run = viewfill.train(module, data="scenes", output_directory="run", steps=3, device="cpu")
    assert torch.equal(torch.get_rng_state(), random_state)
    assert not torch.equal(module.first.weight, initial_weight)
    assert module.normalize[0].num_batches_tracked == 3  # validation ran in evaluation mode
    assert (module.first.weight.dtype, module.first.weight.grad) == (torch.float64, None)
    assert not any(submodule.training for submodule in module.modules())
    path = viewfill.export(module.train(), "own.onnx")
    assert module.normalize.training
    assert_same_result(viewfill.upscale, VIEWS[0, 0, :21], [module, run, path], scale=2)
    with pytest.raises(InputError, match="another recipe network name"):
        viewfill.train(nn.ConvTranspose2d(3, 3, 2, 2), "scenes", "run", steps=4)


def test_train_all_views_module_gives_run_for_any_grid():
    run = viewfill.train(module := AllViewsUpscaler(), "scenes", "run", steps=1)
    path = viewfill.export(run, "own.onnx")
    assert "[1, rows, columns, 3, H, W]" in onnx.load(path).doc_string
    assert_same_result(viewfill.upscale, VIEWS[:2, :3], [module, run, path], scale=2)


def test_train_unexportable_module_warns_and_saves_weights(caplog, capsys):
    class BranchingNet(nn.Conv2d):
        def forward(self, x):
            return super().forward(x if x.sum() > 0 else -x)

    viewfill.train(module := BranchingNet(4, 49, 1), "scenes", "run", steps=1)
    assert "PyTorch cannot export BranchingNet" in caplog.text
    assert "def forward" not in "".join(capsys.readouterr())
    assert torch.equal(load_file("run/model.safetensors")["weight"], module.weight)


def test_load_recipe_network_argument_replaces_only_network_and_inference():
    recipe, original = load_recipe("prexnet", "own_network:Net"), load_recipe("prexnet")
    assert recipe.network == {"name": "own_network:Net"}
    assert (recipe.data, recipe.train) == (original.data, original.train)
    assert recipe.inference.reach is None


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (nn.Conv2d(4, 49, 3), r"it maps \[1, 4, 64, 96\] to \[1, 49, 62, 94\]"),
        (nn.Conv2d(5, 49, 1), "it raised RuntimeError"),
        (nn.Conv2d(4, 9, 1), "returns 9 channels, but training requires 49"),
        (nn.MaxPool2d(1, return_indices=True), "returned a tuple, not a tensor; wrap it"),
        (nn.Upsample(scale_factor=2), "no parameters"),
        (Upscaler, "must be a torch module instance"),
        ("json:dumps", "not a torch module"),
        ("own_network:Absent", "no attribute 'Absent'"),
    ],
)
def test_train_invalid_network_raises_input_error_and_writes_nothing(tmp_path, network, message):
    with pytest.raises(InputError, match=message):
        viewfill.train(network, "scenes", "run")
    assert not (tmp_path / "run").exists()


def test_train_error_names_parameters_in_python_and_options_in_command(cli):
    with pytest.raises(InputError, match="choose another `output_directory`"):
        viewfill.train("fsrcnn", "scenes", "scenes")
    assert "another --out" in cli("train", "fsrcnn", "--data", "scenes", "--out", "scenes").err


def test_upscale_onnx_with_static_size_and_external_data_matches_module(tmp_path):
    module = nn.Sequential(nn.Conv2d(3, 12, 7, padding=3), nn.PixelShuffle(2)).eval()
    torch.onnx.export(module, (torch.zeros(1, 3, 8, 8),), tmp_path / "own.onnx", external_data=True)
    assert_same_result(viewfill.upscale, VIEWS[0, 0], [module, "own.onnx"], scale=2)
    with pytest.raises(InputError, match=r"cannot take an input of shape \[1, 4, 56, 64\]"):
        viewfill.densify(CORNERS, model="own.onnx")
    (tmp_path / "own.onnx").write_text("junk")
    with pytest.raises(InputError, match="not an ONNX file"):
        viewfill.upscale(VIEWS[0, 0], 2, "own.onnx")


def test_train_lazy_module_raises_input_error_and_leaves_it_uninitialized():
    with pytest.raises(InputError, match="uninitialized parameters"):
        viewfill.train(module := nn.LazyConv2d(49, 1), "scenes", "run", steps=1, device="cpu")
    assert module.has_uninitialized_params()


def test_custom_network_failure_on_training_batch_raises_input_error():
    class SingleSampleNet(nn.Conv2d):
        def forward(self, x):
            output = super().forward(x).view(1, 49, *x.shape[2:])
            return (output, x) if self.training else output

    network = load_recipe(SingleSampleNet(4, 49, 1)).custom_network
    with pytest.raises(InputError, match=r"failed on a batch of shape \[2, 4, 8, 8\]: Runtime"):
        network(torch.zeros(2, 4, 8, 8))
    with pytest.raises(InputError, match="returned a tuple"):
        network(torch.zeros(1, 4, 8, 8))


def test_load_recipe_data_parallel_trains_inner_module():
    recipe = load_recipe(nn.DataParallel(module := AllViewsUpscaler()))
    assert recipe.network["name"].endswith(":AllViewsUpscaler")
    assert recipe.custom_network.state_dict().keys() == module.state_dict().keys()


def test_borrow_module_restores_mixed_dtypes():
    module = nn.Sequential(nn.Conv2d(4, 49, 1).half(), nn.BatchNorm2d(49))
    with borrow_module(module):
        assert module[0].weight.dtype == torch.float32
    assert module[0].weight.dtype == torch.float16
    assert module[1].weight.dtype == module[1].running_var.dtype == torch.float32


def test_custom_network_mismatched_weights_leave_module_unchanged():
    module = nn.Conv2d(4, 49, 1)
    expected = module.bias.clone()
    with pytest.raises(RuntimeError, match="do not match"):
        load_recipe(module).custom_network.load_state_dict(nn.Conv2d(4, 49, 3).state_dict())
    assert torch.equal(module.bias, expected)


def test_train_module_into_existing_run_warns_that_weights_are_replaced(caplog, monkeypatch):
    monkeypatch.setattr("viewfill.training.run.export_custom_graphs", lambda network: {})
    monkeypatch.setattr("viewfill.training.logger.MetricsLogger.write_files", lambda logger: None)
    viewfill.train(first := nn.Conv2d(4, 49, 1), "scenes", "run", steps=1, device="cpu")
    assert not caplog.text
    viewfill.train(second := nn.Conv2d(4, 49, 1), "scenes", "run", steps=1, device="cpu")
    assert "weights of step 1 replace the module's" in caplog.text
    assert torch.equal(second.weight, first.weight)
