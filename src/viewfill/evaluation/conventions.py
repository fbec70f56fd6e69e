"""The conventions of each named protocol. Those of a paper follow its authors' test scripts."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.pixels import RGB_TO_YCBCR, YCBCR_TO_RGB, count_color_channels, get_max_value

# Lytro Illum views decode to between these (height, width), depending on the software.
LYTRO_MIN_SIZE = (374, 540)
LYTRO_MAX_SIZE = (434, 625)
_TRUNCATION_TOLERANCE = 1e-3  # of a level; keeps float32 rounding error from lowering a whole level


@dataclass(frozen=True)
class Conventions:
    """How a protocol prepares the ground truth and computes the metrics.

    Attributes:
        kind: The default protocol that selects its views and its border.
        scales: The only factors that it defines; empty for any.
        crops_lytro_views: Views of a Lytro Illum's size are cropped to `LYTRO_MIN_SIZE`.
        size_multiple: The views are cropped to a multiple of this, whatever the scale.
        quantizes_luma: The ground truth and the input are 8-bit YCbCr, and SSIM is of 8-bit Y.
        downsamples_in_float: The input is downsampled in float64, without rounding or clipping.
        clips_prediction: Overshoot in a float prediction is clipped.
        ssim_includes_border: Only PSNR excludes the border.
        uses_sample_covariance: SSIM uses the sample covariance, not the population's.
    """

    kind: Literal["angular", "image", "spatial"]
    scales: tuple[int, ...] = ()
    crops_lytro_views: bool = False
    size_multiple: int = 1
    quantizes_luma: bool = False
    downsamples_in_float: bool = False
    clips_prediction: bool = True
    ssim_includes_border: bool = False
    uses_sample_covariance: bool = False


_LFASR = Conventions("angular", crops_lytro_views=True, quantizes_luma=True, clips_prediction=False)
CONVENTIONS = {
    "angular": Conventions("angular"),
    "image": Conventions("image"),
    "spatial": Conventions("spatial"),
    "lfasr": _LFASR,
    "prexnet": replace(_LFASR, ssim_includes_border=True),
    "basiclfsr": Conventions(
        "spatial",
        scales=(2, 4),
        size_multiple=4,
        downsamples_in_float=True,
        clips_prediction=False,
        uses_sample_covariance=True,
    ),
}


def get_conventions(protocol: str) -> Conventions:
    if not isinstance(protocol, str) or protocol not in CONVENTIONS:
        raise InputError(f"unknown protocol '{protocol}'; choose {', '.join(CONVENTIONS)}")
    return CONVENTIONS[protocol]


def get_protocol_kind(protocol: str | None) -> str | None:
    """Return `angular`, `image` or `spatial`, or None for the default protocol."""
    return None if protocol is None else get_conventions(protocol).kind


def quantize_ycbcr(pixels: np.ndarray) -> np.ndarray:
    """Return the float32 color channels of [..., C] `pixels` after storage as 8-bit YCbCr.

    As with MATLAB's `rgb2ycbcr(im2uint8(pixels))`, 16-bit pixels are first rounded to 8 bits. The
    result is not clipped, so that its luma is exactly the stored Y.
    """
    channel_count = count_color_channels(pixels.shape[-1])
    color = np.divide(pixels[..., :channel_count], get_max_value(pixels.dtype), dtype=np.float64)
    if pixels.dtype == np.uint16:
        color = _round_to_8_bits(color)
    rgb = np.broadcast_to(color, (*color.shape[:-1], 3))
    ycbcr = _round_to_8_bits(rgb @ RGB_TO_YCBCR[:, :3].T + RGB_TO_YCBCR[:, 3])
    to_color = YCBCR_TO_RGB[:channel_count]
    return (ycbcr @ to_color[:, :3].T + to_color[:, 3]).astype(np.float32)


def truncate_to_8_bits(plane: np.ndarray) -> np.ndarray:
    """Return floats in 0..1 with the levels of `(plane * 255).astype(np.uint8)`, clipped."""
    return np.floor(plane * 255 + _TRUNCATION_TOLERANCE).clip(0, 255) / 255


def _round_to_8_bits(values: np.ndarray) -> np.ndarray:
    return np.floor(values * 255 + 0.5) / 255
