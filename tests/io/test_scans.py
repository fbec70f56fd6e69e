"""`trim`: frames of unequal size, and strips with borders and gaps."""

import cv2
import numpy as np
import pytest

import viewfill
from support import make_disc_scene, save_image
from viewfill import InputError

VIEWS = make_disc_scene((1, 4), size=(160, 120))[0].clip(60, 200)
CROPPED_VIEWS = [VIEWS[0], VIEWS[1, 1:], VIEWS[2, :-6, 4:], VIEWS[3, 2:, :-8]]


def make_scan(level=10, gaps=(8, 8, 8), has_perforations=False, angle=0):
    """The frames, which are 60 to 200, on film of `level` and a white scanner bed, with grain."""
    film = np.full((230, 30 + 4 * 120 + sum(gaps) + 55, 3), level, np.uint8)
    for index, view in enumerate(VIEWS):
        left = 30 + 120 * index + sum(gaps[:index])
        film[30:190, left : left + 120] = view
    if has_perforations:
        film[np.ix_(np.r_[6:22, 204:220], np.arange(film.shape[1]) % 30 < 12)] = 250
        film = np.pad(film, ((40, 12), (25, 60), (0, 0)), constant_values=250)
    matrix = cv2.getRotationMatrix2D((300, 115), angle, 1)
    film = cv2.warpAffine(film, matrix, film.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
    return film + np.random.default_rng(0).integers(0, 6, film.shape, np.uint8)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"level": 245},
        {"gaps": (0, 0, 0)},
        {"gaps": (3, 20, 9)},
        {"has_perforations": True},
        {"has_perforations": True, "angle": 0.4},
    ],
    ids=str,
)
def test_read_strip_with_trim_removes_borders_and_gaps(tmp_path, options):
    save_image(tmp_path / "scan.png", make_scan(**options))
    views = viewfill.read(tmp_path / "scan.png", layout="strip", grid=(1, 4), trim=True).views
    assert 55 < views.min() < views.max() < 210
    assert np.greater_equal(views.shape[2:4], (148, 112)).all()


@pytest.mark.parametrize("content", ["texture", "sky", "dark background"])
def test_read_borderless_strip_with_trim_is_unchanged(tmp_path, content):
    views = VIEWS.copy()
    if content == "sky":
        views[:, :50] = 255
    elif content == "dark background":
        views[:, np.hypot(*np.mgrid[-80:80, -60:60]) > 40] = 0
    save_image(tmp_path / "scan.png", np.hstack(views))
    light_field = viewfill.read(tmp_path / "scan.png", layout="strip", grid=(1, 4), trim=True)
    np.testing.assert_array_equal(light_field.views[0], views)


def test_read_strip_with_trim_keeps_uniform_sky_inside_border(tmp_path):
    scan = make_scan(gaps=(0, 0, 0))
    scan[30:90, 30:510] = 200
    save_image(tmp_path / "scan.png", scan)
    views = viewfill.read(tmp_path / "scan.png", layout="strip", grid=(1, 4), trim=True).views
    assert 156 <= views.shape[2] <= 160


def test_densify_unequal_frames_requires_align(cli, tmp_path):
    paths = [tmp_path / "in" / f"{index}.png" for index in range(4)]
    for path, view in zip(paths, CROPPED_VIEWS, strict=True):
        save_image(path, view)
    assert "--align crops them" in cli("densify", *paths, tmp_path / "out.npy").err
    for inputs in paths, [tmp_path / "in"]:
        run = cli(
            "densify", *inputs, tmp_path / "out.npy", "--align", "--model=blend", "--overwrite"
        )
        assert "1x25 views of 112x154 px" in run.out, run.err


def test_densify_list_of_unequal_arrays_with_align_crops_to_smallest():
    result = viewfill.densify(CROPPED_VIEWS, (1, 7), "blend", align=True)
    assert result.views.shape == (1, 7, 154, 112, 3)
    with pytest.raises(InputError, match="one shape"):
        viewfill.densify([VIEWS[0], VIEWS[1, :100]], model="blend", align=True)
