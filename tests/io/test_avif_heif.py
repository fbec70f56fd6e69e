"""AVIF, HEIF, the JPEG suffixes, reduced JPEG decoding and the quality of lossy outputs."""

import subprocess
import sys

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

import viewfill
from support import compute_error, make_texture
from viewfill import InputError, io
from viewfill.core import extras
from viewfill.core.light_field import Metadata
from viewfill.io.images import color, exif, open_image, png_color

PIXELS = make_texture(48, 64).astype(np.uint8)
DISPLAY_P3 = png_color.derive_nclx_profile(12, 13, is_grayscale=False)


def make_exif(orientation):
    tags = Image.Exif()
    tags[exif.ORIENTATION], tags[271] = orientation, "Maker"
    return tags.tobytes()


def save_heif(path, pixels, mode="RGB", **options):
    size = pixels.shape[1::-1]
    pillow_heif.encode(mode, size, pixels.tobytes(), path, quality=-1, chroma=444, **options)


@pytest.mark.parametrize("suffix", [".avif", ".heic"])
@pytest.mark.parametrize("channels", [[0], [0, 1, 2], [0, 1, 2, 0]])
def test_write_image_round_trips_pixels_and_metadata(tmp_path, suffix, channels):
    profile = color.adapt_profile(DISPLAY_P3, len(channels))
    metadata = Metadata(profile, make_exif(1), b"<x:xmpmeta/>")
    pixels = PIXELS[:47, :63, channels]
    path = io.write_image(io.Image(pixels, metadata), tmp_path / f"a{suffix}")
    result = io.read_image(path)
    assert compute_error(result.pixels, pixels) < 6  # HEIF subsamples chroma
    assert (result.metadata.icc, result.metadata.xmp) == (profile, metadata.xmp)
    assert b"Maker" in result.metadata.exif


@pytest.mark.parametrize("suffix", [".avif", ".heic"])
@pytest.mark.parametrize("orientation", [2, 6, 7])
def test_read_image_applies_container_orientation_once(tmp_path, suffix, orientation):
    path, stored = tmp_path / f"a{suffix}", Image.fromarray(PIXELS)
    stored.info["exif"] = make_exif(orientation)
    if suffix == ".avif":
        stored.save(path, exif=stored.info["exif"], quality=100, subsampling="4:4:4")
    else:
        save_heif(path, PIXELS, exif=stored.info["exif"])
    result = io.read_image(path)
    assert compute_error(result.pixels, np.asarray(ImageOps.exif_transpose(stored))) < 2
    assert exif.get_orientation(result.metadata) == 1


@pytest.mark.parametrize("suffix", [".avif", ".heic"])
def test_read_image_with_10_bits_keeps_every_level(tmp_path, suffix):
    path, levels = tmp_path / f"a{suffix}", np.arange(1024, dtype=np.uint16).reshape(32, 32)
    if suffix == ".avif":
        cv2.imwrite(path, levels, [cv2.IMWRITE_AVIF_DEPTH, 10, cv2.IMWRITE_AVIF_QUALITY, 100])
    else:
        save_heif(path, levels << 6, "L;16")
    assert np.abs(io.read_image(path).pixels[..., 0] - levels * (65535 / 1023)).max() <= 1


def test_read_avif_ignores_pillow_size_limit(tmp_path, monkeypatch):
    path = viewfill.write(PIXELS, tmp_path / "a.avif")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert compute_error(io.read_image(path).pixels, PIXELS) < 4


def test_read_image_converts_nclx_to_profile(tmp_path):
    save_heif(tmp_path / "a.heic", PIXELS, color_primaries=12, transfer_characteristics=13)
    Image.fromarray(PIXELS).save(path := tmp_path / "a.avif")
    assert io.read_image(path).metadata.icc is None
    path.write_bytes(path.read_bytes().replace(b"nclx\0\x01", b"nclx\0\x0c"))
    assert io.read_image(path).metadata.icc == DISPLAY_P3
    assert io.read_image(tmp_path / "a.heic").metadata.icc == DISPLAY_P3


def test_read_heif_does_not_register_pillow_plugin(tmp_path):
    save_heif(path := tmp_path / "a.heic", PIXELS)
    code = (
        "import sys, viewfill, PIL.Image; viewfill.read_picture(sys.argv[1]);"
        "assert '.heic' not in PIL.Image.registered_extensions()"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)


def test_heif_without_extra_names_the_install_command(tmp_path, monkeypatch):
    save_heif(path := tmp_path / "misnamed.jpg", PIXELS)
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"misnamed\.jpg.*viewfill\[heif\]"):
        io.read_image(path)
    with pytest.raises(InputError, match=r"viewfill\[heif\]"):
        viewfill.write(PIXELS, tmp_path / "b.heic")


@pytest.mark.parametrize("suffix", [".avif", ".heic"])
def test_read_image_with_truncated_file_raises(tmp_path, suffix):
    path = viewfill.write(PIXELS, tmp_path / f"a{suffix}")
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=f"cannot read .*a{suffix}"):
        io.read_image(path)


@pytest.mark.parametrize("suffix", [".jfif", ".JPE", ".pjpeg"])
def test_write_with_jpeg_suffix_equals_jpg(tmp_path, suffix):
    path, expected = (viewfill.write(PIXELS, tmp_path / f"a{s}") for s in (suffix, ".jpg"))
    assert path.read_bytes() == expected.read_bytes()
    assert io.probe_input(path).format == "JPEG"


def test_load_reduced_jpeg_matches_oriented_average(tmp_path):
    Image.fromarray(PIXELS).save(path := tmp_path / "a.jpg", exif=make_exif(6), subsampling=0)
    image = open_image(path)
    expected = image.load().reshape(16, 4, 12, 4, 3).mean((1, 3))
    assert compute_error(image.load_reduced(4), expected) < 1.5


@pytest.mark.parametrize("lossless", [False, True])
def test_upscale_webp_keeps_compression_mode(tmp_path, lossless):
    Image.fromarray(PIXELS).save(tmp_path / "a.webp", lossless=lossless)
    path = viewfill.write(viewfill.upscale(tmp_path / "a.webp", 2, "bicubic"), tmp_path / "b.webp")
    assert path.read_bytes()[12:16] == (b"VP8L" if lossless else b"VP8 ")


@pytest.mark.parametrize("suffix", [".jpg", ".webp", ".avif", ".heic"])
def test_upscale_command_with_lower_quality_writes_smaller_file(cli, tmp_path, suffix):
    source = viewfill.write(PIXELS, tmp_path / "a.png")
    low, high = (tmp_path / f"{quality}{suffix}" for quality in (20, 90))
    for path in (low, high):
        cli("upscale", source, path, "--scale", 2, "--model", "bicubic", "--quality", path.stem)
    assert low.stat().st_size < high.stat().st_size / 2


@pytest.mark.parametrize(("indices", "expected"), [([1, 0], "1x2"), ([], "picture")])
def test_info_heif_with_stereo_group_shows_pair(cli, tmp_path, monkeypatch, indices, expected):
    container = pillow_heif.from_pillow(Image.fromarray(PIXELS))
    container.add_from_pillow(Image.fromarray(PIXELS[::-1]))
    container.save(tmp_path / "a.heic")
    # pillow-heif cannot write an entity group.
    monkeypatch.setattr("viewfill.io.images.heif._find_stereo_indices", lambda _: indices)
    assert expected in cli("info", tmp_path / "a.heic").out
