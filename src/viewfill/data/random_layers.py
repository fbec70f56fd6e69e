"""Random outlines and textures for the layers of a batch of synthetic scenes."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from viewfill.data.batch_random import BatchRandom, upload_array
from viewfill.data.pixel_store import PixelStore, normalize_pixels

SUPERSAMPLING = 2
_TEXTURE_SIZE = 256


def _compute_signed_distance(level_set: Tensor) -> Tensor:
    """Return the approximate distance in px to the zero level of supersampled maps."""
    gradients = torch.gradient(level_set, spacing=1 / SUPERSAMPLING, dim=(2, 3))
    return level_set / (torch.hypot(*gradients) + 1e-4)


class LayerGenerator:
    """Generates maps [N, 1, S, S] that span `extent` px, with `SUPERSAMPLING` samples per px.

    An outline is a signed distance in px, positive inside. The N maps share their type and their
    noise periods.
    """

    def __init__(self, random: BatchRandom, textures: PixelStore, extent: int) -> None:
        self.random, self.rng, self.textures, self.extent = random, random.rng, textures, extent
        indices = torch.arange(extent * SUPERSAMPLING, device=random.device)
        self.x = (indices + 0.5) / SUPERSAMPLING - extent / 2

    def make_noise(self, min_period: float, max_period: float) -> Tensor:
        """Smooth noise of about unit variance, with features of a random period in px."""
        cell_count = max(2, round(self.extent / self.rng.uniform(min_period, max_period)))
        coarse = self.random.draw_normal(1, cell_count, cell_count)
        return F.interpolate(coarse, len(self.x), mode="bicubic")

    def _draw_angle(self) -> Tensor:
        """Edges of buildings are mostly horizontal or vertical, so 35% of the angles are."""
        turns, is_aligned, error = self.random.draw_array(3, 1, 1, 1).swapaxes(0, 1)
        turns = np.where(is_aligned < 0.35, np.floor(4 * turns) / 4 + (error - 0.5) / 45, turns)
        return upload_array(math.tau * turns, self.random.device)

    def make_ramp(self, angle: Tensor | None = None) -> Tensor:
        """The coordinate in px along `angle`, by default a random one."""
        angle = self._draw_angle() if angle is None else angle
        return self.x * angle.cos() + self.x[:, None] * angle.sin()

    def _make_blobs(self) -> Tensor:
        roughness = self.random.draw_uniform(0, 0.6) ** 2 * self.make_noise(4, 14)
        level_set = self.make_noise(25, 110) + roughness - self.random.draw_uniform(0.2, 1.3)
        return _compute_signed_distance(level_set)

    def _make_foliage(self) -> Tensor:
        level_set = self.make_noise(4, 18) + self.make_noise(90, 90)
        return _compute_signed_distance(level_set - self.random.draw_uniform(0.8, 2.2))

    def _make_wires(self) -> Tensor:
        level_set = self.make_noise(35, 130) - self.random.draw_uniform()
        radius = self.random.draw_log_uniform(0.25, 4) * (0.3 * self.make_noise(60, 60)).exp()
        return radius - _compute_signed_distance(level_set).abs()

    def _make_bars(self) -> Tensor:
        random, bars = self.random, []
        width = random.draw_log_uniform(0.25, 6)
        for _ in range(self.rng.integers(1, 7)):
            distance = self.make_ramp() - random.draw_uniform(-0.4, 0.4) * self.extent
            period = random.draw_uniform(8, 45)
            if self.rng.random() < 0.04:  # periodic bars
                distance = distance % period - period / 2
            radius = torch.minimum(width * random.draw_log_uniform(0.6, 1.6), period / 4)
            bars.append(radius - distance.abs())
        ends = 40 * (self.make_noise(150, 150) + random.draw_uniform(0, 2))
        return torch.minimum(torch.stack(bars).amax(0), ends)

    def _make_polygons(self) -> Tensor:
        random, polygons = self.random, []
        for _ in range(self.rng.integers(1, 4)):
            x, y = (random.draw_uniform(-0.43, 0.43) * self.extent for _ in range(2))
            angle = self._draw_angle()
            angles = angle, angle + math.pi / 2 + 0.2 * random.draw_normal(), self._draw_angle()
            slabs = [
                random.draw_log_uniform(6 * stretch, 80 * stretch)
                - (self.make_ramp(angle) - (x * angle.cos() + y * angle.sin())).abs()
                for angle, stretch in zip(angles, (1, 1, 1.5), strict=True)
            ]
            polygons.append(torch.stack(slabs).amin(0))
        return torch.stack(polygons).amax(0)

    def make_alpha(self) -> Tensor:
        """The opacity of a foreground layer in 0..1; a few layers are translucent."""
        solids = self._make_blobs, self._make_polygons
        outlines = *solids, self._make_bars, self._make_wires, self._make_foliage
        outline = outlines[self.rng.choice(5, p=np.array([3, 3, 2, 1.5, 1]) / 10.5)]()
        opacity = torch.where(self.random.draw_mask(0.06), self.random.draw_uniform(0.05, 0.6), 1)
        return (outline * SUPERSAMPLING + 0.5).clamp(0, 1) * opacity

    def _make_stripes(self) -> Tensor:
        chirp = 1 + self.make_ramp() * (self.random.draw_normal() / 1500)
        phase = self.make_ramp() * chirp * self.random.draw_log_uniform(0.25, 2.5)
        return (3 * phase.sin()).tanh()

    def make_texture(self) -> Tensor:
        """One channel of a rotated and zoomed image, in 0..1; some have periodic patterns."""
        random, sizes = self.random, self.textures.min_sizes
        size = min(_TEXTURE_SIZE, int(self.rng.choice(sizes)))
        candidates = np.flatnonzero(sizes >= size)
        indices = candidates[random.draw_indices(len(candidates), 1)]
        crops = self.textures.crop_randomly(random, indices, size)[..., self.rng.integers(3)]
        angle, zoom = self._draw_angle(), random.draw_log_uniform(1 / size, 5 / size)
        grid = torch.cat([self.make_ramp(angle), self.make_ramp(angle + math.pi / 2)], 1) * zoom
        source, grid = normalize_pixels(crops), grid.permute(0, 2, 3, 1)
        texture = F.grid_sample(source, grid, "bicubic", "reflection", align_corners=False)
        if self.rng.random() < 0.22:
            stripes = self._make_stripes()
            if self.rng.random() < 0.25:
                stripes = torch.maximum(stripes, self._make_stripes())
            if self.rng.random() < 0.47:  # the pattern dominates, as on a ribbed wall
                texture = 0.5 + (texture - 0.5) * random.draw_log_uniform(0.05, 0.7)
                texture = texture + stripes * random.draw_uniform(0.04, 0.35)
            else:
                texture = texture + stripes * random.draw_uniform(0, 0.5) ** 2
        contrast = torch.where(random.draw_mask(0.4), random.draw_log_uniform(0.03, 1), 1)
        return (texture * contrast + random.draw_uniform() * (1 - contrast)).clamp(0, 1)
