"""The ICC profile equivalent to a PNG's cICP, sRGB, gAMA and cHRM chunks.

With it, formats that have no such chunks display the same colors.
"""

import functools
import struct
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from viewfill.io.images import icc

CHUNK_NAMES = ("cICP", "sRGB", "gAMA", "cHRM")
PQ, HLG = 16, 18
_D65, _ILLUMINANT_C = (0.3127, 0.3290), (0.310, 0.316)
_P3 = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)
_SMPTE_170M = (*_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070)
# The code points of ITU-T H.273.
_PRIMARIES = {
    1: icc.SRGB_CHROMATICITIES,
    4: (*_ILLUMINANT_C, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*_D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),
    6: _SMPTE_170M,
    7: _SMPTE_170M,
    8: (*_ILLUMINANT_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),
    9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *_P3),
    12: (*_D65, *_P3),
    22: (*_D65, 0.630, 0.340, 0.295, 0.605, 0.155, 0.077),
}
_BT709_CURVE = icc.create_parametric_curve(1 / 0.45, 1 / 1.099, 0.099 / 1.099, 1 / 4.5, 0.081)
_CURVES = {
    **dict.fromkeys((1, 6, 14, 15), _BT709_CURVE),
    4: icc.create_parametric_curve(2.2),
    5: icc.create_parametric_curve(2.8),
    8: icc.create_parametric_curve(1),
    13: icc.SRGB_CURVE,
}
_SRGB_CICP = bytes([1, 13, 0, 1])
_REFERENCE_WHITE = 203  # cd/m², ITU-R BT.2408
_KNEE = 0.6  # of reference white; highlights above it are compressed


def derive_profile(chunks: Mapping[str, bytes], is_grayscale: bool) -> bytes | None:
    """None if the chunks are absent, are invalid or describe sRGB."""
    return _derive_profile(is_grayscale, *(chunks.get(name, b"") for name in CHUNK_NAMES))


def derive_nclx_profile(primaries: int, transfer: int, is_grayscale: bool) -> bytes | None:
    """The profile for the H.273 code points of an AVIF or HEIF file; None for sRGB."""
    primaries = primaries if primaries in _PRIMARIES else _SRGB_CICP[0]
    # Browsers display still images that have a video curve (BT.709) with the sRGB curve.
    has_own_curve = transfer in (PQ, HLG) or _CURVES.get(transfer, _BT709_CURVE) != _BT709_CURVE
    cicp = bytes([primaries, transfer if has_own_curve else _SRGB_CICP[1], 0, 1])
    return derive_profile({"cICP": cicp}, is_grayscale)


@functools.lru_cache(maxsize=4)
def _derive_profile(
    is_grayscale: bool, cicp: bytes, srgb: bytes, gama: bytes, chrm: bytes
) -> bytes | None:
    if len(cicp) == 4 and cicp[0] in _PRIMARIES and cicp[1] in (*_CURVES, PQ, HLG):
        if cicp == _SRGB_CICP:
            return None
        curve = _create_cicp_curve(cicp[1], is_full_range=bool(cicp[3]))
        primaries = None if is_grayscale else _PRIMARIES[cicp[0]]
        return icc.create_profile(f"CICP {'/'.join(map(str, cicp))}", curve, primaries, cicp)
    if srgb:
        return None
    gamma = 1e5 / int.from_bytes(gama) if len(gama) == 4 and any(gama) else 2.2
    # Encoders write gamma 2.2 as an approximation of sRGB.
    has_srgb_curve = abs(gamma - 2.2) < 0.03 or not 0.01 < gamma < 100
    chromaticities = None if is_grayscale else _parse_chromaticities(chrm)
    if has_srgb_curve and chromaticities in (None, icc.SRGB_CHROMATICITIES):
        return None
    curve = icc.create_parametric_curve(gamma) if gama and 0.01 < gamma < 100 else icc.SRGB_CURVE
    return icc.create_profile("PNG gamma and chromaticities", curve, chromaticities)


def _parse_chromaticities(chrm: bytes) -> tuple[float, ...]:
    """The chunk's values; those of sRGB if it is invalid or within rounding error of them."""
    if len(chrm) == 32:
        values = tuple(number / 1e5 for number in struct.unpack(">8i", chrm))
        if values[1] > 0 and not np.allclose(values, icc.SRGB_CHROMATICITIES, atol=0.001):
            with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
                if all(np.abs(matrix).max() < 100 for matrix in icc.compute_adaptation(values)):
                    return values
    return icc.SRGB_CHROMATICITIES


def _create_cicp_curve(transfer: int, is_full_range: bool) -> bytes:
    """A TRC tag. HDR is tone mapped, for the decoders that ignore the profile's `cicp` tag."""
    if transfer in _CURVES and is_full_range:
        return _CURVES[transfer]
    x = np.linspace(0, 1, 1024)
    if not is_full_range:
        x = np.clip((x * 255 - 16) / 219, 0, 1)
    if transfer in _CURVES:
        return icc.create_table_curve(icc.evaluate_curve(_CURVES[transfer], x))
    if transfer == PQ:  # SMPTE ST 2084
        power = x ** (1 / 78.84375)
        ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
        luminance = 10000 * ratio ** (16384 / 2610)
    else:  # ITU-R BT.2100 HLG on a 1000 cd/m² display
        upper = (np.exp((x - 0.55991073) / 0.17883277) + 0.28466892) / 12
        luminance = 1000 * np.where(x <= 0.5, x**2 / 3, upper) ** 1.2
    linear = luminance / _REFERENCE_WHITE
    excess = np.maximum(linear - _KNEE, 0)
    return icc.create_table_curve(linear - excess + excess / (1 + excess / (1 - _KNEE)))
