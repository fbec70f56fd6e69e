"""The record, kept in a batch's output directory, of each output's source and settings.

Each run appends JSON lines to a file of its own in `.viewfill-batch/`, so concurrent shards need
no lock. An entry identifies its output by content, so entries need no order, and one that is
stale, truncated or lost never validates a wrong file.
"""

import hashlib
import json
import secrets
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from viewfill.core.errors import InputError
from viewfill.core.scale import Scale
from viewfill.io.reduction import Reduction

RECORD_DIRECTORY = ".viewfill-batch"
RECORD_FORMAT = 1


@dataclass(frozen=True)
class BatchSettings:
    """Everything but the source image that determines an output.

    Attributes:
        scale: (height, width) factors.
        model: The model's name. It is not compared, so a training run can be renamed.
        model_digest: Identifies the weights and the inference settings.
        exact: Whether float32 was forced.
        reduction: Applied to each source image on reading.
        quality: The quality of lossy outputs; None is each format's default.
    """

    scale: Scale
    model: str = field(compare=False)
    model_digest: str
    exact: bool = False
    reduction: Reduction = field(default_factory=Reduction)
    quality: int | None = None

    def __str__(self) -> str:
        height, width = self.scale
        scale = f"{height:g}" if height == width else f"{height:g}x{width:g}"
        crop, max_size = self.reduction.crop, self.reduction.max_size
        parts = [f"scale {scale}", f"model {self.model} ({self.model_digest[:8]})"]
        parts += ["exact"] * self.exact
        options = {"crop": crop, "max size": max_size, "quality": self.quality}
        return ", ".join(parts + [f"{name} {value}" for name, value in options.items() if value])


@dataclass(frozen=True)
class Fingerprint:
    """A file's SHA-256, and the size and times that avoid recomputing it."""

    sha256: str
    size: int
    mtime_ns: int
    ctime_ns: int

    @classmethod
    def compute(cls, path: Path) -> Fingerprint:
        stat = path.stat()
        return cls(hash_file(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)

    def matches(self, path: Path) -> bool:
        stat = path.stat()
        has_same_times = (stat.st_mtime_ns, stat.st_ctime_ns) == (self.mtime_ns, self.ctime_ns)
        return stat.st_size == self.size and (has_same_times or hash_file(path) == self.sha256)


@dataclass(frozen=True)
class RecordEntry:
    """One output: its path relative to the output directory, its source and its settings."""

    output: str
    output_fingerprint: Fingerprint
    source: str
    source_fingerprint: Fingerprint
    settings: BatchSettings


class BatchRecord:
    """The entries of the output directory `directory`, as they were on construction."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._log_path = directory / RECORD_DIRECTORY / f"{secrets.token_hex(8)}.jsonl"
        self._entries: dict[Path, list[RecordEntry]] = defaultdict(list)
        for log_path in self._log_path.parent.glob("*.jsonl"):
            for entry in _read_entries(log_path):
                self._entries[directory / entry.output].append(entry)

    def __contains__(self, output: Path) -> bool:
        """Whether a batch ever wrote `output`."""
        return output in self._entries

    def find_entries(self, output: Path) -> list[RecordEntry]:
        """The entries that describe the current content of the file `output`."""
        try:
            entries = self._entries.get(output, [])
            return [entry for entry in entries if entry.output_fingerprint.matches(output)]
        except OSError:
            return []

    def create(self) -> None:
        """Mark the directory as a batch's output."""
        self._log_path.parent.mkdir(parents=True, exist_ok=True)

    def append(
        self, output: Path, source: Path, source_fingerprint: Fingerprint, settings: BatchSettings
    ) -> None:
        """Record the existing file `output`. `create` must have been called."""
        entry = RecordEntry(
            output.relative_to(self.directory).as_posix(),
            Fingerprint.compute(output),
            str(source.resolve()),
            source_fingerprint,
            settings,
        )
        with self._log_path.open("a", encoding="ascii") as log:
            log.write(json.dumps({"format": RECORD_FORMAT, **asdict(entry)}) + "\n")


def hash_file(path: Path) -> str:
    """The SHA-256 of a file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_entries(log_path: Path) -> Iterator[RecordEntry]:
    """The entries of one run, without lines that are truncated or corrupt."""
    for line in log_path.read_bytes().splitlines():
        try:
            values = json.loads(line)
            version = values["format"]
            if version == RECORD_FORMAT:
                settings = dict(values["settings"])
                height, width = map(float, settings["scale"])
                settings["scale"] = height, width
                settings["reduction"] = Reduction(**settings.get("reduction", {}))
                yield RecordEntry(
                    str(values["output"]),
                    Fingerprint(**values["output_fingerprint"]),
                    values["source"],
                    Fingerprint(**values["source_fingerprint"]),
                    BatchSettings(**settings),
                )
                continue
        except ValueError, KeyError, TypeError:
            continue
        raise InputError(
            f"{log_path} is a batch record of format {version}; "
            f"this viewfill reads format {RECORD_FORMAT}"
        )
