"""Reading directories of views by their file names."""

import numpy as np
import pytest
from PIL import Image

from viewfill import InputError, LightField, read, write
from viewfill.io import find_images, find_light_fields, probe_input


def create_images(directory, names):
    """Each image is constant, with its index in `names` as its value."""
    for value, name in enumerate(names):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 3), value).save(directory / name)
    return directory


def format_names(pattern, rows, columns):
    return [pattern.format(r=r, c=c, y=-r * 1.5, x=c * 7.25) for r in rows for c in columns]


def get_view_values(light_field):
    return light_field.views[:, :, 0, 0, 0].tolist()


@pytest.mark.parametrize(
    ("pattern", "rows", "columns"),
    [
        ("view_{r:02}_{c:02}.png", [1, 7], [1, 7]),
        ("view_{r:02}_{c:02}.png", [4], [1, 4, 7]),
        ("view_{r:02}_{c:02}.png", [1], [1]),
        ("{r}_{c}.bmp", [9, 10], [8, 9, 10]),
        ("bedroom_{r:02}_{c:02}.PNG", [0, 1], [0, 1, 2]),
        ("IMG_1555 é_{r}_{c}_x4.png", [1, 2], [1, 2, 3]),
        ("lf_1_{r}_{c}.png", [1], [1, 2, 3]),
        ("r{r}c{c}.png", [1, 2], [1, 2, 3]),
        ("x{c}_y{r}.png", [1, 2], [1, 2, 3]),
        ("{r}{c}.bmp", [1, 2, 3], [1, 2, 3, 4]),
        ("{r}{c}.bmp", [1, 7], [1, 7]),
        ("out_{r:02}_{c:02}_{y:f}_{x:f}_.png", [0, 1], [0, 1, 2]),
        ("out_{r:02}_{c:02}_{y:f}_{x:f}.png", [0, 16], [0, 8, 16]),
        ("{c:03}_{r:03}.ppm", [0, 1], [0, 1, 2]),
    ],
)
def test_read_directory_row_column_names_returns_grid(tmp_path, pattern, rows, columns):
    create_images(tmp_path, format_names(pattern, rows, columns))
    assert probe_input(tmp_path).kind == "light field"
    expected = np.arange(len(rows) * len(columns)).reshape(len(rows), -1)
    assert get_view_values(read(tmp_path)) == expected.tolist()


def test_read_directory_hci_cameras_ignores_other_files(tmp_path):
    create_images(tmp_path, [f"input_Cam{n:03}.png" for n in range(81)] + ["objectids_Cam040.png"])
    (tmp_path / "gt_disp_lowres.pfm").write_text("")
    (tmp_path / "parameters.cfg").write_text("")
    assert probe_input(tmp_path).kind == "light field"
    assert get_view_values(read(tmp_path, take=(1, 3))) == [[39, 40, 41]]
    (tmp_path / "input_Cam080.png").unlink()
    with pytest.raises(InputError, match=r"input_Cam080\.png"):
        read(tmp_path)


@pytest.mark.parametrize("pattern", ["view_{r}_{c}.png", "{r}_{c}.png", "{r}{c}.png"])
def test_read_directory_ignores_system_files(tmp_path, pattern):
    names = format_names(pattern, [1, 2], [1, 2])
    create_images(tmp_path, [*names, "cover.jpg", *(f"thumb_{name}" for name in names)])
    for name in (".DS_Store", f"._{names[0]}", "Thumbs.db", "README.md"):
        (tmp_path / name).write_text("system file")
    assert get_view_values(read(tmp_path)) == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    "names",
    [
        [f"{n}.png" for n in range(1, 101)],
        [f"{n:02}.png" for n in range(25)],
        [f"{n}.png" for n in range(18, 22)],
        [f"IMG_20240101_12000{n}.jpg" for n in range(4)],
        [f"2024-01-0{n}.jpg" for n in range(1, 5)],
        [f"img_00{n}_SRF_2_HR.png" for n in range(1, 5)],
        [f"00{n}x2.png" for n in range(1, 5)],
        [f"00{n}_4.png" for n in range(1, 5)],
        ["1_7.png", "2_3.png", "5_1.png"],
        ["a.png", "b.png", "c.png", "1_1.png", "1_2.png"],
        ["deep/down/a.png"],
    ],
    ids=lambda names: names[0],
)
def test_probe_input_names_without_grid_returns_batch(tmp_path, names):
    info = probe_input(create_images(tmp_path, names))
    assert (info.kind, info.count) == ("photos", len(names))


def test_read_directory_sequential_names_are_row_major(tmp_path, caplog):
    create_images(tmp_path, [*(f"IMG_{n}.PNG" for n in range(98, 102)), "cover.png"])
    assert get_view_values(read(tmp_path, grid=(1, 4))) == [[0, 1, 2, 3]]
    assert probe_input(tmp_path, grid=(1, 4)).kind == "light field"
    assert "read as" not in caplog.text
    assert get_view_values(read(tmp_path)) == [[0, 1], [2, 3]]
    assert "read as 2x2" in caplog.text


