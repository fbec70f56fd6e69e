"""Validation before any computation that an output is writable and replaces no input."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from viewfill.core.errors import InputError
from viewfill.core.listing import list_visible_entries

type FileIdentity = tuple[int, int] | Path
type _Paths = str | Path | Iterable[str | Path]


def check_output(
    path: str | Path,
    *,
    source: _Paths = (),
    overwrite: bool = False,
    entries: Iterable[str] | None = None,
) -> None:
    """Raise `InputError` for an output that cannot or must not be written.

    Args:
        path: The output file or directory. An empty directory counts as absent.
        source: The inputs, compared with the output by file identity and regardless of
            `overwrite`. A directory does not stand for the files in it. The iterable is consumed
            only if `path` exists.
        overwrite: Allow an existing output that is not an input.
        entries: For a directory output, the names of the files that are replaced or removed in it.
    """
    path = Path(path)
    try:
        _check_output(path, source, overwrite, entries)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def get_file_identity(path: str | Path) -> FileIdentity | None:
    """A value that is equal for all links to one file, or None if `path` is inaccessible."""
    try:
        status = Path(path).stat()
    except OSError:
        return None
    # Some network and FAT drivers report inode 0 for every file.
    return (status.st_dev, status.st_ino) if status.st_ino else Path(path).resolve()


def index_by_identity(paths: Iterable[str | Path]) -> dict[FileIdentity | None, Path]:
    """The accessible `paths`, keyed by `get_file_identity`."""
    return {identity: Path(path) for path in paths if (identity := get_file_identity(path))}


def check_not_input(output: Path, inputs: dict[FileIdentity | None, Path]) -> None:
    """Raise `InputError` if `output` is one of `inputs`, a result of `index_by_identity`."""
    if input_path := inputs.get(get_file_identity(output)):
        suffix = "" if input_path.absolute() == output.absolute() else f" {input_path}"
        raise InputError(
            f"{output} is the input{suffix}, and an input is never replaced; choose another output"
        )


def find_existing_ancestor(path: Path) -> Path:
    """`path` if it exists, else its nearest parent that does."""
    return next(ancestor for ancestor in (path, *path.parents) if ancestor.exists())


def _check_output(
    path: Path, source: _Paths, overwrite: bool, entries: Iterable[str] | None
) -> None:
    ancestor = find_existing_ancestor(path.resolve())
    try:
        mode = path.stat().st_mode
    except FileNotFoundError, NotADirectoryError:
        if not ancestor.is_dir():
            raise InputError(f"cannot write {path}: {ancestor} is a file") from None
    else:
        inputs = index_by_identity([source] if isinstance(source, str | Path) else source)
        check_not_input(path, inputs)
        if stat.S_ISDIR(mode):
            for name in entries or ():
                check_not_input(path / name, inputs)
                if (path / name).is_dir():
                    raise InputError(f"cannot write {path / name}: a directory has that name")
        elif not stat.S_ISREG(mode):
            raise InputError(f"cannot write {path}: it is neither a file nor a directory")
        elif entries is not None:
            raise InputError(f"cannot write the directory {path}: a file has that name")
        if not overwrite and (stat.S_ISREG(mode) or list_visible_entries(path)):
            raise InputError(f"{path} exists; choose another name or add --overwrite")
    if not os.access(ancestor if ancestor.is_dir() else ancestor.parent, os.W_OK):
        raise InputError(f"cannot write {path}: permission denied")


def check_output_file(path: str | Path, *, source: _Paths = (), overwrite: bool = False) -> None:
    """`check_output` for an output that is one file."""
    if Path(path).is_dir():
        raise InputError(f"cannot write the file {path}: a directory has that name")
    check_output(path, source=source, overwrite=overwrite)
