import subprocess
import sys

import numpy as np
import pytest

import viewfill
from support import make_random_pixels, save_image
from viewfill import InputError, evaluate
from viewfill.core.pixels import compute_luma


def save_images(directory, names, offset=0):
    for name in names:
        save_image(directory / f"{name}.png", make_random_pixels(56, 56, 3) + offset)


def get_psnr(evaluation, model):
    [result] = evaluation.sets.values()
    return result.means[model].score.psnr


def repeat_nearest_view(corners):
    return corners.views[[0, 0, 0, 0, 1, 1, 1]][:, [0, 0, 0, 0, 1, 1, 1]]


def test_evaluate_network_warms_up_on_timed_input(tmp_path, monkeypatch):
    save_images(tmp_path, ["a"])
    upscale, shapes = viewfill.upscale, []

    def record_shape(source, *arguments, **options):
        shapes.append(source.views.shape)
        return upscale(source, *arguments, **options)

    monkeypatch.setattr("viewfill.evaluation.adapters.upscale", record_shape)
    evaluate(tmp_path, "fast", scale=(1, 2))
    assert shapes == [(1, 1, 56, 28, 3)] * 2


def test_evaluate_conditions_state_actual_device_and_precision(tmp_path):
    save_images(tmp_path, ["a"])
    baseline = evaluate(tmp_path, "bicubic", scale=2).conditions
    assert (baseline["device"], baseline["precision"]) == ("cpu", "float32")
    network = evaluate(tmp_path, "fast", scale=2, exact=True).conditions
    assert network["device"] in ("cpu", "cuda", "mps")
    assert network["precision"] == "float32"


@pytest.mark.parametrize(("scale", "expected"), [(2, 33.68), (3, 30.40), (4, 28.43)])
def test_evaluate_bicubic_on_set5_matches_published_psnr(shared, scale, expected):
    evaluation = evaluate(shared / "images/Set5", "bicubic", scale=scale)
    assert list(evaluation.sets["Set5"].scenes) == ["baby", "bird", "butterfly", "head", "woman"]
    assert round(get_psnr(evaluation, "bicubic"), 2) == expected


def test_evaluate_function_with_luma_output_or_mutated_input_matches_model(scenes):
    def overwrite_input(corners):
        result = viewfill.densify(corners, grid=(3, 3), model="blend")
        corners.views[...] = 0
        return result

    def predict_luma(corners):
        return compute_luma(viewfill.densify(corners, grid=(3, 3), model="blend").views)

    steps = []
    models = [overwrite_input, "blend", "blend", predict_luma]
    evaluation = evaluate(scenes, models, progress=lambda *step: steps.append(step))
    assert (
        get_psnr(evaluation, "overwrite_input")
        == get_psnr(evaluation, "blend")
        == get_psnr(evaluation, "blend (2)")
    )
    assert get_psnr(evaluation, "predict_luma") == pytest.approx(
        get_psnr(evaluation, "blend"), abs=1e-3
    )
    assert steps == [(count, 8) for count in range(9)]


def test_evaluate_torch_module_runs_in_eval_mode_and_is_restored(scenes):
    torch = pytest.importorskip("torch")
    mean = torch.nn.Conv2d(4, 9, 1, bias=False)
    torch.nn.init.constant_(mean.weight, 0.25)
    module = torch.nn.Sequential(mean, torch.nn.Dropout())

    def average_views(corners):
        return np.tile(corners.views.mean(axis=(0, 1)) / 255, (3, 3, 1, 1, 1))

    evaluation = evaluate(scenes, {"module": module, "average_views": average_views})
    assert get_psnr(evaluation, "module") == pytest.approx(
        get_psnr(evaluation, "average_views"), abs=1e-3
    )
    assert module[1].training

    models = [torch.nn.Upsample(scale_factor=2), lambda f: f.views.repeat(2, 2).repeat(2, 3)]
    evaluation = evaluate(scenes, models, scale=2)
    assert get_psnr(evaluation, "Upsample") == pytest.approx(
        get_psnr(evaluation, "<lambda>"), abs=1e-3
    )
    with pytest.raises(InputError, match=r"returned \[1, 4, 56, 58\], not \[1, 9, 56, 58\]"):
        evaluate(scenes, torch.nn.Identity())


def test_evaluate_without_module_does_not_import_torch(scenes):
    code = "import sys, viewfill; viewfill.evaluate(sys.argv[1], 'blend'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, scenes], text=True).split()
    assert "viewfill.evaluation.runner" in loaded
    assert "torch" not in loaded


def test_evaluate_wrong_output_grid_names_model_and_scene(scenes):
    with pytest.raises(
        InputError, match=r"repeat_nearest_view on .*a\.npy: the result has 7x7 views, not 3x3"
    ):
        evaluate(scenes, repeat_nearest_view)
