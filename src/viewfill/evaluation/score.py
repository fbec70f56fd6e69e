"""The scores of a prediction against its ground truth, and how they are computed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np

from viewfill.core import pixels
from viewfill.core.errors import InputError
from viewfill.core.grid import format_grid
from viewfill.core.light_field import LightField
from viewfill.evaluation.conventions import quantize_ycbcr, truncate_to_8_bits
from viewfill.evaluation.metrics import MAX_PSNR, compute_psnr, compute_ssim
from viewfill.evaluation.protocols import Protocol
from viewfill.evaluation.table import Table

METRIC_COLUMNS = ["PSNR", "SSIM", "SSIM, range 2", "RGB PSNR"]
_MAX_FLOAT_VALUE = 8  # above any overshoot; larger floats are on a 0..255 scale


@dataclass(frozen=True, eq=False, repr=False)
class Score:
    """Means of the per-view metrics.

    Attributes:
        protocol: The protocol's name.
        psnr: Of luma, in dB. A view identical to the truth counts as 100.
        ssim: Of luma, with the standard data range of 1.
        ssim_range2: With a data range of 2, as DistgASR and BasicLFSR report it.
        psnr_rgb: Of the color channels; None for a prediction that is luma only.
        views: The number of scored views.
        identical: The number of those that count as 100 dB.
        view_psnr: float [rows, columns], NaN at the input views; None in a mean of scenes.
        read_as: How one-channel pixels were interpreted; None if both inputs have color.
        psnr_if_luma: If both inputs have one channel and were assumed to be grayscale, the value
            that `psnr` has if they store Y instead.
    """

    protocol: str
    psnr: float
    ssim: float
    ssim_range2: float
    psnr_rgb: float | None
    views: int
    identical: int
    view_psnr: np.ndarray | None = None
    read_as: str | None = None
    psnr_if_luma: float | None = None

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values, with None for NaN."""
        fields = dict(vars(self))
        if self.read_as is None:
            del fields["read_as"], fields["psnr_if_luma"]
        if (grid := fields.pop("view_psnr")) is not None:
            fields["view_psnr"] = [[None if np.isnan(v) else v for v in r] for r in grid.tolist()]
        return fields

    def format_cells(self) -> list[str]:
        """Format the metrics as table cells, in the order of `METRIC_COLUMNS`."""
        rgb_psnr = "-" if self.psnr_rgb is None else f"{self.psnr_rgb:.2f}"
        return [f"{self.psnr:.2f}", f"{self.ssim:.4f}", f"{self.ssim_range2:.4f}", rgb_psnr]

    def __repr__(self) -> str:
        cells = zip(("psnr", "ssim", "ssim_range2", "psnr_rgb"), self.format_cells(), strict=True)
        metrics = ", ".join(f"{name}={cell}" for name, cell in cells if cell != "-")
        return f"Score(protocol={self.protocol!r}, {metrics}, views={self.views})"

    def _repr_html_(self) -> str:
        title = f"{self.protocol} protocol; views scored: {self.views}"
        title += f"; read {self.read_as}" if self.read_as else ""
        return Table(title, METRIC_COLUMNS, [self.format_cells()], label_count=0).render_html()


def compute_mean_score(scores: Sequence[Score]) -> Score:
    """Return the unweighted mean of scores under one protocol. PSNR is averaged in dB."""
    if len(scores) == 1:
        return scores[0]
    rgb_psnr = [s.psnr_rgb for s in scores if s.psnr_rgb is not None]
    psnr_if_luma = None
    if any(s.psnr_if_luma is not None for s in scores):
        psnr_if_luma = fmean(s.psnr if s.psnr_if_luma is None else s.psnr_if_luma for s in scores)
    return Score(
        scores[0].protocol,
        psnr=fmean(s.psnr for s in scores),
        ssim=fmean(s.ssim for s in scores),
        ssim_range2=fmean(s.ssim_range2 for s in scores),
        psnr_rgb=fmean(rgb_psnr) if len(rgb_psnr) == len(scores) else None,
        views=sum(s.views for s in scores),
        identical=sum(s.identical for s in scores),
        read_as="; ".join(dict.fromkeys(s.read_as for s in scores if s.read_as)) or None,
        psnr_if_luma=psnr_if_luma,
    )


