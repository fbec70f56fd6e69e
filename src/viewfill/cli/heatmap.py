"""`viewfill heatmap`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from viewfill.cli.export import ScaleOption
from viewfill.cli.output_options import Overwrite
from viewfill.core.extras import require_extra

_HEAT_MAP_NAME = re.compile(r"block[1-9]\d?(_(dc|ab|sum|gated|gate_dc|gate_ab))?\.png")


def heatmap(
    input_path: Annotated[Path, typer.Argument(metavar="IN", help="An image.")],
    output_path: Annotated[Path, typer.Argument(metavar="OUT", help="A directory.")],
    model: Annotated[
        str, typer.Option(help="A model's name or a run's directory.", metavar="M")
    ] = "afbnet",
    scale: ScaleOption = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw where each block, branch and gate of an AFBNet responds to an image."""
    require_extra("drawing heat maps", "train", "torch")
    from viewfill import io
    from viewfill.core.atomic import atomic_write_directory
    from viewfill.core.output_check import check_output
    from viewfill.io.writing import check_directory_name
    from viewfill.models.registry import find_model
    from viewfill.visualization.heat_maps import render_heat_maps

    check_directory_name(output_path)
    check_output(
        output_path, source=input_path, overwrite=overwrite, entries=_list_heat_maps(output_path)
    )
    maps = render_heat_maps(find_model(model, "upscale"), io.read_image(input_path).pixels, scale)
    with atomic_write_directory(
        output_path, overwrite=overwrite, list_stale=_list_heat_maps
    ) as directory:
        for name, pixels in maps.items():
            io.write_image(io.Image(pixels), directory / f"{name}.png")
    print(f"Wrote {output_path}: {len(maps)} heat maps")


def _list_heat_maps(directory: Path) -> list[str]:
    """The names in `directory` that this command could have written, for any model."""
    return [path.name for path in directory.glob("block*") if _HEAT_MAP_NAME.fullmatch(path.name)]
