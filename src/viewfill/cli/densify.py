"""`viewfill densify`."""

from pathlib import Path
from typing import Annotated

import typer

from viewfill.cli.input_options import InputOptions, InputPaths
from viewfill.cli.output_options import Align, OutputOptions
from viewfill.cli.runtime import (
    MODEL_HELP,
    RuntimeArguments,
    open_progress_bar,
    parse_point,
    report_selected_models,
)
from viewfill.core.scale import parse_scale


def densify(
    input_paths: InputPaths,
    output_path: Annotated[
        Path,
        typer.Argument(
            metavar="OUT", help="A directory of views, unless its suffix names a format."
        ),
    ],
    *,
    grid: Annotated[
        str | None,
        typer.Option(help="Rows x columns of the result; by default 2x2 gives 7x7.", metavar="RxC"),
    ] = None,
    model: Annotated[str | None, typer.Option(help=MODEL_HELP, metavar="M")] = None,
    scale: Annotated[
        str | None, typer.Option(help="Also upscale by this factor.", metavar="S")
    ] = None,
    align: Align = False,
    focus: Annotated[
        str | None, typer.Option(help="Keep this pixel of the central view still.", metavar="X,Y")
    ] = None,
    centre: Annotated[
        bool | None,
        typer.Option(help="Keep the median depth still; default for animations and quilts."),
    ] = None,
    passes: Annotated[
        int | None,
        typer.Option(help="Average this many mirrored passes; 1 is fastest.", metavar="N"),
    ] = None,
    input_options: InputOptions,
    output_options: OutputOptions,
    runtime: RuntimeArguments,
) -> None:
    """Synthesize the views between the input views."""
    from viewfill import api
    from viewfill.core.grid import parse_grid
    from viewfill.io.reduction import map_source_point
    from viewfill.models.registry import find_model
    from viewfill.output_formats import ANIMATION, select_format
    from viewfill.pipelines import densify as pipeline
    from viewfill.pipelines.upscale import upscale
    from viewfill.visualization.animation import DEFAULT_MAX_SIZE
    from viewfill.visualization.stabilization import READ_SIZE, stabilize_views

    requested_grid = None if grid is None else parse_grid(grid)
    factors = None if scale is None else parse_scale(scale)
    point = None if focus is None else parse_point("--focus", focus)
    runtime_options = runtime.to_keywords()
    input_options.check_row_output(
        input_paths, output_path, is_one_view=output_options.out_layout == "anaglyph"
    )
    model_info = find_model(model, "densify") if model else None
    inputs = input_options.iterate_inputs(input_paths, model_info, trim=align)
    output_options.check(output_path, inputs)
    output = output_path, output_options.quilt, output_options.out_layout
    centre = api.requires_centering(*output) if centre is None else centre
    is_default_size = not factors and input_options.max_size is None
    is_animation = select_format(output_options.to_spec(output_path)) is ANIMATION
    fits_after_crop = is_default_size and is_animation and (align or centre or point is not None)
    if is_default_size:
        max_size = READ_SIZE if fits_after_crop else api.get_default_max_size(*output)
        input_options = input_options.with_default_max_size(max_size)
    light_field = input_options.read(input_paths, trim=align)
    point = point and map_source_point(light_field, point, "focus")
    if fits_after_crop and max(light_field.height, light_field.width) > DEFAULT_MAX_SIZE:
        light_field = stabilize_views(light_field, align=align, focus=point)
        align, point, centre = False, None, False
    # This may transpose the views, so it precedes the choice of a grid.
    light_field = api.orient_for_output(light_field, output_options.to_spec(output_path))
    requested_grid = requested_grid or api.get_grid_for_output(light_field.grid, *output)
    output_grid = pipeline.resolve_output_grid(light_field, requested_grid)
    output_options.check_result(light_field, output_path, output_grid, factors or (1, 1))
    with open_progress_bar("Densifying", runtime.quiet) as progress:
        light_field = pipeline.densify(
            light_field,
            requested_grid,
            model_info,
            align=align,
            focus=point,
            centre=centre,
            passes=passes,
            progress=progress,
            **runtime_options,
        )
    if factors:
        with (
            report_selected_models(runtime.quiet),
            open_progress_bar("Upscaling", runtime.quiet) as progress,
        ):
            light_field = upscale(light_field, factors, progress=progress, **runtime_options)
    output_options.write_and_report(light_field, output_path, runtime.quiet)
