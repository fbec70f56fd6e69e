"""Progress callbacks for long-running operations."""

from collections.abc import Callable

ProgressCallback = Callable[[int, int], None]
"""Called with (completed steps, total steps)."""


def ignore_progress(completed: int, total: int) -> None:
    """The default `ProgressCallback`, which does nothing."""


def scale_progress(progress: ProgressCallback, index: int, count: int) -> ProgressCallback:
    """The callback for stage `index` of an operation with `count` stages of equal length."""
    return lambda completed, total: progress(index * total + completed, count * total)
