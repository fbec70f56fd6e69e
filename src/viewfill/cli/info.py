"""`viewfill info`."""

import json
from contextlib import suppress
from dataclasses import asdict
from typing import Annotated, Any

import typer

from viewfill.cli.input_options import InputOptions, InputPaths
from viewfill.core.errors import InputError

_MAX_LISTED_NAMES = 10
_CHANNEL_NAMES = {1: "grayscale", 2: "grayscale with alpha", 3: "RGB", 4: "RGB with alpha"}


def info(
    input_paths: InputPaths,
    input_options: InputOptions,
    analyse: Annotated[
        bool, typer.Option("--analyse", help="Also measure disparity and compare the two axes.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Print how a file or directory is interpreted, from its headers."""
    input_info = input_options.probe(input_paths)
    if input_info.kind == "picture":
        with suppress(InputError):  # a spatial photo is both an image and a stereo pair
            input_info = input_options.probe(input_paths, "light-field")
    properties = asdict(input_info) | {"dtype": input_info.dtype.name}
    del properties["files"]
    ignored = (path.relative_to(input_paths[0]) for path in input_info.ignored)
    properties["ignored"] = [path.as_posix() for path in ignored]
    if analyse:
        from viewfill.geometry.analysis import analyze_light_field

        analysis = analyze_light_field(input_options.read(input_paths))
        properties |= {
            name: getattr(analysis, name) for name in ("disparity", "axes_agree", "advice")
        }
    if as_json:
        print(json.dumps(properties))
    else:
        for label, text in _format_info(properties).items():
            print(f"{label:<10} {text}")


def _format_info(properties: dict[str, Any]) -> dict[str, str]:
    grid = "{}x{}".format(*properties["grid"])
    lines = {"kind": properties["kind"], "format": properties["format"]}
    if properties["kind"] == "photos":
        lines["photos"] = str(properties["count"])
        if grid != "1x1":
            lines["grid"] = f"{grid}, if read as a light field"
    elif properties["kind"] == "light field":
        lines["grid"] = f"{grid} (rows x columns)"
        if properties["count"] > 1:
            lines["scenes"] = str(properties["count"])
    lines["size"] = f"{properties['width']}x{properties['height']} px (width x height)"
    lines["pixels"] = f"{_CHANNEL_NAMES[properties['channels']]}, {properties['dtype']}"
    if ignored := properties["ignored"]:
        lines["ignored"] = ", ".join(ignored[:_MAX_LISTED_NAMES])
        if len(ignored) > _MAX_LISTED_NAMES:
            lines["ignored"] += f" and {len(ignored) - _MAX_LISTED_NAMES} more (--json lists all)"
    if "disparity" in properties:
        lines["disparity"] = "{:.2f} to {:.2f} px per view".format(*properties["disparity"])
        if properties["axes_agree"] is not None:
            lines["axes"] = "agree" if properties["axes_agree"] else "disagree"
        if properties["advice"]:
            lines["advice"] = properties["advice"]
    return lines
