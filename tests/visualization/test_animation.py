import sys

import av
import numpy as np
import pytest
from PIL import Image, ImageCms, ImageSequence

import viewfill
from viewfill import InputError, LightField
from viewfill.core.light_field import Metadata
from viewfill.core.pixels import from_float
from viewfill.visualization.orbit import create_orbit_animation

SUFFIXES = [".gif", ".webp", ".mp4"]


def make_indexed_views(rows, columns):
    """Constant 15×21 px views that encode the column in red and the row in green."""
    views = np.full((rows, columns, 15, 21, 3), 90, np.uint8)
    views[..., 0] = 40 + 20 * np.arange(columns)[:, None, None]
    views[..., 1] = 40 + 20 * np.arange(rows)[:, None, None, None]
    return LightField(views)


def read_frames(path):
    """RGBA [frames, H, W, 4]."""
    if path.suffix == ".mp4":
        with av.open(str(path)) as video:
            frames = [frame.to_ndarray(format="rgba") for frame in video.decode(video=0)]
    else:
        with Image.open(path) as image:
            assert image.info["loop"] == 0
            frames = [np.asarray(frame.convert("RGBA")) for frame in ImageSequence.Iterator(image)]
    return np.array(frames, float)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_orbit_dense_grid_is_circle_with_constant_step(tmp_path, suffix):
    frames = read_frames(viewfill.write(make_indexed_views(7, 7), tmp_path / f"loop{suffix}"))
    assert frames.shape[1:3] == ((16, 22) if suffix == ".mp4" else (15, 21))
    positions = (frames[..., :2].mean(axis=(1, 2)) - 100) / 20
    np.testing.assert_allclose(np.hypot(*positions.T), 3, atol=0.3)
    np.testing.assert_allclose(np.hypot(*(positions - np.roll(positions, 1, 0)).T), 0.4, atol=0.25)


@pytest.mark.parametrize(("grid", "channel"), [((1, 9), 0), ((9, 1), 1)])
def test_orbit_single_row_or_column_moves_back_and_forth(grid, channel):
    positions = [
        int(frame[0, 0, channel])
        for frame in create_orbit_animation(make_indexed_views(*grid)).frames
    ]
    forward = positions[: len(positions) // 2 + 1]
    assert (forward[0], forward[-1]) == (40, 200)
    assert forward == sorted(forward)
    assert positions[1:] == positions[:0:-1]


def test_orbit_sparse_grid_shows_unblended_views():
    assert [
        frame[0, 0, 0] for frame in create_orbit_animation(make_indexed_views(1, 3)).frames
    ] == [
        40,
        60,
        80,
        60,
    ]
    corners = [
        frame[0, 0, :2].tolist()
        for frame in create_orbit_animation(make_indexed_views(2, 2)).frames
    ]
    assert corners == [[40, 40], [60, 40], [60, 60], [40, 60]]


def test_write_gif_static_region_does_not_flicker(tmp_path):
    views = np.random.default_rng(0).integers(0, 256, (1, 4, 32, 32, 3), np.uint8)
    views[:, :, 16:] = views[0, 0, 16:]
    frames = read_frames(viewfill.write(LightField(views), tmp_path / "loop.gif"))
    assert len(frames) == 6
    assert (frames[:, 16:] == frames[0, 16:]).all()
    assert np.abs(frames[1, ..., :3] - views[0, 1]).mean() < 14


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("dtype", "channels"), [("uint8", 1), ("uint16", 2), ("float32", 3), ("uint16", 4)]
)
def test_write_animation_any_dtype_preserves_values(tmp_path, suffix, dtype, channels):
    views = np.full((1, 2, 16, 32, channels), 0.4)
    views[0, 1] = 0.8
    has_alpha = channels % 2 == 0
    if has_alpha:
        views[..., -1] = 1
        views[0, 0, :, :16, -1] = views[0, 1, :, 16:, -1] = 0
    light_field = LightField(from_float(views, dtype))
    first, second = read_frames(viewfill.write(light_field, tmp_path / f"loop{suffix}"))
    np.testing.assert_allclose(first[8, 26], [102, 102, 102, 255], atol=4)
    np.testing.assert_allclose(second[8, 6], [204, 204, 204, 255], atol=4)
    if has_alpha:  # transparent, or black in a video
        for masked_pixel in first[8, 6], second[8, 26]:
            assert masked_pixel[0] < 4 if suffix == ".mp4" else masked_pixel[3] == 0


def test_write_animation_icc_profile_is_embedded_or_applied(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    light_field = LightField(make_indexed_views(1, 2).views, Metadata(icc=swapped))
    with Image.open(viewfill.write(light_field, tmp_path / "loop.webp")) as animation:
        assert animation.info["icc_profile"] == swapped
    for name in "loop.gif", "loop.mp4":
        first = read_frames(viewfill.write(light_field, tmp_path / name))[0]
        np.testing.assert_allclose(first[5, 5, :3], [90, 40, 40], atol=4)


def test_write_still_layout_or_image_is_not_animated(tmp_path):
    mosaic = viewfill.write(make_indexed_views(2, 3), tmp_path / "all.webp", layout="mosaic")
    gray = viewfill.write(np.zeros((4, 6), np.uint8), str(tmp_path / "gray.png"))
    with Image.open(mosaic) as mosaic_image, Image.open(gray) as gray_image:
        assert (mosaic_image.size, mosaic_image.n_frames) == ((63, 30), 1)
        assert (gray_image.size, gray_image.mode) == ((6, 4), "L")


@pytest.mark.parametrize("name", ["existing.gif", "existing.html"])
def test_write_existing_output_requires_overwrite(tmp_path, name):
    (tmp_path / name).write_text("original")
    with pytest.raises(InputError, match=name):
        viewfill.write(make_indexed_views(1, 2), tmp_path / name)
    assert (tmp_path / name).read_text() == "original"
    assert (
        viewfill.write(make_indexed_views(1, 2), tmp_path / name, overwrite=True).read_bytes()
        != b"original"
    )


def test_write_animation_invalid_input_leaves_no_file(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="two views"):
        viewfill.write(make_indexed_views(1, 1), tmp_path / "one.gif")
    with pytest.raises(InputError, match="16383"):
        viewfill.write(LightField(np.zeros((1, 2, 1, 20000), np.uint8)), tmp_path / "wide.webp")
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(InputError, match=r"viewfill\[video\]"):
        viewfill.write(make_indexed_views(1, 2), tmp_path / "loop.mp4")
    assert not list(tmp_path.iterdir())
