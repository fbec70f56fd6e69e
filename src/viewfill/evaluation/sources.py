"""The `data` argument of `evaluate`, paths or pixels in memory, as named sets of scenes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from viewfill.core.errors import InputError
from viewfill.core.grid import Grid
from viewfill.core.light_field import LightField
from viewfill.core.limits import check_float_range
from viewfill.evaluation.adapters import make_unique_name
from viewfill.evaluation.datasets import Scene, find_scenes
from viewfill.io.inputs import PixelSource, convert_input

type GroundTruth = PixelSource | Iterable[PixelSource] | Mapping[str, Any]


@dataclass(frozen=True)
class MemoryScene:
    """A light field, or an image as a 1×1 grid, with the interface of `Scene`."""

    basename: str
    light_field: LightField

    @property
    def grid(self) -> Grid:
        return self.light_field.grid

    @property
    def label(self) -> str:
        return self.basename

    @property
    def is_image(self) -> bool:
        return self.grid == (1, 1)

    @property
    def source_paths(self) -> tuple[Path, ...]:
        return self.light_field.metadata.sources

    def read(self, max_grid: Grid | None = None) -> LightField:
        return self.light_field


type Datasets = dict[str, list[Scene] | list[MemoryScene]]


def find_datasets(data: GroundTruth, read_options: Mapping[str, Any], has_views: bool) -> Datasets:
    """Return the scenes of `data` by set. If `has_views`, each must be a light field.

    Scenes in memory form the sets `light fields` and `images`. In a dictionary, a key names its
    scene or, if the value is a path or a list, its set.
    """
    datasets: Datasets = {}
    if isinstance(data, Mapping):
        items = {str(name): value for name, value in data.items() if not _is_collection(value)}
        for name, value in data.items():
            if _is_collection(value):
                subsets = find_datasets(value, read_options, has_views)
                for subset_name, scenes in subsets.items():
                    label = str(name) if len(subsets) == 1 else f"{name}/{subset_name}"
                    datasets[make_unique_name(label, datasets)] = scenes
    else:
        values: list[Any] = list(data) if _is_iterable_of_scenes(data) else [data]  # type: ignore[arg-type]
        paths = [Path(value) for value in values if isinstance(value, str | PathLike)]
        datasets = _find_stored_datasets(paths, read_options, has_views)
        items = {
            f"scene {number}": value
            for number, value in enumerate(values, 1)
            if not isinstance(value, str | PathLike)
        }
    groups: dict[str, list[MemoryScene]] = {}
    for name, value in items.items():
        for scene in _convert_scenes(name, value, has_views):
            groups.setdefault("images" if scene.is_image else "light fields", []).append(scene)
    for name, group in groups.items():
        datasets[make_unique_name(name, datasets)] = group
    if not datasets:
        raise InputError("data is empty; pass at least one scene, image or directory")
    return datasets


def _is_image_grid(value: object) -> bool:
    """Whether `value` is a list of rows of images: lists that are nested exactly two deep."""
    match value:
        case [[first, *_], *_]:
            return not isinstance(first, list | tuple)
    return False


def _is_iterable_of_scenes(value: object) -> bool:
    """An array, a tensor or a list of rows of images is iterable, but is one scene or one batch."""
    return isinstance(value, Iterable) and not (
        isinstance(value, str | bytes) or hasattr(value, "__array__") or _is_image_grid(value)
    )


def _is_collection(value: object) -> bool:
    return isinstance(value, str | PathLike) or _is_iterable_of_scenes(value)


def _convert_scenes(name: str, source: PixelSource, has_views: bool) -> list[MemoryScene]:
    """Return one scene, or one for each image of a batch."""
    converted = convert_input(source, f"data ({name})", "light field" if has_views else "batch")
    light_field = converted.light_field
    if has_views and (converted.kind == "batch" or light_field.grid == (1, 1)):
        raise InputError(
            f"data ({name}) is not a light field [rows, columns, H, W, C]; images are evaluated "
            "with `scale`, under the image protocol"
        )
    check_float_range(f"data ({name})", light_field.views)
    if converted.kind != "batch":
        return [MemoryScene(name, light_field)]
    return [
        MemoryScene(f"{name}#{number}", light_field.with_views(image[None, None]))
        for number, image in enumerate(light_field.views[0], 1)
    ]


def _find_stored_datasets(
    paths: list[Path], read_options: Mapping[str, Any], has_views: bool
) -> Datasets:
    """Group scenes by `dataset_path`. A set of one directly listed scene has that scene's name."""
    groups: dict[tuple[Path, bool], list[Scene]] = {}
    scenes_by_identity = {  # a scene that several paths include counts once
        (scene.path.absolute(), scene.read_options and scene.read_options["scene"]): scene
        for path in dict.fromkeys(paths)
        for scene in find_scenes(path, read_options, light_fields_only=has_views)
    }
    for scene in scenes_by_identity.values():
        groups.setdefault((scene.dataset_path, scene.is_image), []).append(scene)
    datasets: Datasets = {}
    for (path, _), scenes in groups.items():
        is_single = len(scenes) == 1 and scenes[0].path in paths
        name = scenes[0].name if is_single else path.stem if path.is_file() else path.resolve().name
        datasets[make_unique_name(name, datasets)] = scenes
    return datasets
