"""Samples for SweepNet: the corners of a real or synthetic cell, and a few views within it."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from viewfill.core.cell import CORNER_POSITIONS, get_bilinear_weights
from viewfill.core.pixels import LUMA_OFFSET, LUMA_RANGE
from viewfill.data.augmentation import add_sensor_noise, convert_to_luma, mix_random_grayscale
from viewfill.data.batch_random import BatchRandom, upload_array
from viewfill.data.datasets.views import MAX_SHEAR, LightFieldDataset, ViewSettings
from viewfill.data.scenes import render_scenes
from viewfill.data.sources import TrainingData
from viewfill.nn.base import Network

_CORNERS = np.array([CORNER_POSITIONS])
_SCENE_MARGIN = 32  # px by which a synthetic scene exceeds a patch
_EXTRA_VIEW_COUNT = 4  # views of a synthetic scene beyond those of one sample
_SAMPLES_PER_SCENE = 8
_SPANS = np.array([4, *[6] * 7, 8, 8])  # view steps across a real cell, equally probable


@dataclass(frozen=True)
class CellSettings(ViewSettings):
    """The `[data]` table of a SweepNet recipe. `disparity` is in px per sixth of a cell."""

    views: int = 2  # target views per sample

    def __post_init__(self) -> None:
        if self.patch % 32 or self.disparity <= 0:
            raise ValueError("disparity must be above 0, and patch a multiple of 32")


class Cells(NamedTuple):
    views: Tensor  # [N, 4 corners + T, P, P], luma
    positions: Tensor  # [N, T, 2]
    baseline: Tensor  # [N, 2]
    disparity: Tensor  # [N, 2, P, P]: the maximum and minimum; NaN for a real scene


def _flip_cells(rng: np.random.Generator, cells: Cells) -> Cells:
    """Mirror each image axis with its view axis, and reverse both view axes, at random."""
    flips, is_reversed = rng.random(2) < 0.5, rng.random() < 0.5
    is_mirrored, device = flips ^ is_reversed, cells.views.device  # (x, y)
    order = np.arange(cells.views.shape[1])
    order[:4] ^= is_mirrored @ [1, 2]
    axes = np.array([3, 2])[flips].tolist()
    positions = torch.where(upload_array(is_mirrored, device), 1 - cells.positions, cells.positions)
    disparity = -cells.disparity.flip(1) if is_reversed else cells.disparity
    views = cells.views[:, upload_array(order, device)]
    return Cells(views.flip(axes), positions, cells.baseline, disparity.flip(axes))


class CellDataset(LightFieldDataset):
    """A sample is the inputs of `SweepNetObjective`, then the target views [T, P, P]."""

    Settings = CellSettings

    def _prepare_sources(self, network: Network, data: TrainingData) -> None:
        self.select_sources(data, 3, self.settings.patch)
        fraction = self.settings.generated
        self._draw_scenes = self.cache_subset(self._render_scenes, fraction, _SAMPLES_PER_SCENE)

    def create_batch(self, random: BatchRandom, step: int) -> tuple[Tensor, ...]:
        factories = partial(self._crop_synthetic_cells, step), self._crop_real_cells
        cells = Cells(*random.mix_subsets(self.settings.generated, *factories))
        views, *geometry = _flip_cells(random.rng, cells) if self.settings.augment else cells
        return views[:, :4], *geometry, views[:, 4:], views[:, 4:]

    def _render_scenes(self, random: BatchRandom) -> Cells:
        points = random.draw_array(4 + self.settings.views + _EXTRA_VIEW_COUNT, 2)
        points = (1.16 * points - 0.08).clip(0, 1)
        points[:, :4] = _CORNERS
        selector, ratio = random.draw_array(2).T
        vertical = np.select([selector < 0.22, selector < 0.26], [0, 0.4 + 0.6 * ratio], 1)
        points[vertical == 0, :, 1] = 0.5
        positions = upload_array(points, self.device)
        baseline = upload_array(np.column_stack([np.ones(random.count), vertical]), self.device)
        size, limit = self.settings.patch + _SCENE_MARGIN, 6 * self.settings.disparity
        views, disparity = render_scenes(random, self.textures, size, limit, positions, baseline)
        return Cells(views.half(), positions[:, 4:], baseline, disparity.half())

    def _crop_synthetic_cells(self, step: int, random: BatchRandom) -> Cells:
        """Patches of random brightness, with exposure differences and noise in the corners."""
        views, positions, baseline, disparity = self._draw_scenes(random, step)
        origin = random.rng.integers(_SCENE_MARGIN + 1, size=2)
        rows, columns = [slice(start, start + self.settings.patch) for start in origin]
        order = random.rng.permutation(positions.shape[1])[: self.settings.views]
        indices = upload_array([*range(4), *(4 + order)], self.device)
        views, positions = (
            views[..., rows, columns][:, indices].float(),
            positions[:, indices[4:] - 4],
        )
        views = torch.where(random.draw_mask(0.3), 1 - views, views) * random.draw_uniform(0.6, 1.1)
        gains = 1 + 0.05 * random.draw_normal(4, 1, 1) * random.draw_uniform() ** 6
        corners = add_sensor_noise(random, views[:, :4] * gains)
        is_row = baseline[:, 1, None, None, None] == 0
        corners, gains = (x[:, :2].repeat(1, 2, 1, 1).where(is_row, x) for x in (corners, gains))
        weights = torch.stack(get_bilinear_weights(*positions.unbind(-1)), -1)
        views = torch.cat([corners, views[:, 4:] * (weights @ gains[..., 0])[..., None]], 1)
        disparity = disparity[..., rows, columns].float()
        return Cells(LUMA_OFFSET + LUMA_RANGE * views, positions, baseline, disparity)

    def _crop_real_cells(self, random: BatchRandom) -> Cells:
        """Patches of a square or a row of views, sheared to change their disparity."""
        size, view_count, augment = self.settings.patch, self.settings.views, self.settings.augment
        indices = random.draw_indices(len(self.light_fields))
        is_transposed = augment and random.rng.random() < 0.5
        axes = [0, 1, 2, 3] if is_transposed else [1, 0, 3, 2]  # to and from (x, y) order
        grid, extent = np.split(self.light_fields.shapes[indices, None][..., axes], 2, -1)
        span = _SPANS[random.draw_indices(len(_SPANS), 1, 1)]
        span, is_row = np.minimum(span, grid.min(-1, keepdims=True) - 1), random.draw_array(1) < 0.1
        targets = random.draw_indices(span + 1, view_count, 2)
        is_on_edge = targets % span == 0
        is_corner = is_on_edge[..., 0] & (is_row | is_on_edge[..., 1])
        targets[is_corner, 0] = 1 + random.draw_indices(span[:, 0] - 1, view_count)[is_corner]
        offsets = np.concatenate([_CORNERS * span, targets], 1)
        offsets[..., 1] = np.where(is_row, span[:, 0] // 2, offsets[..., 1])
        positions = upload_array(offsets[:, 4:] / span, self.device)
        offsets = np.where(random.draw_array(1, 1) < 0.5 * augment, span - offsets, offsets)
        max_shear = np.minimum(MAX_SHEAR, (extent - size).min(-1, keepdims=True) // span)
        shear = random.draw_indices(2 * max_shear + 1, 1, 1) - max_shear
        shear *= random.draw_array(1, 1) < 0.4 * augment
        starts = random.draw_indices(extent - size - abs(shear) * span + 1, 1, 2)
        starts = starts + shear * offsets - np.minimum(0, shear * span)
        origins = np.concatenate([offsets + random.draw_indices(grid - span, 1, 2), starts], -1)
        pixels = self.light_fields.crop_patches(indices, torch.from_numpy(origins[..., axes]), size)
        if augment:
            lumas = LUMA_OFFSET + LUMA_RANGE * mix_random_grayscale(random, pixels, 1.1)
        else:
            lumas = convert_to_luma(pixels)
        baseline = upload_array(np.column_stack([np.ones(random.count), ~is_row]), self.device)
        disparity = torch.full_like(lumas[:, :2], torch.nan)
        return Cells(lumas.mT if is_transposed else lumas, positions, baseline, disparity)
