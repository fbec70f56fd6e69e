"""The public `write` and `export`, and what each output requires of its light field."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from viewfill.core.arguments import convert_integer, convert_path
from viewfill.core.atomic import atomic_write
from viewfill.core.errors import InputError
from viewfill.core.extras import require_extra
from viewfill.core.grid import DEFAULT_ROW_VIEW_COUNT, Grid, subdivide_grid
from viewfill.core.image import AnimatedImage, Image
from viewfill.core.light_field import LightField
from viewfill.core.limits import check_float_range, check_pixel_format, check_size
from viewfill.core.output_check import check_output_file
from viewfill.core.progress import ProgressCallback, ignore_progress
from viewfill.core.scale import Scale, compute_scaled_size
from viewfill.geometry.baseline import scale_baseline
from viewfill.geometry.registration import crop_to_valid_area
from viewfill.geometry.view_order import orient_for_quilt
from viewfill.io import image_files, images, writing
from viewfill.io.inputs import PixelSource, convert_input
from viewfill.io.light_fields import quilt as quilts
from viewfill.io.writing import OutputSpec
from viewfill.models.imports import unwrap_module
from viewfill.models.registry import Model, find_model
from viewfill.output_formats import (
    ANAGLYPH,
    ANIMATION,
    PACKED_IMAGE,
    VIEWER,
    find_format,
    select_format,
)
from viewfill.visualization.animation import DEFAULT_MAX_SIZE

if TYPE_CHECKING:
    from viewfill.models.export import ExportResult


def write(
    source: PixelSource | AnimatedImage,
    path: str | PathLike[str],
    *,
    layout: str | None = None,
    quilt: str | None = None,
    depth_strength: float | None = None,
    seconds: float | None = None,
    repeat: int | None = None,
    quality: int | None = None,
    max_size: int | None = None,
    overwrite: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> Path:
    """Write a light field, an image or an animation atomically, and return the path written.

    Args:
        source: A light field, or one image: a result of `read_picture`, a Pillow image, an array
            or a tensor. Floats are in 0..1. An animation comes from `read_animation` or `upscale`.
        path: The suffix selects the format: `.npy`, `.mat`, `.h5`, an image format, an animation
            (`.gif`, `.webp`, `.mp4`) or a viewer (`.html`). Without one, a directory of views.
        layout: Pack the views into one image: `mosaic` (default), `lenslet`, `strip`, `quilt` or
            `anaglyph` (red-cyan). A quilt's name gains `_qs{columns}x{rows}a{aspect}`.
        quilt: A Looking Glass preset: `portrait`, `go`, `16-landscape`, `16-portrait`,
            `32-landscape`, `32-portrait` or `65`.
        depth_strength: The factor, 0 to 4, on the parallax of a quilt or an anaglyph.
        seconds: The duration of one cycle of an animation.
        repeat: An animation's play count. By default GIF and WebP loop, and an MP4 has one cycle.
        quality: 1 to 100, for an animation or a lossy image.
        max_size: The limit on an animation's longer side, 1080 px by default.
        overwrite: Replace an existing output, unless `source` was read from it.
        progress: Called with the completed and the total count of views or frames.
    """
    path = convert_path(path, "path")
    output = OutputSpec(
        path,
        layout,
        quilt,
        overwrite,
        depth_strength=depth_strength,
        seconds=seconds,
        repeat=repeat,
        quality=quality,
        max_size=max_size,
    )
    if isinstance(source, AnimatedImage):
        image_files.check_scaled_output(source, output, (1, 1))
        return image_files.write_image_file(source, output)
    converted = convert_input(source, "source")
    light_field = converted.light_field
    if converted.kind == "batch":
        raise InputError(
            f"source is a batch of {light_field.grid[1]} images; write them one by one, or as a "
            "LightField of [rows, columns, height, width, channels]"
        )
    check_pixel_format(f"the array for {path}", light_field.views.shape, light_field.dtype)
    check_float_range(f"the array for {path}", light_field.views)
    if converted.kind == "image":
        image = Image(light_field.views[0, 0], light_field.metadata)
        writing.check_image_output(image, path, overwrite=overwrite)
        output.check_options(is_animation=False)
        output.check_depth_strength(is_stereo=False)
        return images.write_image(image, path, overwrite=overwrite, quality=output.quality)
    return write_views(prepare_views(light_field, output), output, progress)


def export(
    model: Model,
    path: str | PathLike[str],
    *,
    scale: int | None = None,
    part: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a network with its weights as one ONNX file, which also works as a `model`.

    Args:
        model: A model's name, a run's directory, a torch module or `package.module:Class`.
        path: The output file.
        scale: The scale of an upscaler; by default its largest.
        part: `prexnet`, for the Prex-Net of a guided model.
        overwrite: Replace an existing file.
    """
    path = convert_path(path, "path")
    scale = None if scale is None else convert_integer(scale, "scale")
    write_export(model, path, scale, part, overwrite)
    return path


