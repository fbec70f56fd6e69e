"""Ray-trace the demo's four corner views: balls on a wooden table before a tiled wall.

    python tools/make_sample.py [OUT] [--width 512] [--samples 4]

Shadows and ambient occlusion of spheres have closed forms, so the images have no noise.
x points right, y up and z away from the camera. Vectors are float32 [3, N].
"""

import argparse
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

Pattern = Callable[[np.ndarray], np.ndarray]
"""Linear colors [3, N] at points of a surface; for a ball, of the unit sphere."""


def make_vector(*values: float) -> np.ndarray:
    return np.array(values, np.float32)[:, None]


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def normalize(v: np.ndarray) -> np.ndarray:
    return v / np.sqrt(dot(v, v))


def decode_colors(*codes: int) -> np.ndarray:
    """Linear colors [3, N] from 0xRRGGBB."""
    return (np.float32([list(code.to_bytes(3)) for code in codes]).T / 255) ** 2.2


def hash_cells(*cells: np.ndarray | int) -> np.ndarray:
    """A fixed number in 0..1 for each integer cell."""
    mixed = sum(np.float64(c) * k for c, k in zip(cells, (12.9898, 78.233, 37.719), strict=False))
    return np.float32(np.sin(mixed) * 43758.5453 % 1)


CORAL, GOLD, TEAL, NAVY, CREAM, ROSE, MINT = (
    0xE8553E, 0xF6B53C, 0x1F9A94, 0x1F3F66, 0xF7EEDC, 0xF2A493, 0x9FD3C0,
)  # fmt: skip


def rotate_to_pole(points: np.ndarray, pole: np.ndarray) -> np.ndarray:
    """Points in a frame whose last axis is `pole`."""
    pole = normalize(pole)[:, 0]
    tangent = normalize(np.cross(pole, np.float32([0.1, 0.2, 1])))
    return np.stack([tangent, np.cross(pole, tangent), pole]) @ points


def make_segment_pattern(pole: np.ndarray, count: int, *codes: int, twist: float = 0) -> Pattern:
    def pattern(points: np.ndarray) -> np.ndarray:
        x, y, z = rotate_to_pole(points, pole)
        azimuth = np.arctan2(y, x) / (2 * np.pi) + twist * z
        colors = decode_colors(*codes)[:, np.floor(azimuth * count).astype(int) % len(codes)]
        return np.where(abs(z) > 0.975, decode_colors(CREAM), colors)

    return pattern


def make_band_pattern(pole: np.ndarray, count: int, *codes: int) -> Pattern:
    def pattern(points: np.ndarray) -> np.ndarray:
        latitude = np.arccos(rotate_to_pole(points, pole)[2].clip(-1, 1)) / np.pi
        return decode_colors(*codes)[:, (latitude * count).astype(int) % len(codes)]

    return pattern


def make_dot_pattern(count: int, background: int, spot: int) -> Pattern:
    height = 1 - (2 * np.arange(count) + 1) / count
    azimuth, horizontal = np.arange(count) * np.pi * (3 - 5**0.5), np.sqrt(1 - height**2)
    centers = np.float32([horizontal * np.cos(azimuth), height, horizontal * np.sin(azimuth)]).T
    return lambda points: np.where(
        (centers @ points).max(axis=0) > 1 - 0.5 / count,
        decode_colors(spot),
        decode_colors(background),
    )


def sample_wood(points: np.ndarray) -> np.ndarray:
    x, z = points[0] * 0.94 + points[2] * 0.34, points[2] * 0.94 - points[0] * 0.34
    plank, within = np.divmod(x / 0.62, 1)
    plank_seed = hash_cells(plank)
    rings = (
        within * 6 + 0.7 * np.sin(z * 1.3 + plank_seed * 40) + 0.25 * np.sin(z * 3.1 + within * 7)
    )
    grain = (rings % 1) ** 2 * 0.3 + 0.07 * np.sin(rings * 23 + 2 * np.sin(z * 5))
    wood = decode_colors(0xE6BE8C) + (decode_colors(0xA66C3E) - decode_colors(0xE6BE8C)) * (
        grain + 0.35 * plank_seed
    )
    return wood * np.where(within < 0.022, np.float32(0.4), np.float32(1))


