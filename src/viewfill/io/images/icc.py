"""ICC matrix/TRC profiles: a tone response curve (TRC) per channel, then a matrix to XYZ (D50)."""

import functools
import struct
from dataclasses import dataclass

import numpy as np

D50 = np.array([0.9642, 1.0, 0.8249])
# Chromaticities (x, y) of white, red, green and blue.
SRGB_CHROMATICITIES = (0.3127, 0.3290, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)
_HEADER_SIZE = 128
_PARAMETER_COUNTS = (1, 3, 4, 5, 7)  # by parametric function type


@dataclass(frozen=True, eq=False)
class MatrixProfile:
    """The three TRC tags, as stored, and the [3, 3] matrix from linear RGB to XYZ."""

    curves: tuple[bytes, ...]
    matrix: np.ndarray


def compute_adaptation(chromaticities: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The matrices from linear RGB to XYZ (D50), and from the native white point to D50."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    xyz = np.array([x, y, 1 - x - y])
    white, primaries = xyz[:, 0] / y[0], xyz[:, 1:]
    gains = np.diag((_BRADFORD @ D50) / (_BRADFORD @ white))
    adaptation = np.linalg.solve(_BRADFORD, gains @ _BRADFORD)
    return adaptation @ (primaries * np.linalg.solve(primaries, white)), adaptation


def _pack_fixed_point(numbers: np.ndarray | tuple[float, ...]) -> bytes:
    return np.rint(np.multiply(numbers, 2**16)).astype(">i4").tobytes()


def _unpack_fixed_point(data: bytes, count: int, offset: int) -> np.ndarray:
    return np.frombuffer(data, ">i4", count, offset) / 2**16


def create_parametric_curve(*parameters: float) -> bytes:
    """A TRC tag from (gamma,), or (g, a, b, c, d) for (a·x + b)^g from d upward and c·x below."""
    function_type = _PARAMETER_COUNTS.index(len(parameters))
    return struct.pack(">4s4xH2x", b"para", function_type) + _pack_fixed_point(parameters)


def create_table_curve(values: np.ndarray) -> bytes:
    """A TRC tag from linear values in 0..1 at evenly spaced inputs."""
    table = np.rint(values.clip(0, 1) * 65535).astype(">u2")
    return struct.pack(">4s4xI", b"curv", len(table)) + table.tobytes()


SRGB_CURVE = create_parametric_curve(2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)
SRGB_MATRIX = compute_adaptation(SRGB_CHROMATICITIES)[0]


def evaluate_curve(curve: bytes, x: np.ndarray) -> np.ndarray:
    """The linear values, in 0..1, that a TRC tag gives for `x` in 0..1."""
    if curve.startswith(b"curv"):
        table = np.frombuffer(curve, ">u2", int.from_bytes(curve[8:12]), 12)
        if len(table) < 2:
            return x ** (table[0] / 256 if len(table) else 1)
        return np.interp(x, np.linspace(0, 1, len(table)), table / 65535)
    function_type = int.from_bytes(curve[8:10])
    if not curve.startswith(b"para") or function_type >= len(_PARAMETER_COUNTS):
        raise ValueError("unknown ICC curve type")
    parameters = _unpack_fixed_point(curve, _PARAMETER_COUNTS[function_type], 12)
    g, a, b, c, d, e, f = np.append(parameters, [0, 1, 0, 0, 0, 0, 0][len(parameters) :])
    with np.errstate(all="ignore"):
        power = np.maximum(a * x + b, 0) ** g
    linear = power + c if function_type < 3 else np.where(x >= d, power + e, c * x + f)
    return np.clip(linear, 0, 1)


def get_color_space(profile: bytes) -> str | None:
    """The header's data color space, such as RGB, GRAY or CMYK; None without an ICC header."""
    return profile[16:20].decode("latin-1").strip() if profile[36:40] == b"acsp" else None


def get_tag(profile: bytes, name: bytes) -> bytes:
    """The contents of a tag; empty if the profile has none of that name."""
    start = _HEADER_SIZE + 4
    count = min(int.from_bytes(profile[_HEADER_SIZE:start]), (len(profile) - start) // 12, 256)
    for index in range(count):
        signature, offset, size = struct.unpack_from(">4sII", profile, start + 12 * index)
        if signature == name:
            return profile[offset : offset + size]
    return b""


@functools.lru_cache(maxsize=4)
def parse_matrix_profile(profile: bytes) -> MatrixProfile | None:
    """None for a corrupt or lookup-table profile. Grayscale is given as RGB with equal curves."""
    if profile[20:24] != b"XYZ " or get_tag(profile, b"A2B0"):
        return None
    curves: tuple[bytes, ...]
    try:
        if get_color_space(profile) == "GRAY":
            curves, matrix = (get_tag(profile, b"kTRC"),) * 3, SRGB_MATRIX
        else:
            curves = tuple(get_tag(profile, b"%cTRC" % channel) for channel in b"rgb")
            columns = [get_tag(profile, b"%cXYZ" % channel) for channel in b"rgb"]
            matrix = np.column_stack([_unpack_fixed_point(column, 3, 8) for column in columns])
        for curve in curves:
            evaluate_curve(curve, np.zeros(1))
    except ValueError:
        return None
    return MatrixProfile(curves, matrix)


def create_profile(
    description: str, curve: bytes, chromaticities: tuple[float, ...] | None, cicp: bytes = b""
) -> bytes:
    """An ICC 4.4 display profile: RGB, or grayscale if `chromaticities` is None."""

    def pack_text(text: str) -> bytes:
        encoded = text.encode("utf-16-be")
        return struct.pack(">4s4xII4sII", b"mluc", 1, 12, b"enUS", len(encoded), 28) + encoded

    matrix, adaptation = compute_adaptation(chromaticities or SRGB_CHROMATICITIES)
    tags = {
        b"desc": pack_text(description),
        b"cprt": pack_text("No copyright"),
        b"wtpt": b"XYZ \0\0\0\0" + _pack_fixed_point(D50),
        b"chad": b"sf32\0\0\0\0" + _pack_fixed_point(adaptation),
    }
    if chromaticities is None:
        tags[b"kTRC"] = curve
    else:
        for channel, column in zip(b"rgb", matrix.T, strict=True):
            tags[b"%cXYZ" % channel] = b"XYZ \0\0\0\0" + _pack_fixed_point(column)
            tags[b"%cTRC" % channel] = curve
        if cicp:
            tags[b"cicp"] = b"cicp\0\0\0\0" + cicp
    start = _HEADER_SIZE + 4 + 12 * len(tags)
    table, body, offsets = len(tags).to_bytes(4), b"", dict[bytes, int]()
    for name, contents in tags.items():
        if contents not in offsets:
            offsets[contents] = start + len(body)
            body += contents + bytes(-len(contents) % 4)
        table += struct.pack(">4sII", name, offsets[contents], len(contents))
    signatures = b"mntr" + (b"GRAY" if chromaticities is None else b"RGB ") + b"XYZ "
    date = (2000, 1, 1, 0, 0, 0)
    header = (start + len(body), 0x04400000, signatures, *date, b"acsp", _pack_fixed_point(D50))
    return struct.pack(">I4xI12s6H4s28x12s48x", *header) + table + body
