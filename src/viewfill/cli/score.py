"""`viewfill score`, and the options and the table that `evaluate` shares with it."""

import json
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from viewfill.cli.input_options import InputOptions
from viewfill.cli.runtime import Quiet, open_progress_bar
from viewfill.core.scale import parse_scale

if TYPE_CHECKING:
    from viewfill.evaluation.score import Score

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]


@dataclass(frozen=True)
class ScoreOptions:
    protocol: Annotated[
        str | None,
        typer.Option(
            help="By default image for images; for light fields, spatial with --scale and angular "
            "without. lfasr, prexnet and basiclfsr follow those papers.",
            metavar="NAME",
        ),
    ] = None
    given: Annotated[
        str | None,
        typer.Option(
            help="The input grid of the densifier. By default 2x2, or when scoring a "
            "result, the evenly spaced views that equal the truth.",
            metavar="RxC",
        ),
    ] = None
    scale: Annotated[
        str | None, typer.Option(help="The upscaling factor, or height x width.", metavar="S")
    ] = None

    def to_keywords(self) -> dict[str, Any]:
        """These options as `score` and `evaluate` take them."""
        from viewfill.core.grid import parse_grid

        scale = None if self.scale is None else parse_scale(self.scale)
        given = None if self.given is None else parse_grid(self.given)
        return {"protocol": self.protocol, "given": given, "scale": scale}


def score(
    result: Annotated[
        Path, typer.Argument(help="A light field, an image, or a directory of them.")
    ],
    truth: Annotated[
        Path, typer.Argument(help="The ground truth; directories are matched by name.")
    ],
    score_options: ScoreOptions,
    input_options: InputOptions,
    luma: Annotated[
        str | None,
        typer.Option(
            help="Which holds Y, not grayscale: result, truth, both or none.", metavar="SIDE"
        ),
    ] = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Score any method's output against the ground truth."""
    from viewfill.evaluation.pairs import score_files
    from viewfill.evaluation.score import METRIC_COLUMNS, compute_mean_score
    from viewfill.evaluation.table import Table

    with open_progress_bar("Scoring", quiet) as progress:
        protocol, scores = score_files(
            result,
            truth,
            **score_options.to_keywords(),
            luma=luma,
            reading=input_options.to_keywords(),
            progress=progress,
        )
    score_list = list(scores.values())
    mean = compute_mean_score(score_list)
    if as_json:
        scenes = [{"scene": name, **scene_score.as_dict()} for name, scene_score in scores.items()]
        print(json.dumps(mean.as_dict() | protocol.as_dict() | {"scenes": scenes}))
    else:
        rows = [[name, *scene_score.format_cells()] for name, scene_score in scores.items()]
        rows += [[f"mean of {len(score_list)}", *mean.format_cells()]] * (len(score_list) > 1)
        title = f"{protocol}; views scored: {mean.views}"
        print(Table(title, ["Scene", *METRIC_COLUMNS], rows).format_text())
        if mean.read_as:
            print(f"One-channel pixels: read {mean.read_as}")
        if mean.psnr_if_luma is not None:
            print(f"If both hold Y (--luma both), PSNR is {mean.psnr_if_luma:.2f}")
    if protocol.name == "image" and not protocol.scale:
        print("viewfill: published figures drop a border; give --scale to match", file=sys.stderr)
    warn_about_identical_views([mean])


def warn_about_identical_views(scores: Iterable[Score]) -> None:
    from viewfill.evaluation.metrics import MAX_PSNR

    if count := sum(scene_score.identical for scene_score in scores):
        note = f"views identical to the truth count as {MAX_PSNR:g} dB; there are {count}"
        print(f"viewfill: {note}", file=sys.stderr)
