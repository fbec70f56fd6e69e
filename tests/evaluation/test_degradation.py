import csv
import json

import numpy as np
import pytest
from PIL import Image

import viewfill
from support import get_corners, make_disc_scene, make_texture
from viewfill import InputError, LightField, evaluate
from viewfill.core.pixels import from_float, to_float
from viewfill.evaluation.degradation import Degradation


@pytest.fixture
def image_path(tmp_path):
    (path := tmp_path / "set/a.png").parent.mkdir()
    Image.fromarray(make_texture(160, 160).astype(np.uint8)).save(path)
    return path


def record_inputs(data, **options):
    inputs = []
    evaluate(data, lambda x: inputs.append(x) or x.repeat(2, 0).repeat(2, 1), scale=2, **options)
    return inputs


def test_evaluate_jpeg_matches_file_saved_after_noise(image_path, tmp_path):
    [noisy] = record_inputs(image_path, noise=5)
    Image.fromarray(noisy).save(tmp_path / "expected.jpg", quality=40, subsampling="4:2:0")
    [actual] = record_inputs(image_path, noise=5, jpeg=40)
    np.testing.assert_array_equal(actual, viewfill.read_picture(tmp_path / "expected.jpg").pixels)


def test_evaluate_noise_depends_only_on_scene_name(image_path, tmp_path):
    image_path.copy(image_path.with_name("b.png"))
    first, second = record_inputs(tmp_path, noise=5)
    np.testing.assert_array_equal(record_inputs(image_path, noise=5)[0], first)
    assert np.mean(first != second) > 0.8


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_degradation_noise_is_independent_per_view_and_channel(dtype):
    clean = from_float(np.full((1, 2, 64, 64, 4), 0.5), dtype)
    noisy = Degradation(noise_sigma=10).apply(LightField(clean), "a").views
    assert noisy.dtype == dtype
    np.testing.assert_array_equal(noisy[..., 3], clean[..., 3])
    noise = 255 * (to_float(noisy) - to_float(clean))[..., :3]
    covariance = np.cov(np.moveaxis(noise, -1, 0).reshape(6, -1))
    np.testing.assert_allclose(covariance, 100 * np.eye(6), atol=8)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_degradation_jpeg_of_16_bit_views_gives_8_bit_and_keeps_alpha(channels):
    clean = np.random.default_rng(0).integers(0, 256, (2, 1, 9, 11, channels), np.uint8)
    source = LightField(clean * np.uint16(257))
    compressed = Degradation(jpeg_quality=30).apply(source, "a").views
    assert compressed.dtype == np.uint8
    assert np.mean(compressed[..., 0] != clean[..., 0]) > 0.8
    assert np.array_equal(compressed[..., -1], clean[..., -1]) == (channels % 2 == 0)


def test_report_degraded_input_is_stated_in_every_file(image_path, tmp_path):
    report = tmp_path / "report"
    evaluation = evaluate(image_path, "bicubic", scale=2, noise=2.5, jpeg=75, report=report)
    description = "noise sigma 2.5, JPEG quality 75"
    assert str(evaluation.sets["a"].protocol) == f"image protocol, scale 2, {description}"
    # Two table captions, the chart and the figure caption.
    assert (report / "report.html").read_text(encoding="utf-8").count(description) == 4
    stored = json.loads((report / "report.json").read_text())
    for table in "sets", "scenes":
        [csv_row] = csv.DictReader((report / f"{table}.csv").read_text().splitlines())
        for row in csv_row, *stored[table]:
            assert (float(row["noise"]), int(row["jpeg"])) == (2.5, 75)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"jpeg": 75}, "require `scale`"),
        ({"noise": 0}, "require `scale`"),
        ({"scale": 2, "jpeg": 0}, "from 1 to 100, not 0"),
        ({"scale": 2, "jpeg": 101}, "from 1 to 100, not 101"),
        ({"scale": 2, "jpeg": 0.75}, "jpeg must be an integer"),
        ({"scale": 2, "noise": -1}, "from 0 to 255, not -1"),
        ({"scale": 2, "noise": np.nan}, "noise must be a finite number"),
    ],
)
def test_evaluate_invalid_degradation_raises(image_path, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(image_path, "bicubic", **options)


@pytest.mark.parametrize(("options", "expected"), [({}, "afbnet"), ({"noise": 15}, "restore")])
def test_evaluate_default_upscaler_is_selected_from_input(image_path, options, expected):
    means = evaluate(image_path, ["default", expected], scale=2, **options).sets["a"].means
    assert means["default"].score.psnr == pytest.approx(means[expected].score.psnr, abs=1e-3)


def test_evaluate_default_without_scale_matches_densify(tmp_path):
    views = make_disc_scene((3, 3), size=(64, 64))
    np.save(tmp_path / "a.npy", views)
    expected = viewfill.score(viewfill.densify(get_corners(views), (3, 3)), views)
    actual = evaluate(tmp_path / "a.npy", "default").sets["a"].means["default"].score
    assert actual.psnr == pytest.approx(expected.psnr, abs=1e-3)
