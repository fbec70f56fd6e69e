import struct
import zlib

import cv2
import numpy as np
import PIL.Image
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import ImageCms, ImageOps, PngImagePlugin

from viewfill import InputError
from viewfill.core.light_field import Metadata
from viewfill.io import Image, probe_input, read_image, write_image

SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def create_noise(shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max + 1, shape, dtype)


def pack_png_chunk(name, contents):
    return len(contents).to_bytes(4) + name + contents + zlib.crc32(name + contents).to_bytes(4)


def create_png(width, height, *trailing_chunks, bit_depth=8, color_type=0, data=b"\0\0"):
    header = pack_png_chunk(
        b"IHDR", struct.pack(">IIBBBBB", width, height, bit_depth, color_type, 0, 0, 0)
    )
    body = pack_png_chunk(b"IDAT", zlib.compress(data))
    return (
        b"\x89PNG\r\n\x1a\n"
        + header
        + body
        + b"".join(trailing_chunks)
        + pack_png_chunk(b"IEND", b"")
    )


@pytest.mark.parametrize(
    ("suffix", "dtypes", "channels"),
    [
        (".png", ["u1", "u2"], [1, 2, 3, 4]),
        (".tif", ["u1", "u2", "f2", "f4", "f8"], [1, 2, 3, 4]),
        (".ppm", ["u1", "u2"], [1, 3]),
        (".bmp", ["u1"], [1, 3]),
        (".webp", ["u1"], [3]),
    ],
)
@given(data=st.data())
def test_write_image_lossless_format_round_trips(tmp_path_factory, suffix, dtypes, channels, data):
    dtype = np.dtype(data.draw(st.sampled_from(dtypes)))
    shape = st.tuples(st.integers(1, 5), st.integers(1, 5), st.sampled_from(channels))
    values = st.floats(0, 1, width=16) if dtype.kind == "f" else None
    pixels = data.draw(arrays(dtype, shape, elements=values))
    path = tmp_path_factory.getbasetemp() / f"ünï 写真{suffix.upper()}"
    write_image(Image(pixels), path, overwrite=True)
    np.testing.assert_array_equal(read_image(path).pixels, pixels, strict=True)


def test_write_image_output_is_readable_by_opencv_and_pillow(tmp_path):
    pixels_16_bit = create_noise((900, 801, 3), np.uint16)  # more than one band of rows
    for name in ("a.png", "a.tif", "a.ppm"):
        path = write_image(Image(pixels_16_bit), tmp_path / name)
        assert np.array_equal(cv2.imread(str(path), cv2.IMREAD_UNCHANGED)[..., ::-1], pixels_16_bit)
    for channels in (2, 4):
        pixels = create_noise((4, 5, channels))
        for suffix in (".png", ".tif"):
            path = write_image(Image(pixels), tmp_path / f"{channels}{suffix}")
            with PIL.Image.open(path) as image:
                assert np.array_equal(image, pixels)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif", "lzw.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_image_exif_orientation_is_applied_once(tmp_path, name, orientation):
    tags = PIL.Image.Exif()
    tags[274] = orientation
    options = {"compression": "tiff_lzw"} if name == "lzw.tif" else {}
    PIL.Image.fromarray(create_noise((6, 10, 3))).save(tmp_path / name, exif=tags, **options)
    with PIL.Image.open(tmp_path / name) as image:
        expected = np.array(ImageOps.exif_transpose(image))
    result = read_image(tmp_path / name)
    assert np.array_equal(result.pixels, expected)
    assert probe_input(tmp_path / name).width == expected.shape[1]
    with PIL.Image.open(write_image(result, tmp_path / "out.png")) as image:
        assert np.array_equal(ImageOps.exif_transpose(image), expected)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_tiff_16_bit_lzw_orientation_is_applied_once(tmp_path, orientation):
    image = PIL.Image.fromarray(create_noise((6, 10), np.uint16))
    image.save(tmp_path / "a.tif", compression="tiff_lzw", tiffinfo={274: orientation})
    image.getexif()[274] = orientation
    expected = np.array(ImageOps.exif_transpose(image))
    assert np.array_equal(read_image(tmp_path / "a.tif").pixels[..., 0], expected)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_write_image_profile_exif_and_xmp_are_preserved(tmp_path, suffix):
    tags = PIL.Image.Exif()
    tags.update({274: 6, 271: "Maker", 34665: {36867: "2020:01:02 03:04:05"}, 34853: {1: "N"}})
    PIL.Image.fromarray(create_noise((6, 10, 3))).save(
        tmp_path / "in.jpg", exif=tags, icc_profile=SRGB_PROFILE, xmp=b'<x tiff:Orientation="6"/>'
    )
    first = write_image(read_image(tmp_path / "in.jpg"), tmp_path / f"first{suffix}")
    with PIL.Image.open(write_image(read_image(first), tmp_path / f"second{suffix}")) as image:
        written_tags = image.getexif()
        assert (image.size, image.info["icc_profile"]) == ((6, 10), SRGB_PROFILE)
        assert image.info["xmp"] == b'<x tiff:Orientation="1"/>'
        assert (written_tags[274], written_tags[271]) == (1, "Maker")
        assert written_tags.get_ifd(34853)[1] == "N"
        assert written_tags.get_ifd(34665)[36867] == "2020:01:02 03:04:05"


