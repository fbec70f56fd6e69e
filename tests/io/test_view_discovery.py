"""Grids, orders and kinds that are inferred from file names are confirmed against the pixels."""

import json
import struct

import cv2
import numpy as np
import pytest
from PIL import Image

from viewfill import InputError, LightField, read, read_picture, write
from viewfill.core.light_field import Metadata
from viewfill.io import find_light_fields, probe_input

assert_equal = np.testing.assert_array_equal


def make_texture(seed, height=96, width=128):
    noise = np.random.default_rng(seed).integers(0, 256, (height // 4, width // 4, 3), np.uint8)
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)


def render_views(row_count, column_count, disparity=2):
    """A bright square before a dark background, with the leftmost and topmost view first."""
    background, square = make_texture(0) // 2, make_texture(1, 40, 40) // 3 + 170
    views = np.empty((row_count, column_count, *background.shape), np.uint8)
    for row, column in np.ndindex(row_count, column_count):
        top = 28 - disparity * (row - row_count // 2)
        left = 44 - disparity * (column - column_count // 2)
        views[row, column] = np.roll(background, (row, column), (0, 1))
        views[row, column, top : top + 40, left : left + 40] = square
    return views


def save_images(directory, names, images):
    for name, image in zip(names, images, strict=True):
        Image.fromarray(image).save(directory / name)
    return directory


def save_grid(directory, pattern, views, first_index=0):
    names = [
        pattern.format(r=row + first_index, c=column + first_index, x=column * 8.7 - 5)
        for row, column in np.ndindex(views.shape[:2])
    ]
    return save_images(directory, names, views.reshape(-1, *views.shape[2:]))


@pytest.mark.parametrize("page_counts", [(3, 3), (2, 3)])
def test_probe_input_unrelated_images_with_grid_names_returns_batch(tmp_path, page_counts):
    names = [f"page_0{c + 1}_0{p + 1}.jpg" for c, n in enumerate(page_counts) for p in range(n)]
    save_images(tmp_path, names, map(make_texture, range(len(names))))
    assert probe_input(tmp_path).kind == "photos"
    assert find_light_fields(tmp_path) == []
    with pytest.raises(InputError, match="--in-grid 2x3"):
        read(tmp_path)


def test_probe_input_interpret_as_overrides_pixels(tmp_path):
    save_grid(tmp_path, "a_{r}_{c}.png", np.array([[make_texture(0), make_texture(1)]]))
    assert probe_input(tmp_path, interpret_as="light-field").kind == "light field"
    assert read(tmp_path, interpret_as="light-field").grid == (1, 2)
    save_grid(tmp_path, "a_{r}_{c}.png", render_views(1, 2))
    assert probe_input(tmp_path).kind == "light field"
    assert probe_input(tmp_path, interpret_as="images").kind == "photos"


@pytest.mark.parametrize("pattern", ["shot_{n:03}_{r:02}_{c:02}.png", "IMG_{n:04}.png"])
def test_read_serpentine_capture_returns_raster_order(tmp_path, pattern):
    views = render_views(3, 3)
    indices = [(r, 2 - c if r % 2 else c) for r, c in np.ndindex(3, 3)]
    names = [pattern.format(n=n, r=r, c=c) for n, (r, c) in enumerate(indices)]
    assert_equal(read(save_images(tmp_path, names, [views[i] for i in indices])).views, views)


@pytest.mark.parametrize(
    ("pattern", "first_index"),
    [
        ("view_{r}_{c}.png", -1),
        ("u{r:+}_v{c:+}.png", -1),
        ("cat-{r}-{c}.png", -1),
        ("small_out_{r:02}_{c:02}_-700.000000_{x:f}.png", 0),
    ],
)
def test_read_signed_or_prefixed_names_returns_whole_grid(tmp_path, pattern, first_index):
    views = render_views(3, 3)
    assert probe_input(save_grid(tmp_path, pattern, views, first_index)).kind == "light field"
    assert_equal(read(tmp_path).views, views)


@pytest.mark.parametrize("names", ["left center right", "cat_L cat_C cat_R", "west centro east"])
def test_read_unnumbered_row_returns_spatial_order(tmp_path, names):
    views = render_views(1, 3)
    save_images(tmp_path, [f"{name}.png" for name in names.split()], views[0])
    result = read(tmp_path, grid=(1, 3)).views
    assert_equal(result[0, 1], views[0, 1])
    if "west" not in names:  # parallax alone does not give the direction
        assert_equal(result, views)


@pytest.mark.parametrize("grid", [(1, 4), (2, 3), (1, 9), (3, 2)])
def test_read_numbered_frames_returns_grid_of_parallax(tmp_path, grid):
    views = render_views(*grid)
    frames = views.reshape(-1, *views.shape[2:])
    save_images(tmp_path, [f"{n}.png" for n in range(len(frames))], frames)
    assert_equal(read(tmp_path).views, views)


def test_read_shuffled_frames_raises_naming_option(tmp_path):
    save_images(tmp_path, [f"{n}.png" for n in (0, 2, 1, 3)], render_views(1, 4)[0])
    with pytest.raises(InputError, match="--in-grid"):
        read(tmp_path)


def test_read_unevenly_numbered_square_count_advises_square_grid(tmp_path):
    save_images(tmp_path, [f"{n}.png" for n in (*range(8), 9)], np.zeros((9, 4, 4), np.uint8))
    with pytest.raises(InputError, match="--in-grid 3x3"):
        read(tmp_path)


def test_read_one_opaque_rgba_view_returns_rgb(tmp_path):
    views = render_views(2, 2)
    save_grid(tmp_path, "view_{r}_{c}.png", views)
    Image.fromarray(views[0, 0]).convert("RGBA").save(tmp_path / "view_0_0.png")
    assert_equal(read(tmp_path).views, views)


def test_info_directory_with_other_files_lists_them(cli, tmp_path):
    save_grid(tmp_path, "view_{r}_{c}.png", render_views(1, 2))
    save_images(tmp_path, ["view_2024_05.png"], [make_texture(0)])
    (tmp_path / "notes.txt").touch()
    ignored = json.loads(cli("info", tmp_path, "--json").out)["ignored"]
    assert ignored == ["notes.txt", "view_2024_05.png"]


def test_read_eslf_with_odd_grid_uses_pixels(tmp_path):
    views = render_views(15, 15, disparity=1)[:, :, :28, :42]
    path = write(LightField(views), tmp_path / "a.png", layout="lenslet")
    assert_equal(read(path.rename(tmp_path / "a.eslf.png")).views, views)


def test_read_flat_eslf_needs_sidecar_or_option(tmp_path):
    Image.new("RGB", (210, 210)).save(path := tmp_path / "a.eslf.png")
    with pytest.raises(InputError, match="--in-grid"):
        read(path)
    sidecar = {"DecodeOptions": {"LFSize": [15, 15, 14, 14, 4]}}
    (tmp_path / "a.eslf.png.json").write_text(json.dumps(sidecar))
    assert read(path).grid == (15, 15)


def test_read_mpo_sorts_frames_by_viewpoint_number(tmp_path):
    frames = []
    for value in (200, 0):
        Image.new("L", (16, 16), value).save(tmp_path / "frame.jpg")
        frames.append((tmp_path / "frame.jpg").read_bytes()[2:])

    def pack_frame(data, ifds):
        return (
            b"\xff\xd8\xff\xe2"
            + struct.pack(">H", len(ifds) + 14)
            + b"MPF\0II*\0\x08\0\0\0"
            + ifds
            + data
        )

    def pack_viewpoint(number):
        return struct.pack("<HHHIII", 1, 0xB101, 4, 1, number, 0)

    second = pack_frame(frames[1], pack_viewpoint(1))
    first_size = len(frames[0]) + 18 + 30 + 32 + 18
    index = struct.pack("<HHHIIHHIII", 2, 0xB001, 4, 1, 2, 0xB002, 7, 32, 38, 70)
    index += struct.pack("<8I", 0x20002, first_size, 0, 0, 0x20002, len(second), first_size - 10, 0)
    (tmp_path / "a.mpo").write_bytes(pack_frame(frames[0], index + pack_viewpoint(2)) + second)
    assert read(tmp_path / "a.mpo").views[0, :, 0, 0, 0].tolist() == [0, 200]


@pytest.mark.parametrize("name", ["b.png", "b_qs2x3a1.77778.png"])
def test_write_quilt_input_keeps_whole_views_and_aspect(tmp_path, name):
    Image.fromarray(make_texture(0)).save(source := tmp_path / "a_qs2x3a1.77778.png")
    output = write(read(source), tmp_path / name)
    assert output.name == "b_qs2x3a1.77778.png"
    assert_equal(read_picture(output).pixels, make_texture(0))


@pytest.mark.parametrize("transform", [lambda v: v[:, ::-1], lambda v: v.swapaxes(0, 1)])
def test_write_quilt_reversed_or_swapped_views_starts_with_leftmost(tmp_path, transform):
    views = render_views(3, 3, disparity=4)
    output = write(LightField(transform(views)), tmp_path / "a.png", layout="quilt")
    assert_equal(read(output).views[0], views[1])


def test_write_quilt_flip_none_keeps_order(tmp_path):
    views = render_views(1, 3, disparity=4)[:, ::-1]
    np.save(tmp_path / "a.npy", views)
    output = write(read(tmp_path / "a.npy", flip="none"), tmp_path / "a.png", layout="quilt")
    assert_equal(read(output).views, views)


def test_write_quilt_vertical_parallax_raises(tmp_path):
    with pytest.raises(InputError, match="horizontal parallax"):
        write(LightField(render_views(3, 1)), tmp_path / "a.png", layout="quilt")


def test_write_quilt_unequal_dpi_becomes_square(tmp_path):
    light_field = LightField(render_views(1, 2), Metadata(dpi=(72, 96)))
    dpi = read_picture(write(light_field, tmp_path / "a.png", layout="quilt")).metadata.dpi
    assert dpi[0] == dpi[1]
