"""Run test cases under CPU time and memory limits, and collect the distinct faults."""

import ctypes
import faulthandler
import io
import re
import resource
import shutil
import signal
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from random import Random
from typing import NamedTuple

from fuzz import images, models
from fuzz.mutation import Case
from viewfill import InputError

CPU_TIMEOUT_SECONDS = 20
# A signal handler cannot interrupt native code or a deadlock; this ends the process instead.
WALL_TIMEOUT_SECONDS = 300
M_ARENA_MAX = -8  # from glibc's malloc.h


class Target(NamedTuple):
    generate_case: Callable[[Random], Case]
    run_case: Callable[..., None]  # takes the case's directory and its options
    quick_case_count: int


TARGETS = {
    "png": Target(images.generate_png_case, images.convert_image, 200),
    "ppm": Target(images.generate_ppm_case, images.convert_image, 150),
    "exif": Target(images.generate_exif_case, images.convert_image, 150),
    "names": Target(images.generate_names_case, images.read_light_field, 100),
    "cards": Target(models.generate_card_case, models.run_model, 15),
    "recipes": Target(models.generate_recipe_case, models.train_recipe, 15),
}


class CaseTimeout(BaseException):
    """Not an Exception, so that the code under test cannot convert it to InputError."""


def raise_timeout(signal_number: int, frame: object) -> None:
    raise CaseTimeout(f"more than {CPU_TIMEOUT_SECONDS} s of CPU time")


def limit_address_space(extra_bytes: int) -> None:
    """Cap RLIMIT_AS at the current size plus `extra_bytes`; call after importing libraries."""
    # Otherwise each thread reserves a 64 MB arena, and idle threads use up the cap.
    ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
    current_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (current_bytes + extra_bytes,) * 2)


def write_case(case: Case, directory: Path) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    for name, data in case.files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)


def execute_case(target: Target, case: Case, directory: Path) -> BaseException | None:
    """Write and run `case`; return the exception that it raised, if any."""
    write_case(case, directory)
    signal.signal(signal.SIGPROF, raise_timeout)
    signal.setitimer(signal.ITIMER_PROF, CPU_TIMEOUT_SECONDS)
    faulthandler.dump_traceback_later(WALL_TIMEOUT_SECONDS, exit=True, file=sys.__stderr__)
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            target.run_case(directory, **case.options)
    except (Exception, CaseTimeout) as error:
        return error
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        faulthandler.cancel_dump_traceback_later()
    return None


def is_fault(error: BaseException | None) -> bool:
    """InputError is not a fault, unless it only wraps an allocation that hit the memory cap."""
    if not isinstance(error, InputError):
        return error is not None
    while error := error.__context__:
        if isinstance(error, MemoryError) or re.search(
            "(failed to|can't) allocate", str(error), re.I
        ):
            return True
    return False


def get_fault_signature(error: BaseException) -> str:
    """Return the root exception's type and its innermost line in the package."""
    error = error.__cause__ or error
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((f for f in reversed(frames) if "/src/viewfill/" in f.filename), frames[-1])
    return f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"


def fuzz_target(
    name: str, seed: int, indices: Iterable[int], seconds: float, output_directory: Path
) -> Counter[str]:
    """Run the cases with these `indices` for at most `seconds`; count the outcomes.

    The outcomes are "accepted", "rejected" (InputError) and "faults". The first case of each
    distinct fault is printed, and kept in `output_directory` with its traceback. After a crash of
    the process, the directory NAME-current holds the case that caused it.
    """
    target, deadline = TARGETS[name], time.monotonic() + seconds
    outcomes, signatures = Counter(accepted=0, rejected=0, faults=0), set()
    current_directory = output_directory / f"{name}-current"
    for index in indices:
        if time.monotonic() > deadline:
            break
        case = target.generate_case(Random(f"{name} {seed} {index}"))
        error = execute_case(target, case, current_directory)
        if not is_fault(error):
            outcomes["rejected" if error else "accepted"] += 1
            continue
        outcomes["faults"] += 1
        if (signature := get_fault_signature(error)) not in signatures:
            signatures.add(signature)
            directory = output_directory / f"{name}-{seed}-{index}"
            write_case(case, directory)
            report = "".join(traceback.format_exception(error))
            directory.with_suffix(".txt").write_text(report, errors="backslashreplace")
            print(f"{directory} {case.options!a}: {signature}: {str(error)[:160]!a}", flush=True)
    shutil.rmtree(current_directory, ignore_errors=True)
    return outcomes
