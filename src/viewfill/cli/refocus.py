"""`viewfill refocus`."""

from pathlib import Path
from typing import Annotated

import typer

from viewfill.cli.input_options import InputOptions, InputPaths
from viewfill.cli.output_options import Overwrite, Quality, Repeat, Seconds
from viewfill.cli.runtime import RuntimeArguments, open_progress_bar, parse_point
from viewfill.core.errors import InputError
from viewfill.core.scale import compute_scaled_size, parse_scale


def refocus(
    input_paths: InputPaths,
    output_path: Annotated[
        Path, typer.Argument(metavar="OUT", help="An image; for a sweep .gif, .webp or .mp4.")
    ],
    *,
    disparity: Annotated[
        float | None, typer.Option(help="Focus on this many px per view step of IN.", metavar="D")
    ] = None,
    at: Annotated[
        str | None, typer.Option(help="Focus on this pixel, from the top left.", metavar="X,Y")
    ] = None,
    all_in_focus: Annotated[
        bool, typer.Option("--all-in-focus", help="Focus on every depth at once.")
    ] = False,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Animate the focus through the whole scene.")
    ] = False,
    aperture: Annotated[
        float, typer.Option(help="0 is one view, 1 all views; up to 16 blurs more.", metavar="A")
    ] = 1.0,
    scale: Annotated[
        str | None, typer.Option(help="Upscale the image by this factor.", metavar="S")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="The model that densifies a sparse input.", metavar="M")
    ] = None,
    seconds: Seconds = None,
    repeat: Repeat = None,
    quality: Quality = None,
    overwrite: Overwrite = False,
    input_options: InputOptions,
    runtime: RuntimeArguments,
) -> None:
    """Focus a light field on one depth, or sweep the focus through it."""
    from viewfill import io
    from viewfill.core.output_check import check_output_file
    from viewfill.io.reduction import map_source_point
    from viewfill.io.writing import OutputSpec
    from viewfill.pipelines import refocus as focusing
    from viewfill.visualization.animation import check_animation_format, write_animation

    if (disparity is not None) + (at is not None) + all_in_focus + sweep != 1:
        raise InputError(
            "expected exactly one of --disparity D, --at X,Y, --all-in-focus and --sweep"
        )
    if sweep and scale is not None:
        raise InputError("--scale applies to one image, not to --sweep")
    factors = (1, 1) if scale is None else parse_scale(scale)
    point = None if at is None else parse_point("--at", at)
    if sweep:
        check_animation_format(output_path)
    elif output_path.suffix.lower() not in io.images.WRITABLE_SUFFIXES:
        raise InputError(f"cannot write an image to {output_path}; end it in .png, or use --sweep")
    output = OutputSpec(
        output_path,
        overwrite=overwrite,
        seconds=seconds,
        repeat=repeat,
        quality=quality,
        max_size=input_options.max_size if sweep else None,
    )
    output.check_options(is_animation=sweep)
    input_options.check_row_output(input_paths, output_path, is_one_view=True)
    check_output_file(
        output_path, source=input_options.iterate_inputs(input_paths, model), overwrite=overwrite
    )
    options = {"model": model, **runtime.to_keywords()}
    light_field = input_options.read(input_paths)
    point = point and map_source_point(light_field, point)
    shape = *compute_scaled_size(light_field.views.shape[2:4], factors), light_field.channels
    io.images.check_encodable(output_path, shape, light_field.dtype, metadata=light_field.metadata)

    if sweep:
        from viewfill.visualization.focus_sweep import create_focus_sweep

        with open_progress_bar("Densifying", runtime.quiet) as progress:
            frames = create_focus_sweep(
                light_field, aperture, seconds, progress=progress, **options
            )
        with open_progress_bar("Refocusing", runtime.quiet) as progress:
            write_animation(frames, output, light_field.metadata.icc, progress)
        print(f"{output_path}: a focus sweep")
        return
    with open_progress_bar("Refocusing", runtime.quiet) as progress:
        pixels, disparity = focusing.render_refocused_image(
            light_field, disparity, point, aperture, factors, progress=progress, **options
        )
    io.write_image(
        io.Image(pixels, light_field.metadata), output_path, overwrite=overwrite, quality=quality
    )
    focus = "every depth" if disparity is None else f"disparity {disparity:.2f} px per view step"
    print(f"{output_path}: focused on {focus}")
