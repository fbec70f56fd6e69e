"""Choosing the default upscaler from the pixels."""

import logging

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from viewfill.core.matching import convert_to_grayscale, make_region_grid
from viewfill.core.options import RuntimeOptions
from viewfill.core.pixels import LUMA_RANGE, compute_luma, to_float
from viewfill.core.progress import ignore_progress
from viewfill.core.resize import resize
from viewfill.geometry.flow import backward_warp, compute_optical_flow
from viewfill.models.registry import ModelInfo, find_model
from viewfill.pipelines.upscale.tiles import (
    PATCH_SIZE,
    fill_transparent_color,
    run_upscaling_network,
    sample_patches,
)

CLEAN_IMAGE_MODEL = "afbnet"
LIGHT_FIELD_MODEL = "multiview"
DEGRADED_MODEL = "restore"
IMAGE_MODELS = CLEAN_IMAGE_MODEL, DEGRADED_MODEL
# The limit of `measure_degradation`. Of 186 downsampled training photos, all but a grainy sky stay
# below it when clean, and nine in ten exceed it at JPEG quality 90.
_MAX_DEGRADATION = 0.17
_SCREEN_CONTENT_FACTOR = 1.55  # `afbnet` rings at the hard edges of screenshots
_JPEG_FACTOR = 1.2  # a JPEG is not clean, so it needs no margin for that
_MIN_JPEG_ZERO_EXCESS = 0.1
_MAX_HARD_EDGE_FRACTION = 0.015  # downsampled training photos reach half of it
_MIN_EDGE_STEP, _MIN_EDGE_COUNT = 12, 1000
_SAMPLED_LINE_COUNT = 128
# A clean, noise-like texture has 0.12. Noisy training scenes have about 1, and JPEGs 0.23 or more.
_MAX_TEXTURE_SLOPE = 0.2
_MAX_ALIGNED_FRACTION = 0.7  # about 0.5 for texture, and 1 or more otherwise
_TEXTURE_WINDOW = 160
_BLOCK_SIZE = 8
_JPEG_BLOCK_SIZE = 16  # with subsampled chroma; `restore` finds more artifacts on that grid
_PATCH_BORDER = 4
_logger = logging.getLogger("viewfill.selection")


