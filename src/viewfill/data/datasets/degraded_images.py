"""Samples for blind upscaling: images and drawings, with random blur, noise and compression."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from viewfill.data.batch_random import BatchRandom, upload_array
from viewfill.data.datasets.base import BatchSettings
from viewfill.data.datasets.images import PATCH_BORDER, ImageDataset
from viewfill.data.degradation import degrade_randomly, quantize_images
from viewfill.data.drawings import draw_line_art, draw_screen_content, draw_texture
from viewfill.data.sources import TrainingData
from viewfill.nn.base import Network

_SAMPLES_PER_DRAWING = 16  # Pillow draws them one by one, on the CPU
_COLLAGE_CANDIDATES = 0.2  # the first fraction of a batch, which includes its drawings
_TEXTURES = 0.1  # the fraction of `line_art` that is a texture
# The fractions that are only box-filtered, which is how a screen renders text and thumbnails.
_SHARP_DRAWINGS, _SHARP_PHOTOS = 0.5, 0.03


@dataclass(frozen=True)
class DegradedImageSettings(BatchSettings):
    """The `[data]` table of a blind upscaling recipe. `patch` is the size after downsampling."""

    busiest_of: int = 1  # crop candidates, of which the most textured is used
    line_art: float = 0.09  # fraction of samples
    screens: float = 0.05  # fraction of samples


class DegradedImageDataset(ImageDataset):
    """A sample is a degraded patch [3, P, P], its scale and the target.

    Screen content is not degraded, and its target is a nearest-neighbor upsampling.
    """

    Settings = DegradedImageSettings

    def _prepare_sources(self, network: Network, data: TrainingData) -> None:
        super()._prepare_sources(network, data)
        self._fraction = min(1, self.settings.screens + self.settings.line_art)
        self._caches = {
            scale: self.cache_subset(
                partial(self._create_drawings, scale), self._fraction, _SAMPLES_PER_DRAWING, scale
            )
            for scale in self.scales
        }

    def _create_drawings(self, scale: int, random: BatchRandom) -> list[Tensor]:
        """Return uint8 [N, S, S, 3], and whether each is screen content."""
        screen_mask = random.draw_array() * self._fraction < self.settings.screens
        drawings = [
            draw_screen_content(rng, self.size).repeat(scale, 0).repeat(scale, 1)
            if is_screen
            else (draw_texture if rng.random() < _TEXTURES else draw_line_art)(
                rng, self.size * scale
            )
            for rng, is_screen in zip(random.spawn_generators(), screen_mask, strict=True)
        ]
        return [upload_array(x, self.device) for x in (np.stack(drawings), screen_mask)]

    def make_pairs(self, random: BatchRandom, step: int, scale: int) -> tuple[Tensor, Tensor]:
        """Some pairs have a pixel-aligned rectangle of another photo, as a screenshot does.

        A network that has never seen such edges beside photos smears the pixels around them.
        """
        inputs, targets = self._make_uniform_pairs(random, step, scale, self._fraction)

        def paste_rectangles(random: BatchRandom) -> tuple[Tensor, Tensor]:
            other_inputs, other_targets = self._make_uniform_pairs(random, step, scale, 0)
            axis = torch.arange(self.size, device=self.device) / self.size
            rows, columns = (
                (coordinates - random.draw_uniform()).abs() < random.draw_uniform(0.1, 0.6)
                for coordinates in (axis[:, None], axis)
            )
            mask = rows & columns & random.draw_mask(0.55)
            target_mask = mask.repeat_interleave(scale, 2).repeat_interleave(scale, 3)
            return (
                other_inputs.where(mask, inputs[: random.count]),
                other_targets.where(target_mask, targets[: random.count]),
            )

        def select_remainder(random: BatchRandom) -> tuple[Tensor, Tensor]:
            return inputs[-random.count :], targets[-random.count :]

        inputs, targets = random.mix_subsets(
            _COLLAGE_CANDIDATES, paste_rectangles, select_remainder
        )
        return inputs, targets

    def _make_uniform_pairs(
        self, random: BatchRandom, step: int, scale: int, drawing_fraction: float
    ) -> tuple[Tensor, Tensor]:
        def get_drawings(random: BatchRandom) -> tuple[Tensor, Tensor]:
            drawings, is_screen = self._caches[scale](random, step // len(self.scales))
            drawings = self.flip_images(random.rng, drawings.permute(0, 3, 1, 2))
            return drawings / 255, is_screen.view(-1, 1, 1, 1) | random.draw_mask(_SHARP_DRAWINGS)

        def crop_images(random: BatchRandom) -> tuple[Tensor, Tensor]:
            return self.crop_targets(scale, random)[0], random.draw_mask(_SHARP_PHOTOS)

        targets, is_sharp = random.mix_subsets(drawing_fraction, get_drawings, crop_images)
        degraded = degrade_randomly(random, targets, scale, PATCH_BORDER)
        return quantize_images(F.avg_pool2d(targets, scale)).where(is_sharp, degraded), targets
