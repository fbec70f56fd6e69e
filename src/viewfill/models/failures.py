"""Reporting the failures of a user's model as `InputError`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from viewfill.core.arrays import is_tensor
from viewfill.core.errors import InputError
from viewfill.core.pixels import get_value_range
from viewfill.models.imports import format_exception

_MAX_OVERSHOOT = 8  # times the input's range; larger floats are on another scale, such as 0..255


@contextmanager
def wrap_model_errors(name: str, shape: Sequence[int], kind: str = "an input") -> Iterator[None]:
    """Convert an exception of the model `name`, whose input has `shape`, to an `InputError`."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        raise InputError(
            f"model '{name}' failed on {kind} of shape {list(shape)}: {format_exception(error)}"
        ) from error


def check_module_output(name: str, output: object) -> None:
    """Reject a tuple or a dict, in which any item may be the final prediction."""
    if not is_tensor(output):
        raise InputError(
            f"model '{name}' returned a {type(output).__name__}, not a tensor; wrap it in a "
            "module that returns only the prediction"
        )


def check_output_values(name: str, output: np.ndarray, source: np.ndarray) -> None:
    """Reject a float `output` that is not finite, or far above the range of the input `source`."""
    if not np.isfinite(output).all():
        raise InputError(f"model '{name}' returned NaN or infinity")
    if (maximum := output.max(initial=0)) > _MAX_OVERSHOOT * get_value_range(source)[1]:
        raise InputError(f"model '{name}' returned {maximum:.4g}; floats must be in 0..1")
