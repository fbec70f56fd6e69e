"""Writing all views of a light field as one image: a mosaic, lenslet image, strip or quilt."""

from dataclasses import replace
from pathlib import Path

from viewfill.core.errors import InputError
from viewfill.core.image import Image
from viewfill.core.light_field import LightField
from viewfill.core.limits import check_size
from viewfill.core.progress import ProgressCallback
from viewfill.io.images import check_encodable, write_image
from viewfill.io.light_fields.layouts import pack_views
from viewfill.io.light_fields.packed import parse_layout_from_name
from viewfill.io.light_fields.quilt import format_quilt_path, render_quilt, select_quilt
from viewfill.io.writing import OutputSpec, check_file_output


def check_packed_output(light_field: LightField, output: OutputSpec) -> None:
    """Raise `InputError` if the name contradicts the layout or the image exceeds a limit."""
    rows, columns, height, width, channels = light_field.views.shape
    path, dtype, transparent = output.path, light_field.dtype, output.requires_alpha
    if quilt := select_quilt(light_field, path, output.layout, output.quilt_preset):
        path, rows, columns = format_quilt_path(path, quilt), quilt.rows, quilt.columns
    elif parse_layout_from_name(path) not in (None, (_select_layout(output), light_field.grid)):
        raise InputError(f"{path} would be read back as another layout; choose another name")
    shape = (rows * height, columns * width, channels)
    if quilt and quilt.image_size:  # a display preset, which is composited over black
        shape, transparent = (*quilt.image_size, channels), False
    check_encodable(path, shape, dtype, transparent=transparent, metadata=light_field.metadata)
    check_size(f"the result for {path}", shape, dtype)
    check_file_output(light_field, replace(output, path=path))


def write_packed_image(
    light_field: LightField, output: OutputSpec, progress: ProgressCallback
) -> Path:
    """Write the image and return its path, which for a quilt states the tiling."""
    path = output.path
    if quilt := select_quilt(light_field, path, output.layout, output.quilt_preset):
        image, path = render_quilt(light_field, quilt), format_quilt_path(path, quilt)
    else:
        image = Image(pack_views(light_field.views, _select_layout(output)), light_field.metadata)
    write_image(image, path, overwrite=output.overwrite, quality=output.quality)
    progress(1, 1)
    return path


def _select_layout(output: OutputSpec) -> str:
    """The requested layout, else the one that the name declares, else `mosaic`."""
    declared = parse_layout_from_name(output.path)
    return output.layout or (declared[0] if declared else "mosaic")
