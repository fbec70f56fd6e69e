"""The table of output formats, and the selection of one from a path and options."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from viewfill.core.errors import InputError
from viewfill.core.light_field import LightField
from viewfill.core.progress import ProgressCallback
from viewfill.io import images
from viewfill.io.light_fields import quilt as quilts
from viewfill.io.light_fields.directory_writer import check_directory_output, write_directory
from viewfill.io.light_fields.packed_writer import check_packed_output, write_packed_image
from viewfill.io.writing import (
    OutputSpec,
    check_file_output,
    is_directory_output,
    write_array_file,
)
from viewfill.visualization import animation
from viewfill.visualization.anaglyph import render_anaglyph
from viewfill.visualization.html_viewer import write_viewer
from viewfill.visualization.orbit import create_orbit_animation


@dataclass(frozen=True)
class OutputFormat:
    """`check` raises `InputError` without reading pixels; `write` returns the path written."""

    suffixes: Collection[str]
    check: Callable[[LightField, OutputSpec], None]
    write: Callable[[LightField, OutputSpec, ProgressCallback], Path]


def _check_visualization_output(light_field: LightField, output: OutputSpec) -> None:
    if light_field.grid == (1, 1):
        raise InputError(f"{output.path} needs at least two views, but the grid is 1x1")
    images.check_encodable(output.path, light_field.views.shape, np.uint8)
    check_file_output(light_field, output)


def _check_anaglyph_output(light_field: LightField, output: OutputSpec) -> None:
    _check_visualization_output(light_field, output)
    shape, dtype = light_field.views.shape, light_field.dtype
    images.check_encodable(output.path, shape, dtype, transparent=output.requires_alpha)


def _write_orbit(light_field: LightField, output: OutputSpec, progress: ProgressCallback) -> Path:
    orbit = create_orbit_animation(light_field, output.seconds)
    animation.write_animation(orbit, output, light_field.metadata.icc, progress)
    images.report_dropped_data(output.path, light_field.metadata)
    return output.path


def _write_html(light_field: LightField, output: OutputSpec, progress: ProgressCallback) -> Path:
    write_viewer(light_field, output.path, overwrite=output.overwrite, progress=progress)
    images.report_dropped_data(output.path, light_field.metadata)
    return output.path


def _write_anaglyph(
    light_field: LightField, output: OutputSpec, progress: ProgressCallback
) -> Path:
    image = render_anaglyph(light_field)
    images.write_image(image, output.path, overwrite=output.overwrite, quality=output.quality)
    progress(1, 1)
    return output.path


# The first format with the suffix is used, so a `.webp` without a layout is an animation.
_OUTPUT_FORMATS = (
    _DIRECTORY := OutputFormat((), check_directory_output, write_directory),
    OutputFormat((".npy",), check_file_output, partial(write_array_file, "npy")),
    OutputFormat((".mat",), check_file_output, partial(write_array_file, "mat")),
    OutputFormat((".h5", ".hdf5"), check_file_output, partial(write_array_file, "h5")),
    ANIMATION := OutputFormat(
        animation.ANIMATION_WRITERS, _check_visualization_output, _write_orbit
    ),
    VIEWER := OutputFormat((".html",), _check_visualization_output, _write_html),
    PACKED_IMAGE := OutputFormat(images.WRITABLE_SUFFIXES, check_packed_output, write_packed_image),
    ANAGLYPH := OutputFormat(images.WRITABLE_SUFFIXES, _check_anaglyph_output, _write_anaglyph),
)


def find_format(path: Path) -> OutputFormat | None:
    """The format that the suffix of `path` selects without options."""
    if is_directory_output(path):
        return _DIRECTORY
    return next((entry for entry in _OUTPUT_FORMATS if path.suffix.lower() in entry.suffixes), None)


def select_format(output: OutputSpec) -> OutputFormat:
    """The format for `output`. Raises `InputError` if there is none, or an option is not for it."""
    path, layout, preset = output.path, output.layout, output.quilt_preset
    suffix, output_format = path.suffix.lower(), find_format(path)
    if preset and layout not in (None, "quilt"):
        raise InputError(f"--quilt writes a quilt, not a {layout}")
    if layout or preset or (output_format is ANIMATION and quilts.parse_quilt_name(path)):
        if suffix not in PACKED_IMAGE.suffixes:
            subject = f"a {layout or 'quilt'}" if layout or preset else "a quilt (a name with _qs)"
            subject = "an anaglyph" if layout == "anaglyph" else subject
            suffixes = ", ".join(PACKED_IMAGE.suffixes)
            raise InputError(f"cannot write {path}: {subject} is one image; use {suffixes}")
        output_format = ANAGLYPH if layout == "anaglyph" else PACKED_IMAGE
    if output_format is None:
        suffixes = ", ".join({name: 0 for entry in _OUTPUT_FORMATS for name in entry.suffixes})
        raise InputError(
            f"cannot write {path}: {suffix} is not an output format; use a directory, {suffixes}"
        )
    if output_format is ANIMATION:
        animation.check_animation_format(path)
    output.check_options(is_animation=output_format is ANIMATION)
    return output_format
