"""One tile of any view of a cell: `viewfill.nn.sweepnet.projection` on OpenCV, and the blend.

OpenCV samples four channels as fast as one, and five times as fast as OpenVINO does. Maps of
h × w hold one value for each block of 2×2 px, and vectors are (x, y) along their first axis.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from viewfill.backends.sessions import InferenceSession
from viewfill.core.cell import (
    CORNER_POSITIONS,
    MIN_CORNER_PRIOR,
    OFFSET_STRIDE,
    OUTSIDE_PRIOR,
    get_bilinear_weights,
    get_coma_weights,
)
from viewfill.core.region import Region
from viewfill.pipelines.densify.sweepnet.pyramid import (
    CellGeometry,
    expand_region,
    resize_planes,
    scale_region,
    upsample_twice,
)

_EMPTY = np.float32(-1e4)  # marks a block that no splat reached
# The layers are the maximum and the minimum disparity.
_SIGNS = np.array([1, -1], np.float32)[:, None, None]
_WEIGHT_GAIN = np.float32(2**20)  # `blendLinear` adds 1e-5 to the sum of the weights
_CORNERS = np.array(CORNER_POSITIONS, np.float32)
_BORDER = 16  # samples around each source, since OpenCV is slow on coordinates outside it
FALLBACK_MARGIN = 24  # px that the filter for holes reads


def _sample(image: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Bilinear samples of [H, W] or [H, W, C] at the [..., w] coordinates `x` and `y`."""
    row_length = math.gcd(x.size, 1024)  # OpenCV is slow on the part of a row past a multiple of 16
    map_x, map_y = x.reshape(-1, row_length), y.reshape(-1, row_length)
    samples = cv2.remap(image, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return samples.reshape(*x.shape, *image.shape[2:])


def _filter_maximum(plane: np.ndarray, size: int, anchor: int = -1) -> np.ndarray:
    return cv2.dilate(plane, np.ones((size, size), np.uint8), anchor=(anchor, anchor))


def _blend_candidates(candidates: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Each corner's [h, 8, w, C] and `weights` [corners × 8, h, w] to the blend [h, 4, w, C]."""
    height, _, width, channels = candidates[0].shape
    weights = weights.reshape(-1, 8, height, width).swapaxes(1, 2)
    weights = np.multiply(weights, _WEIGHT_GAIN, order="C").reshape(len(candidates), height, -1)
    blend, *others = (samples.reshape(height, -1, channels) for samples in candidates)
    total = weights[0]
    for samples, weight in zip(others, weights[1:], strict=True):
        cv2.blendLinear(blend, samples, total, weight, blend)
        total += weight
    layers = cv2.blendLinear(*np.hsplit(blend, 2), *np.hsplit(total, 2))
    return layers.reshape(height, 4, width, channels)


class TileRenderer:
    """Renders `region` of the views of one cell. It is safe to call from several threads.

    Args:
        corners: Four or, for a row, two views [H, W, C].
        encoding: [1 or 4, C]: maps their pixels to planes, of which the first is luma.
        region: Multiples of 8 px, within the padded size of `geometry`.
    """

    def __init__(
        self,
        corners: Sequence[np.ndarray],
        encoding: np.ndarray,
        geometry: CellGeometry,
        baseline: np.ndarray,
        region: Region,
    ) -> None:
        self.baseline = baseline
        size = 2 * geometry.disparity.shape[1], 2 * geometry.disparity.shape[2]
        # Any block that can land in the region takes part in the splat.
        nearby = expand_region(region, geometry.max_disparity * baseline / 2, size)
        reach = np.abs(geometry.disparity[:, *scale_region(nearby, 2)]).max() * baseline
        splat_window = expand_region(region, reach / 2 + FALLBACK_MARGIN, size)
        samples = scale_region(splat_window, OFFSET_STRIDE)
        misalignment = 2 * np.abs(geometry.offsets[..., *samples]).max()
        window = expand_region(region, reach + misalignment + 8, size)

        self.images = []
        for corner in corners:
            pixels = corner[window].astype(np.float32)
            missing = [
                (0, s.stop - s.start - n) for s, n in zip(window, pixels.shape, strict=False)
            ]
            planes = cv2.transform(np.pad(pixels, [*missing, (0, 0)], "edge"), encoding)
            border = _BORDER, _BORDER, _BORDER, _BORDER, cv2.BORDER_REPLICATE
            self.images.append(cv2.copyMakeBorder(upsample_twice(planes), *border))

        blocks = scale_region(splat_window, 2)
        self.disparity = np.ascontiguousarray(geometry.disparity[:, *blocks])
        self.signed = self.disparity * _SIGNS
        self.features = [cv2.merge(list(p)) for p in np.split(geometry.features[:, *blocks], 4)]
        self.inner = tuple(
            slice((span.start - outer.start) // 2, (span.stop - outer.start) // 2)
            for span, outer in zip(region, splat_window, strict=True)
        )
        coarse = (
            _filter_maximum(_filter_maximum(p, 4, 0)[::4, ::4].copy(), 5) for p in self.signed
        )
        self.fallback = np.stack([p.repeat(4, 0).repeat(4, 1)[self.inner] for p in coarse])
        self.indices = np.indices(self.disparity.shape[1:], np.float32)[::-1].copy()
        self.inner_indices = self.indices[:, *self.inner].copy()
        smooth = np.concatenate([geometry.offsets[..., *samples], geometry.coma[None, :, *samples]])
        smooth = resize_planes(smooth, OFFSET_STRIDE // 2)[:, :, *self.inner]
        self.smooth = np.ascontiguousarray(smooth.swapaxes(0, 1))  # [2, 4 offsets and coma, h, w]

        starts = np.array([[w[1].start, w[0].start] for w in (splat_window, window)], np.float32)
        centers = 2 * self.inner_indices + 1 + starts[0, :, None, None]  # px from the image's edge
        half_size = np.array(size[::-1], np.float32)[:, None, None] / 2
        self.limits = (-centers)[:, None, None], (2 * half_size - centers)[:, None, None]
        # [2, h, 1, 4, w]: the indices in `images` of each block's pixels, before any shift
        centers = (centers - starts[1, :, None, None])[:, :, None, None]
        self.origins = 2 * (centers + _CORNERS.T[:, None, None, :, None]) + (_BORDER - 1.5)

    def _splat_layers(self, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The disparity [2, h, w] of the view that is `step` from the center, and its holes."""
        _, height, width = self.disparity.shape
        x, y = (
            np.rint(self.indices[axis] + self.disparity * (step[axis] / 2)).clip(0, extent - 1)
            for axis, extent in enumerate((width, height))
        )
        index = y.astype(np.int32) * width + x.astype(np.int32)
        layers = np.full_like(self.signed, _EMPTY)
        for layer, targets, values in zip(layers, index, self.signed, strict=True):
            np.maximum.at(layer.ravel(), targets.ravel(), values.ravel())
            cv2.morphologyEx(layer, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8), layer)
        layers = layers[:, *self.inner]
        holes = layers == _EMPTY
        return np.where(holes, self.fallback, layers) * _SIGNS, holes

    def _project(self, position: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The shifts [2, 4 corners, 2 layers, h, w] in px, and the fields of `ViewGuidance`."""
        view_step = (position - 0.5) * self.baseline
        splatted, holes = self._splat_layers(view_step)
        x, y = (self.inner_indices[axis] - splatted * (view_step[axis] / 2) for axis in (0, 1))
        sampled = np.stack([_sample(self.disparity[k], x[k], y[k]) for k in (0, 1)])
        features = np.empty((4, 4, *x.shape[1:]), np.float32)
        for index, planes in enumerate(self.features):
            cv2.split(_sample(planes, x[index // 2], y[index // 2]), list(features[index]))
        mismatch = sampled - splatted
        disparity = splatted + mismatch.clip(-1, 1)

        weights = np.array(get_bilinear_weights(*position), np.float32)
        mixing = np.array([[*weights, coma] for coma in get_coma_weights(*position)], np.float32)
        view_offsets = np.einsum("ak,akhw->ahw", mixing, self.smooth)
        steps = ((_CORNERS - position) * self.baseline).T[..., None, None, None]
        shifts = disparity * steps
        shifts += (self.smooth[:, :4] - view_offsets[:, None])[:, :, None]

        is_outside = (shifts < self.limits[0]) | (shifts > self.limits[1])
        prior = np.empty_like(shifts[0])
        prior[:] = (weights + MIN_CORNER_PRIOR)[:, None, None, None]
        prior[is_outside[0] | is_outside[1]] *= OUTSIDE_PRIOR
        angles = np.float32(np.pi) * (shifts[:, ::3, 0] + shifts[:, ::3, 1])
        phasors = np.stack([np.sin(angles), np.cos(angles)])
        planes = prior, features, disparity, holes.astype(np.float32), mismatch, phasors
        viewpoint = np.array([[*position, self.baseline[1]]], np.float32)
        return shifts, [*(p.reshape(1, -1, *x.shape[1:]) for p in planes), viewpoint]

    def render(self, session: InferenceSession, position: np.ndarray) -> np.ndarray:
        """The planes [2h, 2w, 1 or 4] of the view at the (x, y) `position`."""
        shifts, guidance = self._project(position)
        height, width = shifts.shape[-2:]
        # The eight samples of a row of blocks are taken together, so that the source stays cached.
        shifts = 2 * shifts.transpose(1, 0, 3, 2, 4)[..., None, :]
        luma = np.empty((4, 8, height, width), np.float32)
        candidates = []
        for corner, image in enumerate(self.images):
            samples = _sample(image, *np.add(shifts[corner], self.origins, order="C"))
            candidates.append(samples.reshape(height, 8, width, -1))
            luma[corner] = candidates[-1][..., 0].swapaxes(0, 1)
        if is_row := len(self.images) == 2:
            luma[2:] = luma[:2]
        (weights,), (residual,) = session(luma.reshape(1, 32, height, width), *guidance)
        weights = weights[:16] + weights[16:] if is_row else weights

        blocks, plane_count = _blend_candidates(candidates, weights), candidates[0].shape[-1]
        blocks[..., 0] += residual.swapaxes(0, 1)
        # One element for each pixel makes the pixel shuffle four times as fast.
        pixels = blocks.view(np.complex128 if plane_count == 4 else np.float32)
        pixels = pixels.reshape(height, 2, 2, width).swapaxes(2, 3).copy()
        return pixels.view(np.float32).reshape(2 * height, 2 * width, plane_count)
