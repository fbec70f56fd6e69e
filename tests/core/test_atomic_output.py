import errno
import shutil
from pathlib import Path

import numpy as np
import pytest

from viewfill import InputError, LightField, write
from viewfill.core.atomic import atomic_write
from viewfill.core.output_check import check_output
from viewfill.io import read, read_image


def create_light_field(rows, columns, value):
    return LightField(np.full((rows, columns, 2, 2), value, np.uint8))


def read_tree(directory):
    """The contents of each file (False for a directory) by relative path, hidden ones included."""
    return {
        entry.relative_to(directory).as_posix(): entry.is_file() and entry.read_bytes()
        for entry in directory.rglob("*")
    }


@pytest.mark.parametrize("name", ["out", "a.npy", "a.mat", "a.h5", "a.png"])
def test_write_existing_output_is_rejected(tmp_path, name):
    path = write(create_light_field(1, 2, 1), tmp_path / "new" / name)
    expected = read_tree(tmp_path)
    with pytest.raises(InputError, match=r"exists.*--overwrite"):
        write(create_light_field(1, 2, 2), path)
    assert read_tree(tmp_path) == expected


def test_check_output_unusable_path_is_rejected(tmp_path):
    source = write(create_light_field(1, 1, 1), tmp_path / "in")
    view = source / "view_01_01.png"
    for path, message in (
        (source / ".." / "in", "is the input"),
        (tmp_path, "exists"),
        (view, "exists"),
        (view / "deep" / "out", "is a file"),
    ):
        with pytest.raises(InputError, match=message):
            check_output(path, source=source)
    check_output(source / "loop.gif", source=source)
    with pytest.raises(InputError, match="a file has that name"):
        write(create_light_field(1, 1, 1), shutil.copy(view, tmp_path / "file"), overwrite=True)


def test_write_empty_directory_needs_no_overwrite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(create_light_field(1, 2, 1), ".")
    assert sorted(read_tree(Path())) == ["view_01_01.png", "view_01_02.png"]


def test_write_overwrite_removes_only_stale_views(tmp_path):
    output_directory = write(create_light_field(3, 3, 1), tmp_path / "out")
    unrelated_files = dict.fromkeys(["notes.txt", "cover.png", "view_01_01.txt"], b"user data")
    for name, contents in unrelated_files.items():
        (output_directory / name).write_bytes(contents)
    write(create_light_field(1, 2, 2), output_directory, overwrite=True)
    assert read_tree(output_directory) == unrelated_files | read_tree(
        write(create_light_field(1, 2, 2), tmp_path / "fresh")
    )


def test_atomic_write_interrupt_leaves_no_files(tmp_path):
    def write_and_interrupt():
        with atomic_write(tmp_path / "new" / "a.gif") as temporary_path:
            temporary_path.write_text("partial")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_and_interrupt()
    assert not read_tree(tmp_path)


def test_atomic_write_concurrently_created_output_is_kept(tmp_path):
    def write_with_competing_writer():
        with atomic_write(tmp_path / "a.txt") as temporary_path:
            temporary_path.write_text("first")
            (tmp_path / "a.txt").write_text("second")

    with pytest.raises(InputError, match="exists"):
        write_with_competing_writer()
    assert read_tree(tmp_path) == {"a.txt": b"second"}


@pytest.mark.parametrize("name", ["out", "a.npy", "a.mat", "a.h5", "a.png", "a.tif", "a.jpg"])
def test_write_full_disk_keeps_previous_output(tmp_path, name):
    resource = pytest.importorskip("resource")
    light_field = LightField(np.random.default_rng(0).integers(0, 256, (1, 2, 30, 30, 3), np.uint8))
    path = write(light_field, tmp_path / name)
    expected = read_tree(tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for max_bytes in (100, max(len(contents or b"") for contents in expected.values()) - 1):
        with pytest.raises(OSError, match="too large"):  # noqa: PT012
            try:
                resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
                write(light_field, path, overwrite=True)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert read_tree(tmp_path) == expected


@pytest.mark.parametrize("failing_call_index", range(7))
def test_write_directory_rename_error_is_rolled_back(tmp_path, monkeypatch, failing_call_index):
    output_directory = write(create_light_field(2, 2, 1), tmp_path / "out")
    expected, call_indices, replace = read_tree(tmp_path), iter(range(99)), Path.replace

    def fail_once(source, destination):
        if next(call_indices) == failing_call_index:
            raise OSError(errno.ENOSPC, "full")
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", fail_once)
    with pytest.raises(OSError, match="No space left"):
        write(create_light_field(1, 3, 2), output_directory, overwrite=True)
    assert read_tree(tmp_path) == expected


def test_read_directory_after_killed_write_is_rejected(tmp_path, monkeypatch):
    output_directory, replace, snapshots = (
        write(create_light_field(2, 2, 1), tmp_path / "out"),
        Path.replace,
        [],
    )

    def replace_and_snapshot(source, destination):
        replace(source, destination)
        snapshots.append(shutil.copytree(output_directory, tmp_path / f"killed{len(snapshots)}"))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_and_snapshot)
        write(create_light_field(1, 3, 2), output_directory, overwrite=True)
    assert len(snapshots) == 7
    for snapshot in snapshots:
        assert len({view.read_bytes() for view in snapshot.glob("view_*")}) <= 1
        assert sum(read_image(view).pixels.max() == 1 for view in snapshot.rglob("view_*")) == 4
        with pytest.raises(InputError, match="interrupted write"):
            read(snapshot)
        assert read(write(create_light_field(1, 3, 2), snapshot, overwrite=True)).grid == (1, 3)
