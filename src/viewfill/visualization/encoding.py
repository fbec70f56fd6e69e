"""The settings that the animation encoders share."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Encoding:
    """How to encode `frame_count` frames of `frame_ms` each.

    Attributes:
        icc: The color profile of the frames.
        repeat: The play count; None is infinite where the format can store that, else 1.
        quality: 1 to 100, or None for the format's default.
        can_drop_frames: A subset of the frames still shows the whole motion.
    """

    frame_count: int
    frame_ms: float
    icc: bytes | None
    repeat: int | None
    quality: int | None
    can_drop_frames: bool

    def list_durations(self, count: int, unit_ms: int = 1) -> list[int]:
        """Split one cycle into `count` multiples of `unit_ms`, without accumulating rounding."""
        times = np.linspace(0, self.frame_count * self.frame_ms / unit_ms, count + 1)
        return (np.diff(np.floor(times + 0.5)).astype(int) * unit_ms).tolist()
