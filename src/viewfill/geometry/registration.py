"""View registration: zero disparity at one depth, and alignment of separate lenses."""

from dataclasses import replace

import cv2
import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.light_field import LightField
from viewfill.core.limits import log_warning
from viewfill.core.matching import Correspondences, convert_to_grayscale, find_correspondences
from viewfill.core.pixels import count_color_channels, from_float, to_float
from viewfill.core.region import check_point
from viewfill.geometry.analysis import Tracks, analyze_tracks, track_points

_MATCHING_SIZE = 960
_MIN_MATCH_COUNT = 32
_MIN_CORRELATION = 0.25
_MAX_BORDER_FRACTION = 0.45


def _select_anchors(
    matches: Correspondences, baseline: np.ndarray, focus: tuple[float, float] | None
) -> np.ndarray:
    """Return a mask of the points that get zero disparity: near `focus`, or at the median."""
    mask, valid_count = matches.valid_mask, int(matches.valid_mask.sum())
    if focus is None:
        disparity = matches.displacements @ baseline
        distance = np.abs(disparity - np.percentile(disparity[mask], 50, method="nearest"))
        count = valid_count // 10
    else:
        distance, count = np.linalg.norm(matches.points - focus, axis=-1), mask.size // 4000
    count = min(max(_MIN_MATCH_COUNT, count), valid_count)
    return mask & (distance <= np.partition(distance[mask], count - 1)[count - 1])


