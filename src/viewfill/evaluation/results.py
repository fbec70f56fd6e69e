"""Evaluation results: a score and a time for each model on each scene, and their means."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from viewfill.evaluation.protocols import Protocol
from viewfill.evaluation.score import METRIC_COLUMNS, Score, compute_mean_score
from viewfill.evaluation.table import Table

_MAX_LISTED_SCENES = 14  # the table of a larger set has only its means


@dataclass(frozen=True)
class EvaluationResult:
    """One model on one scene, or its mean over scenes. `seconds` is wall time per scene."""

    score: Score
    seconds: float

    def as_dict(self) -> dict[str, Any]:
        return {**self.score.as_dict(), "seconds": self.seconds}

    def format_cells(self) -> list[str]:
        return [*self.score.format_cells(), f"{self.seconds:.3f}"]


@dataclass(frozen=True, repr=False)
class SetResult:
    """One dataset under one protocol. `scenes[scene][model]` is an `EvaluationResult`."""

    protocol: Protocol
    scenes: dict[str, dict[str, EvaluationResult]] = field(default_factory=dict)

    @property
    def means(self) -> dict[str, EvaluationResult]:
        """Each model's mean over the scenes."""
        scenes = list(self.scenes.values())
        return {
            model: EvaluationResult(
                compute_mean_score([scene[model].score for scene in scenes]),
                fmean(scene[model].seconds for scene in scenes),
            )
            for model in scenes[0]
        }

    def create_table(self, name: str | None = None) -> Table:
        """Return a row for each model on each scene, and on their mean. `name` is the set's."""
        count = len(self.scenes)
        groups = list(self.scenes.items()) if count <= _MAX_LISTED_SCENES else []
        groups += [(f"mean of {count}", self.means)] * (count > 1)
        rows = [
            [scene, str(model), *result.format_cells()]
            for scene, results in groups
            for model, result in results.items()
        ]
        title = str(self.protocol) if name is None else f"{name}: {self.protocol}"
        return Table(title, ["Scene", "Model", *METRIC_COLUMNS, "Seconds"], rows, label_count=2)

    def __repr__(self) -> str:
        return self.create_table().format_text()

    def _repr_html_(self) -> str:
        return self.create_table().render_html()


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The return value of `evaluate`.

    Attributes:
        sets: Results by dataset, as in `sets["Set5"].means["bicubic"].score.psnr`.
        conditions: The version, machine and runtime options of the run.
    """

    sets: dict[str, SetResult]
    conditions: dict[str, Any]

    def as_dict(self) -> dict[str, Any]:
        """Return flat rows for JSON or a data frame: per model and set, and per model and scene."""
        means, scenes = [], []
        for name, set_result in self.sets.items():
            settings = set_result.protocol.as_dict()
            for model, mean in set_result.means.items():
                labels = {"set": name, "scenes": len(set_result.scenes), "model": model}
                means.append(labels | settings | mean.as_dict())
            for scene, results in set_result.scenes.items():
                for model, result in results.items():
                    labels = {"set": name, "scene": scene, "model": model}
                    scenes.append(labels | settings | result.as_dict())
        return {"sets": means, "scenes": scenes, "conditions": self.conditions}

    def __repr__(self) -> str:
        return "\n\n".join(table.format_text() for table in self._create_tables())

    def _repr_html_(self) -> str:
        return "\n".join(table.render_html() for table in self._create_tables())

    def _create_tables(self) -> list[Table]:
        return [result.create_table(name) for name, result in self.sets.items()]
