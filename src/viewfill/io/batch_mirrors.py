"""Recognizing the output directory of an earlier batch that has no record."""

from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.image import LazyImage
from viewfill.core.pixels import compute_luma, count_color_channels, to_float
from viewfill.core.resize import resize
from viewfill.core.scale import MAX_SCALE
from viewfill.io.images import open_image

_THUMBNAIL_SIZE = 32
_MAX_THUMBNAIL_ERROR = 0.03  # mean absolute difference of luma in 0..1


def find_unrecorded_outputs(output_paths: dict[Path, Path], root: Path) -> dict[Path, Path]:
    """The images that an earlier batch wrote, each with that batch's output directory.

    Most images of such a directory have the relative paths of an ancestor directory's images,
    and one larger scale. `output_paths` maps each image below `root` to its relative output path.
    """
    originals = {output.parts: image for image, output in output_paths.items()}
    image_counts: Counter[tuple[str, ...]] = Counter()
    # (directory, depth of the ancestor): {image: original}
    candidates: dict[tuple[tuple[str, ...], int], dict[Path, Path]] = defaultdict(dict)
    for image in output_paths:
        parts = image.parts[len(root.parts) :]
        for depth in range(1, len(parts)):
            image_counts[parts[:depth]] += 1
            for ancestor_depth in range(depth):
                if original := originals.get(parts[:ancestor_depth] + parts[depth:]):
                    candidates[parts[:depth], ancestor_depth][image] = original
    outputs: dict[Path, Path] = {}
    for (directory, _), pairs in candidates.items():
        if 2 * len(pairs) > image_counts[directory] and _are_upscaled_copies(pairs):
            outputs = dict.fromkeys(pairs, root.joinpath(*directory)) | outputs
    return outputs


def _are_upscaled_copies(pairs: dict[Path, Path]) -> bool:
    """Whether one scale above 1 maps the size of each value to that of its key.

    One pair is also decoded, since two cameras or videos can share names and an aspect ratio.
    """
    minimum, maximum, sample = np.ones(2), np.full(2, MAX_SCALE), None
    for pair in pairs.items():
        try:
            image, original = map(open_image, pair)
        except InputError:
            continue
        size = np.array(image.shape[:2])  # rounded to the nearest pixel
        minimum = np.maximum(minimum, (size - 0.501) / original.shape[:2])
        maximum = np.minimum(maximum, (size + 0.501) / original.shape[:2])
        if (minimum > maximum).any():
            return False
        sample = sample or (image, original)
    if sample is None or minimum.max() == 1:
        return False
    height, width = (min(_THUMBNAIL_SIZE, (length + 1) // 2) for length in sample[1].shape[:2])
    with suppress(InputError):
        first, second = (_load_thumbnail(image, (height, width)) for image in sample)
        return bool(np.abs(first - second).mean() <= _MAX_THUMBNAIL_ERROR)
    return False


def _load_thumbnail(image: LazyImage, size: tuple[int, int]) -> np.ndarray:
    """Luma of `size`, multiplied by alpha because upscaling changes the transparent colors."""
    pixels = to_float(resize(image.load(), size))
    return compute_luma(pixels) * pixels[..., count_color_channels(pixels.shape[2]) :].prod(-1)
