"""Red-cyan anaglyphs."""

from dataclasses import replace

import numpy as np

from viewfill.core.image import Image
from viewfill.core.light_field import LightField
from viewfill.core.pixels import count_color_channels
from viewfill.io.images.color import convert_to_srgb


def render_anaglyph(light_field: LightField) -> Image:
    """Red from the first view of the middle row, and green and blue from its last.

    The result is sRGB: a display would mix the channels of another color space, and thus the eyes.
    """
    row, metadata = light_field.views[(light_field.grid[0] - 1) // 2], light_field.metadata
    left, right = (
        convert_to_srgb(v, metadata.icc) if metadata.icc else v for v in (row[0], row[-1])
    )
    color_count = count_color_channels(left.shape[-1])
    cyan = right[..., [1, 2] if color_count == 3 else [0, 0]]
    alpha = np.maximum(left[..., color_count:], right[..., color_count:])
    return Image(np.dstack([left[..., :1], cyan, alpha]), replace(metadata, icc=None))
