"""The options of commands that read files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from viewfill.core.errors import InputError
from viewfill.models.registry import Model, find_model

if TYPE_CHECKING:
    from viewfill.core.light_field import LightField
    from viewfill.io import InputInfo
    from viewfill.io.reduction import Reduction


def _input_option(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Input")


InputPaths = Annotated[
    list[Path],
    typer.Argument(metavar="IN...", help="One input, or several images as a row of views."),
]
InputGrid = Annotated[
    str | None,
    _input_option(help="Rows x columns, unless the input records it.", metavar="RxC"),
]
Layout = Annotated[
    str | None,
    _input_option(help="Packing: lenslet, mosaic, quilt or strip.", metavar="NAME"),
]
Shard = Annotated[
    str | None,
    _input_option(help="Process shard I of N of a batch of images, such as 2/4.", metavar="I/N"),
]


@dataclass(frozen=True)
class InputOptions:
    in_grid: InputGrid = None
    layout: Layout = None
    take: Annotated[
        str | None, _input_option(help="Keep only the central views.", metavar="RxC")
    ] = None
    flip: Annotated[
        str | None,
        _input_option(
            help="Reverse the order of views: rows, columns, both or none.", metavar="AXIS"
        ),
    ] = None
    transpose: Annotated[
        bool, _input_option("--transpose", help="Swap rows and columns of views.")
    ] = False
    scene: Annotated[
        int | None, _input_option(help="The scene of an .h5 file, counting from 1.", metavar="N")
    ] = None
    ground_truth: Annotated[
        bool,
        _input_option(
            "--ground-truth", help="Read the ground truth of an .h5 pair, not its input."
        ),
    ] = False
    crop: Annotated[
        str | None,
        _input_option(help="Keep this region of each view or image, in px.", metavar="X,Y,W,H"),
    ] = None
    max_size: Annotated[
        int | None,
        _input_option(help="Then downsample to at most this on the longer side.", metavar="PX"),
    ] = None

    def get_reduction(self) -> Reduction:
        from viewfill.io.reduction import Reduction

        if self.crop is None:
            return Reduction(max_size=self.max_size)
        try:
            x, y, width, height = map(int, self.crop.split(","))
        except ValueError:
            raise InputError(
                f"--crop takes X,Y,W,H in px, such as 100,50,800,600, not '{self.crop}'"
            ) from None
        return Reduction((x, y, width, height), self.max_size)

    def with_default_max_size(self, max_size: int | None) -> InputOptions:
        return replace(self, max_size=max_size) if self.max_size is None else self

    def to_keywords(self) -> dict[str, Any]:
        """These options as `read`, `read_scenes` and `probe_input` take them."""
        from viewfill.core.grid import parse_grid

        return {
            "grid": None if self.in_grid is None else parse_grid(self.in_grid),
            "layout": self.layout,
            "take": None if self.take is None else parse_grid(self.take),
            "flip": self.flip,
            "transpose": self.transpose,
            "scene": self.scene,
            "truth": self.ground_truth,
            **vars(self.get_reduction()),
        }

    def read(
        self, path: Path | list[Path], interpret_as: str | None = None, trim: bool = False
    ) -> LightField:
        from viewfill.io import read

        return read(path, **self.to_keywords(), interpret_as=interpret_as, trim=trim)

    def iterate_inputs(
        self,
        path: Path | list[Path],
        model: Model | None = None,
        interpret_as: str | None = None,
        trim: bool = False,
    ) -> Iterator[Path]:
        """`path`, the files that `read` opens for it, and the files of `model`, lazily."""
        yield from path if isinstance(path, list) else [path]
        yield from self.probe(path, interpret_as, trim).files
        if model:
            yield from find_model(model).list_files()

    def probe(
        self, path: Path | list[Path], interpret_as: str | None = None, trim: bool = False
    ) -> InputInfo:
        from viewfill.io import probe_input

        return probe_input(path, **self.to_keywords(), interpret_as=interpret_as, trim=trim)

    def check_row_output(self, paths: list[Path], output: Path, is_one_view: bool = False) -> None:
        """Raise `InputError` if OUT was omitted, so that `output` is the last view of the row.

        `is_one_view`: the result has the size of a view, as an anaglyph or a depth map has.
        """
        from viewfill.io.light_fields.file_list import check_output_is_not_view

        if len(paths) > 1 or (
            paths[0].is_file() and output.is_file() and self.probe(paths).kind == "picture"
        ):
            check_output_is_not_view(paths, output, is_one_view=is_one_view)


def parse_shard(text: str | None) -> tuple[int, int] | None:
    """Parse `2/4` to (shard index, shard count)."""
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())):
        raise InputError(f"--shard takes I/N, such as 2/4, not '{text}'")
    return int(match[1]), int(match[2])
