"""The options of commands that write files."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from viewfill.cli.runtime import open_progress_bar

if TYPE_CHECKING:
    from viewfill.core.grid import Grid
    from viewfill.core.light_field import LightField
    from viewfill.core.scale import Scale
    from viewfill.io.batch import BatchResult
    from viewfill.io.writing import OutputSpec


def _output_option(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Output")


Align = Annotated[
    bool, typer.Option("--align", help="Correct each lens's shift, rotation and exposure.")
]
Overwrite = Annotated[bool, _output_option("--overwrite", help="Replace an existing output.")]
Seconds = Annotated[
    float | None, _output_option(help="The duration of one cycle of an animation.", metavar="T")
]
Repeat = Annotated[
    int | None,
    _output_option(help="Play an animation N times; by default GIF and WebP loop.", metavar="N"),
]
Quality = Annotated[
    int | None, _output_option(help="1 to 100, for animations and lossy images.", metavar="Q")
]


@dataclass(frozen=True)
class OutputOptions:
    out_layout: Annotated[
        str | None,
        _output_option(
            help="Views in one image: mosaic (default), lenslet, quilt or anaglyph.", metavar="NAME"
        ),
    ] = None
    quilt: Annotated[
        str | None,
        _output_option(
            help="A Looking Glass quilt: portrait, go, 16-landscape, 16-portrait, 32-landscape, "
            "32-portrait or 65.",
            metavar="PRESET",
        ),
    ] = None
    depth_strength: Annotated[
        float | None,
        _output_option(help="Scale a quilt's or an anaglyph's depth, by 0 to 4.", metavar="S"),
    ] = None
    seconds: Seconds = None
    repeat: Repeat = None
    quality: Quality = None
    overwrite: Overwrite = False

    def to_spec(self, path: Path) -> OutputSpec:
        from viewfill.io.writing import OutputSpec

        return OutputSpec(
            path,
            self.out_layout,
            self.quilt,
            self.overwrite,
            depth_strength=self.depth_strength,
            seconds=self.seconds,
            repeat=self.repeat,
            quality=self.quality,
        )

    def check(self, path: Path, inputs: Iterable[Path]) -> None:
        """Validate the output's name and options, and compare an existing output with `inputs`."""
        from viewfill.api import resolve_output_path
        from viewfill.core.output_check import check_output
        from viewfill.io.light_fields.directory_writer import list_written_views

        path = resolve_output_path(self.to_spec(path))
        entries = list_written_views(path) if path.is_dir() else None
        check_output(path, source=inputs, overwrite=self.overwrite, entries=entries)

    def check_result(
        self, light_field: LightField, path: Path, grid: Grid | None = None, scale: Scale = (1, 1)
    ) -> None:
        """Check the limits of the result that `grid` and `scale` will make of `light_field`."""
        from viewfill.api import check_result

        check_result(light_field, self.to_spec(path), grid, scale)

    def write_and_report(self, light_field: LightField, path: Path, quiet: bool) -> None:
        """Write the views at their own size, with a progress bar and a summary line on stdout."""
        from viewfill.api import prepare_views, write_views
        from viewfill.core.grid import format_grid
        from viewfill.output_formats import ANIMATION, select_format

        output = self.to_spec(path)
        if select_format(output) is ANIMATION:  # the default size limit applies on reading
            output = replace(output, max_size=max(light_field.height, light_field.width))
        with open_progress_bar("Writing", quiet) as progress:
            light_field = prepare_views(light_field, output)
            written = write_views(light_field, output, progress)
        size = f"{light_field.width}x{light_field.height}"
        print(f"Wrote {written}: {format_grid(light_field.grid)} views of {size} px")


def report_batch(result: BatchResult, output_path: Path) -> None:
    """Print the outcome, with a line on stderr for each failure; exit with 2 if there was one."""
    for reason in result.failed.values():
        print(f"viewfill: {reason}", file=sys.stderr)
    print(
        f"{output_path}: {len(result.written)} written, {len(result.skipped)} already done, "
        f"{len(result.failed)} failed"
    )
    if result.failed:
        raise typer.Exit(2)
