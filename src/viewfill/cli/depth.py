"""`viewfill depth`."""

from pathlib import Path
from typing import Annotated

import typer

from viewfill.cli.input_options import InputOptions, InputPaths
from viewfill.cli.output_options import Align, Overwrite
from viewfill.cli.runtime import RuntimeArguments, open_progress_bar


def depth(
    input_paths: InputPaths,
    output_path: Annotated[
        Path,
        typer.Argument(
            metavar="OUT",
            help=".npy, .pfm or .tif in px per view step; .png or .jpg with near as white.",
        ),
    ],
    *,
    rgbd: Annotated[
        bool, typer.Option("--rgbd", help="Color and depth side by side, for Looking Glass.")
    ] = False,
    align: Align = False,
    model: Annotated[
        str | None, typer.Option(help="sweepnet, or a training run of it.", metavar="M")
    ] = None,
    overwrite: Overwrite = False,
    input_options: InputOptions,
    runtime: RuntimeArguments,
) -> None:
    """Estimate the disparity of the central view."""
    from viewfill.core.output_check import check_output_file
    from viewfill.visualization.depth_map import check_depth_format, write_depth

    check_depth_format(output_path, rgbd)
    input_options.check_row_output(input_paths, output_path, is_one_view=True)
    inputs = input_options.iterate_inputs(input_paths, model, trim=align)
    check_output_file(output_path, source=inputs, overwrite=overwrite)
    options = {"rgbd": rgbd, "model": model, "overwrite": overwrite, **runtime.to_keywords()}
    light_field = input_options.read(input_paths, trim=align)
    with open_progress_bar("Estimating depth", runtime.quiet) as progress:
        disparity = write_depth(light_field, output_path, align=align, progress=progress, **options)
    print(
        f"{output_path}: disparity {disparity.min():.2f} to {disparity.max():.2f} px per view step"
    )
