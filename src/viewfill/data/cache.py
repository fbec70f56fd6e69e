"""Decoded training data in one temporary file, which every rank memory-maps."""

import os
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np

_PREFIX = ".viewfill-cache-"


@dataclass(frozen=True)
class CacheIndex:
    """The name of a cache file, and the shape, dtype and byte offset of each array in it."""

    file_name: str
    entries: list[tuple[tuple[int, ...], np.dtype, int]]


def remove_stale_caches(directory: Path) -> None:
    """Delete the cache files of killed runs. The caller holds the lock of `directory`."""
    for path in directory.glob(f"{_PREFIX}*"):
        with suppress(PermissionError):  # Windows deletes it when its last mapping is closed
            path.unlink()


def write_cache(arrays: Iterable[np.ndarray], directory: Path, stack: ExitStack) -> CacheIndex:
    """Write `arrays` to a file in `directory` that is deleted when `stack` closes.

    Windows cannot unlink a mapped file, but honors the delete-on-close flag of a temporary file.
    """
    file = stack.enter_context(NamedTemporaryFile(prefix=_PREFIX, dir=directory))  # noqa: SIM115
    entries = []
    for array in arrays:
        entries.append((array.shape, array.dtype, file.tell()))
        file.write(array.tobytes() + bytes(-array.nbytes % 8))
    file.flush()
    return CacheIndex(Path(file.name).name, entries)


def _open_shared(path: str, flags: int) -> int:
    """Windows opens a delete-on-close file again only with the same flag."""
    return os.open(path, flags | getattr(os, "O_TEMPORARY", 0))


def map_cache(index: CacheIndex, directory: Path) -> list[np.ndarray]:
    """Return the arrays as views of one mapping, which needs only one file descriptor."""
    if not index.entries:
        return []
    with open(directory / index.file_name, "rb", opener=_open_shared) as file:
        mapping = np.memmap(file, mode="r")
    return [np.ndarray(shape, dtype, mapping, offset) for shape, dtype, offset in index.entries]
