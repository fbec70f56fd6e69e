"""Rows of views from a list of files, a stereo photo or an animation."""

import numpy as np
import pytest
from PIL import Image

import viewfill
from support import compute_error, make_disc_scene, save_image
from viewfill import InputError

VIEWS = make_disc_scene((1, 4), size=(64, 96))[0]


def save_views(directory, names, views=VIEWS):
    for name, view in zip(names, views, strict=False):
        save_image(directory / name, view)
    return [directory / name for name in names]


def find_view_indices(light_field):
    errors = [[compute_error(view, other) for other in VIEWS] for view in light_field.views[0]]
    return np.argmin(errors, axis=1).tolist()


def test_read_list_of_files_returns_row_in_list_order(tmp_path):
    paths = save_views(tmp_path, ["d.png", "a.tif", "c.bmp", "b.png"])
    light_field = viewfill.read(paths)
    np.testing.assert_array_equal(light_field.views, VIEWS[None])
    assert viewfill.read(tuple(map(str, paths)), grid=(2, 2)).grid == (2, 2)
    with pytest.raises(InputError, match="is the input"):
        viewfill.write(light_field, paths[3], overwrite=True)


def test_read_list_with_alphabetical_position_words_orders_by_words(tmp_path):
    light_field = viewfill.read(
        sorted(save_views(tmp_path, ["left.png", "center.png", "right.png"]))
    )
    assert find_view_indices(light_field) == [0, 1, 2]
    assert light_field.metadata.view_order_is_explicit


def test_read_list_named_like_grid_warns(tmp_path, caplog):
    paths = save_views(tmp_path, ["v_1_1.png", "v_1_2.png", "v_2_1.png", "v_2_2.png"])
    assert viewfill.read(paths).grid == (1, 4)
    assert "--in-grid 2x2" in caplog.text


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ([], {}, "empty list"),
        (["a.png", "missing.png"], {}, "missing.png"),
        (["a.png", "."], {}, "must be one image"),
        (["a.png", "b.png"], {"grid": (2, 2)}, "do not fill a 2x2 grid"),
        (["a.png", "b.png"], {"layout": "strip"}, "not 2 files"),
    ],
)
def test_read_invalid_list_raises_input_error(tmp_path, names, options, message):
    save_views(tmp_path, ["a.png", "b.png"])
    with pytest.raises(InputError, match=message):
        viewfill.read([tmp_path / name for name in names], **options)


@pytest.mark.parametrize("command", ["densify", "convert"])
@pytest.mark.parametrize("options", [[], ["--overwrite"]])
@pytest.mark.parametrize(
    ("names", "last_view"),
    [
        (["x.jpg", "y.jpg", "z.jpg"], VIEWS[2, 2:, 1:]),
        (["x.webp", "y.webp", "z.webp"], VIEWS[2]),
        (["IMG_1.jpg", "IMG_2.jpg", "IMG_3.jpg"], VIEWS[2, ::2, ::2]),
    ],
)
def test_command_without_output_keeps_last_view(cli, tmp_path, command, options, names, last_view):
    paths = save_views(tmp_path, names, [*VIEWS[:2], last_view])
    contents = paths[-1].read_bytes()
    run = cli(command, *paths, *options)
    assert run.code == 2
    assert "looks like another view" in run.err
    assert paths[-1].read_bytes() == contents


def test_densify_pair_without_output_names_the_cause(cli, tmp_path):
    run = cli("densify", *save_views(tmp_path, ["left.jpg", "right.jpg"]))
    assert "add the output as the last argument" in run.err


@pytest.mark.parametrize("name", ["out.gif", "out.webp", "out.png"])
def test_densify_files_with_overwrite_replaces_earlier_result(cli, tmp_path, name):
    paths = save_views(tmp_path, ["left.png", "right.png"])
    for _ in range(2):
        run = cli("densify", *paths, tmp_path / name, "--model=blend", "--grid=1x3", "--overwrite")
        assert run.code == 0, run.err
    assert "1x3 views" in run.out


@pytest.mark.parametrize(
    ("descriptor", "pixels"),
    [
        (None, np.hstack(VIEWS[[3, 0]])),
        (b"\0\0\2\1", np.hstack(VIEWS[[3, 0]])),
        (b"\0\4\2\1", np.hstack(VIEWS[[0, 3]])),
        (b"\0\4\3\1", np.vstack(VIEWS[[0, 3]])),
        (b"\0\2\2\1", np.hstack(VIEWS[[3, 0]])[:, ::2]),
    ],
    ids=["plain", "right first", "left first", "over-under", "half width"],
)
def test_read_jps_returns_left_view_first(tmp_path, descriptor, pixels):
    segment = b"\xff\xe3\0\x10_JPSJPS_\0\4" + descriptor if descriptor else b""
    Image.fromarray(pixels).save(tmp_path / "pair.JPS", "JPEG", quality=95, extra=segment)
    light_field = viewfill.read(tmp_path / "pair.JPS")
    assert find_view_indices(light_field) == [0, 3]
    assert light_field.metadata.view_order_is_explicit == bool(descriptor)


@pytest.mark.parametrize("suffix", [".gif", ".webp", ".png"])
@pytest.mark.parametrize("sequence", ["0123", "012321", "0001223321", "01232101232101", "123210"])
def test_read_animation_returns_one_sweep(tmp_path, suffix, sequence):
    generator = np.random.default_rng(0)
    noisy = [VIEWS[int(i)] + generator.integers(0, 2, VIEWS[0].shape, np.uint8) for i in sequence]
    first, *others = map(Image.fromarray, noisy)
    first.save(path := tmp_path / f"loop{suffix}", save_all=True, append_images=others, quality=90)
    expected = [3, 2, 1, 0] if sequence[0] == "1" else [0, 1, 2, 3]
    assert find_view_indices(viewfill.read(path)) == expected
    assert viewfill.read(path, take=(1, 2), max_size=48).views.shape == (1, 2, 32, 48, 3)


def test_read_animation_of_identical_frames_raises_input_error(tmp_path):
    frame = Image.fromarray(VIEWS[0])
    path = tmp_path / "still.png"
    frame.save(path, save_all=True, append_images=[frame], disposal=[0, 1])
    with pytest.raises(InputError, match="only one view"):
        viewfill.read(path)
