"""The papers' protocols, against their definitions computed with scikit-image and Pillow."""

import json

import h5py
import numpy as np
import pytest
from PIL import Image
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import viewfill
from support import make_disc_scene, make_random_pixels
from viewfill import InputError, LightField

INTERIOR = np.s_[22:-22, 22:-22]


def add_noise(values, sigma):
    return (values + np.random.default_rng(1).normal(0, sigma, values.shape)).astype(np.float32)


def compute_8bit_ycbcr(views):
    return np.floor(rgb2ycbcr(views) + 0.5).astype(np.uint8)


def compute_angular_reference(predicted_luma, target_levels, protocol):
    """Mean PSNR and SSIM of all but the corners of [rows, columns, H, W] Y."""
    rows, columns = target_levels.shape[:2]
    ssim_region = INTERIOR if protocol == "lfasr" else np.s_[:]
    scores = []
    for row, column in np.ndindex(rows, columns):
        if row in (0, rows - 1) and column in (0, columns - 1):
            continue
        luma, levels = predicted_luma[row, column], target_levels[row, column]
        psnr = -10 * np.log10(np.mean((luma - levels / 255)[INTERIOR] ** 2))
        ssim = structural_similarity(
            levels[ssim_region],
            (luma[ssim_region] * 255).astype(np.uint8),
            gaussian_weights=True,
            use_sample_covariance=False,
        )
        scores.append((psnr, ssim))
    return np.mean(scores, axis=0)


def compute_spatial_reference(predicted_luma, target_luma):
    """Mean PSNR, and SSIM with data ranges 1 and 2 and the sample covariance."""
    scores = []
    for index in np.ndindex(target_luma.shape[:2]):
        pair = target_luma[index], predicted_luma[index].astype(float)
        ssims = [structural_similarity(*pair, gaussian_weights=True, data_range=r) for r in (1, 2)]
        scores.append((peak_signal_noise_ratio(*pair, data_range=1), *ssims))
    return np.mean(scores, axis=0)


@pytest.mark.parametrize("protocol", ["lfasr", "prexnet"])
@pytest.mark.parametrize(
    ("size", "scored_size"),
    [((376, 541), (374, 540)), ((400, 100), (400, 100)), ((440, 640), (440, 640))],
)
def test_score_angular_paper_protocol_matches_definition(protocol, size, scored_size):
    views = make_disc_scene((1, 3), size=size)
    luma = add_noise(rgb2ycbcr(views)[..., 0] / 255, 0.004)
    luma[:, :, :22] += 0.1  # only Prex-Net's SSIM includes these rows
    luma[:, :, 30:32] = 0.98  # above white, and not clipped
    luma[:, :, 352:354] += 0.01  # in the border only after the crop to 374 rows
    crop = np.s_[:, :, : scored_size[0], : scored_size[1]]
    psnr, ssim = compute_angular_reference(
        luma[crop], compute_8bit_ycbcr(views)[..., 0][crop], protocol
    )
    score = viewfill.score(LightField(luma), views, protocol=protocol)
    assert (score.protocol, score.views) == (protocol, 1)
    assert score.psnr == pytest.approx(psnr, abs=1e-4)
    assert score.ssim == pytest.approx(ssim, abs=1e-5)


def test_score_lfasr_16bit_truth_is_first_rounded_to_8_bits():
    views = make_disc_scene((3, 3), size=(60, 64))
    offsets = np.random.default_rng(0).integers(-120, 120, views.shape)
    truths = views, (views.astype(int) * 257 + offsets).astype(np.uint16)
    result = add_noise(views / 255, 0.002)
    scores = [viewfill.score(result, truth, protocol="lfasr").psnr for truth in truths]
    assert scores[0] == scores[1] < viewfill.score(result, views).psnr - 1


def test_score_lfasr_result_from_denser_grid_excludes_its_input_views():
    views = make_disc_scene((5, 5), size=(60, 64))
    result = views + np.uint8(3)
    result[::2, ::2] = views[::2, ::2]
    assert viewfill.score(result, views, protocol="lfasr").views == 16