def test_write_image_gamma_text_and_dpi_are_preserved(tmp_path):
    png_info = PngImagePlugin.PngInfo()
    png_info.add(b"gAMA", (100_000).to_bytes(4))
    png_info.add_text("Author", "someone")
    image = PIL.Image.new("L", (3, 2))
    image.save(tmp_path / "a.png", pnginfo=png_info, dpi=(300, 300))
    image.save(tmp_path / "a.jpg", comment="hello", dpi=(300, 300))
    image.save(tmp_path / "a.tif", dpi=(300, 300))
    expected_info = {
        ".png": {"gamma": 1, "Author": "someone"},
        ".jpg": {"comment": b"hello"},
        ".tif": {},
    }
    for suffix, expected in expected_info.items():
        path = write_image(read_image(tmp_path / f"a{suffix}"), tmp_path / f"b{suffix}")
        with PIL.Image.open(path) as written:
            assert expected.items() <= written.info.items()
            assert (written.mode, round(written.info["dpi"][0])) == ("L", 300)


def test_read_png_exif_after_pixels_is_applied_unless_corrupt(tmp_path):
    tags = PIL.Image.Exif()
    tags[274] = 6
    for contents, shape in ((tags.tobytes()[6:], (2, 1, 1)), (b"nonsense", (1, 2, 1))):
        (tmp_path / "a.png").write_bytes(
            create_png(2, 1, pack_png_chunk(b"eXIf", contents), data=b"\0\1\2")
        )
        assert read_image(tmp_path / "a.png").pixels.shape == shape


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_read_image_cmyk_gives_rgb_without_profile(tmp_path, name):
    PIL.Image.new("CMYK", (8, 8), (0, 255, 255, 0)).save(tmp_path / name, icc_profile=b"ink" * 50)
    result = read_image(tmp_path / name)
    assert np.abs(result.pixels - np.array([255, 0, 0])).max() <= 2
    assert result.metadata.icc is None


@pytest.mark.parametrize("name", ["a.png", "a.gif"])
@pytest.mark.parametrize(
    ("palette", "mode"), [([255, 0, 0, 0, 9, 200], "RGBA"), ([7, 7, 7, 90, 90, 90], "LA")]
)
def test_read_image_palette_transparency_gives_alpha(tmp_path, name, palette, mode):
    image = PIL.Image.fromarray(np.eye(3, dtype=np.uint8))
    image.putpalette(palette)
    image.save(tmp_path / name, transparency=0)
    with PIL.Image.open(tmp_path / name) as saved:
        assert np.array_equal(read_image(tmp_path / name).pixels, saved.convert(mode))


