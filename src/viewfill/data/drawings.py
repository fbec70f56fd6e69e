"""Procedural line art, screen content and textures, which natural image datasets lack."""

import string

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

_CHARACTERS = list(string.ascii_letters + string.ascii_lowercase + string.digits + " " * 12)
_BAYER_MATRIX = np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]])
_SUPERSAMPLING = 3


def _sample_color(rng: np.random.Generator) -> tuple[int, ...]:
    if rng.random() < 0.6:
        return tuple(rng.integers(256, size=3).tolist())
    return (int(rng.choice([0, 30, 128, 192, 240, 255])),) * 3


def _draw_text(rng: np.random.Generator, draw: ImageDraw.ImageDraw, size: int, height: int) -> None:
    left, top = rng.integers(-size // 4, size * 3 // 4, 2).tolist()
    color, font = _sample_color(rng), ImageFont.load_default(height)
    for line in range(rng.integers(1, 4)):
        text = "".join(rng.choice(_CHARACTERS, 14))
        draw.text((left, top + line * height * 5 // 4), text, color, font)


def draw_line_art(rng: np.random.Generator, size: int) -> np.ndarray:
    """Antialiased flat shapes with dark outlines, and text: uint8 [size, size, 3]."""
    canvas_size = _SUPERSAMPLING * size
    image = Image.new("RGB", (canvas_size, canvas_size), _sample_color(rng))
    draw, angles, orders = ImageDraw.Draw(image), np.linspace(0, 2 * np.pi, 120), np.arange(-3, 4)
    for _ in range(rng.integers(4, 14)):
        amplitudes = rng.normal(size=(7, 2)) @ [1, 1j] / np.maximum(1, orders**2)
        curve = np.exp(1j * np.outer(angles, orders)) @ amplitudes
        curve = (curve * rng.uniform(0.03, 0.3) + complex(*rng.random(2))) * canvas_size
        points = [(z.real, z.imag) for z in curve[:: rng.choice([1, 1, 20])]]
        if rng.random() < 0.7:
            draw.polygon(points, _sample_color(rng))
        outline_color = tuple(rng.integers(70, size=3).tolist())
        draw.line(points, outline_color, int(rng.integers(3, 16)), "curve")
    for _ in range(rng.integers(3)):
        _draw_text(rng, draw, canvas_size, int(rng.integers(50, 200)))
    return np.array(image.reduce(_SUPERSAMPLING))


def _make_dither_pattern(rng: np.random.Generator, size: int) -> Image.Image:
    """Two colors in an ordered or error-diffusion pattern, of constant or graded density."""
    slope = rng.normal(size=2) * (rng.random() < 0.4)
    mean = rng.choice([0.25, 0.5, 0.5, 0.75, rng.random()])
    density = (mean + np.tensordot(slope, np.indices((size, size)) / size - 0.5, 1)).clip(0, 1)
    if rng.random() < 0.75:
        rows, columns = (np.arange(size) + rng.integers(4, size=(2, 1))) % 4
        mask = density > (_BAYER_MATRIX[rows][:, columns] + 0.5) / 16
    else:
        mask = np.array(Image.fromarray((255 * density).astype(np.uint8)).convert("1"))
    color = np.array(_sample_color(rng))
    other = _sample_color(rng) if rng.random() < 0.5 else color + rng.integers(-64, 65)
    return Image.fromarray(np.where(mask[..., None], color, other).clip(0, 255).astype(np.uint8))


def _make_diffused_pattern(rng: np.random.Generator, size: int) -> Image.Image:
    """A gradient reduced to three to five colors by error diffusion, which resembles noise."""
    colors = np.array([_sample_color(rng) for _ in range(rng.integers(3, 6))])
    colors = colors[0] + (colors - colors[0]) * rng.uniform(0.3, 1, (len(colors), 1))
    corners = rng.dirichlet([3] + [1] * (len(colors) - 1), (2, 2)) @ colors
    palette = Image.new("P", (1, 1))
    palette.putpalette(colors.astype(np.uint8).tobytes())
    gradient = cv2.resize(corners, (size, size)).astype(np.uint8)
    return Image.fromarray(gradient).quantize(palette=palette).convert("RGB")


def _make_icon(rng: np.random.Generator) -> Image.Image:
    """Irregular regions of two to five colors, down to single pixels."""
    size, palette = (
        int(rng.integers(8, 40)),
        [_sample_color(rng) for _ in range(rng.integers(2, 6))],
    )
    noise = rng.normal(size=(size, size, len(palette)))
    indices = cv2.GaussianBlur(noise, (0, 0), rng.uniform(0.4, 2)).argmax(-1)
    return Image.fromarray(np.array(palette, np.uint8)[indices])


def _draw_frame(rng: np.random.Generator, draw: ImageDraw.ImageDraw, size: int) -> None:
    """A box or an ellipse with up to four nested outlines, as in a beveled button."""
    start = rng.integers(-size // 2, size, 2)
    stop = start + rng.integers(8, rng.choice([size // 2, 2 * size]) + 9, 2)
    draw_shape = draw.rectangle if rng.random() < 0.85 else draw.ellipse
    for inset in range(rng.choice([1, 2, 2, 3, 4])):
        fill = _sample_color(rng) if rng.random() < 0.4 else None
        draw_shape([*(start + inset), *(stop - inset)], fill, _sample_color(rng))


def draw_screen_content(rng: np.random.Generator, size: int) -> np.ndarray:
    """Pixel-aligned frames, dither, icons and bitmap text: uint8 [size, size, 3]."""
    image = Image.new("RGB", (size, size), _sample_color(rng))
    draw = ImageDraw.Draw(image)
    draw.fontmode = "1"
    for _ in range(rng.integers(1, 10)):
        _draw_frame(rng, draw, size)
    if rng.random() < 0.5:
        make_pattern = _make_dither_pattern if rng.random() < 0.6 else _make_diffused_pattern
        left, top = rng.integers(-size * 2 // 3, size * 2 // 3, 2).tolist()
        image.paste(make_pattern(rng, size), (left, top))
    if rng.random() < 0.3:
        image.paste(_make_icon(rng), tuple(rng.integers(size, size=2).tolist()))
    for _ in range(rng.integers(4)):
        _draw_text(rng, draw, size, int(rng.integers(9, 14)))
    # In gray, nested outlines resemble one antialiased line, which must not be sharpened.
    return np.array(image.convert("L").convert("RGB") if rng.random() < 0.4 else image)


def draw_texture(rng: np.random.Generator, size: int) -> np.ndarray:
    """Filtered random values, which must not be removed as noise: uint8 [size, size, 3]."""
    sigmas = np.exp(rng.uniform(0.3, 2.5, rng.integers(1, 4)))
    octaves = (s * cv2.GaussianBlur(rng.normal(size=(size, size, 3)), (0, 0), s) for s in sigmas)
    texture = np.sum(list(octaves), 0)
    texture = texture + rng.choice([0, 1, 10]) * texture.mean(-1, keepdims=True)
    texture *= rng.uniform(12, 45) / texture.std()
    return (texture + rng.uniform(80, 176, 3)).round().clip(0, 255).astype(np.uint8)
