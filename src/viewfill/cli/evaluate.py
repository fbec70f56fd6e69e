"""`viewfill evaluate`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

import viewfill
from viewfill.cli.input_options import InputOptions
from viewfill.cli.output_options import Overwrite
from viewfill.cli.runtime import MODEL_HELP, RuntimeArguments, open_progress_bar
from viewfill.cli.score import AsJson, ScoreOptions, warn_about_identical_views


def evaluate(
    data: Annotated[
        list[Path], typer.Argument(help="Ground truth: scenes, images, or directories of them.")
    ],
    model: Annotated[list[str], typer.Option(help=f"{MODEL_HELP} Or default. Repeatable.")],
    score_options: ScoreOptions,
    input_options: InputOptions,
    runtime: RuntimeArguments,
    grid: Annotated[
        str | None,
        typer.Option(
            help="The ground truth's central views to use; by default up to 7x7.", metavar="RxC"
        ),
    ] = None,
    jpeg: Annotated[
        int | None,
        typer.Option(help="Compress the inputs at this quality.", metavar="Q"),
    ] = None,
    noise: Annotated[
        float | None, typer.Option(help="First add noise, in levels of 255.", metavar="SIGMA")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(help="Write an HTML page, JSON and CSV here.", metavar="DIR")
    ] = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Run models on ground truth and score them side by side."""
    from viewfill.core.grid import parse_grid
    from viewfill.evaluation.report import HTML_FILENAME

    with open_progress_bar("Evaluating", runtime.quiet) as progress:
        evaluation = viewfill.evaluate(
            data,
            model,
            **score_options.to_keywords(),
            grid=None if grid is None else parse_grid(grid),
            reading=input_options.to_keywords(),
            jpeg=jpeg,
            noise=noise,
            report=report,
            overwrite=overwrite,
            progress=progress,
            **runtime.to_keywords(),
        )
    print(json.dumps(evaluation.as_dict()) if as_json else evaluation)
    warn_about_identical_views(
        o.score for result in evaluation.sets.values() for o in result.means.values()
    )
    if report is not None and not runtime.quiet:
        print(f"Wrote {report / HTML_FILENAME}, with JSON and CSV beside it", file=sys.stderr)