@pytest.mark.parametrize(
    ("mode", "color_key", "expected_mode"), [("L", 255, "LA"), ("RGB", (255, 255, 255), "RGBA")]
)
def test_read_png_color_key_gives_alpha(tmp_path, mode, color_key, expected_mode):
    image = PIL.Image.fromarray(np.eye(3, dtype=np.uint8) * 255).convert(mode)
    image.save(tmp_path / "a.png", transparency=color_key)
    with PIL.Image.open(tmp_path / "a.png") as saved:
        assert np.array_equal(read_image(tmp_path / "a.png").pixels, saved.convert(expected_mode))


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.tif"])
def test_read_image_1_bit_gives_grayscale(tmp_path, name):
    PIL.Image.fromarray(np.eye(3, dtype=bool)).save(tmp_path / name)
    assert np.array_equal(read_image(tmp_path / name).pixels, np.eye(3)[..., None] * 255)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_read_image_dark_16_bit_is_exact(tmp_path, name, channels):
    pixels = create_noise((9, 7, channels), np.uint16) // 100
    cv2.imwrite(
        str(tmp_path / name), pixels[..., [2, 1, 0, 3][:channels]] if channels > 1 else pixels
    )
    np.testing.assert_array_equal(read_image(tmp_path / name).pixels, pixels, strict=True)


@pytest.mark.parametrize(
    "options",
    [
        {"byteorder": ">"},
        {"bigtiff": True},
        {"tile": (16, 16), "compression": "zlib", "predictor": True},
        {"planarconfig": "separate"},
    ],
)
def test_read_tiff_storage_variant_is_exact(tmp_path, options):
    pixels = create_noise((20, 18, 3), np.uint16)
    stored = np.moveaxis(pixels, 2, 0) if "planarconfig" in options else pixels
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", **options)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").pixels, pixels, strict=True)


def test_read_tiff_inverted_or_premultiplied_is_normalized(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.uint16([[0, 5]]), photometric="miniswhite")
    assert read_image(tmp_path / "a.tif").pixels.ravel().tolist() == [65535, 65530]
    premultiplied = np.uint8([[[10, 20, 51, 51]]])
    tifffile.imwrite(
        tmp_path / "b.tif", premultiplied, photometric="rgb", extrasamples=["assocalpha"]
    )
    assert read_image(tmp_path / "b.tif").pixels.ravel().tolist() == [50, 100, 255, 51]


@pytest.mark.parametrize(
    "data", [b"P6\n# ten bits\n1 1\n1023\n\0\0\2\0\3\xff", b"P3 1 1 1023\n0 512 1023\n"]
)
def test_read_ppm_10_bit_is_scaled_to_16_bits(tmp_path, data):
    (tmp_path / "a.ppm").write_bytes(data)
    assert read_image(tmp_path / "a.ppm").pixels.ravel().tolist() == [0, 32800, 65535]


@pytest.mark.parametrize("name", ["a.png", "a.bmp"])
def test_read_image_taller_than_one_band_is_exact(tmp_path, name):
    pixels = create_noise((1100, 2, 3))
    PIL.Image.fromarray(pixels).save(tmp_path / name)
    assert np.array_equal(read_image(tmp_path / name).pixels, pixels)


def test_probe_input_wrong_suffix_uses_signature(tmp_path):
    PIL.Image.new("RGB", (4, 3)).save(tmp_path / "a.png", "JPEG")
    assert probe_input(tmp_path / "a.png").format == "JPEG"


