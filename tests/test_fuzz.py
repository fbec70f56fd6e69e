"""The quick, seeded run of the fuzzer; tools/run_fuzzer.py also makes long runs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

TOOL = Path(__file__).parents[1] / "tools" / "run_fuzzer.py"


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
def test_parsers_mutated_input_gives_result_or_input_error(tmp_path):
    result = subprocess.run(
        [sys.executable, TOOL, "--out", tmp_path],
        capture_output=True,
        text=True,
        errors="replace",
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )
    assert result.returncode == 0, result.stdout + result.stderr
    # A target whose cases are all rejected does not get past the first checks of its parser.
    summary = r"^(\w+): [1-9]\d* accepted, \d+ rejected, 0 faults$"
    exercised = re.findall(summary, result.stdout, re.MULTILINE)
    assert exercised == ["png", "ppm", "exif", "names", "cards", "recipes"], result.stdout
