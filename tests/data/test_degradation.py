import io

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from support import make_texture
from viewfill.data.batch_random import BatchRandom
from viewfill.data.degradation import blur_images, compress_images, degrade_randomly, resize_images

IMAGE = make_texture(44, 44).astype(np.uint8)
BATCH = torch.from_numpy(IMAGE).permute(2, 0, 1)[None] / 255


@pytest.mark.parametrize("subsample_chroma", [False, True])
def test_compress_images_each_quality_matches_libjpeg(subsample_chroma):
    qualities = torch.tensor([20.0, 60, 90]).view(3, 1, 1, 1)
    results = compress_images(BATCH.expand(3, -1, -1, -1), qualities, subsample_chroma)
    for result, quality in zip(results.permute(0, 2, 3, 1).numpy(), qualities, strict=True):
        options = {"quality": int(quality), "subsampling": 2 * subsample_chroma}
        Image.fromarray(IMAGE).save(file := io.BytesIO(), "JPEG", **options)
        expected = np.array(Image.open(file), float)
        assert np.abs(255 * result - expected).mean() < 0.3 * np.abs(IMAGE - expected).mean()


def test_blur_images_interior_matches_opencv():
    expected = cv2.GaussianBlur(IMAGE / 255, (0, 0), 1.5)[8:-8, 8:-8]
    actual = blur_images(BATCH, 1.5)[0, :, 8:-8, 8:-8].permute(1, 2, 0)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_degrade_randomly_batch_ranges_from_clean_to_degraded():
    degraded = degrade_randomly(BatchRandom(0, 64), BATCH.expand(64, -1, -1, -1), 2)
    errors = 255 * (degraded - resize_images(BATCH, 22)).abs().mean((1, 2, 3))
    assert errors.min() < 0.3
    assert 2 < errors.median() < errors.max() < 30
    torch.testing.assert_close(255 * degraded, (255 * degraded).round())


def test_degrade_randomly_jpeg_grid_usually_starts_inside_border():
    ramp = torch.linspace(0.4, 0.5, 72).expand(8, 3, 72, 72)
    batches = [degrade_randomly(BatchRandom(seed, 8), ramp, 2, border=2) for seed in range(16)]
    steps = torch.cat(batches).mean((1, 2)).diff()[:, :32]
    assert steps.square().mean(0).view(-1, 8).mean(0).argmax() == 1  # between columns 1 and 2
