"""Derive model inputs from ground truth, run several models on them, and score the predictions."""

import platform
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from viewfill.core.arguments import convert_path
from viewfill.core.atomic import atomic_write_directory
from viewfill.core.errors import InputError
from viewfill.core.grid import DEFAULT_GRID, Grid, convert_grid, format_grid
from viewfill.core.options import RuntimeOptions
from viewfill.core.output_check import check_output
from viewfill.core.progress import ProgressCallback, ignore_progress
from viewfill.core.scale import Scale, convert_scale
from viewfill.core.version import __version__
from viewfill.evaluation.adapters import (
    ModelAdapter,
    ModelSpecs,
    create_model_adapters,
    make_unique_name,
)
from viewfill.evaluation.conventions import get_protocol_kind
from viewfill.evaluation.datasets import Scene, add_error_context
from viewfill.evaluation.degradation import create_degradation
from viewfill.evaluation.protocols import (
    SPATIAL_GRID,
    Protocol,
    resolve_protocol,
    select_central_views,
)
from viewfill.evaluation.report import REPORT_FILENAMES, write_report
from viewfill.evaluation.report.figures import ComparisonFigure, ComparisonFigureBuilder
from viewfill.evaluation.results import Evaluation, EvaluationResult, SetResult
from viewfill.evaluation.score import compute_score
from viewfill.evaluation.sources import GroundTruth, MemoryScene, find_datasets

_MAX_FIGURES_PER_SET = 50  # keeps the HTML report small enough for a browser


