"""Importing inference libraries with their telemetry disabled."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def disable_telemetry(variable: str) -> Iterator[None]:
    """Set the opt-out environment `variable` to 1, and restore the host's value on exit."""
    previous = os.environ.get(variable)
    os.environ[variable] = "1"
    try:
        yield
    finally:
        if previous is None:
            del os.environ[variable]
        else:
            os.environ[variable] = previous
