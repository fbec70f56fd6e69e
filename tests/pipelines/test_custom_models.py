"""A user's function or torch module as the `model` of `densify`, `upscale` and `refocus`."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import viewfill
from support import get_corners, make_disc_scene, make_random_pixels
from viewfill import InputError, LightField, densify, upscale
from viewfill.core.grid import compute_blend_weights
from viewfill.core.pixels import compute_luma, from_float, to_float
from viewfill.models.registry import find_model
from viewfill.models.serialization import load_network

VIEWS = make_disc_scene(far=-0.5, near=1.0, size=(40, 48)) // 2 + 64  # no result is clipped
CORNERS = LightField(get_corners(VIEWS))
PIXEL_FORMATS = [(1, np.uint8), (2, np.uint16), (3, np.float32), (4, np.uint8), (3, np.float16)]


def make_blend_module(grid=(7, 7)):
    module = nn.Conv2d(4, grid[0] * grid[1], 1, bias=False)
    module.weight.data = torch.from_numpy(compute_blend_weights((2, 2), grid))[..., None, None]
    return module


def convert_pixels(pixels, channels, dtype):
    channel_indices = {1: [1], 2: [1, 0], 3: [0, 1, 2], 4: [0, 1, 2, 0]}[channels]
    return from_float(to_float(pixels[..., channel_indices]), dtype)


def repeat_pixels(pixels):
    return np.asarray(pixels).repeat(2, -3).repeat(2, -2)


@pytest.mark.parametrize(("channels", "dtype"), PIXEL_FORMATS)
def test_densify_module_sets_luma_and_flow_sets_chroma_and_alpha(channels, dtype):
    corners = LightField(convert_pixels(CORNERS.views, channels, dtype))
    result = densify(corners, model=make_blend_module()).views
    blend, flow = (densify(corners, model=name).views for name in ("blend", "flow"))
    assert (result.dtype, result.shape) == (dtype, blend.shape)
    np.testing.assert_array_equal(get_corners(result), corners.views)
    np.testing.assert_allclose(compute_luma(result), compute_luma(blend), atol=1 / 255)
    if channels > 2:
        chroma, expected = (np.diff(to_float(x[..., :3])) for x in (result, flow))
        np.testing.assert_allclose(chroma, expected, atol=1.01 / 255)
    if channels in (2, 4):
        np.testing.assert_array_equal(result[..., -1], flow[..., -1])


def test_densify_function_gets_required_grid_and_cannot_modify_input():
    def blend_views(corners, grid):
        result = densify(corners, grid, "blend").views / 255
        corners.views[...] = 0
        return result

    result = densify(CORNERS, (3, 5), blend_views)
    np.testing.assert_array_equal(result.views, densify(CORNERS, (3, 5), "blend").views)
    assert CORNERS.views.any()


def test_densify_module_with_other_grid_gives_own_or_requested_grid(caplog):
    module = make_blend_module((5, 5))
    own = densify(CORNERS, model=module)
    assert own.grid == (5, 5)
    np.testing.assert_array_equal(densify(CORNERS, (3, 3), module).views, own.views[::2, ::2])
    assert not caplog.text
    np.testing.assert_array_equal(densify(CORNERS, (9, 9), module).views[::2, ::2], own.views)
    assert "makes 5x5 views" in caplog.text


def test_densify_corner_module_on_larger_grid_fills_each_cell():
    views = LightField(VIEWS[::3, ::6, ..., :1])
    result = densify(views, model=make_blend_module((3, 3)))
    np.testing.assert_allclose(result.views, densify(views, (5, 3), "blend").views, atol=1)


@pytest.mark.parametrize("index", [np.s_[:, :], np.s_[:1, :], np.s_[:, :1]])
def test_densify_sweepnet_module_approximates_named_model(index):
    views = LightField(CORNERS.views[index])
    grid = tuple(2 * count - 1 for count in views.grid)
    result = densify(views, grid, load_network(find_model("sweepnet")))
    difference = to_float(result.views) - to_float(densify(views, grid, "sweepnet").views)
    assert np.abs(difference).mean() < 1 / 255


def test_densify_module_runs_in_evaluation_mode_and_keeps_flags_and_dtype():
    module = nn.Sequential(make_blend_module().eval(), nn.Dropout()).double()
    expected = densify(CORNERS, model=make_blend_module()).views
    np.testing.assert_allclose(densify(CORNERS, model=module).views, expected, atol=1)
    assert [m.training for m in module.modules()] == [True, False, True]
    assert module[0].weight.dtype == torch.float64


def test_densify_module_with_passes_averages_mirrored_inputs():
    first_corner = nn.Conv2d(4, 9, 1, bias=False)
    first_corner.weight.data = torch.eye(4)[[0] * 9, :, None, None]
    corners = LightField(to_float(CORNERS.views[..., :1]))
    result = densify(corners, model=first_corner, passes=4).views
    np.testing.assert_allclose(result[1, 1], corners.views.mean((0, 1)), atol=1e-5)


def test_refocus_module_focuses_like_equivalent_baseline():
    corners = LightField(CORNERS.views[..., :1])
    result, expected = (
        viewfill.refocus(corners, disparity=0, model=m) for m in (make_blend_module(), "blend")
    )
    np.testing.assert_allclose(result, expected, atol=1)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.Conv2d(4, 48, 1), r"'Conv2d' returned \[1, 48, 40, 48\], not \[1, 49, 40, 48\]"),
        (nn.Conv2d(4, 49, 3), r"returned \[1, 49, 38, 46\]"),
        (nn.Conv2d(3, 49, 1), r"failed on an input of shape \[1, 4, 40, 48\]: RuntimeError"),
        (nn.Threshold(9, np.nan), "NaN"),
        (nn.Threshold(9, 255), r"returned 255; floats must be in 0\.\.1"),
        (nn.MaxPool2d(1, return_indices=True), "returned a tuple"),
        (nn.Conv2d, "pass an instance"),
        (lambda corners: corners, "returned 2x2 views of 48x40 px, not 7x7"),
        (lambda corners: VIEWS * np.nan, "NaN"),
        (lambda corners: VIEWS * 1.0, r"floats must be in 0\.\.1"),
        (nn.Conv2d(4, 49, 1).forward, r"failed on a LightField of shape \[2, 2, 40, 48, 3\]: Type"),
        (lambda corners: None, "must hold pixels"),
        (7, "model must be a name"),
        ("absent_package.module:Net", "No module named 'absent_package'"),
        ("json:Absent", "has no attribute 'Absent'"),
        ("torch.nn:Conv2d", "missing 3 required"),
        ("math:pi", "is a float"),
        ("absent.onnx", "absent.onnx does not exist"),
    ],
)
def test_densify_invalid_model_raises_input_error(model, message):
    with pytest.raises(InputError, match=message):
        densify(CORNERS, model=model)


@pytest.mark.parametrize("model", [nn.Upsample(scale_factor=2), repeat_pixels])
@pytest.mark.parametrize(("channels", "dtype"), PIXEL_FORMATS)
def test_upscale_custom_model_keeps_pixel_format(model, channels, dtype):
    for source in VIEWS[0, 0], CORNERS.views:
        source = convert_pixels(source, channels, dtype)
        expected = repeat_pixels(source)
        if channels in (2, 4) and isinstance(model, nn.Module):
            expected[..., -1] = upscale(source, 2, "bicubic")[..., -1]
        np.testing.assert_array_equal(upscale(source, 2, model), expected, strict=True)


def test_upscale_luma_module_sets_luma():
    module = nn.Sequential(nn.Conv2d(1, 4, 1, bias=False), nn.PixelShuffle(2))
    nn.init.ones_(module[0].weight)
    result, expected = upscale(VIEWS[0, 0], 2, module), repeat_pixels(VIEWS[0, 0])
    np.testing.assert_allclose(compute_luma(result), compute_luma(expected), atol=1 / 255)


@pytest.mark.parametrize("wrap", [lambda module: module, nn.DataParallel])
def test_upscale_all_views_module_gets_whole_grid(wrap):
    class ReverseColumns(nn.Module):
        takes_all_views = True

        def forward(self, views, scale):
            return views.flip(2).repeat_interleave(scale, -1).repeat_interleave(scale, -2)

    views = make_random_pixels(2, 3, 8, 9, 3)
    np.testing.assert_array_equal(
        upscale(views, 2, wrap(ReverseColumns())), repeat_pixels(views[:, ::-1])
    )


@pytest.mark.parametrize("name", ["fast", "multiview", "restore"])
def test_upscale_library_network_as_module_matches_named_model(name):
    result = upscale(VIEWS[0, 0], 3, load_network(find_model(name)))
    assert np.abs(result / 255 - upscale(VIEWS[0, 0], 3, name) / 255).mean() < 1 / 255


@pytest.mark.parametrize(("scale", "size"), [(4, (160, 192)), (1.5, (60, 72)), ((3, 1), (120, 48))])
def test_upscale_module_with_other_scale_gives_requested_size(caplog, scale, size):
    assert upscale(VIEWS[0, 0], scale, nn.Upsample(scale_factor=2)).shape == (*size, 3)
    assert "upscales by 2" in caplog.text


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.Identity(), "returned 48x40 px, not 96x80 px"),
        (nn.ConvTranspose2d(3, 3, 3, 2), "returned 97x81 px"),
        (nn.Conv2d(3, 5, 1), r"returned \[1, 5, 40, 48\], not \[1, 3, 80, 96\]"),
        (nn.Conv2d(4, 49, 1), r"failed on an input of shape \[1, 3, 40, 48\]"),
    ],
)
def test_upscale_invalid_module_raises_input_error(model, message):
    with pytest.raises(InputError, match=message):
        upscale(VIEWS[0, 0], 2, model)


def test_upscale_command_imports_model_from_current_directory(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "import torch\n\ndef build():\n    return torch.nn.Upsample(scale_factor=2)\n"
    (tmp_path / "nearest_upscaler.py").write_text(code)
    viewfill.write(VIEWS[0, 0], "images/a.png")
    search_path = list(sys.path)
    result = cli("upscale", "images", "out", "--scale", 2, "--model", "nearest_upscaler:build")
    assert result.code == 0, result.err
    np.testing.assert_array_equal(viewfill.read_picture("out/a.png"), repeat_pixels(VIEWS[0, 0]))
    assert sys.path == search_path


def test_upscale_module_from_two_threads_stays_in_evaluation_mode():
    has_started, has_finished = [threading.Event(), threading.Event()], threading.Event()
    training_flags = []

    class Upscaler(nn.Module):
        def forward(self, x):
            is_second = has_started[0].is_set()
            has_started[is_second].set()
            # Without a lock, the first call ends during the second one.
            (has_finished if is_second else has_started[1]).wait(timeout=0.5)
            training_flags.append(self.training)
            return nn.functional.interpolate(x, scale_factor=2)

    module = Upscaler()
    with ThreadPoolExecutor(2) as executor:
        for _ in range(2):
            future = executor.submit(upscale, VIEWS[0, 0], 2, module)
            future.add_done_callback(lambda _: has_finished.set())
    assert training_flags == [False, False]
    assert module.training


def test_densify_exported_program_matches_its_module():
    module = make_blend_module()
    program = torch.export.export(module, (torch.zeros(1, 4, *VIEWS.shape[2:4]),))
    expected = densify(CORNERS, model=module)
    np.testing.assert_array_equal(densify(CORNERS, model=program.module()), expected)


def test_densify_row_of_four_with_corner_network_requires_explicit_grid():
    row, module = viewfill.LightField(np.zeros((1, 4, 16, 16), np.uint8)), nn.Conv2d(4, 49, 1)
    with pytest.raises(viewfill.InputError, match=r"returned \[1, 49, 16, 16\].*`grid` 1x49"):
        viewfill.densify(row, model=module)
    with pytest.raises(viewfill.InputError, match="`grid` 49x1"):
        viewfill.densify(row.views.swapaxes(0, 1), model=module)
    assert viewfill.densify(row, (1, 49), module).grid == (1, 49)


def test_module_that_requires_size_multiple_gets_padded_input():
    strided = nn.Sequential(nn.PixelUnshuffle(16), nn.PixelShuffle(16))
    result = densify(CORNERS, model=nn.Sequential(strided, make_blend_module()))
    np.testing.assert_allclose(result, densify(CORNERS, model=make_blend_module()), atol=1)

    module, sizes = nn.Sequential(strided, nn.Upsample(scale_factor=2)), []
    module.register_forward_pre_hook(lambda _, inputs: sizes.append(inputs[0].shape[2:]))
    for _ in range(2):
        np.testing.assert_array_equal(upscale(VIEWS[0, 0], 2, module), repeat_pixels(VIEWS[0, 0]))
    assert sizes == [(40, 48), (64, 64), (64, 64)]


def test_find_model_names_wrapped_models_and_calls_partial_factory(monkeypatch):
    assert find_model(partial(repeat_pixels)).name == "repeat_pixels"
    assert find_model(nn.DataParallel(make_blend_module())).name == "Conv2d"
    monkeypatch.setattr(nn, "Factory", partial(nn.Conv2d, 4, 9, 1), raising=False)
    assert find_model("torch.nn:Factory").source.out_channels == 9


def test_densify_module_with_only_buffers_runs_in_their_dtype():
    module = nn.BatchNorm2d(4, affine=False).double()
    module.register_forward_hook(lambda _, inputs, output: output[:, [0] * 9])
    assert densify(CORNERS, model=module).grid == (3, 3)


def test_find_model_weights_file_suggests_factory(tmp_path):
    (path := tmp_path / "weights.pth").touch()
    with pytest.raises(InputError, match=r"weights\.pth is not a run .* package\.module:function"):
        find_model(path)
