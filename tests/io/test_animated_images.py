"""Animated GIF, WebP and PNG through `read_animation`, `upscale` and `write`."""

import logging
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageSequence

import viewfill
from support import compute_error, make_texture
from viewfill import InputError
from viewfill.core.image import AnimatedImage

SUFFIXES = [".gif", ".webp", ".png"]
DURATIONS = [40, 250, 70]
FRAMES = [make_texture(24, 32, seed).astype(np.uint8) for seed in range(3)]
BICUBIC = ("--scale", 2, "--model", "bicubic")


def save_animation(path, frames=FRAMES, **options):
    first, *others = map(Image.fromarray, frames)
    options = {"duration": DURATIONS, "lossless": True} | options
    first.save(path, save_all=True, append_images=others, **options)
    return path


def decode_animation(path):
    """The RGBA frames, the durations and the loop count, according to Pillow."""
    with Image.open(path) as image:
        loop_count = image.info.get("loop")
        pairs = [(f.convert("RGBA"), f.info["duration"]) for f in ImageSequence.Iterator(image)]
    frames, durations = zip(*pairs, strict=True)
    return np.array(frames), list(durations), loop_count


def make_animation(frames, duration_ms=50):
    return AnimatedImage(frames[0].shape, (duration_ms,) * len(frames), 0, lambda: iter(frames))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("options", [{}, {"loop": 0}, {"loop": 3}])
def test_upscale_command_keeps_frames_and_timing(cli, tmp_path, suffix, options):
    source, output = save_animation(tmp_path / f"a{suffix}", **options), tmp_path / f"b{suffix}"
    assert "3 frames of 64x48 px" in cli("upscale", source, output, *BICUBIC).out
    source_frames, *source_timing = decode_animation(source)
    frames, *timing = decode_animation(output)
    assert timing == source_timing
    expected = viewfill.upscale(source_frames, 2, "bicubic")
    assert compute_error(frames, expected) < (4 if suffix == ".gif" else 0.01)


def test_upscale_command_with_seconds_and_repeat_retimes_animation(cli, tmp_path):
    source, output = save_animation(tmp_path / "a.gif"), tmp_path / "b.webp"
    cli("upscale", source, output, *BICUBIC, "--seconds", 0.72, "--repeat", 4)
    assert decode_animation(output)[1:] == ([80, 500, 140], 4)


def test_write_gif_as_webp_keeps_play_count(tmp_path):
    animation = viewfill.read_animation(save_animation(tmp_path / "a.gif", loop=2))
    assert decode_animation(viewfill.write(animation, tmp_path / "b.webp"))[1:] == (DURATIONS, 3)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_upscale_with_opaque_first_frame_keeps_later_transparency(tmp_path, suffix):
    frames = [np.dstack([frame, np.full((24, 32), 255, np.uint8)]) for frame in FRAMES]
    frames[1][:, :16, 3] = frames[2][:, 16:, 3] = 0
    source = save_animation(tmp_path / f"a{suffix}", frames, disposal=2 * (suffix == ".gif"))
    output = viewfill.write(viewfill.upscale(source, 2, "bicubic"), tmp_path / f"b{suffix}")
    alpha = decode_animation(output)[0][:, 24, [8, 56], 3]
    assert alpha.tolist() == [[255, 255], [0, 255], [255, 0]]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_write_grayscale_animation_round_trips(tmp_path, suffix):
    frames = [frame[..., :1] for frame in FRAMES]
    path = viewfill.write(make_animation(frames), tmp_path / f"a{suffix}")
    assert compute_error(list(viewfill.read_animation(path).iterate_frames()), frames) < 0.5


def test_write_gif_keeps_colors_of_static_region(tmp_path):
    frames = [np.hstack([FRAMES[0], frame]) for frame in [*FRAMES, FRAMES[2]]]
    decoded = decode_animation(viewfill.write(make_animation(frames), tmp_path / "a.gif"))[0]
    assert len(decoded) == 4
    assert (decoded[:, :, :32] == decoded[0, :, :32]).all()


def test_write_gif_with_fractional_delays_keeps_total_duration(tmp_path):
    path = viewfill.write(make_animation(FRAMES * 2, 100 / 3), tmp_path / "a.gif")
    assert sum(decode_animation(path)[1]) == 200


