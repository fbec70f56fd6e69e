"""Add views and pixels to light fields on an ordinary CPU."""

from importlib import import_module
from typing import TYPE_CHECKING

from viewfill.core.version import __version__ as __version__

if TYPE_CHECKING:
    from viewfill.api import export as export
    from viewfill.api import write as write
    from viewfill.core.errors import InputError as InputError
    from viewfill.core.light_field import LightField as LightField
    from viewfill.evaluation.runner import evaluate as evaluate
    from viewfill.evaluation.scoring import score as score
    from viewfill.io import read as read
    from viewfill.io import read_image
    from viewfill.io.images.animation import read_animation as read_animation
    from viewfill.pipelines.densify import densify as densify
    from viewfill.pipelines.disparity import estimate_disparity as estimate_disparity
    from viewfill.pipelines.refocus import refocus as refocus
    from viewfill.pipelines.upscale import upscale as upscale
    from viewfill.training import train as train
    from viewfill.visualization.depth_map import write_depth as write_depth

    read_picture = read_image

# Imported on first use, so that the command line starts quickly.
_DEFINING_MODULES = {
    "InputError": "core.errors",
    "LightField": "core.light_field",
    "densify": "pipelines.densify",
    "estimate_disparity": "pipelines.disparity",
    "evaluate": "evaluation.runner",
    "export": "api",
    "read": "io",
    "read_animation": "io.images.animation",
    "read_picture": "io:read_image",
    "refocus": "pipelines.refocus",
    "score": "evaluation.scoring",
    "train": "training",
    "upscale": "pipelines.upscale",
    "write": "api",
    "write_depth": "visualization.depth_map",
}
__all__ = list(_DEFINING_MODULES)


def __getattr__(name: str) -> object:
    if name not in _DEFINING_MODULES:
        raise AttributeError(f"module 'viewfill' has no attribute {name!r}")
    module, _, attribute = _DEFINING_MODULES[name].partition(":")
    return getattr(import_module(f"viewfill.{module}"), attribute or name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
