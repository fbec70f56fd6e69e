"""OpenCV's decoders, which keep 16-bit color that Pillow truncates to 8 bits."""

from collections.abc import Buffer, Iterator
from contextlib import contextmanager

import cv2
import numpy as np


@contextmanager
def suppress_logging() -> Iterator[None]:
    """Keep OpenCV from printing decoder warnings inside the block."""
    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    try:
        yield
    finally:
        if level != cv2.utils.logging.LOG_LEVEL_SILENT:  # otherwise another thread restores it
            cv2.utils.logging.setLogLevel(level)


def decode_image(data: Buffer) -> np.ndarray:
    """Decode the contents of an image file to [H, W, C], grayscale or RGB(A)."""
    with suppress_logging():
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its pixel data is truncated or corrupt")
    if pixels.ndim == 2:
        return pixels[..., None]
    conversion = cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA
    for top in range(0, len(pixels), 1024):  # in bands, to avoid a full-size copy
        pixels[top : top + 1024] = cv2.cvtColor(pixels[top : top + 1024], conversion)
    return pixels
