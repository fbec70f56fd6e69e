"""Atomic writes: an output is built at a temporary path, flushed to disk, and renamed."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from viewfill.core.errors import InputError
from viewfill.core.output_check import check_output, check_output_file
from viewfill.core.threads import map_threads
from viewfill.core.workspace import open_workspace

# Holds a directory's previous files while new ones move in, and so marks it as incomplete.
_BACKUP_DIRECTORY_NAME = ".viewfill-former"
# Concurrent fsync calls share one journal commit.
_FLUSH_THREAD_COUNT = 16


def check_directory_complete(directory: Path) -> None:
    """Raise `InputError` for a directory whose writer was killed while moving files in."""
    if (directory / _BACKUP_DIRECTORY_NAME).exists():
        raise InputError(
            f"{directory} is incomplete after an interrupted write; write it again, "
            f"or restore its previous views from {directory / _BACKUP_DIRECTORY_NAME}"
        )


@contextmanager
def atomic_write(path: str | Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path of the same name, which becomes the file `path` on success.

    A replaced file's permissions are kept. An `OSError` while writing names `path`.
    """
    path = Path(path)
    check_output_file(path, overwrite=overwrite)
    target = path.resolve()
    with open_workspace(target.parent, target.name, path) as workspace:
        yield workspace / path.name
        _finalize_file(workspace / path.name, target)
        check_output_file(path, overwrite=overwrite)
        (workspace / path.name).replace(target)
        _flush_directory(target.parent)


@contextmanager
def atomic_write_directory(
    path: str | Path,
    *,
    overwrite: bool = False,
    list_stale: Callable[[Path], list[str]] = lambda directory: [],
) -> Iterator[Path]:
    """Yield an empty temporary directory, whose files appear in the directory `path` on success.

    Existing files are removed if they share a name with a new one or if `list_stale(path)` names
    them. Other files and all subdirectories stay.
    """
    path = Path(path)
    check_output(path, overwrite=overwrite, entries=list_stale(path))
    target = path.resolve()
    # An existing directory may be a mount point, or have a read-only parent.
    parent, name = (target, "") if target.exists() else (target.parent, target.name)
    with open_workspace(parent, name, path) as workspace:
        temporary_directory = workspace / "output"
        temporary_directory.mkdir()
        yield temporary_directory
        files = sorted(temporary_directory.iterdir())
        map_threads(lambda f: _finalize_file(f, target / f.name), files, _FLUSH_THREAD_COUNT)
        replaced_names = sorted({*list_stale(path), *(file.name for file in files)})
        check_output(path, overwrite=overwrite, entries=replaced_names)
        if target.exists():
            _exchange_files(files, target, replaced_names)
        else:
            _flush_directory(temporary_directory)
            temporary_directory.rename(target)
        _flush_directory(parent)


def _finalize_file(temporary_path: Path, target: Path) -> None:
    """Give `temporary_path` the owner and mode of `target`, if that exists, and flush it."""
    with temporary_path.open("r+b") as file:
        if target.is_file():
            status = target.stat()
            if os.name == "posix":
                with suppress(OSError):  # needs membership of the group, then root
                    os.fchown(file.fileno(), -1, status.st_gid)
                    os.fchown(file.fileno(), status.st_uid, -1)
            with suppress(PermissionError):  # FAT and some network file systems have no modes
                temporary_path.chmod(stat.S_IMODE(status.st_mode))
        os.fsync(file.fileno())


def _flush_directory(directory: Path) -> None:
    """Make renames in `directory` durable. Windows and some network file systems reject this."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _exchange_files(files: list[Path], directory: Path, names: list[str]) -> None:
    """Move the entries `names` out of `directory`, then `files` in; roll back on an error."""
    backup = directory / _BACKUP_DIRECTORY_NAME
    was_complete = not backup.exists()
    moves = [(directory / n, backup / n) for n in names if os.path.lexists(directory / n)]
    moves += [(file, directory / file.name) for file in files]
    backup.mkdir(exist_ok=True)
    started_moves = []
    try:
        for source, destination in moves:
            started_moves.append((source, destination))
            source.replace(destination)
    except BaseException:
        for source, destination in reversed(started_moves):
            if not os.path.lexists(source):
                destination.replace(source)
        if was_complete:
            backup.rmdir()
        raise
    backup.rename(files[0].parent / _BACKUP_DIRECTORY_NAME)  # into the workspace, which is removed
