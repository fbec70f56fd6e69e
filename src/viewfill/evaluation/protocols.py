"""Evaluation protocols: which views and pixels are scored, and how the model input is derived."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.grid import Grid, convert_grid, find_coinciding_views, format_grid
from viewfill.core.light_field import LightField
from viewfill.core.pixels import get_max_value
from viewfill.core.resize import resize
from viewfill.core.scale import Scale, compute_scaled_size, convert_scale
from viewfill.evaluation.conventions import (
    LYTRO_MAX_SIZE,
    LYTRO_MIN_SIZE,
    Conventions,
    get_conventions,
    quantize_ycbcr,
)
from viewfill.evaluation.degradation import Degradation
from viewfill.evaluation.metrics import SSIM_WINDOW_SIZE
from viewfill.io.light_fields.lazy import get_central_range

ANGULAR_BORDER = 22  # px
SPATIAL_GRID = (5, 5)
DEFAULT_INPUT_GRID = (2, 2)


def select_central_views(light_field: LightField, max_grid: Grid) -> LightField:
    """Return at most `max_grid` central views: 7 of 14 are indices 3..9, and 7 of 9 are 1..7."""
    rows, columns = (
        get_central_range(min(limit, count), count)
        for limit, count in zip(max_grid, light_field.grid, strict=True)
    )
    return light_field.with_views(light_field.views[rows, columns])


@dataclass(frozen=True)
class Protocol:
    """A protocol with its settings.

    Attributes:
        name: A key of `CONVENTIONS`. Below, `angular` and `spatial` mean its `kind`.
        input_grid: The grid that an `angular` prediction is densified from.
        scale: The (height, width) factors by which an `image` or `spatial` prediction is upscaled.
        spatial_grid: The maximum grid of central views that `spatial` scores.
        degradation: The noise and compression of the downsampled input, if any.
    """

    name: str
    input_grid: Grid = DEFAULT_INPUT_GRID
    scale: Scale | None = None
    spatial_grid: Grid = SPATIAL_GRID
    degradation: Degradation | None = None

    def __post_init__(self) -> None:
        if self.kind == "angular" and self.scale:
            raise InputError(
                f"the {self.name} protocol has no scale; omit `scale`, or choose spatial"
            )
        scales = self.conventions.scales
        if scales and self.scale not in (None, *((factor, factor) for factor in scales)):
            raise InputError(
                f"the {self.name} protocol defines only `scale` {' and '.join(map(str, scales))}; "
                f"choose {self.kind} for any other"
            )

    @property
    def conventions(self) -> Conventions:
        return get_conventions(self.name)

    @property
    def kind(self) -> str:
        return self.conventions.kind

    @property
    def border(self) -> tuple[int, int]:
        """The (vertical, horizontal) margin, in px, that is not scored."""
        if self.kind == "angular":
            return ANGULAR_BORDER, ANGULAR_BORDER
        if self.kind == "image" and self.scale:
            return math.ceil(self.scale[0]), math.ceil(self.scale[1])
        return 0, 0

    def __str__(self) -> str:
        if self.kind == "angular":
            return f"{self.name} protocol, {format_grid(self.input_grid)} given"
        if not self.scale:
            return f"{self.name} protocol" + (", no border" if self.kind == "image" else "")
        factors = "x".join(f"{factor:g}" for factor in dict.fromkeys(self.scale))
        is_custom = self.kind == "spatial" and self.spatial_grid != SPATIAL_GRID
        views = f", {format_grid(self.spatial_grid)} views" if is_custom else ""
        degradation = f", {self.degradation}" if self.degradation else ""
        return f"{self.name} protocol, scale {factors}{views}{degradation}"

    def as_dict(self) -> dict[str, Any]:
        """Return the name and the settings, which accompany every score in JSON and CSV."""
        return {
            "protocol": self.name,
            "given": list(self.input_grid) if self.kind == "angular" else None,
            "scale": list(self.scale) if self.scale else None,
            "border": list(self.border),
            **(self.degradation.as_dict() if self.degradation else {}),
        }

    def crop(self, light_field: LightField) -> LightField:
        """Select the evaluated views, and crop them at the top left to the scored size."""
        if self.kind == "spatial":
            light_field = select_central_views(light_field, self.spatial_grid)
        size, multiple = (light_field.height, light_field.width), self.conventions.size_multiple
        if (
            self.conventions.crops_lytro_views
            and (np.clip(size, LYTRO_MIN_SIZE, LYTRO_MAX_SIZE) == size).all()
        ):
            size = LYTRO_MIN_SIZE
        elif multiple > 1:
            size = (
                size[0] // multiple * multiple or size[0],
                size[1] // multiple * multiple or size[1],
            )
        elif self.scale:
            size = compute_scaled_size(self._compute_input_size(light_field), self.scale)
        height, width = size
        return light_field.with_views(light_field.views[:, :, :height, :width])

    def remove_border(self, view: np.ndarray) -> np.ndarray:
        """Return a [H, W, ...] view without `border`."""
        top, left = self.border
        return view[top : view.shape[0] - top, left : view.shape[1] - left]

    def get_scored_mask(self, grid: Grid) -> np.ndarray:
        """Return bool [rows, columns]: False at the input views of `angular`, otherwise True."""
        mask = np.ones(grid, bool)
        if self.kind == "angular":
            for index in find_coinciding_views(self._clamp_input_grid(grid), grid):
                mask[index] = False
        return mask

    def check_ground_truth(self, ground_truth: LightField) -> None:
        """Raise if `input_grid` is not a subgrid of `ground_truth`, or nothing is left to score."""
        grid, height, width = ground_truth.grid, ground_truth.height, ground_truth.width
        if self.kind == "angular":
            for input_count, count in zip(self._clamp_input_grid(grid), grid, strict=True):
                if count > 1 and (input_count == 1 or (count - 1) % (input_count - 1)):
                    raise InputError(
                        f"{format_grid(self.input_grid)} evenly spaced views do not fall on a "
                        f"{format_grid(grid)} grid; check `given`"
                    )
        if not self.get_scored_mask(grid).any():
            raise InputError(
                f"with {format_grid(self.input_grid)} input views, a {format_grid(grid)} grid has "
                "no new views to score; check `given`, or choose another `protocol`"
            )
        top, left = self.border
        if min(height - 2 * top, width - 2 * left) < SSIM_WINDOW_SIZE:
            raise InputError(
                f"{width}x{height} px is too small for the {self.name} protocol, "
                f"which needs {2 * left + SSIM_WINDOW_SIZE}x{2 * top + SSIM_WINDOW_SIZE}"
            )

    def make_input(self, ground_truth: LightField) -> LightField:
        """Downsample a cropped and checked `ground_truth`, or select its input views."""
        if self.scale:
            size = self._compute_input_size(ground_truth)
            downsample = _resize_in_float64 if self.conventions.downsamples_in_float else resize
            return ground_truth.with_views(downsample(ground_truth.views, size))
        input_grid = self._clamp_input_grid(ground_truth.grid)
        indices = find_coinciding_views(input_grid, ground_truth.grid)
        views = np.stack([ground_truth.views[index] for index in indices])
        if self.conventions.quantizes_luma:
            views = quantize_ycbcr(views)
        return ground_truth.with_views(views.reshape(*input_grid, *views.shape[1:]))

    def _clamp_input_grid(self, grid: Grid) -> Grid:
        """Limit `input_grid` to `grid`: a single row of views has two corners, not four."""
        return min(self.input_grid[0], grid[0]), min(self.input_grid[1], grid[1])

    def _compute_input_size(self, light_field: LightField) -> tuple[int, int]:
        """Return the largest (height, width) that fits in `light_field` after upscaling."""
        assert self.scale
        height, width = (
            max(1, math.ceil((size + 0.5) / factor) - 1)
            for size, factor in zip(light_field.views.shape[2:4], self.scale, strict=True)
        )
        return height, width


def _resize_in_float64(views: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return float32 views of `size`, (height, width), that are neither rounded nor clipped."""
    max_value = np.float64(get_max_value(views.dtype))
    return np.array([[resize(view / max_value, size) for view in row] for row in views], np.float32)


def resolve_protocol(
    name: str | None, grid: Grid, input_grid: Grid | None, scale: float | Scale | None
) -> Protocol:
    """Return the protocol `name`, or the default one for a prediction with `grid` views."""
    default_name = "image" if grid == (1, 1) else "angular" if scale is None else "spatial"
    return Protocol(
        name or default_name,
        DEFAULT_INPUT_GRID if input_grid is None else convert_grid(input_grid, "given"),
        None if scale is None else convert_scale(scale),
    )
