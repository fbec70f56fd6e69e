"""The time to start a command."""

from functools import partial

from measurement import run_python

from jobs.base import Inputs, Job
from viewfill.io import probe_input


def _run_code(code: str, inputs: Inputs) -> object:
    return run_python("-c", code, directory=inputs.directory)


_STARTUP_BASELINE = "Importing NumPy", partial(_run_code, "import numpy")

JOBS = {
    "Start: `--help`": Job("--help", partial(_run_code, "import viewfill"), *_STARTUP_BASELINE),
    "Start: `info`": Job(
        "info views",
        lambda inputs: probe_input(inputs.directory / "views"),
        *_STARTUP_BASELINE,
    ),
}
