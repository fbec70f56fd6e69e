"""The hidden, locked temporary directory in which one writer builds one output."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from viewfill.core.errors import InputError

_WORKSPACE_NAME = re.compile(r"(\.viewfill-[0-9a-f]{16})(\.lock)?")
# Seconds. `remove_abandoned_workspaces` in another process holds a lock briefly.
_LOCK_TIMEOUT = 0.5


@contextmanager
def open_workspace(directory: Path, name: str, output: Path) -> Iterator[Path]:
    """Yield an empty private directory in `directory`, and remove it afterwards.

    Args:
        directory: Created if necessary, and removed again if it stays empty.
        name: Identifies the output within `directory`. Writers of one name exclude each other,
            and each removes the files left by a killed writer.
        output: The path that errors name, instead of the temporary paths.
    """
    workspace = directory / f".viewfill-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}"
    missing_directories = [path for path in (directory, *directory.parents) if not path.exists()]
    try:
        with _lock_workspace(workspace, _LOCK_TIMEOUT):
            workspace.mkdir(mode=0o700)
            yield workspace
    except OSError as error:
        if (
            isinstance(error, TimeoutError)
            and getattr(error, "lock_file", "") == f"{workspace}.lock"
        ):
            raise InputError(
                f"{output} is being written by another process or thread; "
                "wait for it or choose another output"
            ) from None
        if error.errno and (error.filename is None or workspace.name in str(error.filename)):
            raise OSError(error.errno, os.strerror(error.errno), str(output)) from error
        raise
    finally:
        with suppress(OSError):
            for path in missing_directories:
                path.rmdir()


def remove_abandoned_workspaces(directory: Path) -> None:
    """Remove the workspaces in `directory` whose writers were killed."""
    matches = (_WORKSPACE_NAME.fullmatch(path.name) for path in directory.glob(".viewfill-*"))
    for name in {match[1] for match in matches if match}:
        with suppress(OSError), _lock_workspace(directory / name, timeout=0):
            pass


@contextmanager
def _lock_workspace(workspace: Path, timeout: float) -> Iterator[None]:
    """Hold the lock of `workspace`, whose directory is removed on entry and on exit."""
    from filelock import FileLock  # slow to import, and unused by commands that only read

    lock_path = Path(f"{workspace}.lock")
    with FileLock(lock_path, timeout):  # creates the parent directories
        try:
            shutil.rmtree(workspace, ignore_errors=True)
            yield
        finally:
            shutil.rmtree(workspace, ignore_errors=True)
            # Unlinked while held: filelock discards a lock that it acquires on an unlinked file.
            with suppress(OSError):
                lock_path.unlink()