def _compute_block_rms(plane: np.ndarray) -> np.ndarray:
    """The RMS of each block that lies clear of the patch borders, in levels of 255."""
    for axis, extent in enumerate(plane.shape):
        phase = np.arange(extent // PATCH_SIZE * PATCH_SIZE) % PATCH_SIZE
        is_inner = (phase >= _PATCH_BORDER) & (phase < PATCH_SIZE - _PATCH_BORDER)
        plane = plane.take(np.flatnonzero(is_inner), axis)
    blocks = plane.reshape(len(plane) // _BLOCK_SIZE, _BLOCK_SIZE, -1, _BLOCK_SIZE)
    return np.sqrt(np.square(blocks).mean((1, 3))) * (255 / LUMA_RANGE)


def _compute_removed_luma(pixels: np.ndarray, options: RuntimeOptions) -> np.ndarray:
    """The luma of float [H, W, C] `pixels` less that of their restored, downsampled version."""
    model = find_model(DEGRADED_MODEL)
    restored = run_upscaling_network(pixels, 2, model, options, ignore_progress)
    return compute_luma(pixels) - compute_luma(resize(restored, pixels.shape[:2]))


def _has_jpeg_grid(luma: np.ndarray) -> bool:
    """Whether 8×8 blocks have far more zero DCT coefficients at the origin than at an offset."""
    dct, zero_fractions = cv2.dct(np.eye(_BLOCK_SIZE), flags=cv2.DCT_ROWS), []
    for offset in 0, 3:
        blocks = sliding_window_view(luma[offset:, offset:], dct.shape)
        coefficients = dct.T @ blocks[::_BLOCK_SIZE, ::_BLOCK_SIZE] @ dct
        zero_fractions.append(np.mean(np.abs(coefficients) < 0.5 / 255))
    return bool(zero_fractions[0] > zero_fractions[1] + _MIN_JPEG_ZERO_EXCESS)


def measure_degradation(pixels: np.ndarray, options: RuntimeOptions) -> float:
    """The part of the fine detail of [H, W, C] `pixels` that `restore` takes for artifacts.

    The upscaled version of a clean image downsamples back to that image. Noise and compression
    artifacts that the network removed show as a difference. Flat blocks are not counted.
    The result is 0 for all but 8-bit pixels, which alone are restored by default.
    """
    if pixels.dtype != np.uint8 or min(pixels.shape[:2]) < PATCH_SIZE:
        return 0.0
    patches = fill_transparent_color(to_float(sample_patches(pixels, _JPEG_BLOCK_SIZE)))
    original = compute_luma(patches)
    removed = _compute_block_rms(_compute_removed_luma(patches, options))
    detail = _compute_block_rms(original - cv2.blur(original, (3, 3)))
    ratios = (removed / (detail + 2))[detail > 0.5]
    is_screen_content = np.mean(detail < 0.01) > 0.25  # a camera gives no exactly flat blocks
    factor = _SCREEN_CONTENT_FACTOR if is_screen_content else 1
    factor *= _JPEG_FACTOR if _has_jpeg_grid(original) else 1
    return factor * float(ratios.mean()) if ratios.size else 0.0


def _has_hard_edges(pixels: np.ndarray) -> bool:
    """Whether 8-bit [H, W, C] has steps between exactly flat regions, as a screenshot does.

    Patches can miss the sparse content of a screen, so this samples whole rows and columns.
    """
    if pixels.dtype != np.uint8:
        return False
    edge_count = hard_edge_count = 0
    for lines in pixels[..., 0], pixels[..., 0].T:
        steps = np.abs(np.diff(lines[:: len(lines) // _SAMPLED_LINE_COUNT + 1].astype(np.int16)))
        is_edge = steps[:, 1:-1] > _MIN_EDGE_STEP
        edge_count += int(is_edge.sum())
        hard_edge_count += int((is_edge & (steps[:, :-2] == 0) & (steps[:, 2:] == 0)).sum())
    return hard_edge_count > _MAX_HARD_EDGE_FRACTION * max(edge_count, _MIN_EDGE_COUNT)


def select_image_model(pixels: np.ndarray, options: RuntimeOptions) -> ModelInfo:
    """The default upscaler for the image [H, W, C]."""
    is_degraded = _has_hard_edges(pixels) or measure_degradation(pixels, options) > _MAX_DEGRADATION
    name = DEGRADED_MODEL if is_degraded else CLEAN_IMAGE_MODEL
    _logger.info(f"Upscaling with {name}")
    return find_model(name)


def _is_texture(view: np.ndarray, neighbor: np.ndarray, options: RuntimeOptions) -> bool:
    """Whether `neighbor` also shows what `restore` removes from the center of `view`.

    Noise and artifacts differ between views, so they reappear whole in the difference of the two.
    Texture moves with the scene, so alignment must reduce its part of the difference. That excludes
    fixed-pattern noise, and the shared compression artifacts of views that hardly differ.
    """
    starts = np.maximum(0, np.subtract(view.shape[:2], _TEXTURE_WINDOW) // 2)
    pair = np.stack([view, neighbor])[:, *(slice(s, s + _TEXTURE_WINDOW) for s in starts)]
    flow = compute_optical_flow(*convert_to_grayscale(pair), fine=True)
    grid = make_region_grid(flow.shape[:2]) + flow
    warped = backward_warp(to_float(pair[1]), grid, cv2.INTER_LANCZOS4)  # cubic loses fine detail
    inner = np.s_[_PATCH_BORDER:-_PATCH_BORDER, _PATCH_BORDER:-_PATCH_BORDER]
    difference, change = (
        (compute_luma(pair[0]) - compute_luma(x))[inner] for x in (warped, pair[1])
    )
    removed = _compute_removed_luma(fill_transparent_color(to_float(pair[0])), options)[inner]
    energy, aligned, unaligned = (np.vdot(x, removed) for x in (removed, difference, change))
    return bool(aligned < min(_MAX_TEXTURE_SLOPE * energy, _MAX_ALIGNED_FRACTION * unaligned))


def select_view_restorer(views: np.ndarray, options: RuntimeOptions) -> ModelInfo | None:
    """The model that must precede `multiview` on [rows, columns, H, W, C]; None if it is clean."""
    row, column = len(views) // 2, views.shape[1] // 2
    neighbor = views[row, column - 1] if column else views[row - 1, column]
    is_degraded = measure_degradation(views[row, column], options) > _MAX_DEGRADATION
    is_degraded = is_degraded and not _is_texture(views[row, column], neighbor, options)
    _logger.info(f"Upscaling with {f'{DEGRADED_MODEL} and ' * is_degraded}{LIGHT_FIELD_MODEL}")
    return find_model(DEGRADED_MODEL) if is_degraded else None
