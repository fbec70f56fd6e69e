"""Training data from users' files: decoded once, then memory-mapped, so it may exceed RAM."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from viewfill import io
from viewfill.core.errors import InputError
from viewfill.core.grid import Grid
from viewfill.core.progress import ProgressCallback, scale_progress
from viewfill.data.cache import CacheIndex, map_cache, write_cache
from viewfill.geometry.analysis import analyze_light_field

_MAX_GRID_SIZE = 9  # the outer views of a plenoptic camera are vignetted

type SceneSource = tuple[Path, dict[str, Any]]  # a path and its keywords for `io.read`


@dataclass(frozen=True)
class TrainingData:
    """Pixels in the dtype of their files, usually memory-mapped."""

    light_fields: Sequence[np.ndarray] = ()  # each [rows, columns, H, W, C]
    images: Sequence[np.ndarray] = ()  # each [H, W, C]
    names: Sequence[str] = ()  # of scenes and image directories; stored in cards and checkpoints
    sha256: str = ""  # of all pixels in order; of a pack, one row of each sub-image


@dataclass(frozen=True)
class DecodedData:
    """A picklable description from which any rank can map the `TrainingData`."""

    light_fields: CacheIndex
    images: CacheIndex
    packs: list[Path]
    names: list[str]
    sha256: str


def find_sources(
    paths: Sequence[Path],
    grid: Grid | None,
    layout: str | None,
    excluded_file: Path,
    log: Callable[[str], None],
) -> tuple[list[SceneSource], list[Path]]:
    """Return the scenes and the images under `paths`; `train` documents `grid` and `layout`."""
    scenes: list[SceneSource] = []
    images: list[Path] = []
    for path in paths:
        for scene in io.find_light_fields(path):
            needs_grid = scene.suffix.lower() in (".h5", ".hdf5")  # may hold a mosaic
            scenes.append((scene, {"grid": grid} if needs_grid else {}))
        files = [file for file in io.find_images(path) if file.resolve() != excluded_file]
        if layout:
            scenes += [(file, {"grid": grid, "layout": layout}) for file in files]
            continue
        for directory in dict.fromkeys(file.parent for file in files if grid and path.is_dir()):
            try:
                io.probe_input(directory, grid=grid)
            except InputError as error:
                log(f"reading {directory} as images, not views: {error}")
                continue
            scenes.append((directory, {"grid": grid}))
            files = [file for file in files if file.parent != directory]
        images += files
    return scenes, images


def _read_central_views(path: Path, options: dict[str, Any]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and the central views, in canonical order, of each scene at `path`."""
    grid = io.probe_input(path, truth=True, **options).grid
    central_grid = tuple(min(size, _MAX_GRID_SIZE - (size + 1) % 2) for size in grid)
    for name, light_field in io.read_scenes(path, take=central_grid, truth=True, **options):
        yield name, analyze_light_field(light_field).to_canonical_order(light_field.views)


def read_images(
    paths: Sequence[Path], progress: ProgressCallback, log: Callable[[str], None]
) -> Iterator[tuple[Path, np.ndarray]]:
    """Yield each path with its pixels. Unreadable images are skipped and reported to `log`."""
    errors: list[InputError] = []
    for index, path in enumerate(paths):
        progress(index, len(paths))
        try:
            yield path, io.read_image(path).pixels
        except InputError as error:
            errors.append(error)
    if errors:
        log(f"skipped {len(errors)} unreadable images; the first: {errors[0]}")


def _describe_images(counts: Counter[Path]) -> str:
    """Return, say, "3 photos: a, b x2". Checkpoints store this text and compare it on resume."""
    directories = (path.parent.name + f" x{count}" * (count > 1) for path, count in counts.items())
    return f"{len(counts)} photos: {', '.join(dict.fromkeys(directories))}"


def decode_data(
    scenes: Sequence[SceneSource],
    image_paths: Sequence[Path],
    directory: Path,
    stack: ExitStack,
    progress: ProgressCallback,
    log: Callable[[str], None],
) -> DecodedData:
    """Decode into cache files in `directory`, kept until `stack` closes. A corrupt scene raises."""
    from viewfill.data.pack import is_pack, read_pack  # datasets import without h5py

    packs = [path for path, _ in scenes if is_pack(path)]
    names: list[str] = []
    image_counts: Counter[Path] = Counter()
    digest = hashlib.sha256()

    def update_digest(array: np.ndarray) -> np.ndarray:
        digest.update(f"{array.shape}{array.dtype}".encode())
        digest.update(contiguous := np.ascontiguousarray(array))
        return contiguous

    def decode_light_fields() -> Iterator[np.ndarray]:
        for index, (path, options) in enumerate(scenes):
            scale_progress(progress, 0, 2)(index, len(scenes))
            for name, views in [] if path in packs else _read_central_views(path, options):
                names.append(name)
                yield views

    def decode_images() -> Iterator[np.ndarray]:
        for path, pixels in read_images(image_paths, scale_progress(progress, 1, 2), log):
            image_counts[path.resolve()] += 1
            yield pixels

    light_fields = write_cache(map(update_digest, decode_light_fields()), directory, stack)
    images = write_cache(map(update_digest, decode_images()), directory, stack)
    if image_paths:
        names.append(_describe_images(image_counts))
    for pack in packs:
        for sub_image in (sub_images := read_pack(pack)):
            update_digest(sub_image[len(sub_image) // 2])  # hashing all rows would slow startup
        names.append(f"{len(sub_images)} sub-images: {pack.name}")
    return DecodedData(light_fields, images, packs, names, digest.hexdigest())


def map_data(decoded: DecodedData, directory: Path) -> TrainingData:
    """Memory-map the cache files in `directory`, and the packs."""
    from viewfill.data.pack import read_pack

    light_fields, images = (map_cache(x, directory) for x in (decoded.light_fields, decoded.images))
    images += [sub_image for pack in decoded.packs for sub_image in read_pack(pack)]
    return TrainingData(light_fields, images, decoded.names, decoded.sha256)