def test_read_directory_unknown_grid_requires_option(tmp_path):
    create_images(tmp_path, ["first.png", "second.png"])
    with pytest.raises(InputError, match="--in-grid"):
        read(tmp_path)
    with pytest.raises(InputError, match="2 images"):
        read(tmp_path, grid=(2, 2))
    assert get_view_values(read(tmp_path, grid=(1, 2))) == [[0, 1]]


@pytest.mark.parametrize(
    ("names", "missing_indices", "expected_name"),
    [
        (format_names("view_{r:02}_{c:02}.png", [1, 7], [1, 7]), [3], "view_07_07.png"),
        (format_names("{r}_{c}.png", range(4), range(2)), [2, 3], "1_0.png"),
        (format_names("{r}{c}.png", [1, 2, 3], [1, 2, 3]), [4], "22.png"),
        (format_names("{c:03}_{r:03}.ppm", [0, 1], [0, 1, 2]), [2], "002_000.ppm"),
        (format_names("out_{r:02}_{c:02}_{y:f}_{x:f}.png", [0, 1], [0, 1]), [1], "out_00_01_"),
        ([f"{n}.png" for n in range(9)], [5], "5.png"),
        ([f"{n}.png" for n in range(5)], [2], "2.png"),
    ],
)
def test_read_directory_missing_view_raises_with_its_name(
    tmp_path, names, missing_indices, expected_name
):
    create_images(tmp_path, [name for i, name in enumerate(names) if i not in missing_indices])
    with pytest.raises(InputError, match=f"is missing the view {expected_name}"):
        read(tmp_path)


def test_read_directory_uneven_indices_with_grid_succeeds(tmp_path):
    create_images(tmp_path, format_names("view_{r}_{c}.png", [1], [1, 3, 6, 8]))
    assert get_view_values(read(tmp_path, grid=(1, 4))) == [[0, 1, 2, 3]]


def test_read_directory_duplicate_view_raises(tmp_path):
    create_images(tmp_path, ["view_1_1.png", "view_1_2.png", "view_1_2.jpg"])
    with pytest.raises(InputError, match=r"view_1_2\.jpg and view_1_2\.png"):
        read(tmp_path)


def test_read_directory_angular_crop_skips_outer_views(tmp_path):
    create_images(tmp_path, format_names("{r}_{c}.bmp", range(3), range(3)))
    corner = tmp_path / "0_0.bmp"
    corner.write_bytes(corner.read_bytes()[:-6])
    assert get_view_values(read(tmp_path, take=(1, 1))) == [[4]]
    with pytest.raises(InputError, match=r"0_0\.bmp"):
        read(tmp_path)


def test_read_view_options_apply_as_take_flip_transpose(tmp_path):
    create_images(tmp_path, format_names("{r}_{c}.png", range(2), range(4)))
    assert get_view_values(read(tmp_path, flip="rows")) == [[4, 5, 6, 7], [0, 1, 2, 3]]
    assert get_view_values(read(tmp_path, flip="both", take=(2, 2))) == [[6, 5], [2, 1]]
    options = {"take": (2, 3), "flip": "columns", "transpose": True}
    assert get_view_values(read(tmp_path, **options)) == [[2, 6], [1, 5], [0, 4]]
    info = probe_input(tmp_path, **options)
    assert (info.grid, info.height, info.width) == ((3, 2), 3, 4)


def test_write_directory_floats_become_16_bit_with_warning(tmp_path, caplog):
    light_field = LightField(np.float32([0.25, 1.5]).reshape(1, 2, 1, 1))
    assert get_view_values(read(write(light_field, tmp_path / "out"))) == [[16384, 65535]]
    assert "clipped to 0..1 and rounded to 16 bits" in caplog.text


def test_discovery_mixed_tree_separates_light_fields_and_images(tmp_path):
    scenes = ["a/scene2", "a/scene10", "b/cars_eslf.png", "b/cat_qs8x6a0.75.png", "b/x.mat"]
    images = ["b/photo9.png", "b/photo10.png", "c/1.png", "c/2.png"]
    views = [f"{scene}/view_1_{c}.png" for scene in scenes[:2] for c in (1, 2)]
    create_images(
        tmp_path, [*views, *scenes[2:4], *images, "a/scene2/depth/map.png", ".git/logo.png"]
    )
    (tmp_path / "b/x.mat").write_text("")
    (tmp_path / "c/loop").symlink_to(tmp_path)
    assert find_light_fields(tmp_path) == [tmp_path / name for name in scenes]
    assert find_images(tmp_path) == [tmp_path / name for name in images]
    for name in scenes:
        assert find_light_fields(tmp_path / name) == [tmp_path / name]
    assert find_images(tmp_path / images[0]) == [tmp_path / images[0]]


def test_read_directory_real_data_returns_views(shared):
    assert read(shared / "samples" / "corners").views.shape == (2, 2, 376, 541, 3)
    bikes = shared / "lightfields" / "bikes"
    with Image.open(bikes / "view_04_04.webp") as center:
        assert np.array_equal(read(bikes, take=(1, 1)).views[0, 0], center)
