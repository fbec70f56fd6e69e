"""Which files of a directory tree a batch reads, and the output path of each."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from viewfill.core.errors import InputError
from viewfill.core.limits import log_warning
from viewfill.core.listing import walk_directories
from viewfill.core.output_check import check_not_input, check_output, index_by_identity
from viewfill.io.batch_mirrors import find_unrecorded_outputs
from viewfill.io.batch_record import RECORD_DIRECTORY, BatchRecord
from viewfill.io.image_detection import looks_like_image
from viewfill.io.image_files import keeps_suffix
from viewfill.io.writing import check_directory_name


@dataclass(frozen=True)
class BatchPlan:
    """The inputs and outputs of all shards.

    Attributes:
        outputs: The output of each input, in traversal order.
        rejected: An error message for each directory or image that cannot be processed.
        is_nested: Whether the output directory lies inside the input directory.
    """

    outputs: dict[Path, Path]
    rejected: dict[Path, str]
    is_nested: bool


def plan_batch(source: Path, target: Path) -> BatchPlan:
    """Map the images below `source` to `target`. Raises `InputError` if an output is an input."""
    if not source.is_dir():
        raise InputError(f"{source} is not a directory")
    if target.is_file():
        raise InputError(f"{source} is a directory of images, so {target} must be a directory too")
    check_directory_name(target)
    check_output(target, source=source, overwrite=True)
    rejected: dict[Path, str] = {}
    images, images_in_target, skipped_counts = _find_images(source, target, rejected)
    relative_paths = _map_output_paths(images + images_in_target, source)
    unrecorded = find_unrecorded_outputs(relative_paths, source)
    skipped_counts.update(unrecorded[image] for image in images if image in unrecorded)
    for directory, count in skipped_counts.items():
        log_warning(f"{directory}: skipped {count} outputs of an earlier batch")
    outputs = {image: target / relative_paths[image] for image in images if image not in unrecorded}

    inputs = index_by_identity(images)
    for output in outputs.values():
        check_not_input(output, inputs)
    planned = index_by_identity(outputs.values() if images_in_target else [])
    for identity, image in index_by_identity(images_in_target).items():
        if identity not in planned and image not in unrecorded:
            rejected[image] = f"{image} is inside the output directory; upscale it separately"
    if not outputs and not rejected:
        raise InputError(f"{source} holds no images")
    return BatchPlan(outputs, rejected, is_nested=bool(images_in_target))


def _find_images(
    source: Path, target: Path, rejected: dict[Path, str]
) -> tuple[list[Path], list[Path], Counter[Path]]:
    """The images without a record, outside and inside `target`, and the others' count by record."""

    def reject_directory(directory: Path, error: OSError) -> None:
        rejected[directory] = f"cannot read {directory}: {error.strerror}"

    real_target = target.resolve()
    may_be_nested = not source.resolve().is_relative_to(real_target)
    images: list[Path] = []
    images_in_target: list[Path] = []
    records: list[BatchRecord] = []
    earlier_output_counts: Counter[Path] = Counter()
    for directory, files in walk_directories(source, on_error=reject_directory):
        if not os.access(directory, os.X_OK):  # its subdirectories are listed as files
            rejected[directory] = f"cannot read {directory}: permission denied"
            continue
        records = [record for record in records if directory.is_relative_to(record.directory)]
        if directory != source and (directory / RECORD_DIRECTORY).is_dir():
            records.append(BatchRecord(directory))
        is_in_target = may_be_nested and directory.resolve().is_relative_to(real_target)
        for file in filter(looks_like_image, files):
            record = next((r for r in records if _is_earlier_output(file, r, source)), None)
            if record is None or (is_in_target and file not in record):
                (images_in_target if is_in_target else images).append(file)
            elif not is_in_target:
                earlier_output_counts[record.directory] += 1
    return images, images_in_target, earlier_output_counts


def _is_earlier_output(file: Path, record: BatchRecord, source: Path) -> bool:
    """Whether `file` is recorded, or mirrors an input: a kill may precede the record's entry."""
    return file in record or (source / file.relative_to(record.directory)).is_file()


def _map_output_paths(images: list[Path], source: Path) -> dict[Path, Path]:
    """The relative output path of each image; a format that is not written gains `.png`."""
    used_paths = set(images)
    outputs = {}
    for image in images:
        name = image
        while not keeps_suffix(name) or (name != image and name in used_paths):
            name = name.with_name(f"{name.name}.png")
        used_paths.add(name)
        outputs[image] = name.relative_to(source)
    return outputs
