"""One cell of SweepNet's pipeline on a PyTorch device, tile by tile and in batches of views."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import batched
from typing import Any

import numpy as np
import torch
from torch import Tensor

from viewfill.backends.cuda_graphs import CudaGraphCache, call_eagerly
from viewfill.backends.tiling import Tile, plan_tiles
from viewfill.backends.torch_session import enter_inference_context
from viewfill.core.cell import OFFSET_STRIDE
from viewfill.core.options import RuntimeOptions
from viewfill.core.pixels import get_max_value, to_float
from viewfill.core.progress import ProgressCallback, scale_progress
from viewfill.core.region import Region
from viewfill.geometry.flow import ViewPosition
from viewfill.models.registry import WEIGHTS_FILENAME, ModelInfo
from viewfill.models.serialization import load_network
from viewfill.nn.sweepnet import SweepNet
from viewfill.nn.sweepnet.geometry import Geometry
from viewfill.pipelines.densify.sweepnet import compute_plane_encoding, get_pass_signs
from viewfill.pipelines.densify.sweepnet import device_stages as stages
from viewfill.pipelines.densify.sweepnet.pyramid import (
    expand_region,
    get_initial_disparity,
    scale_region,
)
from viewfill.pipelines.densify.sweepnet.renderer import FALLBACK_MARGIN

# Peak float32 values for each view of a batch: per px of its tile, and per px of the tile's window.
_TILE_VALUES, _TILE_VALUES_PER_CHANNEL, _WINDOW_VALUES = 60, 8, 8
_MAX_BATCH_VALUES = 10**9  # keeps every tensor within 32-bit indexing

type DeviceTargets = Sequence[tuple[ViewPosition, Any]]  # each with an array or a tensor to write


@lru_cache(2)
def _load_network(
    model: ModelInfo, weights_mtime: int, device: torch.device
) -> tuple[SweepNet, CudaGraphCache | None]:
    """`weights_mtime` is only a cache key: a run that has been trained further is reloaded."""
    network = load_network(model).requires_grad_(False).to(device)
    assert isinstance(network, SweepNet)
    return network, CudaGraphCache(device) if device.type == "cuda" else None


def copy_to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy an array of any strides to `device`."""
    return torch.from_numpy(np.array(array, order="C")).to(device)


def _find_source_window(geometry: Geometry, baseline: np.ndarray, region: Region) -> Region:
    """The part of the corners and of `geometry` that `region` of any view depends on."""
    size = tuple(2 * extent for extent in geometry.disparity.shape[2:])
    nearby = expand_region(region, float(geometry.disparity.abs().max()) * baseline / 2, size)
    local = stages.crop_geometry(geometry, nearby)
    reach = float(local.disparity.abs().max()) * baseline + 2 * float(local.offsets.abs().max())
    return expand_region(region, reach + FALLBACK_MARGIN, size)


