"""`viewfill pack`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from viewfill.cli.output_options import Overwrite
from viewfill.cli.runtime import Quiet, open_progress_bar
from viewfill.core.errors import InputError


def pack(
    input_path: Annotated[Path, typer.Argument(metavar="IN", help="A directory of images.")],
    output_path: Annotated[Path, typer.Argument(metavar="OUT.h5")],
    size: Annotated[int, typer.Option(min=16, help="The size of a sub-image, in px.")] = 480,
    step: Annotated[
        int | None, typer.Option(min=16, help="The stride in px; by default their size.")
    ] = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Cut images into sub-images in one HDF5 file, which training maps without decoding."""
    from viewfill import io
    from viewfill.core.atomic import atomic_write
    from viewfill.core.output_check import check_output_file
    from viewfill.data.pack import write_pack
    from viewfill.data.sources import read_images

    if output_path.suffix.lower() not in (".h5", ".hdf5"):
        raise InputError(f"a pack is an HDF5 file; end {output_path} in .h5")
    paths = io.find_images(input_path)
    check_output_file(output_path, source=[input_path, *paths], overwrite=overwrite)
    with (
        atomic_write(output_path, overwrite=overwrite) as temporary,
        open_progress_bar("Packing", quiet) as progress,
    ):
        images = read_images(paths, progress, partial(print, file=sys.stderr))
        named = ((path.name, pixels) for path, pixels in images)
        if not (count := write_pack(named, temporary, size, step or size)):
            raise InputError(f"{input_path} holds no images")
    print(f"Wrote {output_path}: {count} sub-images")
