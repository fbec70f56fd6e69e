"""Refocusing and depth maps."""

from typing import Any

import cv2
import numpy as np

import viewfill
from jobs.base import Inputs, Job


def _shift_and_add(inputs: Inputs) -> object:
    from scipy.ndimage import shift

    return sum(
        shift(
            inputs.views[index],
            [0.7 * (3 - index[0]), 0.7 * (3 - index[1]), 0],
            float,
            1,
            "nearest",
        )
        for index in np.ndindex(7, 7)
    )


def _match_stereo(inputs: Inputs) -> object:
    return cv2.StereoSGBM.create(-16, 32, 5).compute(inputs.views[3, 0], inputs.views[3, 6])


def _make_refocus_job(label: str, options: str, **keys: Any) -> tuple[str, Job]:
    def refocus(inputs: Inputs) -> object:
        return viewfill.refocus(inputs.light_field, **keys)

    command = f"refocus views.npy out/a.png {options}"
    return f"Refocus{label}", Job(command, refocus, "SciPy, one plane", _shift_and_add)


JOBS = dict(
    [
        _make_refocus_job("", "--disparity 0.7 --model blend", disparity=0.7, model="blend"),
        _make_refocus_job(", all in focus", "--all-in-focus", all_in_focus=True),
        _make_refocus_job(
            ", aperture 3", "--disparity 0.7 --aperture 3", disparity=0.7, aperture=3
        ),
        _make_refocus_job(" ×2", "--disparity 0.7 --scale 2", disparity=0.7, scale=2),
        (
            "Depth map",
            Job(
                "depth views.npy out/a.pfm",
                lambda inputs: viewfill.estimate_disparity(inputs.light_field),
                "OpenCV SGBM, two views",
                _match_stereo,
            ),
        ),
        (
            "Depth as RGB-D",
            Job(
                "depth views.npy out/a.png --rgbd",
                lambda inputs: viewfill.write_depth(
                    inputs.light_field, inputs.out / "a.png", rgbd=True
                ),
                "OpenCV SGBM, two views",
                _match_stereo,
            ),
        ),
    ]
)
