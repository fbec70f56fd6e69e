"""`viewfill convert`."""

from pathlib import Path
from typing import Annotated

import typer

from viewfill.cli.input_options import InputOptions, InputPaths
from viewfill.cli.output_options import OutputOptions
from viewfill.cli.runtime import Quiet


def convert(
    input_paths: InputPaths,
    output_path: Annotated[
        Path,
        typer.Argument(
            metavar="OUT", help="A directory of views, unless its suffix names a format."
        ),
    ],
    input_options: InputOptions,
    output_options: OutputOptions,
    quiet: Quiet = False,
) -> None:
    """Write a light field in another format, as an animation or as an HTML viewer."""
    from viewfill.api import get_default_max_size
    from viewfill.io import image_files, images

    if len(input_paths) > 1:
        is_anaglyph = output_options.out_layout == "anaglyph"
        input_options.check_row_output(input_paths, output_path, is_anaglyph)
    output_options.check(output_path, input_options.iterate_inputs(input_paths))
    is_image_output = output_path.suffix.lower() in images.WRITABLE_SUFFIXES and not (
        output_options.out_layout or output_options.quilt
    )
    if (
        is_image_output
        and input_paths[0].is_file()
        and input_options.probe(input_paths).kind == "picture"
    ):
        image = images.read_image(input_paths[0], **vars(input_options.get_reduction()))
        output = output_options.to_spec(output_path)
        image_files.check_scaled_output(image, output, (1, 1))
        image_files.write_image_file(image, output)
        print(f"Wrote {output_path}")
        return
    input_options = input_options.with_default_max_size(
        get_default_max_size(output_path, output_options.quilt, output_options.out_layout)
    )
    output_options.write_and_report(input_options.read(input_paths), output_path, quiet)
