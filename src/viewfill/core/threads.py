"""Thread pools for NumPy, OpenCV and codec calls, which release the GIL."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from viewfill.core.progress import ProgressCallback, ignore_progress


def get_worker_count(threads: int | None) -> int:
    """`threads`, or by default OpenCV's thread count, capped at 8."""
    from cv2 import getNumThreads  # respects CPU quotas and --threads; slow to import

    return threads or min(8, getNumThreads())


def get_worker_count_for_memory(threads: int | None, memory: int, bytes_per_item: int) -> int:
    """`get_worker_count`, reduced so that the concurrent items fit in `memory` bytes."""
    return max(1, min(get_worker_count(threads), memory // bytes_per_item))


def map_threads[T, R](
    function: Callable[[T], R],
    items: Iterable[T],
    threads: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> list[R]:
    """Map `function` over `items` on a thread pool, in order. An exception cancels the rest."""
    items, results = list(items), []
    pool = ThreadPoolExecutor(worker_count := get_worker_count(threads))
    try:
        for result in (map if 1 in (worker_count, len(items)) else pool.map)(function, items):
            results.append(result)
            progress(len(results), len(items))
        return results
    finally:
        pool.shutdown(cancel_futures=True)
