"""Record the reference outputs of shipped models and baselines.

    python tools/record_references.py NAME...

Run it for a model whose weights were replaced, or that is new. tests/test_reference_outputs.py
compares each model with its file in tests/fixtures/references.
"""

import argparse
import sys
from pathlib import Path

from viewfill.models.registry import find_model

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from reference_outputs import REFERENCES, record_reference

SCALES = [2, 2.5, 3, 4]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Record the reference outputs of models.")
    parser.add_argument("names", nargs="+", metavar="NAME")
    for name in parser.parse_args().names:
        record_reference(name, find_model(name).task, SCALES, REFERENCES / f"{name}.npz")
