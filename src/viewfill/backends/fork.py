"""Isolating a forked child process from inherited native state."""

import ctypes
import os
from collections.abc import Callable


def call_after_fork(callback: Callable[[], None]) -> None:
    """Call `callback` in every forked child. Windows has no fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=callback)


def leak_objects(*objects: object) -> None:
    """Never destroy `objects`, even at exit: their destructors join threads that do not exist."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(objects))
