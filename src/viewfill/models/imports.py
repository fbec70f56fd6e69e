"""Importing a user's model from `package.module:name`.

Only a user's own argument or recipe may reach `import_model`; a name in a card never does.
"""

import importlib
import inspect
import pkgutil
import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any

from viewfill.core.errors import InputError

_DOTTED_NAME = r"[^\W\d]\w*(\.[^\W\d]\w*)*"


def is_import_name(name: object) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(f"{_DOTTED_NAME}:{_DOTTED_NAME}", name))


def is_torch_module(value: object) -> bool:
    """Whether `value` is a `torch.nn.Module`, without importing PyTorch."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


def unwrap_module(model: Any) -> Any:
    """The module within `DataParallel`, `DistributedDataParallel` or `torch.compile` wrappers."""
    if not is_torch_module(model):
        return model
    nn = sys.modules["torch"].nn
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrap_module(model.module)
    return unwrap_module(model._orig_mod) if "_orig_mod" in model._modules else model


def get_model_name(model: Callable[..., Any]) -> str:
    """The name of a function or of a module's class, without partials and wrappers."""
    model = unwrap_module(model.func if isinstance(model, partial) else model)
    return getattr(model, "__name__", type(model).__name__)


def format_exception(error: BaseException) -> str:
    """The type of `error` and the first line of its message."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}".removesuffix(": ")


def import_model(name: str, arguments: Mapping[str, Any] | None = None) -> Callable[..., Any]:
    """Return the module or function that `name` denotes, searching the current directory first.

    A class, or a function with no required parameter, is called with `arguments` to create it.
    """
    module_name, _, attribute = name.partition(":")
    sys.path.insert(0, directory := str(Path.cwd()))
    try:
        importlib.invalidate_caches()  # a notebook may have just written the file
        model = pkgutil.resolve_name(f"{module_name.removesuffix('.py')}:{attribute}")
        if inspect.isclass(model) or arguments or _is_factory(model):
            model = model(**(arguments or {}))
    except (Exception, SystemExit) as error:  # a script may parse arguments on import
        raise InputError(f"cannot load '{name}': {format_exception(error)}") from error
    finally:
        sys.path.remove(directory)
    if not callable(model):
        raise InputError(f"'{name}' is a {type(model).__name__}, not a module or a function")
    return model


def list_required_parameters(function: Callable[..., Any]) -> list[str]:
    """The names of the parameters that have no default, including a `*args`."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a built-in function may have no signature
        return []
    return [p.name for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD]


def _is_factory(value: object) -> bool:
    return isinstance(value, FunctionType | partial) and not list_required_parameters(value)
