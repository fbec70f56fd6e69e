"""Resumable batch processing of a directory tree, in which a failed file does not stop the rest."""

import errno
import stat
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.image import AnimatedImage, Image
from viewfill.core.limits import format_error
from viewfill.core.output_check import check_output_file
from viewfill.core.progress import ProgressCallback, ignore_progress
from viewfill.core.workspace import remove_abandoned_workspaces
from viewfill.io.batch_plan import plan_batch
from viewfill.io.batch_record import BatchRecord, BatchSettings, Fingerprint, RecordEntry
from viewfill.io.discovery import is_packed_light_field
from viewfill.io.image_detection import check_supported_suffix
from viewfill.io.image_files import (
    ImageFile,
    check_scaled_output,
    read_image_file,
    write_image_file,
)
from viewfill.io.images import open_image
from viewfill.io.light_fields.readers import LIGHT_FIELD_SUFFIXES
from viewfill.io.reduction import Reduction
from viewfill.io.writing import OutputSpec

# Every later output would fail in the same way, after its computation.
_FATAL_ERRNOS = (errno.ENOSPC, errno.EDQUOT)
# The difference, in integer levels, that another CPU or thread count can cause.
_ROUNDING_TOLERANCE = 1


@dataclass(frozen=True)
class BatchResult:
    """The outputs written, the outputs that were up to date, and an error per failed input."""

    written: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)
    failed: dict[Path, str] = field(default_factory=dict)


def run_batch(
    input_directory: Path,
    output_directory: Path,
    transform: Callable[[ImageFile], ImageFile],
    settings: BatchSettings,
    *,
    shard: tuple[int, int] | None = None,
    overwrite: bool = False,
    allow_packed: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> BatchResult:
    """Write `transform` of each input image to the same relative path in `output_directory`.

    Args:
        input_directory: Searched recursively.
        output_directory: File names are kept; a still GIF gains `.png`.
        transform: If it raises `InputError` or `MemoryError`, only that image fails.
        settings: The parameters of reading, `transform` and writing, recorded with each output.
        shard: (I, N) selects every Nth image from the Ith; I is in 1..N or 0..N-1.
        overwrite: Replace existing outputs, whatever wrote them.
        allow_packed: Treat quilts and ESLF files as plain images instead of failing them.
        progress: Called for each image.
    """
    index, count = shard or (1, 1)
    if count < 1 or not 0 <= index <= count:
        raise InputError(f"a shard is I/N with I from 1 to N, not {index}/{count}")
    plan = plan_batch(input_directory, output_directory)
    jobs = list(plan.outputs.items())[(index - 1) % count :: count]
    record = BatchRecord(output_directory)
    runner = _BatchRunner(transform, settings, record, overwrite, allow_packed, plan.is_nested)
    entries_by_output = {output: record.find_entries(output) for _, output in jobs}
    for output, entries in entries_by_output.items():
        if entries and not overwrite and all(entry.settings != settings for entry in entries):
            raise InputError(
                f"{output} was written with {entries[0].settings}, not {settings}; "
                "choose another output directory or add --overwrite"
            )
    for directory in {output.parent for output in plan.outputs.values()}:
        remove_abandoned_workspaces(directory)

    result = BatchResult(failed=dict(plan.rejected))
    for done_count, (path, output) in enumerate(jobs):
        progress(done_count, len(jobs))
        try:
            was_written = runner.update_output(path, output, entries_by_output[output])
            (result.written if was_written else result.skipped).append(output)
        except (InputError, MemoryError, OSError) as error:
            reason = format_error(error)
            result.failed[path] = reason if str(path) in reason else f"{path}: {reason}"
            if isinstance(error, OSError) and error.errno in _FATAL_ERRNOS:
                raise
    progress(len(jobs), len(jobs))
    return result


@dataclass(frozen=True)
class _BatchRunner:
    """Processes single images. See `run_batch` and `BatchPlan` for the attributes."""

    transform: Callable[[ImageFile], ImageFile]
    settings: BatchSettings
    record: BatchRecord
    overwrite: bool
    allow_packed: bool
    is_nested: bool

    def update_output(self, path: Path, output: Path, entries: list[RecordEntry]) -> bool:
        """Make `output` the result for `path`, and return whether it had to be written."""
        check_output_file(output, overwrite=True)
        entries = [entry for entry in entries if entry.settings == self.settings]
        if entries and not self.overwrite:
            if any(entry.source_fingerprint.matches(path) for entry in entries):
                return False
            if all(entry.source != str(path.resolve()) for entry in entries):
                raise InputError(
                    f"{output} was computed from {entries[0].source}; "
                    "choose another output directory or add --overwrite"
                )
        check_supported_suffix(path)
        is_light_field = path.suffix.lower() in LIGHT_FIELD_SUFFIXES
        if is_light_field or (not self.allow_packed and is_packed_light_field(path)):
            raise InputError(f"{path} is a light field; pass it as a separate input")
        if not stat.S_ISREG(path.stat().st_mode):  # reading a FIFO would block
            raise InputError(f"{path} is not a regular file")
        source_fingerprint = Fingerprint.compute(path)
        image = read_image_file(path, self.settings.reduction)
        size = check_scaled_output(image, OutputSpec(output, overwrite=True), self.settings.scale)

        # Inside the input directory, a file that no batch wrote may be one of the user's inputs.
        may_be_input = self.is_nested and output not in self.record
        exists = output.is_file()
        has_content = exists and output.stat().st_size > 0
        must_keep = has_content and (may_be_input or not (entries or self.overwrite))
        if must_keep and not self._matches_result(output, image, size):
            advice = "move it or choose another output directory"
            raise InputError(
                f"{output} exists and is not this batch's result; "
                + (advice if may_be_input else f"{advice}, or add --overwrite")
            )
        self.record.create()
        if not must_keep:
            image = self.transform(image)
            overwrite, quality = self.overwrite or exists, self.settings.quality
            write_image_file(image, OutputSpec(output, overwrite=overwrite, quality=quality))
        self.record.append(output, path, source_fingerprint, self.settings)
        return not must_keep

    def _matches_result(self, output: Path, image: ImageFile, size: tuple[int, int]) -> bool:
        """Whether the file `output` holds the pixels that this batch would write for `image`."""
        try:
            if open_image(output).shape[:2] != size:
                return False
            existing = read_image_file(output, Reduction())
        except InputError:
            return False
        with TemporaryDirectory() as directory:
            path = Path(directory, output.name)
            write_image_file(self.transform(image), OutputSpec(path, quality=self.settings.quality))
            return _are_equivalent(existing, read_image_file(path, Reduction()))


def _are_equivalent(first: ImageFile, second: ImageFile) -> bool:
    """Whether the timing is equal, and the pixels are equal to within rounding."""
    if isinstance(first, Image) and isinstance(second, Image):
        return _are_pixels_close(first.pixels, second.pixels)
    return (
        isinstance(first, AnimatedImage)
        and isinstance(second, AnimatedImage)
        and (first.durations_ms, first.play_count) == (second.durations_ms, second.play_count)
        and all(
            map(_are_pixels_close, first.iterate_frames(), second.iterate_frames(), strict=True)
        )
    )


def _are_pixels_close(first: np.ndarray, second: np.ndarray) -> bool:
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    tolerance = 1e-5 if first.dtype.kind == "f" else _ROUNDING_TOLERANCE
    return all(
        np.abs(np.subtract(first_row, second_row, dtype=np.float32)).max() <= tolerance
        for first_row, second_row in zip(first, second, strict=True)
    )
