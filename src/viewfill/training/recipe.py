"""Recipes: TOML files that configure network, data and training. See docs/training.md."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from viewfill.core.errors import InputError
from viewfill.data.datasets.base import PatchDataset
from viewfill.data.datasets.cells import CellDataset
from viewfill.data.datasets.degraded_images import DegradedImageDataset
from viewfill.data.datasets.guidance import GuidanceDataset
from viewfill.data.datasets.images import ImageDataset
from viewfill.data.datasets.light_field_pairs import LightFieldPairDataset
from viewfill.data.datasets.neighborhoods import NeighborhoodDataset
from viewfill.data.datasets.views import ViewDataset
from viewfill.models.card import INFERENCE_RANGES, RECIPE_TYPES, InferenceSettings
from viewfill.models.custom_network import CustomNetwork
from viewfill.models.imports import is_import_name
from viewfill.models.network_config import build_meta_network
from viewfill.models.schema import build_from_table, check_choice, check_values
from viewfill.nn.losses import LOSSES
from viewfill.training.custom import (
    NetworkArgument,
    add_default_settings,
    build_custom_network,
    describe_network,
)

RECIPE_FORMAT = 1
_MAX_EXTENDS_DEPTH = 8
RECIPE_DIRECTORY = Path(__file__).with_name("recipes")
DATASETS: dict[str, type[PatchDataset]] = {
    "views": ViewDataset,
    "cells": CellDataset,
    "guidance": GuidanceDataset,
    "degraded images": DegradedImageDataset,
    "images": ImageDataset,
    "light field pairs": LightFieldPairDataset,
    "neighborhoods": NeighborhoodDataset,
}
_DATA_RANGES = {
    "patch": (8, 4096),
    "batch": (1, 2**16),
    "reuse": (1, 10**6),
    "disparity": (0, 64),
    "views": (1, 1024),
    "wide_views": (0, 1024),
    "lattice": (0, 1000),
    "blur": (0, 100),
    "noise": (0, 255),
    "jpeg": (0, 100),
    "busiest_of": (1, 1024),
} | dict.fromkeys(["generated", "line_art", "screens"], (0, 1))
_TRAIN_RANGES = {
    "margin": (0, 2047),
    "rate": (0, 1000),
    "weight_decay": (0, 1000),
    "decay": (0, 1),
} | dict.fromkeys(["steps", "epochs", "halve_every", "refresh"], (1, 10**12))


@dataclass(frozen=True)
class TrainSettings:
    """A recipe's `[train]` table. Attributes are named as in the file."""

    loss: str = "charbonnier"
    margin: int = 0  # px of patch border that the loss excludes
    optimiser: Literal["adam", "soap"] = "adam"
    rate: float = 1e-4  # peak learning rate
    weight_decay: float = 0.0
    steps: int | None = None
    epochs: int | None = None
    warmup: int = 0  # in steps
    halve_every: int | None = None  # in epochs
    decay: float = 0.0  # final fraction of the run, in which the learning rate falls to 0
    refresh: int = 20  # SOAP's precondition frequency, in steps

    def __post_init__(self) -> None:
        check_choice("loss", self.loss, LOSSES)
        if (self.steps is None) == (self.epochs is None):
            raise ValueError("set exactly one of steps and epochs")
        if self.rate == 0:
            raise ValueError("rate must be above 0")


@dataclass(frozen=True)
class Recipe:
    """A validated recipe. `tables` is the parsed TOML, with `extends` resolved."""

    tables: dict[str, Any]
    data: Any
    train: TrainSettings
    inference: InferenceSettings
    custom_network: CustomNetwork | None = None

    @property
    def network(self) -> dict[str, Any]:
        return dict(self.tables["network"])


def _read_tables(source: str | Path, directory: Path, depth: int = 0) -> dict[str, Any]:
    path = directory / source
    if not path.is_file() or (RECIPE_DIRECTORY / f"{source}.toml").is_file():
        if path.suffix == ".toml":
            raise ValueError(f"{path} does not exist")
        bundled_names = sorted(file.stem for file in RECIPE_DIRECTORY.glob("*.toml"))
        check_choice("recipe", str(source), bundled_names)
        path = RECIPE_DIRECTORY / f"{source}.toml"
    if path.suffix == ".py":
        raise ValueError(f"expected TOML; for a Python file, name a class: {path.stem}:CLASS")
    tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    for key in tables:
        check_choice("key", key, RECIPE_TYPES)
    check_values(tables, RECIPE_TYPES, {})
    if (version := tables.pop("format", RECIPE_FORMAT)) != RECIPE_FORMAT:
        raise ValueError(f"unsupported format {version}; expected {RECIPE_FORMAT}")
    tables.get("data", {}).pop("workers", None)  # a key of format 1 that has no effect
    if "extends" not in tables:
        return tables
    if depth > _MAX_EXTENDS_DEPTH:
        raise ValueError(f"extends is cyclic, or nested more than {_MAX_EXTENDS_DEPTH + 1} deep")
    base = _read_tables(tables.pop("extends"), path.parent, depth + 1)
    if is_import_name(tables.get("network", {}).get("name")):
        base = _replace_network(base, {})
    if "network" in tables:  # the inherited description is of another network
        base.pop("description", None)
    if {"steps", "epochs"} & tables.get("train", {}).keys():
        for key in "steps", "epochs":
            base.get("train", {}).pop(key, None)
    return base | {k: base.get(k, {}) | v if isinstance(v, dict) else v for k, v in tables.items()}


def _replace_network(tables: dict[str, Any], table: dict[str, Any]) -> dict[str, Any]:
    """`tables` with a custom `[network]`, and without what describes the previous one."""
    return {key: tables[key] for key in ("data", "train") if key in tables} | {"network": table}


def load_recipe(
    source: str | Path | NetworkArgument, network: NetworkArgument | None = None
) -> Recipe:
    """Read and validate a bundled recipe, by name, or a TOML file.

    A custom `network` replaces its `[network]`. As the `source`, one gets the default settings.
    """
    label = f"recipe {source}: "
    if callable(source) or (is_import_name(source) and not Path(source).is_file()):
        if network is not None:
            raise InputError("the recipe is already a network; omit `network`")
        label, network = "", source if callable(source) else str(source)
    elif not isinstance(source, str | Path):
        raise InputError(
            f"recipe must be a name, a path or a module, not a {type(source).__name__}"
        )
    try:
        tables = _read_tables(str(source), Path()) if label else {}
        if network is not None:
            tables = _replace_network(tables, describe_network(network))
        table, custom_network = tables.get("network", {}), None
        if network is not None or is_import_name(table.get("name")):
            custom_network = build_custom_network(table, network)
            tables = add_default_settings(tables)
        dataset = DATASETS[(custom_network or build_meta_network(table)).dataset_name]
        inference = tables.get("inference", {})
        return Recipe(
            {"format": RECIPE_FORMAT, **tables},
            build_from_table("data", dataset.Settings, tables.get("data", {}), _DATA_RANGES),
            build_from_table("train", TrainSettings, tables.get("train", {}), _TRAIN_RANGES),
            build_from_table("inference", InferenceSettings, inference, INFERENCE_RANGES),
            custom_network,
        )
    except (ValueError, RecursionError) as error:
        raise InputError(f"{label}{error}") from error.__cause__