def _subsample_matches(matches: Correspondences, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the points and displacements, [N, 2], of all or at least `count` valid matches."""
    indices = np.flatnonzero(matches.valid_mask)
    indices = indices[:: max(1, len(indices) // count)]
    return matches.points.reshape(-1, 2)[indices], matches.displacements.reshape(-1, 2)[indices]


def _fit_rotation_and_scale(matches: Correspondences, normal: np.ndarray) -> np.ndarray:
    """Fit a 2×2 lens error to the motion along the baseline's `normal`, which has no parallax."""
    points, displacements = _subsample_matches(matches, 5000)
    shifts = displacements @ normal
    rotation = np.array([[0, -1], [1, 0]])
    terms = np.stack([points @ normal, points @ rotation.T @ normal, np.ones(len(points))], 1)
    weights = np.ones(len(points))
    for _ in range(8):  # iteratively reweighted least squares, which suppresses outliers
        fit = np.linalg.lstsq(terms * weights[:, None], shifts * weights)[0]
        weights = 1 / np.hypot(terms @ fit - shifts, 0.3)
    return fit[0] * np.eye(2) + fit[1] * rotation


def _sample_matches(
    first: np.ndarray, second: np.ndarray, matches: Correspondences
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pixels of two views at the two ends of valid matches."""
    last_pixel = first.shape[1] - 1, first.shape[0] - 1
    points, displacements = _subsample_matches(matches, 20_000)
    start, end = (
        np.rint(x).astype(int).clip(0, last_pixel) for x in (points, points + displacements)
    )
    return first[start[:, 1], start[:, 0]], second[end[:, 1], end[:, 0]]


def _is_correlated(pair: np.ndarray, matches: Correspondences) -> bool:
    """Whether matched pixels agree. Flow into a featureless view is consistent, but arbitrary."""
    first, second = (x - x.mean() for x in _sample_matches(pair[0], pair[1], matches))
    return bool(first @ second > _MIN_CORRELATION * np.sqrt((first @ first) * (second @ second)))


def _warp_affine(image: np.ndarray, matrix: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Sample `image` at `matrix` @ (x, y, 1); out-of-bounds pixels come from `background`."""
    size, flags = image.shape[1::-1], cv2.WARP_INVERSE_MAP
    mask = cv2.warpAffine(np.ones(size[::-1], np.uint8), matrix, size, flags=flags)
    warped = cv2.warpAffine(
        image, matrix, size, None, flags | cv2.INTER_CUBIC, cv2.BORDER_REPLICATE
    )
    return np.where(mask[..., None] > 0, warped.reshape(image.shape), background)


def _measure_borders(matrix: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return the px that `_warp_affine` cannot fill at [(left, top), (right, bottom)]."""
    last_pixel = size - 1
    corners = np.array([[[0, 0], [1, 0]], [[0, 1], [1, 1]]]) * last_pixel
    x, y = ((corners - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T).transpose(2, 0, 1)
    return np.array([[x[:, 0].max(), y[0].max()], last_pixel - (x[:, 1].min(), y[1].min())])


def compute_valid_area(
    borders: np.ndarray, size: np.ndarray, padding: np.ndarray | float = 0
) -> tuple[float, float, float, float]:
    """Return `Metadata.valid_area` for `borders` in px, widening those that exist by `padding`."""
    margins = np.where(borders >= 0.5, np.ceil(borders + padding), 0) / size
    (left, top), (right, bottom) = np.minimum(margins, _MAX_BORDER_FRACTION).tolist()
    return left, top, 1 - right, 1 - bottom


def crop_to_valid_area(light_field: LightField) -> LightField:
    """Remove the borders that `register_views` filled, without a copy. A quilt keeps its aspect."""
    if light_field.metadata.valid_area is None:
        return light_field
    area = np.reshape(light_field.metadata.valid_area, (2, 2))
    if light_field.metadata.display_aspect:
        area = area.mean(0) + np.array([[-0.5], [0.5]]) * np.ptp(area, axis=0).min()
    size = light_field.width, light_field.height
    (left, top), (width, height) = np.rint([area[0] * size, (area[1] - area[0]) * size]).astype(int)
    views = light_field.views[:, :, top : top + max(height, 1), left : left + max(width, 1)]
    return LightField(views, replace(light_field.metadata, valid_area=None))


def register_views(
    light_field: LightField, *, align: bool, focus: tuple[float, float] | None
) -> tuple[LightField, Tracks]:
    """Shift the views so that `focus`, or the median depth, has zero disparity.

    `align` also corrects rotation, scale and exposure. Uncovered borders are filled from the
    neighboring view, and excluded from `metadata.valid_area`. A view with too few matches is left
    unchanged with a warning; if that is every view, `align` and `focus` raise `InputError`. The
    returned tracks are those of the result.
    """
    if focus is not None:
        check_point(light_field, *focus, name="focus")
    parallax = analyze_tracks(tracks := track_points(light_field)).parallax
    views, color_count = light_field.views.copy(), count_color_channels(light_field.channels)
    center = (np.array(light_field.grid) - 1) // 2
    anchors, unmatched = None, []
    size = np.array([light_field.width, light_field.height])
    borders, max_disparity = np.zeros((2, 2)), np.zeros(2)
    # In order of distance from the center, each view is matched to a registered neighbor.
    for index in sorted(np.ndindex(light_field.grid), key=lambda i: np.abs(i - center).sum())[1:]:
        step = np.sign(index - center) * np.eye(2, dtype=int)[np.abs(index - center).argmax()]
        pair = convert_to_grayscale(np.stack([views[*index - step], views[index]]))
        matches = find_correspondences(*pair, max_size=_MATCHING_SIZE)
        if matches.valid_mask.sum() < _MIN_MATCH_COUNT or not _is_correlated(pair, matches):
            unmatched.append(index)
            continue
        baseline = np.abs(parallax @ step[::-1])
        normal = baseline[::-1]
        anchors = _select_anchors(matches, baseline, focus) if anchors is None else anchors
        linear = _fit_rotation_and_scale(matches, normal) if align else np.zeros((2, 2))
        residuals = matches.displacements - matches.points @ linear.T
        shift = baseline * np.median(residuals[anchors] @ baseline)
        shift += normal * np.median(residuals[matches.valid_mask] @ normal)

        view, neighbor = to_float(views[index]), to_float(views[*index - step])
        if align:
            means = [x[:, :color_count].mean(0) for x in _sample_matches(neighbor, view, matches)]
            gains = np.ones(light_field.channels, np.float32)
            gains[:color_count] = (means[0] + 1e-6) / (means[1] + 1e-6)
            view = view * gains
        matrix = np.column_stack([np.eye(2) + linear, shift])
        views[index] = from_float(_warp_affine(view, matrix, neighbor), views.dtype)
        borders = np.maximum(borders, _measure_borders(matrix, size))
        disparity = np.percentile(np.abs((residuals[matches.valid_mask] - shift) @ baseline), 98)
        max_disparity = np.maximum(max_disparity, disparity * baseline)
        if index in tracks:
            tracks[index] = (tracks[index] - shift) @ np.linalg.inv(matrix[:, :2]).T
    if unmatched:
        names = "; ".join(f"row {row + 1}, column {column + 1}" for row, column in unmatched[:4])
        names += f" and {len(unmatched) - 4} more" if len(unmatched) > 4 else ""
        problem = f"fewer than {_MIN_MATCH_COUNT} points match a neighboring view at {names}"
        option = "--align" if align else "--centre" if focus is None else "--focus"
        if anchors is None and option != "--centre":
            raise InputError(f"cannot apply {option} to any view: {problem}")
        log_warning(f"{option} left {len(unmatched)} of the views unchanged: {problem}")
    metadata = light_field.metadata
    if borders.max() >= 0.5:
        # Synthesis spreads a border by up to the disparity between neighboring views.
        areas = [
            compute_valid_area(borders, size, max_disparity),
            metadata.valid_area or (0, 0, 1, 1),
        ]
        left, top, right, bottom = zip(*areas, strict=True)
        metadata = replace(metadata, valid_area=(max(left), max(top), min(right), min(bottom)))
    return LightField(views, metadata), tracks