class DeviceCellRenderer:
    """Writes the views of cells. It does not wait for the device unless a target is an array."""

    def __init__(
        self,
        model: ModelInfo,
        options: RuntimeOptions,
        value_range: tuple[float, float],
        device: str,
    ) -> None:
        assert model.directory is not None
        self.model, self.options, self.value_range = model, options, value_range
        self.device = torch.empty(0, device=device).device  # with the current device's index
        weights_mtime = (model.directory / WEIGHTS_FILENAME).stat().st_mtime_ns
        self.network, self.graphs = _load_network(model, weights_mtime, self.device)

    def fill_cell(
        self,
        cell: np.ndarray,
        baseline: np.ndarray,
        median: float,
        targets: DeviceTargets,
        progress: ProgressCallback,
    ) -> None:
        """`SweepNetDensifier.render_cell`, averaged over the model's self-ensemble."""
        if (pass_count := self.model.inference.passes) == 1:
            self._render_cell(cell, baseline, median, targets, progress)
            return
        sums = torch.zeros(len(targets), *cell.shape[2:], dtype=torch.float32, device=self.device)
        views = torch.empty_like(sums)
        positions = np.array([position for position, _ in targets])
        for index in range(pass_count):
            x, y, order = get_pass_signs(index)
            mirrored = 0.5 + (positions - 0.5) * (y * order, x * order)
            self._render_cell(
                cell[:: y * order, :: x * order, ::y, ::x],
                baseline,
                median * order,
                list(zip(map(tuple, mirrored), views, strict=True)),
                scale_progress(progress, index, pass_count),
            )
            sums += views.flip([axis for axis, sign in ((1, y), (2, x)) if sign < 0])
        for (_, view), total in zip(targets, sums, strict=True):
            self._write_views(total[None] / pass_count, [view])

    def _write_views(self, pixels: Tensor, views: Sequence[Any]) -> None:
        """Convert `pixels` [T, H, W, C] as `from_float` does, into at most T arrays or tensors."""
        dtype = views[0].dtype
        if is_array := isinstance(views[0], np.ndarray):
            dtype = torch.float32 if dtype.kind == "f" else getattr(torch, dtype.name)
        if dtype.is_floating_point:
            pixels = pixels.clamp(*self.value_range)
        else:
            max_value = torch.iinfo(dtype).max
            pixels = (pixels * max_value + 0.5).clamp_(0, max_value)
        if is_array:
            pixels = pixels.to(dtype, memory_format=torch.contiguous_format).cpu()
        for view, source in zip(views, pixels, strict=False):
            view[:] = source.numpy() if is_array else source

    def _render_cell(
        self,
        cell: np.ndarray,
        baseline: np.ndarray,
        median: float,
        targets: DeviceTargets,
        progress: ProgressCallback,
    ) -> None:
        height, width, channels = cell.shape[2:]
        memory, allow_tf32 = self.options.memory, not self.options.exact
        tile_values = _TILE_VALUES + _TILE_VALUES_PER_CHANNEL * channels
        # Upsampling the corners takes up to three times the memory of one view.
        spec = replace(self.model.spec, multiple=OFFSET_STRIDE, values_per_pixel=3 * tile_values)
        tiles = plan_tiles((height, width), spec, memory)
        is_tiled = len(tiles) > 1 or len(stages.plan_geometry_tiles((height, width), memory)) > 1
        call = call_eagerly if is_tiled or self.graphs is None else self.graphs.call
        head = self.network.heads[self.model.inference.head or self.model.spec.heads[-1]]

        # A copy from the host waits for the queued kernels, so all copies precede the first stage.
        matrix = compute_plane_encoding(cell)
        matrix = matrix[matrix.any(1)]
        encoding, decoding, baselines, initial_disparity, positions = (
            copy_to_device(np.asarray(values, np.float32), self.device)
            for values in (
                matrix / get_max_value(cell.dtype),
                np.linalg.inv(matrix),
                [baseline],
                get_initial_disparity(median, (height, width)),
                [(x, y) for (y, x), _ in targets] * 2,  # the repetition pads the last batch
            )
        )
        samples = to_float(cell) if cell.dtype.kind == "f" else cell
        corners = copy_to_device(samples, self.device).flatten(0, 1)

        with enter_inference_context(allow_tf32):
            inputs = corners, encoding, baselines, initial_disparity
            fields = call(stages.estimate_geometry, *inputs, network=self.network, memory=memory)
        geometry = Geometry(*fields)
        for tile_index, tile in enumerate(tiles):
            window = region = tile.input_region
            if len(tiles) > 1:
                window = _find_source_window(geometry, baseline, region)
            with enter_inference_context(allow_tf32):
                (images,) = call(stages.upsample_corners, corners[:, *window], encoding)
            local = stages.crop_geometry(geometry, window)
            blocks = scale_region(Tile(window, region).locate_valid_region(), 2)
            view_values = tile_values * _count_pixels(region)
            view_values += _WINDOW_VALUES * _count_pixels(window)
            free_values = min(memory // 4 - 2 * images.numel(), _MAX_BATCH_VALUES)
            batch_count = math.ceil(len(targets) / max(1, free_values // view_values))
            batch_size = math.ceil(len(targets) / batch_count)
            for index, batch in enumerate(batched(targets, batch_size, strict=False)):
                inputs = images, baselines, positions[index * batch_size :][:batch_size], decoding
                with enter_inference_context(allow_tf32):
                    (pixels,) = call(stages.render_views, *inputs, *local, head=head, blocks=blocks)
                views = [view[tile.valid_region] for _, view in batch]
                self._write_views(pixels[:, *tile.locate_valid_region()], views)
                scale_progress(progress, tile_index, len(tiles))(index + 1, batch_count)


def _count_pixels(region: Region) -> int:
    return math.prod(span.stop - span.start for span in region)
