"""Directory listings in natural sort order, without hidden entries and system files."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from viewfill.core.errors import InputError
from viewfill.core.limits import log_warning

_HIDDEN_NAME = re.compile(r"\.|(thumbs\.db|desktop\.ini|__macosx|@eadir)\Z", re.IGNORECASE)


def _get_natural_sort_key(path: Path) -> tuple[list[str | int], str]:
    """The sort key that puts `2.png` before `10.png`."""
    tokens = re.split(r"(\d+)", path.name.casefold())
    return [int(token) if i % 2 else token for i, token in enumerate(tokens)], path.name


def check_exists(path: Path) -> None:
    """Raise `InputError` with the actual cause if `path` is missing or inaccessible."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError, ValueError:
        raise InputError(f"{path} does not exist") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def list_visible_entries(directory: Path) -> list[Path]:
    """The entries of `directory` in natural sort order, without dotfiles and system files."""
    entries = (entry for entry in directory.iterdir() if not _HIDDEN_NAME.match(entry.name))
    return sorted(entries, key=_get_natural_sort_key)


def _log_skipped_directory(directory: Path, error: OSError) -> None:
    log_warning(f"{directory} is skipped: {error.strerror}")


def walk_directories(
    directory: Path,
    ancestors: tuple[Path, ...] = (),
    *,
    on_error: Callable[[Path, OSError], None] = _log_skipped_directory,
) -> Iterator[tuple[Path, list[Path]]]:
    """Yield (directory, files) recursively, top-down. Symlinks are followed, except in cycles.

    `on_error` is called for each directory that cannot be listed.
    """
    if (resolved := directory.resolve()) in ancestors:
        return
    try:
        entries = list_visible_entries(directory)
    except OSError as error:
        on_error(directory, error)
        return
    yield directory, [entry for entry in entries if not entry.is_dir()]
    for entry in entries:
        if entry.is_dir():
            yield from walk_directories(entry, (*ancestors, resolved), on_error=on_error)


def get_path_sort_key(path: Path) -> list[tuple[list[str | int], str]]:
    """The natural sort key of a whole path."""
    return [_get_natural_sort_key(Path(part)) for part in path.parts]