def sample_tiles(points: np.ndarray) -> np.ndarray:
    (i, j), (u, v) = np.divmod(points[:2] / 0.8, 1)
    radius = np.hypot(u - (hash_cells(i, j, 1) > 0.5), v - (hash_cells(i, j, 2) > 0.5))
    palette = decode_colors(TEAL, NAVY, MINT, 0x2C6E86, CREAM, TEAL, NAVY, ROSE)
    background, foreground = (
        palette[:, (hash_cells(i, j, 3) * 8).astype(int)],
        decode_colors(0x17566B),
    )
    colors = np.where((radius < 0.96) & (radius * 5.2 % 2 < 1), background, foreground)
    return np.where(np.minimum(u, v) < 0.025, decode_colors(0x123F50), colors)


class Ball(NamedTuple):
    x: float
    z: float
    radius: float
    pattern: Pattern
    reflectivity: float = 0.03

    @property
    def center(self) -> np.ndarray:
        return make_vector(self.x, self.radius, self.z)


BALLS = [
    Ball(
        -0.25,
        1.3,
        0.92,
        make_segment_pattern(make_vector(0.5, 0.75, -0.6), 12, CORAL, CREAM, GOLD, CREAM),
    ),
    Ball(1.55, 2.2, 0.72, lambda points: decode_colors(0x302820) + 0 * points, reflectivity=0.8),
    Ball(-2.25, 2.7, 0.62, make_dot_pattern(70, GOLD, NAVY)),
    Ball(0.95, -0.55, 0.46, make_band_pattern(make_vector(-0.6, 0.8, -0.3), 19, NAVY, CREAM)),
    Ball(
        -1.35,
        -0.25,
        0.42,
        make_segment_pattern(make_vector(-0.2, 0.8, -0.5), 16, TEAL, CREAM, twist=0.3),
    ),
    Ball(-0.42, -1.6, 0.3, make_dot_pattern(60, CORAL, CREAM)),
    Ball(
        0.32,
        -1.75,
        0.15,
        make_segment_pattern(make_vector(1, 0.6, -0.4), 8, GOLD, CORAL, twist=0.5),
    ),
    Ball(1.95, 0.35, 0.22, make_band_pattern(make_vector(0.5, 1, -0.2), 7, CORAL, ROSE)),
    Ball(2.95, 3.3, 0.34, make_dot_pattern(40, CREAM, CORAL)),
]
WALL_Z = 4.0
TABLE, WALL, SKY = len(BALLS), len(BALLS) + 1, -1
SUN = normalize(make_vector(-0.62, 0.72, -0.42))
SUN_COLOR, SKY_COLOR = make_vector(0.95, 0.86, 0.72), make_vector(0.42, 0.45, 0.5)

EYE = make_vector(0, 2.1, -5.2)
RIGHT, FORWARD = make_vector(1, 0, 0), normalize(make_vector(0, -0.285, 1))
DOWN = np.cross(RIGHT, FORWARD, axis=0)
FOCAL = 1.25  # in image widths
CONVERGENCE_DEPTH = 5.3  # the depth of zero disparity
BASELINE = 0.125  # corner to corner; within 8 px either way at a width of 512


