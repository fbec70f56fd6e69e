"""Scenes and measurements that several test modules share."""

import cv2
import numpy as np
from PIL import Image

import viewfill

INTERIOR = np.s_[..., 16:-16, 16:-16, :]


def make_texture(height, width, seed=0):
    grains = np.random.default_rng(seed).random((3, height, width, 3)) - 0.5
    noise = sum(
        s * cv2.GaussianBlur(g, (0, 0), s) for g, s in zip(grains, (1.5, 3, 8), strict=True)
    )
    return cv2.normalize(noise, None, 10, 245, cv2.NORM_MINMAX).astype(np.float32)


def make_disc_scene(grid=(7, 7), far=-2.0, near=6.0, size=(96, 128)):
    """A disc before a wall, of disparities `near` and `far` from the first view to the last."""
    wall, front = (make_texture(size[0] + 80, size[1] + 80, seed) for seed in (0, 1))
    y, x = np.mgrid[: size[0], : size[1]].astype(np.float32)
    views = np.empty((*grid, *size, 3), np.uint8)
    for index in np.ndindex(grid):
        vertical, horizontal = (
            i / (n - 1) - 0.5 if n > 1 else 0 for i, n in zip(index, grid, strict=True)
        )
        back, disc = (
            cv2.remap(layer, x + 40 - d * horizontal, y + 40 - d * vertical, cv2.INTER_CUBIC)
            for layer, d in ((wall, far), (front, near))
        )
        radius = np.hypot(x - size[1] / 2 - near * horizontal, y - size[0] / 2 - near * vertical)
        cover = np.clip(size[0] / 4 - radius, 0, 1)[..., None]
        views[index] = np.rint(back + (disc - back) * cover).clip(0, 255)
    return views


def get_corners(views):
    return views[:: max(1, len(views) - 1), :: max(1, views.shape[1] - 1)]


def score_psnr(result, ground_truth):
    return viewfill.score(result, ground_truth).psnr


NEAR_REGION, FAR_REGION = np.s_[12:52, 12:36], np.s_[12:52, 60:84]


def make_two_depth_scene(rows=7, columns=7):
    """64×96 px of texture: the left half has disparity -1 and the right half +1."""
    grains = np.random.default_rng(0).random((3, 64, 96, 3)) - 0.5
    noise = sum(
        s * cv2.GaussianBlur(g, (0, 0), s) for g, s in zip(grains, (1.5, 3, 6), strict=True)
    )
    texture = cv2.normalize(noise, None, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)
    views = np.empty((rows, columns, *texture.shape), np.uint8)
    for r, c in np.ndindex(rows, columns):
        step = np.array([r - rows // 2, c - columns // 2])
        views[r, c] = np.roll(texture, step, (0, 1))
        views[r, c, :, :48] = np.roll(texture, -step, (0, 1))[:, :48]
    return views, texture


def compute_error(a, b):
    return np.abs(np.asarray(a, float) - b).mean()


def make_random_pixels(*shape, seed=0):
    """uint8 noise in 20..199, which leaves room to add an offset."""
    return np.random.default_rng(seed).integers(20, 200, shape, np.uint8)


def save_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def make_occlusion_scene(rows=5, columns=5):
    """A red square of disparity -2 before a blue plane of disparity 1, and the square's mask."""
    texture = make_two_depth_scene(1, 1)[1] // 2
    foreground, background = texture[::-1] + np.uint8([120, 0, 0]), texture + np.uint8([0, 0, 120])
    mask = np.zeros((64, 96), bool)
    mask[17:47, 31:65] = True
    views = np.empty((rows, columns, 64, 96, 3), np.uint8)
    for index in np.ndindex(rows, columns):
        step = np.subtract(index, (rows // 2, columns // 2))
        near = (np.roll(layer, -2 * step, (0, 1)) for layer in (mask[..., None], foreground))
        views[index] = np.where(*near, np.roll(background, step, (0, 1)))
    return views, mask