@pytest.mark.parametrize("protocol", ["lfasr", "prexnet"])
@pytest.mark.parametrize("source", ["scene.npy", "scene.h5"])
def test_evaluate_command_angular_paper_protocol_matches_definition(
    cli, tmp_path, protocol, source
):
    views = make_disc_scene((4, 4), far=-0.5, near=1, size=(60, 64))
    np.save(tmp_path / "scene.npy", views)
    with h5py.File(tmp_path / "scene.h5", "w") as file:
        file["LFI_ycbcr"] = compute_8bit_ycbcr(views)[None]
    levels = compute_8bit_ycbcr(views)[..., 0]
    weights = np.linspace([1, 0], [0, 1], 4)
    blend = np.einsum("ri,cj,ijyx->rcyx", weights, weights, levels[::3, ::3])
    psnr, ssim = compute_angular_reference((blend + 1e-6) / 255, levels, protocol)
    run = cli("evaluate", tmp_path / source, "--model", "blend", "--protocol", protocol, "--json")
    (row,) = json.loads(run.out)["sets"]
    assert (row["protocol"], row["given"], row["views"]) == (protocol, [2, 2], 12)
    assert row["psnr"] == pytest.approx(psnr, abs=1e-3)
    assert row["ssim"] == pytest.approx(ssim, abs=1e-5)


def downsample_with_pillow(plane, scale):
    """MATLAB's bicubic: Pillow has the same kernel, and the padding supplies the mirrored edges."""
    padded = np.pad(plane.astype(np.float32), 2 * scale, "symmetric")
    size = padded.shape[1] // scale, padded.shape[0] // scale
    return np.asarray(Image.fromarray(padded).resize(size, Image.Resampling.BICUBIC))[2:-2, 2:-2]


@pytest.mark.parametrize("scale", [2, 4])
def test_evaluate_basiclfsr_matches_definition(scale):
    views = make_disc_scene((7, 7), size=(35, 42))
    views[:, :, 8:16, 8:16] = 255  # rings above 1 when downsampled
    target = rgb2ycbcr(views[1:6, 1:6, :32, :40])[..., 0] / 255
    low_resolution = np.array([[downsample_with_pillow(v, scale) for v in row] for row in target])
    expected = compute_spatial_reference(low_resolution.repeat(scale, 2).repeat(scale, 3), target)
    evaluation = viewfill.evaluate(
        views,
        {"nearest": lambda source: source.views.repeat(scale, 2).repeat(scale, 3)},
        scale=scale,
        protocol="basiclfsr",
    )
    score = evaluation.sets["light fields"].means["nearest"].score
    assert (score.protocol, score.views) == ("basiclfsr", 25)
    assert (score.psnr, score.ssim, score.ssim_range2) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("options", [[], ["--scale", 2]])
def test_score_command_basiclfsr_matches_definition(cli, tmp_path, options):
    views = make_disc_scene((5, 5), size=(35, 42))
    target = rgb2ycbcr(views[:, :, :32, :40])[..., 0] / 255
    luma = add_noise(target, 0.02)
    np.save(tmp_path / "result.npy", luma[..., None])
    np.save(tmp_path / "truth.npy", views)
    paths = tmp_path / "result.npy", tmp_path / "truth.npy"
    row = json.loads(cli("score", *paths, "--protocol", "basiclfsr", "--json", *options).out)
    actual = row["psnr"], row["ssim"], row["ssim_range2"]
    assert actual == pytest.approx(compute_spatial_reference(luma, target), abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": "lfasr", "scale": 2}, "lfasr protocol has no scale"),
        ({"protocol": "basiclfsr"}, "requires `scale`"),
        ({"protocol": "basiclfsr", "scale": 3}, "only `scale` 2 and 4"),
        ({"protocol": "LFSR"}, "choose angular, image, spatial, lfasr, prexnet, basiclfsr"),
    ],
)
def test_evaluate_protocol_with_unsupported_options_raises(options, message):
    with pytest.raises(InputError, match=message):
        viewfill.evaluate(make_random_pixels(3, 3, 60, 60, 3), lambda source: source, **options)
