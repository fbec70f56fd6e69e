"""`viewfill export`."""

from pathlib import Path
from typing import Annotated

import typer

from viewfill.cli.output_options import Overwrite

ScaleOption = Annotated[
    int | None, typer.Option(help="The scale of an upscaling network; by default its largest.")
]


def export(
    model: Annotated[
        str,
        typer.Argument(
            metavar="M", help="A model's name, a run's directory or package.module:Class."
        ),
    ],
    output_path: Annotated[Path, typer.Argument(metavar="OUT.onnx")],
    scale: ScaleOption = None,
    part: Annotated[
        str | None, typer.Option(help="Export only this part of a guided model: prexnet.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a network as ONNX, with dynamic height and width, checked on ONNX Runtime."""
    from viewfill.api import write_export

    exported = write_export(model, output_path, scale, part, overwrite)
    accuracy = "" if exported.error is None else f", within {exported.error:.1e} of PyTorch"
    print(f"Wrote {output_path}{accuracy}\n{exported.description}")
