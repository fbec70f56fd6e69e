"""`viewfill demo`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from viewfill.cli.output_options import Overwrite
from viewfill.cli.runtime import MODEL_HELP, RuntimeArguments, open_progress_bar

_DISPLAY_FILES = ("loop.gif", "viewer.html")


def demo(
    output_path: Annotated[Path, typer.Argument(metavar="[OUT]", help="A directory.")] = Path(
        "viewfill-demo"
    ),
    *,
    model: Annotated[str | None, typer.Option(help=MODEL_HELP, metavar="M")] = None,
    overwrite: Overwrite = False,
    runtime: RuntimeArguments,
) -> None:
    """Densify the four bundled views to 49, with an animation and an HTML viewer."""
    start_time = time.perf_counter()
    from viewfill import densify, io, write
    from viewfill.core.atomic import atomic_write_directory
    from viewfill.core.output_check import check_output
    from viewfill.io.light_fields.directory_writer import check_no_foreign_views, list_written_views
    from viewfill.io.writing import check_directory_name
    from viewfill.sample import CORNERS

    check_directory_name(output_path)
    check_output(output_path, source=CORNERS, overwrite=overwrite, entries=_DISPLAY_FILES)
    check_no_foreign_views(output_path)
    with atomic_write_directory(
        output_path, overwrite=overwrite, list_stale=list_written_views
    ) as directory:
        corners = io.read(CORNERS)
        densify_start = time.perf_counter()
        with open_progress_bar("Densifying", runtime.quiet) as progress:
            light_field = densify(corners, None, model, progress=progress, **runtime.to_keywords())
        densify_seconds = time.perf_counter() - densify_start
        with open_progress_bar("Writing", runtime.quiet) as progress:
            for name in "", *_DISPLAY_FILES:
                write(light_field, directory / name, progress=progress)

    size = f"{light_field.width}x{light_field.height}"
    print(
        f"Made 49 views of {size} px from 4 in {densify_seconds:.1f} s "
        f"({time.perf_counter() - start_time:.1f} s with start-up and writing).\n"
        f"  Views   {output_path / 'view_01_01.png'} to view_07_07.png\n"
        f"  Loop    {output_path / 'loop.gif'}\n"
        f"  Viewer  {output_path / 'viewer.html'}  (open it in a browser)"
    )
