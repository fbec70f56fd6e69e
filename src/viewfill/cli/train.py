"""`viewfill train`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from viewfill.cli.input_options import InputGrid, Layout
from viewfill.cli.runtime import Device, Exact, Quiet, Threads, open_progress_bar
from viewfill.core.options import RuntimeOptions
from viewfill.training import require_training_extra


def train(
    recipe: Annotated[
        str, typer.Argument(help="A bundled recipe's name, a TOML file, or package.module:Class.")
    ],
    data: Annotated[
        list[Path], typer.Option(help="A directory of scenes or images, or one scene. Repeatable.")
    ],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run's directory.")],
    network: Annotated[
        str | None,
        typer.Option(help="Train this module, not the recipe's.", metavar="MODULE:CLASS"),
    ] = None,
    validate: Annotated[
        list[Path] | None, typer.Option(help="Held-out scenes or images for the validation PSNR.")
    ] = None,
    in_grid: InputGrid = None,
    layout: Layout = None,
    steps: Annotated[int | None, typer.Option(help="Length of the whole run, in steps.")] = None,
    minutes: Annotated[
        float | None, typer.Option(help="Length of the whole run, in minutes.")
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="MODEL", help="Start from a model's weights.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the weights and the data.")] = 0,
    checkpoint_every: Annotated[
        int | None, typer.Option(metavar="N", help="In steps; every two minutes by default.")
    ] = None,
    compiled: Annotated[
        bool,
        typer.Option("--compile", help="Use torch.compile; needs a C++ compiler."),
    ] = False,
    device: Device = RuntimeOptions.device,
    threads: Threads = None,
    exact: Exact = False,
    quiet: Quiet = False,
) -> None:
    """Train a network. The same command again resumes, and RUN then works as --model."""
    require_training_extra()
    from viewfill.core.grid import parse_grid
    from viewfill.training import run

    def log_message(line: str) -> None:
        if not quiet or not line.startswith("step"):
            print(line, file=sys.stderr, flush=True)

    with open_progress_bar("Training", quiet) as progress:
        state = run.train(
            recipe,
            data,
            out,
            custom_network=network,
            validation_paths=validate or (),
            grid=None if in_grid is None else parse_grid(in_grid),
            layout=layout,
            steps=steps,
            minutes=minutes,
            initial_model=start,
            seed=seed,
            checkpoint_every=checkpoint_every,
            use_compile=compiled,
            runtime_options=RuntimeOptions(device, threads, exact=exact),
            progress=progress,
            log=log_message,
        )
    print(f"{out}: {state.step} steps in {state.seconds / 60:.1f} min")
