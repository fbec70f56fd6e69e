"""Time every feature through the command line and through Python, beside a baseline.

python benchmarks/features.py [WORD ...] [--sizes tiny usual large]

Words choose the features whose names have them. Each row of the docs is rewritten as soon as it is
measured, and keeps its figures for the other sizes. All of it takes about 45 minutes on
two idle cores.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from jobs import JOBS
from jobs.base import Inputs
from measurement import run_in_subprocess, run_viewfill
from tables import describe_machine, publish_table, read_row

SIZES = {"tiny": (67, 101), "usual": (376, 541), "large": (1189, 1711)}
_TIME_COLUMNS = [f"{size.title()}, s" for size in SIZES]
_HEADER = ["Feature", "Baseline", *_TIME_COLUMNS, "Peak memory, GB", "In networks"]
_NOT_MEASURED = "n/a"
_REPEAT_SECONDS = 2  # seconds of repeats
_MAX_REPEATS = 5


def time_fastest(
    measure_once: Callable[[], tuple[float, float]], directory: Path
) -> tuple[float, float]:
    """The fastest of a few calls of `measure_once`, whose result starts with its seconds."""
    results: list[tuple[float, float]] = []
    while len(results) < _MAX_REPEATS and sum(seconds for seconds, _ in results) < _REPEAT_SECONDS:
        shutil.rmtree(directory / "out", ignore_errors=True)
        (directory / "out").mkdir()
        results.append(measure_once())
    return min(results)


def instrument_sessions() -> list[float]:
    """Return a list that receives the seconds of each later inference, divided by its streams."""
    from viewfill.backends import openvino_session

    durations: list[float] = []

    class TimedSession(openvino_session.OpenVinoSession):
        def __init__(self, *settings):
            super().__init__(*settings)
            self.streams = settings[-1]

        def __call__(self, *inputs):
            start = time.perf_counter()
            result = super().__call__(*inputs)
            durations.append((time.perf_counter() - start) / self.streams)
            return result

    openvino_session.OpenVinoSession = TimedSession
    return durations


def time_call(name: str, attribute: str, directory: Path, tiny: Path) -> tuple[float, float]:
    """Seconds of a job's `call` or `baseline` once all is loaded, and the networks' share."""
    call, durations = getattr(JOBS[name], attribute), instrument_sessions()

    def measure_once(inputs: Inputs) -> tuple[float, float]:
        durations.clear()
        start = time.perf_counter()
        call(inputs)
        seconds = time.perf_counter() - start
        return seconds, sum(durations) / seconds

    tiny_inputs, inputs = Inputs(tiny), Inputs(directory)
    shutil.rmtree(tiny / "out", ignore_errors=True)
    (tiny / "out").mkdir()
    measure_once(tiny_inputs)
    return time_fastest(lambda: measure_once(inputs), directory)


def measure_feature(name: str, sizes: list[str], root: Path) -> list[str | None]:
    """The row of a feature, from the inputs in `root`, with the published cells of other sizes."""
    job, published, tiny = JOBS[name], read_row("features", name), root / "tiny"
    times = [published.get(column, _NOT_MEASURED) for column in _TIME_COLUMNS]
    peaks, network_fractions = (
        cell.split(" / ") if (cell := published.get(column)) else [_NOT_MEASURED] * len(SIZES)
        for column in _HEADER[-2:]
    )
    for index, size in enumerate(SIZES):
        if size not in sizes or size in job.skipped_sizes:
            continue
        directory = root / size
        command, peak = time_fastest(partial(run_viewfill, job.command, directory), directory)
        python, fraction = run_in_subprocess(time_call, name, "call", directory, tiny)
        baseline, _ = run_in_subprocess(time_call, name, "baseline", directory, tiny)
        times[index] = " / ".join(f"{seconds:.3g}" for seconds in (command, python, baseline))
        peaks[index], network_fractions[index] = f"{peak:.2f}", f"{fraction:.0%}"
    has_network = set(network_fractions) - {"0%", _NOT_MEASURED}
    in_network = " / ".join(network_fractions) if has_network else ""
    return [name, job.baseline_name, *times, " / ".join(peaks), in_network]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    options = parser.parse_args()
    names = [name for name in JOBS if any(word in name for word in options.words or [""])]
    if not names:
        parser.error(f"no such feature; there are: {', '.join(JOBS)}")
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = Path(temporary_directory)
        for size in {"tiny", *options.sizes}:
            run_in_subprocess(Inputs.write, root / size, SIZES[size])
        note = run_in_subprocess(describe_machine)  # keeps OpenVINO out of the peak memory
        for name in names:
            publish_table("features", _HEADER, [measure_feature(name, options.sizes, root)], note)


if __name__ == "__main__":
    main()