def intersect_scene(origin: np.ndarray, ray: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distance to each ray's first intersection, and the index of that surface."""
    with np.errstate(divide="ignore", invalid="ignore"):
        distances = []
        for ball in BALLS:
            to_center = ball.center - origin
            along = dot(to_center, ray)
            distances.append(along - np.sqrt(along**2 - dot(to_center, to_center) + ball.radius**2))
        distances += [-origin[1] / ray[1], (WALL_Z - origin[2]) / ray[2]]
    distance, surface_index = np.full_like(ray[0], 25), np.full(ray.shape[1], SKY)
    for index, candidate in enumerate(distances):
        closer = (candidate > 1e-3) & (candidate < distance)
        distance[closer], surface_index[closer] = candidate[closer], index
    return distance, surface_index


def compute_lighting(
    point: np.ndarray, normal: np.ndarray, surface_index: int
) -> tuple[np.ndarray, np.ndarray]:
    """The irradiance at points of one surface, and their visible fraction of the sun."""
    sun_visibility, sky_visibility = np.ones((2, point.shape[1]), np.float32)
    for ball in BALLS[:surface_index] + BALLS[surface_index + 1 :]:
        to_center = ball.center - point
        squared, along = dot(to_center, to_center), dot(to_center, SUN)
        clearance = np.sqrt(np.maximum(squared - along**2, 0)) - ball.radius
        edge = (0.5 + clearance / (0.3 * np.maximum(along, 1e-4))).clip(0, 1)
        sun_visibility *= edge * edge * (3 - 2 * edge)
        sky_visibility *= 1 - np.maximum(dot(to_center, normal), 0) * ball.radius**2 / squared**1.5
    corner = np.hypot(point[1], WALL_Z - point[2])
    sky_visibility *= 1 - 0.45 * np.exp(-2 * corner)
    from_table = make_vector(0.3, 0.2, 0.12) * (0.5 - 0.5 * normal[1]) * (point[1] * 2).clip(0, 1)
    ambient = (SKY_COLOR * (0.65 + 0.35 * normal[1]) + from_table) * sky_visibility
    return ambient + SUN_COLOR * sun_visibility * np.maximum(dot(normal, SUN), 0), sun_visibility


def trace_rays(origin: np.ndarray, ray: np.ndarray, bounces: int = 1) -> np.ndarray:
    """The linear color that each ray sees."""
    distance, surface_index = intersect_scene(origin, ray)
    points = origin + distance * ray
    color = make_vector(0.75, 0.72, 0.68) * (0.5 + 0.7 * ray[1])
    for index in range(WALL + 1):
        indices = np.flatnonzero(surface_index == index)
        point, incoming = points.take(indices, axis=1), ray.take(indices, axis=1)
        if index == TABLE:
            normal, albedo, reflectivity = make_vector(0, 1, 0), sample_wood(point), 0.03
        elif index == WALL:
            normal, albedo, reflectivity = make_vector(0, 0, -1), sample_tiles(point), 0
        else:
            normal = normalize(point - BALLS[index].center)
            albedo, reflectivity = BALLS[index].pattern(normal), BALLS[index].reflectivity
        light, sun_visibility = compute_lighting(point, normal, index)
        shade = albedo * light
        if reflectivity and bounces:
            facing = -dot(incoming, normal)
            outgoing = incoming + 2 * facing * normal
            reflectance = reflectivity + 0.4 * (1 - reflectivity) * (1 - facing) ** 5
            shade += reflectance * (
                trace_rays(point + 1e-3 * normal, outgoing, bounces - 1) - shade
            )
            shade += SUN_COLOR * sun_visibility * 0.9 * np.exp(90 * (dot(outgoing, SUN) - 1))
        color[:, indices] = shade
    return color


def render_view(row: float, column: float, width: int, samples: int) -> Image.Image:
    """The view at (row, column) in 0..1, from `samples`² rays a pixel."""
    height = width * 3 // 4
    offset = BASELINE * ((column - 0.5) * RIGHT + (row - 0.5) * DOWN)
    y, x = np.mgrid[:height, :width].reshape(2, -1).astype(np.float32)
    total = np.zeros((3, height * width), np.float32)
    for i, j in np.ndindex(samples, samples):
        # No two rays share a row or a column, which smooths edges that are nearly straight.
        horizontal = x + (j + (i + 0.5) / samples) / samples - width / 2
        vertical = y + (i + (samples - j - 0.5) / samples) / samples - height / 2
        direction = FORWARD + (horizontal * RIGHT + vertical * DOWN) / (FOCAL * width)
        total += trace_rays(EYE + offset, normalize(direction * CONVERGENCE_DEPTH - offset)).clip(
            0, 1
        )
    encoded = (total / samples**2) ** (1 / 2.2)
    return Image.fromarray(np.rint(encoded * 255).astype(np.uint8).T.reshape(height, width, 3))


def main() -> None:
    parser = argparse.ArgumentParser(description="Ray-trace the demo's four corner views.")
    bundled = Path(__file__).parents[1] / "src" / "viewfill" / "sample"
    parser.add_argument("out", nargs="?", type=Path, default=bundled)
    parser.add_argument("--width", type=int, default=512)
    parser.add_argument("--samples", type=int, default=4, help="rays along a pixel's side")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for row, column in itertools.product((0, 1), repeat=2):
        view = render_view(row, column, options.width, options.samples)
        view.save(options.out / f"view_{1 + 6 * row:02}_{1 + 6 * column:02}.png", optimize=True)


if __name__ == "__main__":
    main()
