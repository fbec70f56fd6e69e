"""The `viewfill` command. Command modules import their heavy libraries only when they run."""

import io
import sys
from importlib import import_module
from typing import Annotated

import typer

from viewfill import __version__
from viewfill.cli.errors import translate_parameters
from viewfill.cli.groups import expand_option_groups
from viewfill.core.errors import InputError

# Each command is the function NAME of the module cli/NAME.py.
_COMMANDS = [
    "demo",
    "densify",
    "upscale",
    "convert",
    "refocus",
    "depth",
    "info",
    "score",
    "evaluate",
    "train",
    "pack",
    "heatmap",
    "export",
    "models",
]

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for _name in _COMMANDS:
    app.command()(expand_option_groups(getattr(import_module(f"viewfill.cli.{_name}"), _name)))


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"viewfill {__version__}")
        raise typer.Exit


@app.callback()
def _define_root_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Add views and pixels to light fields on an ordinary CPU."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # As on stderr: a file name may not be encodable in cp1252 or ASCII.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="viewfill")
    except (InputError, OSError, MemoryError) as error:
        from viewfill.core.limits import format_error

        print(f"viewfill: {translate_parameters(format_error(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
