import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

import viewfill
from support import make_disc_scene, make_random_pixels, make_texture
from viewfill import InputError, LightField

SUFFIXES = [".gif", ".webp", ".mp4"]
ROW = LightField(make_disc_scene((1, 9), size=(48, 64)))


def list_durations(path):
    """The duration of each stored frame in ms."""
    if path.suffix == ".mp4":
        with av.open(str(path)) as video:
            frame_count = len(list(video.decode(video=0)))
            return [video.duration / 1000 / frame_count] * frame_count
    with Image.open(path) as image:
        return [frame.copy().info["duration"] for frame in ImageSequence.Iterator(image)]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("view_count", "seconds"), [(9, 0.1), (9, 2.5), (4, 0.1), (4, 1)])
def test_write_seconds_is_cycle_duration(tmp_path, suffix, view_count, seconds):
    light_field = LightField(ROW.views[:, :view_count])
    durations = list_durations(
        viewfill.write(light_field, tmp_path / f"a{suffix}", seconds=seconds)
    )
    assert sum(durations) == pytest.approx(1000 * seconds, abs=2)
    assert suffix != ".gif" or min(durations) >= 20


@pytest.mark.parametrize(
    ("suffix", "repeat", "expected"), [(".gif", 1, None), (".gif", 3, 2), (".webp", 3, 3)]
)
def test_write_repeat_sets_loop_count(tmp_path, suffix, repeat, expected):
    with Image.open(viewfill.write(ROW, tmp_path / f"a{suffix}", repeat=repeat)) as image:
        assert image.info.get("loop") == expected


def test_write_mp4_repeat_stores_identical_cycles(tmp_path):
    with av.open(str(viewfill.write(ROW, tmp_path / "a.mp4", seconds=0.8, repeat=3))) as video:
        frames = list(video.decode(video=0))
        assert video.duration == 2_400_000
    np.testing.assert_allclose([frame.time for frame in frames], np.arange(60) / 25)
    cycles = np.reshape([frame.to_ndarray() for frame in frames], (3, -1))
    assert (cycles == cycles[0]).all()


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".jpg"])
def test_write_lower_quality_gives_smaller_file(tmp_path, suffix):
    low, high = (
        viewfill.write(ROW, tmp_path / f"{quality}{suffix}", quality=quality).stat().st_size
        for quality in (20, 95)
    )
    assert low < 0.7 * high


def test_write_image_quality_reaches_encoder(tmp_path):
    image = make_texture(64, 64).astype(np.uint8)
    low, default = (viewfill.write(image, tmp_path / f"{q}.jpg", quality=q) for q in (20, None))
    assert low.stat().st_size < 0.7 * default.stat().st_size


@pytest.mark.parametrize(("max_size", "expected"), [(None, (1080, 9)), (2000, (1200, 10))])
def test_write_animation_wide_views_fit_max_size(tmp_path, max_size, expected):
    pair = LightField(make_random_pixels(1, 2, 10, 1200, 3))
    with Image.open(viewfill.write(pair, tmp_path / "a.webp", max_size=max_size)) as image:
        assert image.size == expected


def test_write_gif_noisy_480_px_row_is_under_4_mb(tmp_path):
    path = viewfill.write(LightField(make_random_pixels(1, 5, 480, 480, 3)), tmp_path / "a.gif")
    assert path.stat().st_size < 4_000_000
    assert sum(list_durations(path)) == 1600


def test_write_gif_high_quality_keeps_all_frames(tmp_path):
    row = LightField(make_random_pixels(1, 5, 480, 240, 3))
    default, high = (
        viewfill.write(row, tmp_path / f"{q}.gif", seconds=0.48, quality=q) for q in (None, 100)
    )
    assert (list_durations(default), list_durations(high)) == ([80] * 6, [40] * 12)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.gif", {"seconds": 0}, "seconds must be from 0.1 to 60"),
        ("a.gif", {"seconds": float("nan")}, "finite"),
        ("a.mp4", {"repeat": 0}, "repeat must be from 1"),
        ("a.webp", {"quality": 0.9}, "integer"),
        ("a.png", {"quality": 50}, "lossless"),
        ("views", {"seconds": 2}, "applies to an animation"),
        ("a.webp", {"layout": "mosaic", "repeat": 2}, "applies to an animation"),
        ("a.gif", {"depth_strength": 2}, "quilt or an anaglyph"),
        ("a.gif", {"layout": "anaglyph"}, "one image"),
    ],
)
def test_write_invalid_option_leaves_no_file(tmp_path, name, options, message):
    with pytest.raises(InputError, match=message):
        viewfill.write(ROW, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "command", [["convert"], ["densify", "--model=blend"], ["refocus", "--sweep"]]
)
def test_command_animation_options_reach_file(cli, tmp_path, command):
    source = viewfill.write(LightField(make_disc_scene(size=(48, 64))), tmp_path / "in.npy")
    run = cli(*command, source, tmp_path / "a.webp", "--seconds", 0.5, "--repeat", 2)
    assert run.code == 0, run.err
    assert sum(list_durations(tmp_path / "a.webp")) == 500
    with Image.open(tmp_path / "a.webp") as image:
        assert image.info["loop"] == 2


@pytest.mark.parametrize("option", ["--depth-strength", "--seconds", "--repeat"])
def test_convert_single_image_rejects_light_field_option(cli, tmp_path, option):
    source = viewfill.write(ROW.views[0, 0], tmp_path / "in.png")
    run = cli("convert", source, tmp_path / "a.webp", option, 2)
    assert run.code == 2
    assert f"{option} applies to" in run.err
    assert not (tmp_path / "a.webp").exists()
