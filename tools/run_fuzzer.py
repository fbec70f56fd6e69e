"""Fuzz the parsers under a memory cap (Linux only). The exit status is 1 if any case is a fault.

    python tools/run_fuzzer.py                       # the quick run that the tests make
    python tools/run_fuzzer.py --minutes 10          # ten minutes for each target
    python tools/run_fuzzer.py png --seed 3 --case 7 # reproduce the case kept as png-3-7

A fault is any exception but InputError, a timeout, or an allocation beyond the cap. One that
reaches the cap can make later cases fail too, so confirm each with --case.
"""

import argparse
import faulthandler
import itertools
import math
import sys
from importlib import import_module
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from fuzz.runner import TARGETS, fuzz_target, limit_address_space


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("targets", nargs="*", choices=TARGETS, help="all by default")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--minutes", type=float, help="duration for each target")
    length.add_argument("--case", type=int, help="run only the case with this index")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--memory", type=int, default=2000, help="cap in MB, beyond the libraries")
    parser.add_argument("--out", type=Path, default=Path("runs/fuzz"), help="where faults are kept")
    arguments = parser.parse_args()

    faulthandler.enable()
    import_module("torch")  # its shared libraries must not count against the cap
    limit_address_space(arguments.memory * 10**6)
    fault_count = 0
    for name in arguments.targets or TARGETS:
        if arguments.minutes:
            indices, seconds = itertools.count(), arguments.minutes * 60
        elif arguments.case is not None:
            indices, seconds = [arguments.case], math.inf
        else:
            indices, seconds = range(TARGETS[name].quick_case_count), math.inf
        outcomes = fuzz_target(name, arguments.seed, indices, seconds, arguments.out)
        print(
            f"{name}:", ", ".join(f"{n} {outcome}" for outcome, n in outcomes.items()), flush=True
        )
        fault_count += outcomes["faults"]
    return int(fault_count > 0)


if __name__ == "__main__":
    sys.exit(main())
