"""Reading and writing light fields as array files and packed images."""

import cv2
import h5py
import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from viewfill import InputError, LightField, read, write
from viewfill.core.pixels import RGB_TO_YCBCR, compute_luma
from viewfill.io import probe_input, read_image, read_scenes
from viewfill.io.light_fields import mat
from viewfill.io.light_fields.quilt import get_preset

INTEGER_DTYPES = ["u1", "u2"]
ALL_DTYPES = [*INTEGER_DTYPES, "f4", "f8"]
assert_equal = np.testing.assert_array_equal


def make_noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max + 1, shape, dtype)


def make_indexed_views(rows, columns, height=4, width=3):
    values = np.arange(rows * columns, dtype=np.uint8).reshape(rows, columns, 1, 1, 1)
    return LightField(np.tile(values, (1, 1, height, width, 1)))


def write_h5(path, **datasets):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(datasets)
    return path


@pytest.mark.parametrize(
    ("name", "layout", "dtypes"),
    [
        ("views", None, INTEGER_DTYPES),
        ("a.npy", None, ALL_DTYPES),
        ("a.mat", None, ALL_DTYPES),
        ("large.mat", None, ALL_DTYPES),
        ("a.h5", None, ALL_DTYPES),
        ("a.png", "lenslet", INTEGER_DTYPES),
        ("a.png", "strip", INTEGER_DTYPES),
        ("a.tif", "mosaic", ALL_DTYPES),
    ],
)
@given(data=st.data())
def test_write_lossless_format_round_trips(tmp_path_factory, name, layout, dtypes, data):
    dtype = np.dtype(data.draw(st.sampled_from(dtypes)))
    values = st.floats(0, 1, width=32) if dtype.kind == "f" else None
    views = data.draw(arrays(dtype, st.tuples(*[st.integers(1, 4)] * 5), elements=values))
    path = tmp_path_factory.getbasetemp() / f"ünï 写真 {name.upper()}"
    with pytest.MonkeyPatch.context() as patch:
        if name == "large.mat":
            patch.setattr(mat, "_MAX_VERSION_5_BYTES", 0)
        write(LightField(views), path, layout=layout, overwrite=True)
    options = {"layout": layout, "grid": views.shape[:2]} if layout else {}
    assert_equal(read(path, **options).views, views, strict=True)
    info = probe_input(path, **options)
    assert (*info.grid, info.height, info.width, info.channels) == views.shape
    assert info.dtype == dtype


@pytest.mark.parametrize("name", ["a.npy", "a.mat", "a.h5"])
def test_read_array_file_angular_crop_returns_central_views(tmp_path, name):
    views = make_noise(4, 5, 2, 3, 3)
    assert_equal(
        read(write(LightField(views), tmp_path / name), take=(1, 3)).views, views[1:2, 1:4]
    )


def test_read_npy_grayscale_big_endian_column_major_returns_views(tmp_path):
    views = make_noise(2, 3, 4, 5, dtype=np.uint16)
    np.save(tmp_path / "a.npy", np.asfortranarray(views.astype(">u2")))
    assert_equal(read(tmp_path / "a.npy").views, views[..., None], strict=True)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((4, 4, 3)), "has shape"),
        (np.zeros((2, 2, 3, 8, 8)), "1 to 4 channels"),
        (np.zeros((2, 2, 0, 4)), "has shape"),
        (np.zeros((2, 2, 4, 4), np.int64), "int64"),
        (np.zeros((1, 1, 1, 1), object), "object"),
        (np.full((2, 2, 4, 4), 255.0), "must be in 0..1"),
        (np.full((2, 2, 4, 4), np.nan), "nan"),
    ],
)
def test_read_npy_invalid_shape_dtype_or_range_raises(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=rf"a\.npy.*{message}"):
        read(tmp_path / "a.npy")


@pytest.mark.parametrize("name", ["a.npy", "a.mat", "a.h5"])
@pytest.mark.parametrize("length", [0, 60, 3000])
def test_read_array_file_truncated_raises_one_line(tmp_path, capfd, name, length):
    path = write(LightField(make_noise(2, 2, 30, 30, 3)), tmp_path / name)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=rf"^[^\n]*{name}[^\n]*$"):
        read(path)
    assert capfd.readouterr().err == ""


def test_read_array_file_oversized_header_raises(tmp_path):
    shape = (999, 999, 9999, 9999, 3)
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("LF", shape, np.uint8, chunks=(1, 1, 9, 9, 3))
    data = write(LightField(make_noise(1, 1, 7, 7)), tmp_path / "a.mat").read_bytes()
    (tmp_path / "a.mat").write_bytes(data.replace(b"\7\0\0\0" * 2, b"\7\0\7\0" * 2))
    for name in ("a.npy", "a.h5", "a.mat"):
        with pytest.raises(InputError, match="16 GB"):
            read(tmp_path / name)


