"""Color management: matching a profile to pixels, and converting pixels to sRGB."""

import functools
from io import BytesIO
from typing import TYPE_CHECKING

import numpy as np

from viewfill.core.pixels import count_color_channels, from_float, get_max_value, to_float
from viewfill.io.images import icc, png_color

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

_BAND_PIXELS = 2**20  # pixels converted at a time, which bounds the temporary arrays


def adapt_profile(profile: bytes | None, channel_count: int) -> bytes | None:
    """`profile`, or its equivalent for pixels with another number of color channels.

    None if there is no equivalent: decoders reject a profile of the wrong color space.
    """
    expected = "GRAY" if count_color_channels(channel_count) == 1 else "RGB"
    if not profile or icc.get_color_space(profile) in (None, expected):
        return profile
    if (parsed := icc.parse_matrix_profile(profile)) is None:
        return None
    chromaticities = icc.SRGB_CHROMATICITIES if expected == "RGB" else None
    return icc.create_profile(f"{expected} tone curve", parsed.curves[1], chromaticities)


@functools.lru_cache(maxsize=4)
def is_srgb(profile: bytes) -> bool:
    """Whether `profile` is sRGB to within 8-bit rounding, so that it can be dropped."""
    parsed, x = icc.parse_matrix_profile(profile), np.linspace(0, 1, 33)
    if parsed is None or not np.allclose(parsed.matrix, icc.SRGB_MATRIX, atol=0.001):
        return False
    encoded = [_encode_srgb(icc.evaluate_curve(curve, x)) for curve in parsed.curves]
    return np.allclose(encoded, x, atol=0.002)


def get_hdr_cicp(profile: bytes) -> bytes | None:
    """The H.273 code points of a PQ or HLG profile."""
    cicp = icc.get_tag(profile, b"cicp")[8:12]
    return cicp if len(cicp) == 4 and cicp[1] in (png_color.PQ, png_color.HLG) else None


def shows_banding_at_8_bits(dtype: np.dtype, profile: bytes) -> bool:
    """Whether pixels of `dtype` must be converted before rounding: `profile` is HDR or linear."""
    parsed = None if dtype == np.uint8 else icc.parse_matrix_profile(profile)
    return parsed is not None and bool(
        get_hdr_cicp(profile) or icc.evaluate_curve(parsed.curves[1], np.array(0.5)) > 0.4
    )


def convert_to_srgb(pixels: np.ndarray, profile: bytes | None) -> np.ndarray:
    """[H, W, C] pixels in `profile` as sRGB of the same shape and dtype.

    Returns `pixels` itself if the profile is sRGB, or is invalid, which decoders ignore too.
    """
    color_count = count_color_channels(pixels.shape[-1])
    profile = adapt_profile(profile, color_count)
    if not profile or is_srgb(profile):
        return pixels
    parsed = icc.parse_matrix_profile(profile)
    # Little CMS is faster and reads every profile, but Pillow gives it only 8-bit pixels.
    if parsed and pixels.dtype != np.uint8:
        convert = functools.partial(_apply_matrix_profile, parsed)
    elif transform := _create_transform(profile, "L" if color_count == 1 else "RGB"):
        convert = functools.partial(_apply_transform, transform)
    else:
        return pixels
    result = pixels.copy()
    for band in _split_rows(result):
        band[..., :color_count] = convert(band[..., :color_count])[..., :color_count]
    return result


def convert_cmyk_to_rgb(pixels: np.ndarray, profile: bytes | None) -> np.ndarray:
    """[H, W, 4] ink values as sRGB through `profile`, or by the uncalibrated formula."""
    transform = _create_transform(profile, "CMYK") if profile else None
    result = np.empty((*pixels.shape[:2], 3), pixels.dtype)
    for band, ink in zip(_split_rows(result), _split_rows(pixels), strict=True):
        if transform:
            band[:] = _apply_transform(transform, ink)
        else:
            reflectance = 1 - to_float(ink)
            band[:] = from_float(reflectance[..., :3] * reflectance[..., 3:], band.dtype)
    return result


def _split_rows(pixels: np.ndarray) -> list[np.ndarray]:
    step = max(1, _BAND_PIXELS // pixels.shape[1])
    return [pixels[top : top + step] for top in range(0, len(pixels), step)]


def _encode_srgb(linear: np.ndarray) -> np.ndarray:
    linear = np.clip(linear, 0, 1)
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def _apply_matrix_profile(profile: icc.MatrixProfile, pixels: np.ndarray) -> np.ndarray:
    linear = to_float(pixels).clip(0, 1)
    for channel in range(pixels.shape[-1]):
        linear[..., channel] = icc.evaluate_curve(profile.curves[channel], linear[..., channel])
    if pixels.shape[-1] == 3:
        linear = linear @ np.linalg.solve(icc.SRGB_MATRIX, profile.matrix).T.astype(np.float32)
    return from_float(_encode_srgb(linear), pixels.dtype)


def _apply_transform(transform: ImageCmsTransform, pixels: np.ndarray) -> np.ndarray:
    from PIL import Image

    samples = pixels if pixels.dtype == np.uint8 else from_float(to_float(pixels), np.uint8)
    image = Image.frombytes(transform.input_mode, pixels.shape[1::-1], samples.tobytes())
    rgb = np.asarray(transform.apply(image))
    return rgb if get_max_value(pixels.dtype) == 255 else from_float(to_float(rgb), pixels.dtype)


@functools.lru_cache(maxsize=2)
def _create_transform(profile: bytes, mode: str) -> ImageCmsTransform | None:
    from PIL import ImageCms

    # The default optimization resamples the curves, which is inaccurate in linear shadows.
    flags = ImageCms.Flags.NOOPTIMIZE if mode == "L" else ImageCms.Flags.NONE
    try:
        srgb = ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(BytesIO(profile), srgb, mode, "RGB", flags=flags)
    except ImageCms.PyCMSError:
        return None
