"""PSNR and SSIM of floats in 0..1."""

from collections.abc import Sequence

import numpy as np

from viewfill.core.errors import InputError

MAX_PSNR = 100.0
"""The PSNR of identical images, in dB, so that means and JSON stay finite."""

SSIM_WINDOW_SIZE = 11
_SSIM_SIGMA = 1.5
_STRIP_HEIGHT = 256  # rows of the SSIM map computed at a time


def compute_psnr(prediction: np.ndarray, ground_truth: np.ndarray) -> float:
    """PSNR in dB of two float arrays of one shape, with a peak of 1; at most `MAX_PSNR`."""
    mse = np.square(prediction - ground_truth).mean(dtype=np.float64)
    return float(10 * np.log10(1 / mse)) if mse > 10 ** (-MAX_PSNR / 10) else MAX_PSNR


def compute_ssim(
    prediction: np.ndarray,
    ground_truth: np.ndarray,
    data_ranges: Sequence[float],
    sample_covariance: bool = False,
) -> list[float]:
    """Mean SSIM (Wang et al. 2004) of two float [H, W] planes, for each of `data_ranges`.

    Uses an 11×11 Gaussian window of σ 1.5 without padding, and the population covariance or, with
    `sample_covariance`, scikit-image's default: that times 121 / 120.
    """
    import cv2  # imported here because training hosts without OpenCV use `compute_psnr`

    height, width = ground_truth.shape
    if min(height, width) < SSIM_WINDOW_SIZE:
        raise InputError(
            f"SSIM needs at least {SSIM_WINDOW_SIZE}x{SSIM_WINDOW_SIZE} px, not {width}x{height}"
        )
    kernel = cv2.getGaussianKernel(SSIM_WINDOW_SIZE, _SSIM_SIGMA, cv2.CV_32F)
    radius = SSIM_WINDOW_SIZE // 2

    def compute_moments(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the squared local mean and the local variance."""
        offset = plane.mean()  # centering limits float32 cancellation in the variance
        plane = (plane - offset).astype(np.float32, copy=False)
        mean, mean_square = (
            cv2.sepFilter2D(values, -1, kernel, kernel)[radius:-radius, radius:-radius]
            for values in (plane, plane * plane)
        )
        return np.square(mean + offset), mean_square - mean * mean

    # Multiplying the variances by a factor is the same as dividing their constant by it.
    variance_factor = SSIM_WINDOW_SIZE**2 / (SSIM_WINDOW_SIZE**2 - 1) if sample_covariance else 1
    # With s = x + y and d = x - y, 2xy = (s² - d²) / 2 and x² + y² = (s² + d²) / 2. That takes
    # four filters instead of five, and gives exactly 1 for identical planes.
    totals = np.zeros(len(data_ranges))
    for top in range(0, height - 2 * radius, _STRIP_HEIGHT):
        x, y = (p[top : top + _STRIP_HEIGHT + 2 * radius] for p in (prediction, ground_truth))
        (s_mean, s_variance), (d_mean, d_variance) = compute_moments(x + y), compute_moments(x - y)
        for index, data_range in enumerate(data_ranges):
            luminance = s_mean + 2 * (0.01 * data_range) ** 2
            contrast = s_variance + 2 * (0.03 * data_range) ** 2 / variance_factor
            ssim_map = (luminance - d_mean) * (contrast - d_variance)
            ssim_map /= (luminance + d_mean) * (contrast + d_variance)
            totals[index] += ssim_map.sum(dtype=np.float64)
    return [float(total) / ((height - 2 * radius) * (width - 2 * radius)) for total in totals]
