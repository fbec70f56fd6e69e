"""Finding models: pretrained ones, baselines without weights, training runs, and a user's own.

A model with weights is a directory of `card.json`, `model.safetensors`, and one ONNX file for each
graph of its network, which takes the weights by name. docs/models.md describes the card.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from viewfill.core.errors import InputError
from viewfill.models.card import InferenceSettings, InferenceSpec, read_card
from viewfill.models.imports import get_model_name, import_model, is_import_name, is_torch_module

if TYPE_CHECKING:
    import numpy as np

CARD_FILENAME = "card.json"
WEIGHTS_FILENAME = "model.safetensors"
GRAPH_FILENAME = "graph-{}.onnx"
WEIGHT_INPUT_PREFIX = "network."  # of the names of graph inputs that are weights
PRETRAINED_DIRECTORY = Path(__file__).parents[1] / "weights"


@dataclass(frozen=True)
class ModelInfo:
    """A model. `source` is the function, torch module or ONNX file of one that has no card."""

    name: str
    task: str | None  # None if it is determined by the caller, as for any `source`
    description: str
    directory: Path | None = None
    card: dict[str, Any] = field(default_factory=dict, compare=False)
    spec: InferenceSpec = field(default=InferenceSpec(), compare=False)
    inference: InferenceSettings = field(default=InferenceSettings(), compare=False)
    card_path: Path | None = field(default=None, compare=False)
    source: Any = field(default=None, compare=False)

    def resolve_scale(self, scale: int | None, scales: list[int] | None = None) -> int | None:
        """Return the validated `scale`, by default the largest of `scales` or of the card's."""
        name, scales = self.name, scales or self.spec.scales
        if scale is not None and scale not in scales:
            raise InputError(f"'{name}' has no head for scale {scale}; it has {scales or 'none'}")
        return scale or max(scales, default=None)

    def load_weights(self) -> dict[str, np.ndarray]:
        from safetensors import SafetensorError
        from safetensors.numpy import load_file

        assert self.directory is not None
        try:
            return load_file(self.directory / WEIGHTS_FILENAME)
        except OSError, SafetensorError:
            raise InputError(f"{self.directory / WEIGHTS_FILENAME} is missing or corrupt") from None

    @property
    def method(self) -> str:
        """The name of the card's network or of the baseline; `function` or `network` if custom."""
        if self.source is not None:
            is_function = callable(self.source) and not is_torch_module(self.source)
            return "function" if is_function else "network"
        name = str(self.card["recipe"]["network"].get("name")) if self.card else self.name
        return "network" if ":" in name else name

    @property
    def is_custom(self) -> bool:
        return self.method in ("function", "network")

    def list_files(self) -> list[Path]:
        """Return the paths of the card, the weights and the graphs, or those that hold `source`."""
        if isinstance(self.source, Path):
            return [self.source, *filter(Path.is_file, [Path(f"{self.source}.data")])]
        if self.directory is None:
            module = sys.modules.get(getattr(self.source, "__module__", ""))
            return [*filter(Path.is_file, [Path(getattr(module, "__file__", None) or "")])]
        graph_paths = sorted(self.directory.glob(GRAPH_FILENAME.format("*")))
        return [self.directory / CARD_FILENAME, self.directory / WEIGHTS_FILENAME, *graph_paths]

    def get_graph_path(self, graph_name: str) -> Path:
        assert self.directory is not None
        return self.directory / GRAPH_FILENAME.format(graph_name)

    def get_custom_graph_path(self, scale: int | None) -> Path:
        """Return the graph of a custom run, which stands in for the code that its card names."""
        if not (path := self.get_graph_path(get_custom_graph_name(scale))).is_file():
            raise InputError(
                f"{path} is missing, and a run never imports its network; repeat the training "
                f"command to write it, or load {WEIGHTS_FILENAME} into the module and pass that"
            )
        return path


type Model = str | Path | Callable[..., Any] | ModelInfo
"""A name, a run directory, an ONNX file, `package.module:name`, a function or a torch module."""


def get_custom_graph_name(scale: int | None) -> str:
    return f"x{scale}" if scale else "views"


BASELINES = {
    model.name: model
    for model in [
        ModelInfo("flow", "densify", "Optical flow between neighboring views, warped and blended."),
        ModelInfo("blend", "densify", "Bilinear blend of the nearest views, with no parallax."),
        ModelInfo("bicubic", "upscale", "MATLAB's bicubic interpolation."),
    ]
}


def _read_model_info(path: Path, name: str) -> ModelInfo:
    card, spec, inference = read_card(path)
    description = card["recipe"].get("description", "")
    return ModelInfo(name, card["task"], description, path.parent, card, spec, inference, path)


def _find_pretrained_cards() -> dict[str, Path]:
    """Map model names to card paths. `NAME/card-X.json` is NAME-X, with the weights of NAME."""
    paths = PRETRAINED_DIRECTORY.glob("*/card*.json")
    return dict(sorted((path.parent.name + path.stem.removeprefix("card"), path) for path in paths))


def list_models() -> list[ModelInfo]:
    """Return the pretrained models and the baselines, sorted by task."""
    pretrained = [_read_model_info(path, name) for name, path in _find_pretrained_cards().items()]
    return sorted([*pretrained, *BASELINES.values()], key=lambda model: str(model.task))


def find_model(name: Model, task: str | None = None) -> ModelInfo:
    """Resolve a `model` argument. Names take precedence; `./NAME` is a directory."""
    if isinstance(name, type):
        raise InputError(f"model is the class {name.__name__}; pass an instance, {name.__name__}()")
    if callable(name):
        return ModelInfo(get_model_name(name), None, "", source=name)
    model = name if isinstance(name, ModelInfo) else _find_named_model(name, task)
    if task and model.task and task != model.task:
        raise InputError(f"'{model.name}' is a model for {model.task}, not for {task}")
    return model


def _find_named_model(name: str | Path, task: str | None) -> ModelInfo:
    if not isinstance(name, str | PathLike):
        kind = type(name).__name__
        raise InputError(f"model must be a name, a path, a function or a module, not a {kind}")
    path = Path(name)
    directory = path.parent if path.name in (WEIGHTS_FILENAME, CARD_FILENAME) else path
    if name in BASELINES:
        return BASELINES[str(name)]
    if name in (cards := _find_pretrained_cards()):
        return _read_model_info(cards[str(name)], str(name))
    if (directory / CARD_FILENAME).is_file():
        return _read_model_info(directory.resolve() / CARD_FILENAME, directory.resolve().name)
    if path.suffix.lower() == ".onnx":
        if not path.is_file():
            raise InputError(f"{path} does not exist")
        return ModelInfo(path.name, None, "", source=path.resolve())
    if is_import_name(name):
        return ModelInfo(str(name), None, "", source=import_model(str(name)))
    if path.is_file():
        raise InputError(
            f"{path} is not a run or a .onnx file; for PyTorch weights or code, pass the module, "
            "or package.module:function for a function that creates it and loads the weights"
        )
    names = ", ".join(m.name for m in list_models() if task in (None, m.task))
    raise InputError(
        f"no model '{name}'; choose from {names}, or pass a run directory, an ONNX file or "
        "package.module:Class"
    )
