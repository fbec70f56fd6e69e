"""Optical flow, correspondences and similarity between two views."""

from dataclasses import dataclass

import cv2
import numpy as np

from viewfill.core.pixels import count_color_channels, from_float, to_float
from viewfill.core.region import FULL_REGION, Region
from viewfill.core.threads import map_threads

MAX_SHIFT_FRACTION = 0.3  # the search range, as a fraction of the longer side
_MIN_FLOW_SIZE = 48  # OpenCV's DIS rejects, or crashes on, much smaller images
_THUMBNAIL_SIZE = 96


def convert_to_grayscale(views: np.ndarray) -> np.ndarray:
    """Convert [..., H, W, C] to uint8 [..., H, W], with one exposure gain for all views."""
    rows = views.reshape(-1, *views.shape[-2:])
    is_color = count_color_channels(rows.shape[-1]) == 3

    def mix_channels(pixels: np.ndarray) -> np.ndarray:
        return cv2.cvtColor(pixels[..., :3], cv2.COLOR_RGB2GRAY) if is_color else pixels[..., 0]

    if rows.dtype == np.uint8:
        gray = np.ascontiguousarray(mix_channels(rows))
        if compute_exposure_gain(to_float(gray[::3, ::3])) == 1:
            return gray.reshape(views.shape[:-1])
    gray = mix_channels(to_float(rows))
    return from_float(gray * compute_exposure_gain(gray), np.uint8).reshape(views.shape[:-1])


