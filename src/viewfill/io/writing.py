"""The output description, checks and array writer that the output formats share."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from viewfill.core.arguments import convert_integer, convert_number
from viewfill.core.atomic import atomic_write
from viewfill.core.errors import InputError
from viewfill.core.image import Image
from viewfill.core.light_field import LightField
from viewfill.core.limits import check_size, log_warning
from viewfill.core.output_check import check_output_file
from viewfill.core.progress import ProgressCallback
from viewfill.io import images
from viewfill.io.image_detection import UNSUPPORTED_IMAGE_SUFFIXES
from viewfill.io.light_fields.layouts import LAYOUTS
from viewfill.io.light_fields.readers import LIGHT_FIELD_SUFFIXES

# A path with one of these suffixes names a file. Others, as in `scene.v2`, may name a directory.
_FILE_SUFFIXES = {
    *LIGHT_FIELD_SUFFIXES,
    *images.READABLE_SUFFIXES,
    *UNSUPPORTED_IMAGE_SUFFIXES,
    *(".apng", ".avi", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"),
    *(".7z", ".gz", ".tar", ".tgz", ".zip", ".csv", ".htm", ".html", ".json", ".pdf", ".txt"),
    *(".glb", ".hdf", ".npz", ".obj", ".onnx", ".pkl", ".ply", ".pt", ".pth", ".safetensors"),
}
_OUTPUT_LAYOUTS = (*LAYOUTS, "anaglyph")
_OPTION_RANGES = {
    "depth_strength": (convert_number, 0, 4),
    "seconds": (convert_number, 0.1, 60),
    "repeat": (convert_integer, 1, 1000),
    "quality": (convert_integer, 1, 100),
    "max_size": (convert_integer, 1, 1_000_000),
}


@dataclass(frozen=True)
class OutputSpec:
    """The validated options of `write`. `requires_alpha`: the pixels have transparency."""

    path: Path
    layout: str | None = None
    quilt_preset: str | None = None
    overwrite: bool = False
    requires_alpha: bool = False
    depth_strength: float | None = None
    seconds: float | None = None
    repeat: int | None = None
    quality: int | None = None
    max_size: int | None = None

    def __post_init__(self) -> None:
        if self.layout not in (None, *_OUTPUT_LAYOUTS):
            layouts = ", ".join(_OUTPUT_LAYOUTS)
            raise InputError(f"'{self.layout}' is not a layout; choose from {layouts}")
        for name, (convert, minimum, maximum) in _OPTION_RANGES.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, value := convert(value, name))
                if not minimum <= value <= maximum:
                    raise InputError(
                        f"{_format_option(name)} must be from {minimum} to {maximum}, not {value:g}"
                    )

    def check_options(self, *, is_animation: bool) -> None:
        """Raise `InputError` for an option that the output would ignore."""
        for name in "seconds", "repeat", "max_size":
            if getattr(self, name) is not None and not is_animation:
                raise InputError(
                    f"{_format_option(name)} applies to an animation of views "
                    f"(.gif, .webp or .mp4), and {self.path} is not one"
                )
        is_lossy = is_animation or self.path.suffix.lower() in images.LOSSY_SUFFIXES
        if self.quality and not is_lossy:
            raise InputError(
                f"--quality applies to animations and to {', '.join(images.LOSSY_SUFFIXES)}, "
                f"but {self.path} is lossless"
            )

    def check_depth_strength(self, *, is_stereo: bool) -> None:
        """Raise `InputError` for a `depth_strength`, unless the output is a quilt or anaglyph."""
        if self.depth_strength is not None and not is_stereo:
            raise InputError(
                f"--depth-strength applies to a quilt or an anaglyph, and {self.path} is neither"
            )


def _format_option(parameter: str) -> str:
    return f"--{parameter.replace('_', '-')}"


def is_directory_output(path: Path) -> bool:
    """Whether a light field written to `path` becomes a directory of views."""
    return path.suffix.lower() not in _FILE_SUFFIXES


def check_directory_name(path: Path) -> None:
    """Raise `InputError` for a new directory whose name has a file suffix."""
    if not (is_directory_output(path) or path.is_dir()):
        raise InputError(f"this output is a directory, but {path} is named like a file")


def check_image_output(
    image: Image, path: Path, *, size: tuple[int, int] | None = None, overwrite: bool = False
) -> None:
    """Raise `InputError` unless `image`, resized to (height, width) `size`, can be written."""
    if path.suffix.lower() not in images.WRITABLE_SUFFIXES:
        raise InputError(
            f"cannot write an image to {path}; use {', '.join(images.WRITABLE_SUFFIXES)}"
        )
    pixels, metadata = image.pixels, image.metadata
    shape = (*(size or pixels.shape[:2]), pixels.shape[2])
    check_size(f"the result for {path}", shape, pixels.dtype)
    transparent = images.has_transparency(pixels)
    images.check_encodable(path, shape, pixels.dtype, transparent=transparent, metadata=metadata)
    check_output_file(path, source=metadata.sources, overwrite=overwrite)


def check_file_output(light_field: LightField, output: OutputSpec) -> None:
    """Raise `InputError` if the output file is an input, is not writable or must be kept."""
    check_output_file(output.path, source=light_field.metadata.sources, overwrite=output.overwrite)


def write_array_file(
    module_name: str, light_field: LightField, output: OutputSpec, progress: ProgressCallback
) -> Path:
    """Write the views with `save_views` of `light_fields.<module_name>`, imported on demand."""
    module = import_module(f"viewfill.io.light_fields.{module_name}")
    with atomic_write(output.path, overwrite=output.overwrite) as temporary_path:
        module.save_views(light_field.views, temporary_path)
    images.report_dropped_data(output.path, light_field.metadata)
    if light_field.metadata.icc:
        log_warning(f"{output.path} cannot store the color profile; a directory of views keeps it")
    progress(1, 1)
    return output.path