def write_export(
    model: Model, path: Path, scale: int | None, part: str | None, overwrite: bool
) -> ExportResult:
    require_extra("exporting", "train", "torch", "onnx", "onnxruntime", "onnxscript")
    from viewfill.models.export import export_model

    model_info = find_model(model)
    model_info = replace(model_info, source=unwrap_module(model_info.source))
    check_output_file(path, source=model_info.list_files(), overwrite=overwrite)
    with atomic_write(path, overwrite=overwrite) as temporary_path:
        exported = export_model(model_info, scale, part)
        temporary_path.write_bytes(exported.onnx)
    return exported


def prepare_views(light_field: LightField, output: OutputSpec) -> LightField:
    """The views as `output` shows them: ordered, cropped, and at its depth strength."""
    output_format = select_format(output)
    check_size(f"the result for {output.path}", light_field.views.shape, light_field.dtype)
    is_stereo = _is_stereo_output(light_field, output)
    light_field = orient_for_output(light_field, output)
    if is_stereo or output_format in (ANIMATION, VIEWER):
        light_field = crop_to_valid_area(light_field)
    _check_views(light_field, output)
    if output.depth_strength not in (None, 1) and light_field.grid[1] > 1:
        view_count = 2 if output_format is ANAGLYPH else light_field.grid[1]
        light_field = scale_baseline(light_field, output.depth_strength or 0, view_count)
    return light_field


def write_views(light_field: LightField, output: OutputSpec, progress: ProgressCallback) -> Path:
    """Write the result of `prepare_views`, and return the path written."""
    return select_format(output).write(light_field, output, progress)


def orient_for_output(light_field: LightField, output: OutputSpec) -> LightField:
    """For a quilt or an anaglyph, the views from left to right; otherwise `light_field`."""
    return orient_for_quilt(light_field) if _is_stereo_output(light_field, output) else light_field


def check_result(
    light_field: LightField, output: OutputSpec, grid: Grid | None = None, scale: Scale = (1, 1)
) -> None:
    """Raise the `InputError` that `write` would, before a result is computed from `light_field`.

    The result has `grid` (default: the input's) and is upscaled by `scale`, (height, width).
    """
    size = compute_scaled_size((light_field.height, light_field.width), scale)
    shape = (*(grid or light_field.grid), *size, light_field.channels)
    check_size(f"the result for {output.path}", shape, light_field.dtype)
    has_alpha = images.is_image_path(output.path) and images.has_transparency(light_field.views)
    placeholder = np.broadcast_to(np.zeros((), light_field.dtype), shape)
    _check_views(light_field.with_views(placeholder), replace(output, requires_alpha=has_alpha))


def resolve_output_path(output: OutputSpec) -> Path:
    """The path with a quilt preset's suffix. Raises `InputError` if it selects no output format."""
    select_format(output)
    path, preset = output.path, output.quilt_preset
    return quilts.format_quilt_path(path, quilts.get_preset(preset)) if preset else path


def get_grid_for_output(
    input_grid: Grid, path: str | PathLike[str], quilt: str | None = None, layout: str | None = None
) -> Grid | None:
    """The grid to densify `input_grid` to for this output, or None if any grid is suitable."""
    path = Path(path)
    if layout == "anaglyph":
        return 1, input_grid[1]
    if tiling := quilts.get_preset(quilt) if quilt else quilts.parse_quilt_name(path):
        return 1, tiling.columns * tiling.rows
    if min(input_grid) == 1 < max(input_grid) and find_format(path) in (ANIMATION, VIEWER):
        return subdivide_grid(input_grid, DEFAULT_ROW_VIEW_COUNT)
    return None


def get_default_max_size(
    path: str | PathLike[str], quilt: str | None = None, layout: str | None = None
) -> int | None:
    """The longer side, in px, at which to read views for this output; None for their own size."""
    if quilt and (tile_size := quilts.get_preset(quilt).tile_size):
        return 2 * max(tile_size)  # allows for the crop to the display's aspect
    is_animation = select_format(OutputSpec(Path(path), layout)) is ANIMATION
    return DEFAULT_MAX_SIZE if is_animation else None


def requires_centering(
    path: str | PathLike[str], quilt: str | None = None, layout: str | None = None
) -> bool:
    """Whether the output needs a median disparity of zero: a quilt, anaglyph or animation."""
    is_stereo = quilt or layout in ("quilt", "anaglyph") or quilts.parse_quilt_name(Path(path))
    return bool(is_stereo or (not layout and find_format(Path(path)) is ANIMATION))


def _is_stereo_output(light_field: LightField, output: OutputSpec) -> bool:
    """Whether `output` is a quilt or an anaglyph, which show each eye a different view."""
    output_format = select_format(output)
    quilt = quilts.select_quilt(light_field, output.path, output.layout, output.quilt_preset)
    return output_format is ANAGLYPH or (output_format is PACKED_IMAGE and quilt is not None)


def _check_views(light_field: LightField, output: OutputSpec) -> None:
    output.check_depth_strength(is_stereo=_is_stereo_output(light_field, output))
    select_format(output).check(light_field, output)
