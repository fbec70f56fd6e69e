"""The options and the progress bar of commands that run a model."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from viewfill.core.errors import InputError
from viewfill.core.options import RuntimeOptions
from viewfill.core.progress import ProgressCallback, ignore_progress

MODEL_HELP = "A model's name, a run's directory, an ONNX file or package.module:Class."
_PANEL = "Runtime"


def _runtime_option(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=_PANEL)


Device = Annotated[str, _runtime_option(help="auto, cpu, cuda, cuda:N or mps.")]
Threads = Annotated[
    int | None,
    _runtime_option(
        help="CPU threads; by default all cores, with up to 8 views or files at once.", metavar="N"
    ),
]
Exact = Annotated[
    bool, _runtime_option("--exact", help="Compute in float32, even where bfloat16 is faster.")
]
Quiet = Annotated[bool, _runtime_option("--quiet", help="Show no progress.")]


def _parse_memory(text: str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*([mg])(i?)b?", text.strip().lower())
    if not match:
        raise InputError(
            f"--memory takes an amount with a unit, such as 500MB or 2GB, not '{text}'"
        )
    return int(float(match[1]) * (1024 if match[3] else 1000) ** {"m": 2, "g": 3}[match[2]])


def parse_point(option: str, text: str) -> tuple[float, float]:
    try:
        x, y = map(float, text.split(","))
    except ValueError:
        raise InputError(f"{option} takes a pixel as X,Y, such as 270,180, not '{text}'") from None
    return x, y


@dataclass(frozen=True)
class RuntimeArguments:
    device: Device = RuntimeOptions.device
    threads: Threads = None
    memory: Annotated[
        str, _runtime_option(help="Working memory beyond the input and the output.", metavar="SIZE")
    ] = f"{RuntimeOptions.memory // 10**6}MB"
    exact: Exact = False
    quiet: Quiet = False

    def to_keywords(self) -> dict[str, Any]:
        """These options as `densify`, `upscale` and `evaluate` take them."""
        options = RuntimeOptions(self.device, self.threads, _parse_memory(self.memory), self.exact)
        if self.threads:
            from cv2 import setNumThreads

            setNumThreads(self.threads)  # for the whole process, so the library leaves it alone
        return vars(options)


class _UniqueMessageHandler(logging.Handler):
    """Prints each distinct message once, to stderr."""

    def __init__(self) -> None:
        super().__init__()
        self.messages: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.messages:
            self.messages.add(message)
            print(message, file=sys.stderr)


@contextmanager
def report_selected_models(quiet: bool) -> Iterator[None]:
    """Name on stderr each default upscaler that is selected within the block."""
    logger, handler = logging.getLogger("viewfill.selection"), _UniqueMessageHandler()
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


@contextmanager
def open_progress_bar(label: str, quiet: bool) -> Iterator[ProgressCallback]:
    """A bar on stderr, shown only in a terminal and cleared at the end."""
    if quiet or not sys.stderr.isatty():
        yield ignore_progress
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
