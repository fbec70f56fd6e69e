"""Optional dependencies."""

from importlib.util import find_spec

from viewfill.core.errors import InputError


def require_extra(purpose: str, extra: str, *modules: str) -> None:
    """Raise `InputError` with the pip command for `extra` if one of `modules` is missing."""
    for module in modules:
        if find_spec(module) is None:
            command = f"pip install 'viewfill[{extra}]'"
            raise InputError(f"{purpose} needs {module}; install it with: {command}")
