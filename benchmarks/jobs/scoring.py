"""Scoring a result against its ground truth."""

import numpy as np

import viewfill
from jobs.base import Inputs, Job


def _score_with_skimage(inputs: Inputs) -> object:
    from skimage import color, metrics

    standard = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 255}
    results = []
    for index in np.ndindex(7, 7):
        if index[0] % 6 or index[1] % 6:
            pair = [views[index][22:-22, 22:-22] for views in (inputs.views, inputs.blend)]
            lumas = [color.rgb2ycbcr(view)[..., 0] for view in pair]
            results.append(metrics.structural_similarity(*lumas, **standard))
            results.append(metrics.peak_signal_noise_ratio(*lumas, data_range=255))
    return results


JOBS = {
    "Score": Job(
        "score blend.npy views.npy",
        lambda inputs: viewfill.score(inputs.blend, inputs.views),
        "scikit-image",
        _score_with_skimage,
    )
}
