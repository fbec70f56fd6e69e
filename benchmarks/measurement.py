"""What the benchmarks of time and memory share: fresh processes, and inputs of any size."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from resource import struct_rusage
from typing import Any

import numpy as np

import viewfill
from viewfill.sample import CORNERS

Size = tuple[int, int]


def run_in_subprocess(function: Callable[..., Any], *arguments: Any) -> Any:
    """The result of a call in a new process, whose peak memory starts from this one's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def get_peak_gigabytes(usage: struct_rusage) -> float:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def run_python(*arguments: str, directory: Path) -> tuple[float, float]:
    """Seconds and peak GB of a whole process that runs in `directory`."""
    start = time.perf_counter()
    command = [sys.executable, *arguments]
    process = subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, get_peak_gigabytes(usage)


def run_viewfill(arguments: str, directory: Path) -> tuple[float, float]:
    return run_python("-m", "viewfill", *arguments.split(), directory=directory)


def make_corners(size: Size) -> np.ndarray:
    """The bundled sample, cropped or tiled to (height, width), which keeps its disparity."""
    views = viewfill.read(CORNERS).views
    rows, columns = (
        (np.arange(requested) + (extent - requested) // 2) % extent
        for requested, extent in zip(size, views.shape[2:4], strict=True)
    )
    return np.ascontiguousarray(views[:, :, rows[:, None], columns])