def compute_score(prediction: LightField, ground_truth: LightField, protocol: Protocol) -> Score:
    """Score grayscale or color views that have been cropped by `protocol.crop`."""
    check_sizes(prediction, ground_truth, protocol)
    protocol.check_ground_truth(ground_truth)
    scored_mask = protocol.get_scored_mask(ground_truth.grid)
    is_luma_only = is_luma_of(prediction, ground_truth)
    scores = [
        _score_view(prediction.views[index], ground_truth.views[index], protocol, is_luma_only)
        for index in zip(*np.nonzero(scored_mask), strict=True)
    ]
    view_psnr = np.full(ground_truth.grid, np.nan)
    view_psnr[scored_mask] = [score.psnr for score in scores]
    return replace(compute_mean_score(scores), view_psnr=view_psnr)


def _score_view(
    view: np.ndarray, target: np.ndarray, protocol: Protocol, is_luma_only: bool
) -> Score:
    """Score one [H, W, C] `view`, which still has its border."""
    conventions = protocol.conventions
    if not conventions.ssim_includes_border:
        view, target = protocol.remove_border(view), protocol.remove_border(target)
    if conventions.quantizes_luma:
        target = quantize_ycbcr(target)
    view, target = _extract_color(view, "result"), _extract_color(target, "truth")
    if conventions.clips_prediction:
        # Ground truth stored as YCbCr slightly exceeds 0..1, and a prediction may do so too.
        view = view.clip(min(0, target.min()), max(1, target.max()))
    view_luma, target_luma = planes = pixels.compute_luma(view), pixels.compute_luma(target)
    if conventions.quantizes_luma:
        planes = truncate_to_8_bits(view_luma), truncate_to_8_bits(target_luma)
    ssim, ssim_range2 = compute_ssim(*planes, [1, 2], conventions.uses_sample_covariance)
    if conventions.ssim_includes_border:
        view, target, view_luma, target_luma = map(
            protocol.remove_border, (view, target, view_luma, target_luma)
        )
    psnr = compute_psnr(view_luma, target_luma)
    rgb_psnr = None if is_luma_only else compute_psnr(view, target)
    return Score(protocol.name, psnr, ssim, ssim_range2, rgb_psnr, 1, int(psnr == MAX_PSNR))


def is_luma_of(prediction: LightField, reference: LightField) -> bool:
    """Whether `prediction` has one channel and `reference` has color, as in most papers."""
    return prediction.channels == 1 and pixels.has_color(reference.views)


def convert_luma_to_grayscale(luma: LightField) -> LightField:
    """Map one-channel studio-range Y to the float grayscale views that have this luma."""
    if luma.channels > 1:
        raise InputError(f"luma has one channel, not {luma.channels}; omit `luma`")
    return luma.with_views((pixels.to_float(luma.views) - pixels.LUMA_OFFSET) / pixels.LUMA_RANGE)


def _extract_color(view: np.ndarray, role: str) -> np.ndarray:
    """Return a [H, W, C] view without alpha as float32. `role` names it in error messages."""
    color = pixels.to_float(view[..., : pixels.count_color_channels(view.shape[-1])])
    if not np.isfinite(color).all():
        raise InputError(f"the {role} has pixels that are not finite")
    if (maximum := color.max()) > _MAX_FLOAT_VALUE:
        raise InputError(f"the {role} has float pixels up to {maximum:.4g}; scale them to 0..1")
    return color


def check_sizes(prediction: LightField, ground_truth: LightField, protocol: Protocol) -> None:
    if prediction.grid != ground_truth.grid:
        actual, expected = format_grid(prediction.grid), format_grid(ground_truth.grid)
        raise InputError(f"the result has {actual} views, not {expected}")
    excess = ground_truth.height - prediction.height, ground_truth.width - prediction.width
    if any(excess):
        advice = "crop or upscale the result to cover the same pixels as the truth"
        is_crop = min(excess) >= 0 and max(excess) < 16
        if is_crop and protocol.name in ("image", "spatial") and not protocol.scale:
            advice = "give `scale`, and the truth is cropped to a multiple of it"
        raise InputError(
            f"the result is {prediction.width}x{prediction.height} px and the truth "
            f"{ground_truth.width}x{ground_truth.height}; {advice}"
        )