def evaluate(
    data: GroundTruth,
    models: ModelSpecs,
    *,
    scale: float | Scale | None = None,
    protocol: str | None = None,
    given: Grid | None = None,
    grid: Grid | None = None,
    noise: float | None = None,
    jpeg: int | None = None,
    reading: Mapping[str, Any] | None = None,
    report: str | Path | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> Evaluation:
    """Score models on ground truth, reading one scene at a time.

    Args:
        data: One, a list, or a dictionary by name, of paths or of light fields and images in
            memory. The scenes in one directory form a set, and those in memory the sets
            `light fields` and `images`. A key whose value is a path or a list names a set.
        models: One, several, or a dictionary of them by name. Each is a model name, a run
            directory, a function, a torch module, or `default` for what `densify` or `upscale`
            does without a model. A function has the input and output of those two. A module maps
            luma [1, input views, H, W] to [1, views, H, W] or, with `scale`, RGB [1, 3, H, W] to
            RGB; all in 0..1.
        scale: Evaluate upscaling by this factor, or (height, width) factors, not densifying.
        protocol: By default `angular` or, with `scale`, `image` for images and `spatial` for
            light fields. `lfasr`, `prexnet` and `basiclfsr` follow those papers.
        given: The input grid of densifying; 2×2 by default.
        grid: The central ground truth views to use. By default at most 7×7, or 5×5 if `spatial`.
        noise: With `scale`, add Gaussian noise of this sigma, in levels of 255, to each color
            channel of the downsampled input. It is seeded by the scene's name.
        jpeg: With `scale`, then compress the input at this JPEG quality, 1..100, to 8 bits.
        reading: Keywords of `read`, for files that do not specify their layout.
        report: An output directory for the results as HTML, JSON and CSV.
        overwrite: Allow a `report` directory that is not empty.
        progress: Called with (completed runs, total runs); a run is one model on one scene.
        **options: `device`, `threads`, `memory` and `exact`, for the library's models.
    """
    runtime_options = RuntimeOptions(**options)
    scale = None if scale is None else convert_scale(scale)
    protocol_kind = get_protocol_kind(protocol)
    if protocol_kind in ("image", "spatial") and not scale:
        raise InputError(f"the {protocol} protocol scores upscaling and requires `scale`")
    degradation = create_degradation(noise, jpeg)
    if degradation and not scale:
        raise InputError("noise and jpeg degrade the input of upscaling, and require `scale`")
    adapters = create_model_adapters(models, scale, options)
    read_options = {**(reading or {}), "truth": True}
    if grid is not None:
        grid = convert_grid(grid, "grid")
    elif read_options.get("take") is not None:
        read_options["take"] = angular_crop = convert_grid(read_options["take"], "take")
        grid = angular_crop[::-1] if read_options.get("transpose") else angular_crop
    datasets = find_datasets(data, read_options, not scale or protocol_kind == "spatial")
    all_scenes = [scene for scenes in datasets.values() for scene in scenes]
    if report is not None:
        report = convert_path(report, "report")
        sources = [path for scene in all_scenes for path in scene.source_paths]
        check_output(report, source=sources, overwrite=overwrite, entries=REPORT_FILENAMES)
    for scene in all_scenes:
        if grid and not scene.is_image and np.greater(grid, scene.grid).any():
            raise InputError(
                f"{scene.label} has {format_grid(scene.grid)} views, not {format_grid(grid)}"
            )

    results: dict[str, SetResult] = {}
    figures: dict[str, dict[str, ComparisonFigure]] = {name: {} for name in datasets}
    runner = EvaluationRunner(adapters, grid, progress or ignore_progress, len(all_scenes))
    for name, scenes in datasets.items():
        settings = resolve_protocol(protocol, scenes[0].grid, given, scale)
        settings = replace(settings, spatial_grid=grid or SPATIAL_GRID, degradation=degradation)
        results[name] = result = SetResult(settings)
        for scene in scenes:
            label = make_unique_name(scene.basename, result.scenes)
            with_figure = report is not None and len(figures[name]) < _MAX_FIGURES_PER_SET
            result.scenes[label], figure = runner.run_scene(scene, settings, with_figure)
            if figure:
                figures[name][label] = figure

    evaluation = Evaluation(results, _describe_environment(runtime_options, adapters))
    if report is not None:
        with atomic_write_directory(report, overwrite=overwrite) as directory:
            write_report(directory, evaluation, figures)
    return evaluation


class EvaluationRunner:
    """Runs every model on one scene at a time, and reports progress over all scenes."""

    def __init__(
        self,
        adapters: dict[str, ModelAdapter],
        max_grid: Grid | None,
        progress: ProgressCallback,
        scene_count: int,
    ) -> None:
        self._adapters, self._max_grid, self._progress = adapters, max_grid, progress
        self._completed_count, self._total_count = 0, scene_count * len(adapters)
        progress(0, self._total_count)

    def run_scene(
        self, scene: Scene | MemoryScene, protocol: Protocol, with_figure: bool
    ) -> tuple[dict[str, EvaluationResult], ComparisonFigure | None]:
        """Return the results by model name and, if `with_figure`, their comparison figure."""
        grid = self._max_grid or (SPATIAL_GRID if protocol.kind == "spatial" else DEFAULT_GRID)
        ground_truth = protocol.crop(select_central_views(scene.read(grid), grid))
        with add_error_context(scene.label):
            protocol.check_ground_truth(ground_truth)
            source = protocol.make_input(ground_truth)
            if protocol.degradation:
                source = protocol.degradation.apply(source, scene.basename)
        builder = ComparisonFigureBuilder(ground_truth, protocol) if with_figure else None
        results = {}
        for model, adapter in self._adapters.items():
            with add_error_context(f"{model} on {scene.label}"):
                prediction, seconds = adapter.time_prediction(source, ground_truth.grid)
                score = compute_score(prediction, ground_truth, protocol)
            results[model] = EvaluationResult(score, seconds)
            if builder:
                builder.add_prediction(model, prediction)
            del prediction  # free it before the next model runs
            self._completed_count += 1
            self._progress(self._completed_count, self._total_count)
        return results, builder.build() if builder else None


def _describe_environment(
    options: RuntimeOptions, adapters: dict[str, ModelAdapter]
) -> dict[str, Any]:
    """The device and precision are those of the networks or, without any, of the baselines."""
    networks = [adapter for adapter in adapters.values() if adapter.is_network]
    runtimes = [adapter.runtime for adapter in networks or adapters.values() if adapter.runtime]
    return {
        "viewfill": __version__,
        "machine": f"{platform.system()} {platform.machine()}",
        "device": ", ".join(dict.fromkeys(r.device for r in runtimes)) or "unknown",
        "precision": ", ".join(dict.fromkeys(r.precision for r in runtimes)) or "unknown",
        "threads": options.threads or cv2.getNumThreads(),
        "exact": options.exact,
    }
