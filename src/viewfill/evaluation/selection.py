"""Separate the ground truth of a benchmark directory from previews, inputs and results."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from viewfill.core.errors import InputError

GROUND_TRUTH_SUFFIX = re.compile(r"[-_](HR|GT)$", re.IGNORECASE)
_LOW_RESOLUTION_SUFFIX = re.compile(r"[-_](LR|LQ)([-_]?x?\d)?$", re.IGNORECASE)
_ESLF_SUFFIX = re.compile(r"[-_.]eslf$", re.IGNORECASE)
# Where a suffix may start, as in baby_SwinIR or babyx4.
_SUFFIX_START = re.compile(r"[-_. ]|x\d|$")


def list_name_prefixes(name: str) -> list[str]:
    """Return `name` and its prefixes without each possible suffix, longest first."""
    return [name[: match.start()] for match in _SUFFIX_START.finditer(name)][::-1]


def find_previews(images: list[Path], light_fields: list[Path]) -> set[Path]:
    """Return the images of each directory in which every image is named after a light field."""
    names = {
        _ESLF_SUFFIX.sub("", path.stem if path.is_file() else path.name) for path in light_fields
    }
    return {
        image
        for siblings in _group_by_directory(images)
        if all(names.intersection(list_name_prefixes(image.stem)) for image in siblings)
        for image in siblings
    }


def find_derived_images(images: list[Path]) -> set[Path]:
    """Return the inputs and results stored with their ground truth, such as x_LR with x_HR.

    Raises:
        InputError: If only some of the unmarked images in a directory are derived.
    """
    derived: set[Path] = set()
    for siblings in _group_by_directory(images):
        marked = [image for image in siblings if GROUND_TRUTH_SUFFIX.search(image.stem)]
        names = {GROUND_TRUTH_SUFFIX.sub("", image.stem) for image in marked}
        unmarked = [image for image in siblings if not GROUND_TRUTH_SUFFIX.search(image.stem)]
        low_resolution = {image for image in unmarked if _LOW_RESOLUTION_SUFFIX.search(image.stem)}
        if len(low_resolution) < len(siblings):
            derived |= low_resolution
        remaining = [image for image in unmarked if image not in low_resolution]
        related = [image for image in remaining if _is_named_after(image.stem, names)]
        derived.update(related)
        if related and (unrelated := [image for image in remaining if image not in derived]):
            raise InputError(
                f"cannot determine whether {unrelated[0]} is ground truth: unlike "
                f"{related[0].name}, it has no counterpart that ends in _HR or _GT; put the "
                "ground truth in a separate directory"
            )
    return derived


def _is_named_after(stem: str, names: set[str]) -> bool:
    """Whether `stem` is one of `names`, with or without a suffix other than a sequence number."""
    prefixes = names.intersection(list_name_prefixes(stem))
    return any(not re.fullmatch(r"[-_. ]\d+", stem.removeprefix(prefix)) for prefix in prefixes)


def _group_by_directory(paths: Iterable[Path]) -> list[list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[path.parent].append(path)
    return list(groups.values())
