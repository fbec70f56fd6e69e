"""Score the shipped models, and rewrite the quality tables in the docs and the cards' scores.

python benchmarks/quality.py DATA [--only TABLE...] [--model NAME...]

DATA holds, at any depth, directories named as in SCENES and IMAGE_SETS. The rows of a missing one,
and with --model the other models' cells, are kept.
"""

import argparse
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tables import publish_table

import viewfill
from viewfill.evaluation.score import Score
from viewfill.models.registry import find_model, list_models
from viewfill.models.serialization import save_card

SCENES = ["bikes", "bicycle", "bedroom", "shop"]
IMAGE_SETS = ["Set5", "Set14", "BSD100", "Urban100"]
DEGRADATIONS = {
    "Clean": {},
    **{f"JPEG {quality}": {"jpeg": quality} for quality in (90, 75, 50)},
    "Noise, σ = 8": {"noise": 8},
}
SINGLE_PASS = "prexnet --passes 1"
FUNCTIONS = {SINGLE_PASS: partial(viewfill.densify, model="prexnet", passes=1)}


def find_sets(data: Path, names: list[str]) -> dict[str, Path]:
    paths = {name: next((p for p in data.rglob(name) if p.is_dir()), None) for name in names}
    if missing := [name for name, path in paths.items() if not path]:
        print(f"Not in {data}, so not measured: {', '.join(missing)}")
    return {name: path for name, path in paths.items() if path}


def format_scores(scores: list[Score | None]) -> list[str | None]:
    return [s and f"{s.psnr:.2f} / {s.ssim:.4f} / {s.psnr_rgb:.2f}" for s in scores]


def format_psnr(scores: list[Score | None]) -> list[str | None]:
    return [score and f"{score.psnr:.2f}" for score in scores]


def format_header(first: str, names: list[str]) -> list[str]:
    return [first, *(f"`{name}`" for name in names)]


@dataclass(frozen=True)
class QualityBenchmark:
    data: Path
    selected_models: list[str] | None

    def score_models(self, path: Path, names: list[str], **options: Any) -> list[Score | None]:
        """Each selected model's mean on the set at `path`. Standard protocols update its card."""
        models = {n: FUNCTIONS.get(n, n) for n in names if n in (self.selected_models or names)}
        if not models:
            return [None] * len(names)
        (result,) = viewfill.evaluate(path, models, **options).sets.values()
        protocol = result.protocol.name + "".join(f" x{scale}" for scale in options.values())
        for name in models.keys() & {model.name for model in list_models() if model.directory}:
            if options.keys() <= {"scale"}:
                model, score = find_model(name), result.means[name].score
                values = {k: round(getattr(score, k), 4) for k in ("psnr", "ssim", "psnr_rgb")}
                model.card.setdefault("scores", {}).setdefault(protocol, {})[path.name] = values
                save_card(model.card_path, model.card)
        return [result.means[name].score if name in models else None for name in names]

    def measure_densifying(self) -> None:
        names = ["guided", "sweepnet", "sweepnet-fast", "prexnet", "prexnet-12", "flow", "blend"]
        columns, paths = [*names, SINGLE_PASS], find_sets(self.data, SCENES)
        scenes = {scene: self.score_models(path, columns) for scene, path in paths.items()}
        rows = [[scene, *format_scores(scores)] for scene, scores in scenes.items()]
        publish_table("densifying", format_header("Scene", columns), rows)
        rows = [[scene, *format_psnr(scores[:-1])] for scene, scores in scenes.items()]
        publish_table("headline", format_header("Scene", names), rows)

    def measure_rows(self) -> None:
        names = ["guided", "sweepnet", "sweepnet-fast", "flow"]
        rows = [
            [scene, *format_scores(self.score_models(path, names, grid=(1, 7)))]
            for scene, path in find_sets(self.data, SCENES).items()
        ]
        publish_table("rows", format_header("Scene", names), rows)

    def measure_upscaling(
        self, table: str, sets: list[str], scales: list[float], names: list[str]
    ) -> None:
        rows = [
            [f"{name} ×{scale}", *format_scores(self.score_models(path, names, scale=scale))]
            for name, path in find_sets(self.data, sets).items()
            for scale in scales
        ]
        publish_table(table, format_header("Set", names), rows)

    def measure_degraded(self) -> None:
        names, rows = ["default", "restore", "afbnet", "bicubic"], []
        for name, path in find_sets(self.data, IMAGE_SETS[:2]).items():
            for label, options in DEGRADATIONS.items():
                scores = self.score_models(path, names, scale=2, **options)
                rows.append([f"{name}, {label}", *format_psnr(scores)])
        publish_table("degraded", format_header("Input", names), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    names = ["densify", "rows", "images", "degraded", "light-fields"]
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--model", nargs="+")
    options = parser.parse_args()
    benchmark = QualityBenchmark(options.data, options.model)
    image_models = ["afbnet", "balanced", "fast", "fsrcnn", "bicubic"]
    light_field_models = ["multiview", "afbnet", "bicubic"]
    measure = benchmark.measure_upscaling
    tables = [
        benchmark.measure_densifying,
        benchmark.measure_rows,
        partial(measure, "upscaling", IMAGE_SETS, [2, 2.5, 3, 4], image_models),
        benchmark.measure_degraded,
        partial(measure, "upscaling-fields", SCENES[:3], [2, 4], light_field_models),
    ]
    for name in options.only:
        tables[names.index(name)]()


if __name__ == "__main__":
    main()
