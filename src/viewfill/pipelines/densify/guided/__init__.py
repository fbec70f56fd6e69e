"""The `guided` method: a fusion network combines Prex-Net's luma with the warped corners."""

from dataclasses import replace

import numpy as np

from viewfill.backends.sessions import open_session
from viewfill.backends.tiling import Tile
from viewfill.core.progress import ProgressCallback
from viewfill.core.region import Region
from viewfill.geometry.flow import ViewPosition
from viewfill.pipelines.densify.base import Targets
from viewfill.pipelines.densify.guided.aberration import estimate_aberration
from viewfill.pipelines.densify.guided.guidance import GuidanceBuilder, pad_region, pixel_unshuffle
from viewfill.pipelines.densify.prexnet import PrexNetDensifier, PrexNetPredictor, add_luma_residual


class GuidedDensifier(PrexNetDensifier):
    min_grid_size = 1

    def fill_cell(self, corners: np.ndarray, targets: Targets, progress: ProgressCallback) -> None:
        cell, flows, gain = self._prepare_cell(corners, fine=True)
        builder = GuidanceBuilder(cell, flows, gain)
        if builder.disparity_map.is_reversed:
            # The sweep's planes depend on the view order. Sweeping again in canonical order makes
            # the result independent of the input order.
            bottom, right = len(cell) - 1, cell.shape[1] - 1
            targets = [((bottom - y, right - x), view) for (y, x), view in targets]
            flows = {
                (bottom - row, right - column): replace(view, flow=-view.flow)
                for (row, column), view in reversed(flows.items())
            }
            builder = GuidanceBuilder(cell[::-1, ::-1], flows, gain)
        predictor = PrexNetPredictor(self, builder.lumas, flows, gain)
        stream_count = min(predictor.max_worker_count, len(targets))
        session = open_session(self.model, "choose", self.options, streams=stream_count)
        aberration = estimate_aberration(flows, builder.disparity_map.depth_order_confidence)

        def render_region(position: ViewPosition, region: Region) -> np.ndarray:
            padded = pad_region(region, cell.shape[2:4])
            features = builder.build_features(position, padded, predictor.confidence_map[padded])
            prior = np.zeros_like(features.planes[:4])
            residual = predictor.compute_luma_residual(position, padded, features.base_luma)
            pixel_unshuffle(residual * gain, prior)
            height, width = features.base_luma.shape
            residual = session(prior[None], features.planes[None])[0, 0, :height, :width] / gain
            builder.correct_chroma(position, features, residual)
            pixels = add_luma_residual(features.pixels, residual)
            if aberration:
                aberration.apply_aberration(pixels, position, padded)
            return pixels[Tile(padded, region).locate_valid_region()]

        self._fill_tiles(predictor, render_region, targets, progress)
