"""Running and timing the models under evaluation."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from viewfill.backends.custom_session import open_custom_session
from viewfill.backends.devices import RuntimeInfo, get_runtime_info, uses_int8
from viewfill.core.errors import InputError
from viewfill.core.grid import Grid
from viewfill.core.light_field import LightField
from viewfill.core.options import RuntimeOptions
from viewfill.core.scale import Scale
from viewfill.models.registry import Model, ModelInfo, find_model
from viewfill.pipelines.densify import densify
from viewfill.pipelines.densify.custom import predict_views, takes_positions
from viewfill.pipelines.upscale import upscale
from viewfill.pipelines.upscale.custom import predict_upscaled_views

type ModelSpecs = Model | Iterable[Model] | Mapping[str, Model]

_DEFAULT_MODEL_NAME = "default"  # `densify` or `upscale` without a model
_BASELINE_RUNTIME = RuntimeInfo("cpu", "float32")
_BASELINE_WARM_UP_SIZE = 32  # px


@dataclass(frozen=True)
class ModelAdapter:
    """A model under evaluation.

    Attributes:
        predict: Maps the input (an image is a 1×1 grid) and the output grid to the prediction.
        runtime: The device and precision that the model runs in; None for a function.
        is_network: Whether a call may load a network, or compile it for the input's shape.
    """

    predict: Callable[[LightField, Grid], LightField]
    runtime: RuntimeInfo | None = None
    is_network: bool = False

    def time_prediction(self, source: LightField, grid: Grid) -> tuple[LightField, float]:
        """Return the prediction and its wall time in seconds. Only a function gets no warm-up."""
        if self.is_network:  # for every scene, since the compiled shape depends on its disparity
            self.predict(source.with_views(source.views.copy()), grid)
        elif self.runtime:
            # Copies of one patch: with parallax, patches this small may look like different scenes.
            patch = source.views[0, 0, :_BASELINE_WARM_UP_SIZE, :_BASELINE_WARM_UP_SIZE]
            self.predict(source.with_views(np.tile(patch, (*source.grid, 1, 1, 1))), grid)
        source = source.with_views(source.views.copy())  # a model may modify its input in place
        start_time = time.perf_counter()
        prediction = self.predict(source, grid)
        return prediction, time.perf_counter() - start_time


def create_model_adapters(
    models: ModelSpecs, scale: Scale | None, options: Mapping[str, Any]
) -> dict[str, ModelAdapter]:
    """Return adapters by unique name. They upscale if `scale` is set, and otherwise densify."""
    if isinstance(models, str | Path) or callable(models) or not isinstance(models, Iterable):
        models = [models]
    labeled = models.items() if isinstance(models, Mapping) else [(None, m) for m in models]
    adapters: dict[str, ModelAdapter] = {}
    for label, model in labeled:
        name, adapter = _create_adapter(model, scale, options)
        adapters[make_unique_name(label or name, adapters)] = adapter
    if not adapters:
        raise InputError("models is empty; pass at least one model to evaluate")
    return adapters


def make_unique_name(name: str, existing: Mapping[str, object]) -> str:
    """Return `name`, with a suffix such as " (2)" if it is a key of `existing`."""
    numbered = (f"{name} ({number})" for number in range(2, len(existing) + 2))
    return next(candidate for candidate in (name, *numbered) if candidate not in existing)


def _create_adapter(
    model: Model, scale: Scale | None, options: Mapping[str, Any]
) -> tuple[str, ModelAdapter]:
    runtime_options = RuntimeOptions(**options)
    if isinstance(model, str) and model == _DEFAULT_MODEL_NAME:
        predict = partial(_run_pipeline, None, scale, options)
        return model, ModelAdapter(predict, get_runtime_info(runtime_options), is_network=True)
    info = find_model(model)
    if info.task == "upscale" and not scale:
        raise InputError(f"{info.name} is an upscaling model and requires `scale`")
    if info.task == "densify" and scale:
        raise InputError(f"{info.name} is a densifying model; evaluate it without `scale`")
    predict = partial(_run_pipeline, info, scale, options)
    if not info.is_custom:
        is_network = info.directory is not None
        runtime = get_runtime_info(runtime_options) if is_network else _BASELINE_RUNTIME
        if info.spec.int8 and uses_int8(runtime_options):
            runtime = runtime._replace(precision="int8 for 8-bit pixels")
        return info.name, ModelAdapter(predict, runtime, is_network)
    if not takes_positions(info, runtime_options):
        predict = partial(_run_custom_model, info, scale, runtime_options)
    if info.method == "function":
        return info.name, ModelAdapter(predict)
    runtime = open_custom_session(info, runtime_options).runtime
    return info.name, ModelAdapter(predict, runtime, is_network=True)


def _run_pipeline(
    model: ModelInfo | None,
    scale: Scale | None,
    options: Mapping[str, Any],
    source: LightField,
    grid: Grid,
) -> LightField:
    if scale:
        return upscale(source, scale, model=model, **options)
    return densify(source, grid=grid, model=model, **options)


def _run_custom_model(
    model: ModelInfo, scale: Scale | None, options: RuntimeOptions, source: LightField, grid: Grid
) -> LightField:
    """The model's own output, so that neither rounding nor another method affects its score."""
    if scale:
        return predict_upscaled_views(model, options, source, scale).to_light_field()
    return predict_views(model, options, source, grid).to_light_field()
