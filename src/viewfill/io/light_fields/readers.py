"""The readers of light field files other than images, by suffix. Each is imported on demand."""

from importlib import import_module
from pathlib import Path

from viewfill.core.errors import InputError
from viewfill.io.light_fields.lazy import LazyLightField, ReadOptions

# Each module defines `open_light_field(path, options) -> LazyLightField`.
READER_MODULES = {".npy": "npy", ".mat": "mat", ".h5": "h5", ".hdf5": "h5", ".mpo": "mpo"}
LYTRO_SUFFIXES = (".lfr", ".lfp")
LIGHT_FIELD_SUFFIXES = (*READER_MODULES, *LYTRO_SUFFIXES)


def open_light_field(path: Path, options: ReadOptions) -> LazyLightField:
    """Read the headers of a file whose suffix is in `LIGHT_FIELD_SUFFIXES`."""
    if path.suffix.lower() in LYTRO_SUFFIXES:
        raise InputError(
            f"{path} is raw Lytro sensor data, which viewfill does not decode; "
            "decode it with PlenoptiCam or LFToolbox and pass the resulting views or .mat"
        )
    module = import_module(f"{__package__}.{READER_MODULES[path.suffix.lower()]}")
    light_field: LazyLightField = module.open_light_field(path, options)
    return light_field