def test_read_jpeg_appended_preview_is_ignored(tmp_path):
    preview = PIL.Image.new("L", (2, 2))
    PIL.Image.new("RGB", (8, 6)).save(
        tmp_path / "a.jpg", "MPO", save_all=True, append_images=[preview]
    )
    assert read_image(tmp_path / "a.jpg").pixels.shape == (6, 8, 3)


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp", "a.tif"])
def test_read_image_multiple_frames_are_rejected(tmp_path, name):
    first, second = PIL.Image.new("L", (4, 4)), PIL.Image.new("L", (4, 4), 200)
    first.save(tmp_path / name, save_all=True, append_images=[second])
    with pytest.raises(InputError, match=r"animation|stack of 2"):
        read_image(tmp_path / name)


def test_write_image_beyond_format_limits_is_rejected_or_logged(tmp_path, caplog):
    with pytest.raises(InputError, match="no transparency"):
        write_image(Image(create_noise((4, 4, 4))), tmp_path / "a.jpg")
    with pytest.raises(InputError, match="16383 px"):
        write_image(Image(create_noise((1, 16384))), tmp_path / "a.webp")
    assert not list(tmp_path.iterdir())
    opaque = Image(np.full((4, 4, 4), 65535, np.uint16), Metadata(icc=SRGB_PROFILE))
    assert read_image(write_image(opaque, tmp_path / "a.bmp")).pixels.min() == 255
    assert "rounded to 8 bits" in caplog.text


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp", ".bmp", ".tif", ".ppm"])
@pytest.mark.parametrize("kept_fraction", [0, 0.002, 0.02, 0.6])
def test_read_image_truncated_file_gives_one_line_error_only(
    tmp_path, capfd, suffix, kept_fraction
):
    path = write_image(Image(create_noise((60, 60, 3))), tmp_path / f"truncated{suffix}")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept_fraction)])
    with pytest.raises(InputError, match=rf"^[^\n]*truncated\{suffix}[^\n]*$"):
        read_image(path)
    assert capfd.readouterr().err == ""


def test_read_png_corrupt_or_short_data_is_rejected_without_stderr(tmp_path, capfd):
    corrupt = bytearray(create_png(1, 1))
    corrupt[44] ^= 1
    for data in (corrupt, create_png(20_000, 20_000), create_png(0, 0)):
        (tmp_path / "a.png").write_bytes(data)
        with pytest.raises(InputError, match=r"a\.png"):
            read_image(tmp_path / "a.png")
    assert capfd.readouterr().err == ""


def write_with_declared_size(path, size):
    """Write a file of at most 4 kB whose header declares `size` x `size` pixels."""
    PIL.Image.new("RGB", (257, 257)).save(path)
    data = path.read_bytes()
    if path.suffix == ".png":
        data = create_png(size, size)
    elif path.suffix == ".jpg":
        data = data.replace(b"\x08\1\1\1\1\3", b"\x08" + size.to_bytes(2) * 2 + b"\3")
    elif path.suffix == ".ppm":
        data = data.replace(b"257", b"%d" % size, 2)
    else:
        data = data.replace((257).to_bytes(4, "little"), size.to_bytes(4, "little"))
    path.write_bytes(data[:4000])
    return path


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".ppm", ".bmp", ".tif"])
@pytest.mark.parametrize("size", [25_000, 65_000])
def test_probe_input_size_above_limit_is_rejected(tmp_path, suffix, size):
    with pytest.raises(InputError, match="limit of 500 megapixels"):
        probe_input(write_with_declared_size(tmp_path / f"a{suffix}", size))


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp"])
def test_probe_input_200_megapixels_is_accepted(tmp_path, suffix):
    assert probe_input(write_with_declared_size(tmp_path / f"a{suffix}", 14_200)).width == 14_200


def test_read_tiff_microscope_sample_matches_opencv(shared):
    path = shared / "samples" / "microscope_16bit.tif"
    pixels = read_image(path).pixels
    assert (pixels.shape, pixels.dtype) == ((436, 436, 1), np.uint16)
    assert np.array_equal(pixels[..., 0], cv2.imread(str(path), cv2.IMREAD_UNCHANGED))
