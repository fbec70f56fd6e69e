"""Rendering of self-contained HTML: Jinja2 templates with autoescaping, and inline images."""

import base64
import io
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

if TYPE_CHECKING:
    from jinja2 import Template


def render_template(path: Path, **context: Any) -> str:
    """Render the template at `path`, which may include the other files of its directory."""
    return _load_template(path).render(context)


@cache
def _load_template(path: Path) -> Template:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(path.parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(path.name)


def encode_data_url(image: Image.Image, image_format: str, **save_options: Any) -> str:
    image.save(buffer := io.BytesIO(), image_format, **save_options)
    return f"data:image/{image_format};base64,{base64.b64encode(buffer.getvalue()).decode()}"