def test_read_animation_skips_apng_fallback_image(tmp_path):
    path = save_animation(tmp_path / "a.png", default_image=True, duration=50)
    assert np.array_equal(list(viewfill.read_animation(path).iterate_frames()), FRAMES[1:])


def test_upscale_lossy_webp_animation_stays_lossy(tmp_path):
    source = save_animation(tmp_path / "a.webp", lossless=False)
    data = viewfill.write(viewfill.upscale(source, 2, "bicubic"), tmp_path / "b.webp").read_bytes()
    assert (data.count(b"VP8 "), data.count(b"VP8L")) == (3, 0)


def test_upscale_animation_with_blank_first_frame_selects_one_model(caplog):
    noise = np.random.default_rng(0).normal(0, 12, (2, 64, 64, 3))
    noisy = (make_texture(64, 64) + noise).clip(0, 255).astype(np.uint8)
    with caplog.at_level(logging.INFO, "viewfill.selection"):
        result = viewfill.upscale(make_animation([noisy[0] * 0, *noisy]), 2)
        assert [frame.shape for frame in result.iterate_frames()] == [(128, 128, 3)] * 3
    assert caplog.messages == ["Upscaling with restore"]


@pytest.mark.parametrize("suffix", [".webp", ".png"])
def test_write_upscaled_animation_does_not_hold_all_frames(tmp_path, suffix):
    def measure_peak(frame_count):
        animation = make_animation([np.zeros((100, 100, 3), np.uint8)] * frame_count)
        tracemalloc.start()
        result = viewfill.upscale(animation, 2, "bicubic", threads=1)
        viewfill.write(result, tmp_path / f"{frame_count}{suffix}")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert measure_peak(3) + 10 * 200 * 200 * 3 > measure_peak(40)


def test_write_animation_with_failing_frame_leaves_no_file(tmp_path):
    def iterate_frames():
        yield FRAMES[0]
        raise MemoryError

    animation = replace(make_animation(FRAMES), iterate_frames=iterate_frames)
    with pytest.raises(MemoryError):
        viewfill.write(animation, tmp_path / "a.gif")
    assert not list(tmp_path.iterdir())


def test_upscale_command_with_invalid_animation_output_fails(cli, tmp_path):
    source = save_animation(tmp_path / "a.gif")
    assert "use .gif, .webp" in cli("upscale", source, tmp_path / "b.jpg", *BICUBIC).err
    assert "input" in cli("upscale", source, source, *BICUBIC, "--overwrite").err
    with pytest.raises(InputError, match="is an animation"):
        viewfill.read_picture(source)
    source.write_bytes(source.read_bytes()[:-100])
    assert "truncated" in cli("upscale", source, tmp_path / "b.gif", *BICUBIC).err
    assert list(tmp_path.iterdir()) == [source]


def test_batch_keeps_animation_names_and_resumes_without_record(cli, tmp_path):
    (source := tmp_path / "in").mkdir()
    for suffix in SUFFIXES:
        save_animation(source / f"a{suffix}")
    Image.fromarray(FRAMES[0]).save(source / "still.gif")
    arguments = ("upscale", source, output := tmp_path / "out", *BICUBIC)
    assert "4 written" in cli(*arguments).out
    assert (output / "still.gif.png").exists()
    assert [decode_animation(output / f"a{suffix}")[1] for suffix in SUFFIXES] == [DURATIONS] * 3
    (output / ".viewfill-batch").rename(tmp_path / "record")
    assert "0 written, 4 already done" in cli(*arguments).out


def test_batch_records_crop_max_size_and_quality(cli, tmp_path):
    (source := tmp_path / "in").mkdir()
    save_animation(source / "a.gif")
    Image.fromarray(FRAMES[0]).save(source / "b.jpg")
    options = {"--crop": "2,4,20,10", "--max-size": 10, "--quality": 60}

    def run_batch(changes):
        words = (word for option in (options | changes).items() for word in option)
        return cli("upscale", source, tmp_path / "out", *BICUBIC, *words)

    assert "2 written" in run_batch({}).out
    for name in ("a.gif", "b.jpg"):
        with Image.open(tmp_path / "out" / name) as image:
            assert image.size == (20, 10)
    assert "2 already done" in run_batch({}).out
    for changes in ({"--crop": "0,4,20,10"}, {"--max-size": 12}, {"--quality": 61}):
        assert "max size 10, quality 60" in run_batch(changes).err