def test_read_mat_rgb_weight_channel_is_dropped(tmp_path):
    views = make_noise(1, 3, 4, 5, 4) / 255
    scipy.io.savemat(tmp_path / "5.mat", {"LF": views, "other": np.ones((2, 2, 2, 2))})
    with h5py.File(tmp_path / "7.mat", "w", userblock_size=512) as file:
        file["LF"] = views.T
        file.create_group("LFMetadata")
    with (tmp_path / "7.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    for name in ("5.mat", "7.mat"):
        assert_equal(read(tmp_path / name).views, views[..., :3], strict=True)


def test_read_mat_without_lf_variable_uses_only_candidate(tmp_path):
    scipy.io.savemat(
        tmp_path / "a.mat", {"views": make_noise(2, 2, 4, 5), "depth": np.ones((4, 5))}
    )
    assert read(tmp_path / "a.mat").channels == 1
    scipy.io.savemat(tmp_path / "a.mat", {"depth": np.ones((4, 5))})
    with pytest.raises(InputError, match="no variable LF; it has depth"):
        read(tmp_path / "a.mat")


def test_write_mat_over_version_5_limit_uses_version_7_3(tmp_path, monkeypatch):
    light_field = LightField(make_noise(1, 3, 4, 70, 3) / 255)
    assert_equal(
        scipy.io.loadmat(write(light_field, tmp_path / "small.mat"))["LF"], light_field.views
    )
    monkeypatch.setattr(mat, "_MAX_VERSION_5_BYTES", 100)
    path = write(light_field, tmp_path / "large.mat")
    assert scipy.io.matlab.matfile_version(path) == (2, 0)
    with h5py.File(path) as file:
        assert (file.userblock_size, file["LF"].attrs["MATLAB_class"]) == (512, b"double")
        string_type = file["LF"].attrs.get_id("MATLAB_class").get_type()
        assert string_type.get_strpad() == h5py.h5t.STR_NULLTERM  # or matio finds no class
        assert_equal(file["LF"][()].T, light_field.views)


def test_read_h5_channels_first_returns_channels_last(tmp_path):
    views = make_noise(2, 3, 5, 6, 3)
    assert_equal(
        read(write_h5(tmp_path / "a.h5", LF=np.moveaxis(views, 4, 0)), take=(2, 1)).views,
        views[:, 1:2],
    )


def test_read_h5_ycbcr_scenes_preserves_luma(tmp_path):
    rgb = make_noise(3, 2, 2, 4, 5, 3)
    ycbcr = np.rint(rgb @ RGB_TO_YCBCR[:, :3].T + 255 * RGB_TO_YCBCR[:, 3]).astype(np.uint8)
    test, train = (
        write_h5(tmp_path / "t.h5", LFI_ycbcr=ycbcr),
        write_h5(tmp_path / "u.h5", LFI=ycbcr[..., 0]),
    )
    assert np.abs(read(test, scene=2).views * 255 - rgb[1]).max() < 2
    for path in (test, train):
        scenes = dict(read_scenes(path))
        assert list(scenes) == [f"{path.stem}#{n}" for n in (1, 2, 3)]
        for light_field, stored in zip(scenes.values(), ycbcr, strict=True):
            np.testing.assert_allclose(
                compute_luma(light_field.views) * 255, stored[..., 0], atol=1e-3
            )
    assert probe_input(test).count == 3
    for scene, message in ((None, "--scene"), (0, "from 1 to 3"), (4, "from 1 to 3")):
        with pytest.raises(InputError, match=message):
            read(test, scene=scene)


@pytest.mark.parametrize(
    ("directory", "names", "grids"),
    [
        ("SR_2x3_2x/EPFL", ("Lr_SAI_y", "Hr_SAI_y"), ((2, 3), (2, 3))),
        ("TestData_HCI_2x2-3x3", ("data", "label"), ((2, 2), (3, 3))),
    ],
)
def test_read_h5_transposed_mosaics_returns_input_or_ground_truth(
    tmp_path, directory, names, grids
):
    pair = [np.float32(make_noise(*grid, 4 + i, 5) / 255) for i, grid in enumerate(grids)]
    mosaics = {n: np.block([list(row) for row in y]).T for n, y in zip(names, pair, strict=True)}
    path = write_h5(tmp_path / directory / "a.h5", **mosaics)
    for index in (0, 1):
        np.testing.assert_allclose(
            compute_luma(read(path, truth=bool(index)).views), pair[index], atol=1e-6
        )
    path = path.rename(tmp_path / "a.h5")
    with pytest.raises(InputError, match="--in-grid"):
        read(path)
    assert read(path, grid=grids[0]).grid == grids[0]


def test_read_eslf_rgba_keeps_all_views_and_drops_weights(tmp_path):
    image = make_noise(14 * 2, 14 * 3, 4, dtype=np.uint16)
    for name in ("a_eslf.png", "plain.png"):
        cv2.imwrite(str(tmp_path / name), image[..., [2, 1, 0, 3]])
    views = read(tmp_path / "a_eslf.png").views
    assert views.shape == (14, 14, 2, 3, 3)
    assert_equal(views[2, 11], image[2::14, 11::14, :3], strict=True)
    assert_equal(read(tmp_path / "a_eslf.png", take=(7, 7)).views, views[3:10, 3:10])
    assert_equal(read(tmp_path / "plain.png", layout="lenslet", grid=(14, 14)).views, views)


def test_mosaic_written_row_major_requires_read_options(tmp_path):
    path = write(make_indexed_views(2, 3), tmp_path / "a.png")
    assert read_image(path).pixels[::4, ::3, 0].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert probe_input(path).kind == "picture"
    for options, message in (
        ({}, "--layout .* and --in-grid"),
        ({"grid": (2, 3)}, "--layout"),
        ({"layout": "mosaic"}, "add --in-grid"),
        ({"layout": "mosaic", "grid": (3, 3)}, "does not divide"),
    ):
        with pytest.raises(InputError, match=message):
            read(path, **options)


def test_read_strip_indivisible_width_distributes_remainder(tmp_path):
    Image.fromarray(np.arange(15, dtype=np.uint8)[None]).save(tmp_path / "scan.png")
    views = read(tmp_path / "scan.png", layout="strip", grid=(1, 4)).views
    assert views[0, :, 0, :, 0].tolist() == [[0, 1, 2], [3, 4, 5], [7, 8, 9], [11, 12, 13]]


@pytest.mark.parametrize(
    ("preset", "name", "image_size", "columns"),
    [("portrait", "a_qs8x6a0.75.png", 3360, 8), ("go", "a_qs11x6a0.5625.png", 4092, 11)],
)
def test_write_quilt_preset_has_display_size_and_name(tmp_path, preset, name, image_size, columns):
    count = get_preset(preset).columns * get_preset(preset).rows
    views = np.full((3, count, 16, 40, 1), 255, np.uint8)
    views[1, :, :, 14:26] = np.arange(count).reshape(-1, 1, 1, 1)  # the middle of the middle row
    path = write(LightField(views), tmp_path / "a.png", quilt=preset)
    pixels = read_image(path).pixels[..., 0]
    assert (path.name, pixels.shape, count) == (name, (image_size, image_size), columns * 6)
    corners = pixels[-1, 0], pixels[-1, -1], pixels[0, -1]
    assert (corners, pixels.max()) == ((0, columns - 1, count - 1), count - 1)


def test_write_quilt_without_preset_round_trips(tmp_path):
    light_field = make_indexed_views(1, 6)
    path = write(light_field, tmp_path / "a.png", layout="quilt")
    assert path.name == "a_qs3x2a0.75.png"
    assert_equal(read(path).views, light_field.views)
    assert_equal(
        read(path.rename(tmp_path / "b.png"), layout="quilt", grid=(2, 3)).views, light_field.views
    )


def test_write_quilt_name_with_more_tiles_repeats_views_with_warning(tmp_path, caplog):
    path = write(make_indexed_views(1, 2), tmp_path / "a_qs2x2a1.png")
    assert read(path).views[0, :, 0, 0, 0].tolist() == [0, 0, 1, 1]
    assert (path.name, probe_input(path).height) == ("a_qs2x2a1.png", 3)
    assert "repeated" in caplog.text


def test_read_quilt_indivisible_size_drops_top_and_right_pixels(tmp_path):
    Image.fromarray(np.uint8([[9, 9, 9], [2, 3, 9], [0, 1, 9]])).save(tmp_path / "a_qs2x2a1.0.png")
    assert read(tmp_path / "a_qs2x2a1.0.png").views.ravel().tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(("orientation", "shape"), [(1, (1, 3, 8, 16)), (6, (3, 1, 16, 8))])
def test_read_mpo_exif_orientation_rotates_grid(tmp_path, orientation, shape):
    tags = Image.Exif()
    tags[274] = orientation
    first, *others = (Image.new("L", (16, 8), value) for value in (0, 100, 200))
    first.save(tmp_path / "a.MPO", save_all=True, append_images=others, exif=tags)
    views = read(tmp_path / "a.MPO").views
    assert (views.shape[:4], views[:, :, 0, 0].ravel().tolist()) == (shape, [0, 100, 200])


@pytest.mark.parametrize("name", ["a.lfr", "a.LFP"])
def test_read_raw_lytro_raises_naming_decoders(tmp_path, name):
    (tmp_path / name).write_bytes(b"\x89LFP")
    with pytest.raises(InputError, match="PlenoptiCam or LFToolbox"):
        read(tmp_path / name)


def test_read_packed_real_data_returns_views(shared):
    samples = shared / "samples"
    assert read(samples / "stereo.mpo").views.shape == (1, 2, 480, 640, 3)
    lenslet, mosaic = (
        read(samples / f"{layout}_5x5.png", layout=layout, grid=(5, 5), take=(1, 1)).views
        for layout in ("lenslet", "mosaic")
    )
    assert np.abs(lenslet.astype(int) - mosaic).mean() < 1
