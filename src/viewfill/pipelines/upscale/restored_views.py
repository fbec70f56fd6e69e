"""Upscaling a compressed or noisy light field: each view is restored before they are combined."""

from dataclasses import dataclass

import cv2
import numpy as np

from viewfill.core.options import RuntimeOptions
from viewfill.core.progress import ProgressCallback, scale_progress
from viewfill.core.resize import resize
from viewfill.core.scale import Scale
from viewfill.pipelines.upscale.upscaler import Upscaler

# Larger weights gain more where parallax adds detail, but lose to `restore` where it adds none.
_JOINT_WEIGHT = 0.3


@dataclass
class RestoredViewsUpscaler(Upscaler):
    """`joint`, which would amplify artifacts, takes the downsampled results of `restorer`."""

    joint: Upscaler
    restorer: Upscaler
    options: RuntimeOptions

    def upscale_image(
        self, pixels: np.ndarray, scale: Scale, progress: ProgressCallback, streams: int = 1
    ) -> np.ndarray:
        return self.restorer.upscale_image(pixels, scale, progress, streams)

    def upscale_views(
        self, views: np.ndarray, scale: Scale, progress: ProgressCallback
    ) -> np.ndarray:
        result = self.restorer.upscale_views(views, scale, scale_progress(progress, 0, 2))
        cleaned, indices = np.empty_like(views), list(np.ndindex(views.shape[:2]))
        for index in indices:
            cleaned[index] = resize(result[index], views.shape[2:4])
        joint = self.joint.upscale_views(cleaned, scale, scale_progress(progress, 1, 2))
        for index in indices:
            blend = cv2.addWeighted(
                joint[index], _JOINT_WEIGHT, result[index], 1 - _JOINT_WEIGHT, 0
            )
            result[index] = blend.reshape(result.shape[2:])
        return result
