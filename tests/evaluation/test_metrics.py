import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from viewfill import InputError
from viewfill.evaluation.metrics import compute_psnr, compute_ssim


def make_noisy_pair(shape, mean, contrast, noise):
    rng = np.random.default_rng(0)
    ground_truth = mean + contrast * np.sin(rng.normal(size=shape).cumsum(axis=1) / 4)
    return (ground_truth + rng.normal(0, noise, shape)).astype(np.float32), ground_truth.astype(
        np.float32
    )


@pytest.mark.parametrize("data_range", [1, 2])
@pytest.mark.parametrize(
    "case",
    [
        ((11, 11), 0.5, 0.4, 0.05),
        ((530, 23), 0.5, 0.4, 0.02),  # several strips
        ((40, 57), 0.99, 0, 0.002),  # bright and flat, the worst case for float32
        ((40, 57), 0.01, 0.01, 0.3),
    ],
)
def test_ssim_noisy_plane_matches_scikit_image(case, data_range):
    prediction, ground_truth = make_noisy_pair(*case)
    expected = structural_similarity(
        prediction.astype(float),
        ground_truth.astype(float),
        gaussian_weights=True,
        use_sample_covariance=False,
        data_range=data_range,
    )
    assert compute_ssim(prediction, ground_truth, [data_range]) == pytest.approx(
        [expected], abs=1e-5
    )


def test_psnr_noisy_plane_matches_scikit_image():
    prediction, ground_truth = make_noisy_pair((20, 30), 0.5, 0.4, 0.01)
    assert compute_psnr(prediction, ground_truth) == pytest.approx(
        peak_signal_noise_ratio(ground_truth, prediction, data_range=1)
    )


def test_metrics_identical_planes_return_maximum():
    plane, _ = make_noisy_pair((20, 30), 0.5, 0.4, 0.01)
    assert (compute_psnr(plane, plane), compute_ssim(plane, plane, [1])) == (100, [1])


def test_ssim_plane_smaller_than_window_raises():
    with pytest.raises(InputError, match="11x11"):
        compute_ssim(np.zeros((10, 30)), np.zeros((10, 30)), [1])