def compute_exposure_gain(pixels: np.ndarray) -> float:
    """Return the gain that maps the 99.5th percentile to 0.8; 1 if that is within 0.3..1.5."""
    peak = float(np.percentile(pixels.ravel()[:: max(1, pixels.size // 50_000) | 1], 99.5))
    return 1.0 if peak <= 0 or 0.3 < peak < 1.5 else 0.8 / peak


def downsample_to_fit(image: np.ndarray, max_size: int) -> np.ndarray:
    """Downsample `image` so that its longer side is at most `max_size` px."""
    factor = min(1, max_size / max(image.shape[:2]))
    size = [max(1, round(extent * factor)) for extent in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def create_thumbnail(view: np.ndarray, size: int) -> np.ndarray:
    """Convert [H, W, C] to uint8 grayscale whose longer side is at most `size` px."""
    pixels = view if view.dtype.kind == "u" else to_float(view)
    return convert_to_grayscale(np.atleast_3d(downsample_to_fit(pixels, size)))


def apply_box_filter(image: np.ndarray, radius: int) -> np.ndarray:
    return cv2.blur(image, (2 * radius + 1,) * 2)


def make_region_grid(shape: tuple[int, ...], region: Region = FULL_REGION) -> np.ndarray:
    """Return the (x, y) of each pixel in `region` of an image of `shape`, float32 [h, w, 2]."""
    y, x = (np.arange(shape[axis], dtype=np.float32)[region[axis]] for axis in (0, 1))
    grid = np.empty((len(y), len(x), 2), np.float32)
    grid[..., 0], grid[..., 1] = x, y[:, None]
    return grid


def translate_image(image: np.ndarray, shift: np.ndarray, *, subpixel: bool = False) -> np.ndarray:
    """Shift `image` by (x, y), rounded unless `subpixel`, replicating the borders."""
    x, y = shift if subpixel else np.rint(shift)
    if x == y == 0:
        return image
    matrix = np.array([[1, 0, x], [0, 1, y]], np.float64)
    flags = cv2.INTER_LINEAR if subpixel else cv2.INTER_NEAREST
    return cv2.warpAffine(image, matrix, image.shape[1::-1], None, flags, cv2.BORDER_REPLICATE)


def _estimate_global_shift(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the dominant (x, y) shift between grayscale images; zero if flow can find it alone."""
    a: np.ndarray
    b: np.ndarray
    a, b = (downsample_to_fit(x, _THUMBNAIL_SIZE).astype(np.float32) for x in (first, second))
    if min(a.shape) < 16:
        return np.zeros(2)
    a, b = (x - cv2.GaussianBlur(x, (0, 0), 4) for x in (a, b))
    a, b = (x / np.sqrt(cv2.GaussianBlur(x * x, (0, 0), 4) + 9) for x in (a, b))
    y, x = (min(round(MAX_SHIFT_FRACTION * _THUMBNAIL_SIZE), extent // 2) for extent in a.shape)
    b = cv2.copyMakeBorder(b, y, y, x, x, cv2.BORDER_CONSTANT)
    correlation = cv2.matchTemplate(b, a, cv2.TM_CCORR) / a.size
    _, peak, _, location = cv2.minMaxLoc(correlation)
    if peak < 1.1 * correlation[y - 2 : y + 3, x - 2 : x + 3].max() + 0.02:
        return np.zeros(2)
    return np.rint((np.array(location) - (x, y)) * first.shape[::-1] / a.shape[::-1])


def compute_optical_flow(first: np.ndarray, second: np.ndarray, *, fine: bool) -> np.ndarray:
    """Return the (x, y) flow from grayscale `first` to `second`, float32 [H, W, 2].

    Without `fine`, the pyramid ends at half resolution, which is six times as fast.
    """
    shift = _estimate_global_shift(first, second)
    height, width = first.shape
    min_size = max(_MIN_FLOW_SIZE, max(height, width) // 8)
    border = 0, max(0, min_size - height), 0, max(0, min_size - width), cv2.BORDER_REPLICATE
    a, b = (cv2.copyMakeBorder(x, *border) for x in (first, translate_image(second, -shift)))
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    estimator.setFinestScale(0 if fine else 1)
    flow = estimator.calc(a, b, None)[:height, :width]  # type: ignore[call-overload]
    return flow + shift.astype(np.float32) if shift.any() else np.ascontiguousarray(flow)


@dataclass(frozen=True)
class Correspondences:
    """Dense matches between two views on a downsampled h × w grid, in full-resolution px."""

    points: np.ndarray  # [h, w, 2]: (x, y) in the first view
    displacements: np.ndarray  # [h, w, 2]: to the second view
    texture_mask: np.ndarray  # [h, w]: where both gradients suffice for matching
    valid_mask: np.ndarray  # [h, w]: textured, and forward-backward consistent


def find_correspondences(
    first: np.ndarray, second: np.ndarray, *, max_size: int = 320
) -> Correspondences:
    """Match two grayscale views at no more than `max_size` px, compensating their exposures."""
    a, b = downsample_to_fit(first, max_size), downsample_to_fit(second, max_size)
    b = cv2.convertScaleAbs(b, alpha=(a.mean() + 1) / (b.mean() + 1))
    flow, backward = map_threads(lambda x: compute_optical_flow(*x, fine=False), [(a, b), (b, a)])
    grid = make_region_grid(a.shape)
    error = flow + cv2.remap(backward, grid + flow, None, cv2.INTER_LINEAR, borderValue=(1e4, 1e4))
    smooth = cv2.GaussianBlur(a.astype(np.float32), (0, 0), 1)
    gradients = [np.abs(cv2.Sobel(smooth, -1, *order, scale=1 / 8)) for order in ((1, 0), (0, 1))]
    texture_mask = np.minimum(*(apply_box_filter(gradient, 3) for gradient in gradients)) > 0.7
    scale = np.divide(first.shape[::-1], a.shape[::-1], dtype=np.float32)
    valid_mask = texture_mask & (np.hypot(error[..., 0], error[..., 1]) < 0.5)
    return Correspondences((grid + 0.5) * scale - 0.5, flow * scale, texture_mask, valid_mask)


def are_unrelated(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two grayscale views clearly show different scenes. Flat or noisy ones never do."""
    similarity = measure_similarity(first, second) if min(first.shape) >= 64 else None
    return similarity is not None and similarity < 0.2


def measure_similarity(first: np.ndarray, second: np.ndarray) -> float | None:
    """The correlation of two grayscale images' detail after alignment, at most 1.

    It is None if neither has structure to compare: flat, or pure noise. Above 0.6 it is only
    a lower bound.
    """
    first = downsample_to_fit(first, 256)
    second = cv2.resize(second, first.shape[::-1], interpolation=cv2.INTER_AREA)
    if min(first.shape) < 16 or not (_has_structure(first) and _has_structure(second)):
        return None
    features, other_features = _compute_features(first), _compute_features(second)
    if (similarity := _correlate_features(features, other_features)) > 0.6:
        return similarity
    # The flow can lock onto the wrong period of a ribbed texture, which the features ignore.
    shift, _ = cv2.phaseCorrelate(features, other_features)
    shifted = translate_image(other_features, -np.array(shift), subpixel=True)
    if (shifted_similarity := _correlate_features(features, shifted)) > 0.6:
        return shifted_similarity
    match = find_correspondences(first, second)
    # Smoothing the flow keeps it from fitting unrelated content.
    coordinates = match.points + cv2.GaussianBlur(match.displacements, (0, 0), 4)
    warped = cv2.remap(other_features, coordinates, None, cv2.INTER_LINEAR)
    return max(similarity, _correlate_features(features, warped))


def _has_structure(image: np.ndarray) -> bool:
    """Whether `image` varies, and by more than white noise would after a blur."""
    deviation = cv2.GaussianBlur(image.astype(np.float32), (0, 0), 1)[2:-2, 2:-2].std()
    return bool(deviation > max(2, 0.36 * image.std()))


def _compute_features(image: np.ndarray) -> np.ndarray:
    """The mixed second derivative, compressed so that a few strong corners do not dominate.

    It is zero along the borders and text baselines that unrelated documents share.
    """
    derivative = cv2.Sobel(cv2.GaussianBlur(image.astype(np.float32), (0, 0), 1), -1, 1, 1)
    return derivative / np.sqrt(np.abs(derivative) + 2)


def _correlate_features(first: np.ndarray, second: np.ndarray) -> float:
    """The normalized cross-correlation; 1 if both are all zeros."""
    norm = np.linalg.norm(first) * np.linalg.norm(second)
    if norm < 0.01:
        return float(np.allclose(first, second, atol=0.01))
    return float(np.vdot(first, second) / norm)
