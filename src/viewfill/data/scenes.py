"""Batches of synthetic layered scenes, with known disparity, misalignment, coma and motion.

`viewfill.core.cell` defines the conventions. Coordinates and offsets are [N, 2 (x, y), V, h, w].
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from viewfill.core.cell import get_bilinear_weights, get_coma_weights
from viewfill.data.batch_random import BatchRandom, upload_array
from viewfill.data.pixel_store import PixelStore
from viewfill.data.random_layers import SUPERSAMPLING, LayerGenerator
from viewfill.nn.sweepnet.sampling import get_corner_steps, remove_disparity_component

_MIN_DISPARITY_SPREAD = 2  # px between the central disparity of a scene and its nearest layer
_IMAGE_RADIUS = 150  # px at which slants and lens errors have their nominal magnitude


def _apply_gaussian_blur(images: Tensor, sigma: Tensor, tap_count: int, stride: int = 1) -> Tensor:
    """Convolve [N, C, H, W] with a Gaussian of `sigma` [N, 1, 1, 1] px, without padding."""
    offsets = torch.arange(tap_count, device=images.device) - (tap_count - 1) / 2
    kernel = (-0.5 * (offsets / sigma) ** 2).clamp_min(-30).softmax(-1)  # avoids subnormal floats
    kernel = kernel.expand(-1, images.shape[1], -1, -1).reshape(-1, 1, 1, tap_count)
    x = F.conv2d(images.flatten(0, 1)[None], kernel.mT, stride=(stride, 1), groups=len(kernel))
    x = F.conv2d(x, kernel, stride=(1, stride), groups=len(kernel))
    return x[0].unflatten(0, images.shape[:2])


def _make_misalignment(
    random: BatchRandom, coordinates: Tensor, positions: Tensor, baseline: Tensor
) -> Tensor:
    """The offsets of views between cameras that each have an affine error."""
    basis = torch.cat([torch.ones_like(coordinates[:1]), coordinates / _IMAGE_RADIUS])
    errors = random.draw_normal(4, 2, 3) * random.draw_log_uniform(0.05, 1.5)
    errors = errors.where(baseline[:, 1, None, None, None] > 0, errors[:, :2].repeat(1, 2, 1, 1))
    errors = remove_disparity_component(errors[..., None], get_corner_steps(baseline))[..., 0]
    weights = torch.stack(get_bilinear_weights(*positions.unbind(-1)), -1)
    return torch.einsum("nvc,ncak,khw->navhw", weights, errors, basis)


def _make_coma(random: BatchRandom, coordinates: Tensor, positions: Tensor) -> Tensor:
    """The offsets that the main lens of a plenoptic camera causes."""
    coma = 0.12 * random.draw_normal(2, 1, 1)
    coma = coma + 0.08 * random.draw_normal() * coordinates / _IMAGE_RADIUS
    coma = (coma * random.draw_uniform(0, 1.3))[:, :, None]
    x, y = positions[..., None, None].unbind(2)
    twist = ((2 * x - 1) * (2 * y - 1))[:, None]
    return torch.stack(get_coma_weights(x, y), 1) * coma + twist * coma.flip(1)


def _make_motion(random: BatchRandom, size: int) -> Tensor:
    """A layer's rigid and non-rigid displacement [N, 2, size, size] between exposures, in px."""
    rigid = random.draw_normal(2, 1, 1) * random.draw_log_uniform(0.2, 2) * random.draw_mask(0.3)
    noise = random.draw_normal(2, size // 5, size // 5) * random.draw_log_uniform(0.15, 1)
    return rigid + F.interpolate(noise * random.draw_mask(0.25), size, mode="bicubic")


def _sample_planes(planes: Tensor, points: Tensor) -> Tensor:
    """Sample [N, C, S, S] at `points` in -1..1, which gives [N, C, V, h, w]."""
    grid = points.flatten(2, 3).permute(0, 2, 3, 1)
    samples = F.grid_sample(planes, grid, padding_mode="border", align_corners=False)
    return samples.unflatten(2, points.shape[2:4])


def render_scenes(
    random: BatchRandom,
    textures: PixelStore,
    size: int,
    max_disparity: float,
    positions: Tensor,
    baseline: Tensor,
    misaligned_fraction: float = 0.4,
) -> tuple[Tensor, Tensor]:
    """Render N scenes of two to six layers, with `baseline` [N, 2].

    Returns luma views [N, V, size, size] in 0..1 at `positions` [N, V, 2], and the center view's
    maximum and minimum disparity within each pixel [N, 2, size, size].
    """
    border = 4 * math.ceil((max_disparity / 2 + 6) / 4)
    generator = LayerGenerator(random, textures, size + 2 * border)
    spread = random.draw_log_uniform(*sorted((_MIN_DISPARITY_SPREAD, 0.85 * max_disparity + 1e-6)))
    center = random.draw_uniform(-1, 1) * (max_disparity - spread).abs().minimum(0.6 * spread + 5)
    vertical_baseline = baseline[:, 1, None, None, None]
    is_plenoptic = random.draw_mask(0.55) & (spread < 9) & (vertical_baseline == 1)
    is_misaligned = random.draw_mask(misaligned_fraction) & ~is_plenoptic
    has_motion = is_misaligned & (vertical_baseline == 0)
    spread = spread.where(random.draw_mask(0.5), -spread)  # the sign of the nearer disparity
    gamma = 1 + 1.2 * random.draw_mask(0.6)
    aperture = random.draw_uniform(0.03, 0.1) * is_plenoptic
    aperture = aperture + random.draw_uniform(0, 0.06) * random.draw_mask(0.2)

    # Sampling coordinates are smooth, so they are computed at half resolution and upsampled.
    sample_count, grid_scale = (size + 4) * SUPERSAMPLING, 2 / generator.extent
    radius = (sample_count - 1) / SUPERSAMPLING / 2
    axis = torch.linspace(-radius, radius, size // 2 + 3, device=random.device)
    coordinates = torch.stack(torch.meshgrid(axis, axis, indexing="xy"))
    distortion = random.draw_normal(2, 2) * (0.01 + 0.03 * torch.eye(2, device=random.device))
    steps = ((positions - 0.5) * baseline[:, None]).mT
    steps = (steps + (distortion * is_plenoptic[:, 0]) @ steps)[..., None, None]
    offsets = _make_misalignment(random, coordinates, positions, baseline) * is_misaligned[:, None]
    offsets = offsets + _make_coma(random, coordinates, positions) * is_plenoptic[:, None]
    origins, grid_steps = (coordinates[:, None] - offsets) * grid_scale, steps * grid_scale

    views = visible_disparity = torch.zeros((), device=random.device)
    depths = np.sort(2 * random.draw_array(int(random.rng.integers(2, 7)), 1, 1) - 1, 1)
    for index, depth in enumerate(upload_array(depths, random.device).split(1, 1)):
        slope = random.draw_normal() * random.draw_uniform(0, 0.35 if index else 0.6)
        bumps = generator.make_noise(30, 120) * random.draw_uniform(0, 0.4) ** 2
        disparity = spread * (depth + generator.make_ramp() * (slope / _IMAGE_RADIUS) + bumps)
        disparity = (center + disparity).clamp(-max_disparity, max_disparity)
        alpha = generator.make_alpha() if index else torch.ones_like(disparity)
        layer = torch.cat([generator.make_texture() ** gamma * alpha, alpha], 1)
        defocus = (aperture * (center + spread * depth).abs() * SUPERSAMPLING).clamp(0.01, 2.5)
        layer = _apply_gaussian_blur(F.pad(layer, [5] * 4, mode="replicate"), defocus, 11)
        motion = (_make_motion(random, len(axis)) * has_motion)[:, :, None]
        points = moved_origins = origins - motion * grid_steps[:, :1]
        for _ in range(3):  # fixed-point iteration of point + disparity(point) * step = pixel
            points = moved_origins - _sample_planes(disparity, points) * grid_steps
        points = F.interpolate(points.flatten(1, 2), sample_count, None, "bilinear", True)
        color, coverage = _sample_planes(layer, points.unflatten(1, (2, -1))).unbind(1)
        gain = 1 + 0.015 * (steps * random.draw_normal(2, 1, 1, 1)).sum(1)  # non-Lambertian
        views = color.mul_(gain).add_(views).addcmul_(views, coverage, value=-1)
        visible_disparity = torch.where(alpha > 0.35, disparity, visible_disparity)

    psf_sigma = random.draw_log_uniform(0.9, 1.9)
    psf_sigma = psf_sigma.where(is_plenoptic, random.draw_log_uniform(0.55, 1.5))
    views = _apply_gaussian_blur(views, psf_sigma, 10, SUPERSAMPLING).clamp(0, 1) ** (1 / gamma)
    crop = slice(border * SUPERSAMPLING, -border * SUPERSAMPLING)
    disparity = visible_disparity[..., crop, crop]
    bounds = [sign * F.max_pool2d(sign * disparity, SUPERSAMPLING) for sign in (1, -1)]
    return views, torch.cat(bounds, 1)


def render_light_fields(
    random: BatchRandom, textures: PixelStore, size: int, max_disparity: float, grid_size: int
) -> Tensor:
    """Render [N, grid_size, grid_size, size, size]. `max_disparity` is in px per view step."""
    axis = torch.linspace(0, 1, grid_size, device=random.device)
    positions = torch.cartesian_prod(axis, axis).flip(1).expand(random.count, -1, -1)
    baseline, max_disparity = torch.ones_like(positions[:, 0]), max_disparity * (grid_size - 1)
    views, _ = render_scenes(random, textures, size, max_disparity, positions, baseline, 0.1)
    return views.unflatten(1, (grid_size, grid_size))
