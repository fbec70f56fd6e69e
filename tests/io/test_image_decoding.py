import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin

import viewfill
from viewfill import InputError
from viewfill.io import read_image


def create_noise(shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max + 1, shape, dtype)


def assert_pixels_equal(path, expected):
    np.testing.assert_array_equal(read_image(path).pixels, expected, strict=True)


def overwrite_tags(path, **values):
    with tifffile.TiffFile(path, mode="r+") as file:
        for name, value in values.items():
            file.pages[0].tags[name].overwrite(value)


def encode_lzw(data):
    """Valid TIFF LZW of literal codes only, with a clear code before the code width would grow."""
    codes = [code for i in range(0, len(data), 200) for code in (256, *data[i : i + 200])]
    return np.packbits([int(bit) for code in (*codes, 257) for bit in f"{code:09b}"]).tobytes()


def write_lzw_tiff(path, planes, shape, predictor=False, **options):
    """One LZW strip per plane. tifffile stores bytes as given, so only the tag has to change."""
    strips = (encode_lzw(plane.tobytes()) for plane in planes)
    dtype = planes[0].dtype
    options |= {"compression": "zlib", "predictor": predictor, "byteorder": dtype.str[0].strip("|")}
    options["byteorder"] = options["byteorder"] or "<"
    tifffile.imwrite(path, strips, shape=shape, dtype=dtype, **options)
    overwrite_tags(path, Compression=5)


@pytest.mark.parametrize(("photometric", "color_count"), [("rgb", 3), ("minisblack", 1)])
def test_read_tiff_unspecified_extra_sample_is_dropped(tmp_path, caplog, photometric, color_count):
    pixels = create_noise((6, 5, color_count + 1))
    pixels[..., -1] = 0
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric=photometric, extrasamples=[0])
    assert_pixels_equal(tmp_path / "a.tif", pixels[..., :-1])
    viewfill.write(read_image(tmp_path / "a.tif"), tmp_path / "b.png")
    assert "dropped the input's extra channel" in caplog.text


def test_read_tiff_alpha_after_unspecified_sample_is_kept(tmp_path):
    pixels = create_noise((6, 5, 5))
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", extrasamples=[0, 2])
    assert_pixels_equal(tmp_path / "a.tif", pixels[..., [0, 1, 2, 4]])


@pytest.mark.parametrize("options", [{"imagej": True}, {}])
def test_read_tiff_stack_with_one_directory_is_rejected(tmp_path, options):
    stack = create_noise((5, 8, 6))
    tifffile.imwrite(tmp_path / "a.tif", stack, truncate=True, photometric="minisblack", **options)
    with pytest.raises(InputError, match="stack of 5"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("compression", ["zstd", "lzma"])
def test_read_tiff_16_bit_compressed_is_exact(tmp_path, compression):
    pixels = create_noise((6, 5, 3), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", pixels, compression=compression, predictor=True)
    assert_pixels_equal(tmp_path / "a.tif", pixels)


@pytest.mark.parametrize("byte_order", "<>")
def test_read_tiff_lzw_grayscale_alpha_is_exact(tmp_path, byte_order):
    pixels = create_noise((6, 5, 2), np.uint16)
    differences = np.diff(pixels, axis=1, prepend=np.uint16(0)).astype(f"{byte_order}u2")
    options = {"photometric": "minisblack", "extrasamples": [2], "predictor": True}
    write_lzw_tiff(tmp_path / "a.tif", [differences], pixels.shape, **options)
    assert_pixels_equal(tmp_path / "a.tif", pixels)


def test_read_tiff_lzw_planar_is_exact(tmp_path):
    planes = create_noise((3, 6, 5), np.uint16)
    options = {"photometric": "rgb", "planarconfig": "separate"}
    write_lzw_tiff(tmp_path / "a.tif", planes, planes.shape, **options)
    assert_pixels_equal(tmp_path / "a.tif", np.moveaxis(planes, 0, -1))


def test_read_tiff_float_predictor_is_exact(tmp_path):
    pixels = np.random.default_rng(0).random((6, 5), np.float32)
    Image.fromarray(pixels).save(tmp_path / "a.tif", compression="tiff_lzw", tiffinfo={317: 3})
    assert_pixels_equal(tmp_path / "a.tif", pixels[..., None])


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        ("RGB", "tiff_lzw"),
        ("RGBA", "packbits"),
        ("RGB", "jpeg"),
        ("YCbCr", "jpeg"),
        ("P", "tiff_lzw"),
        ("1", "group4"),
        ("LAB", "raw"),
    ],
)
def test_read_tiff_8_bit_variant_matches_pillow(tmp_path, mode, compression):
    image = Image.fromarray(create_noise((37, 21, 3))).convert(mode)
    image.save(tmp_path / "a.tif", compression=compression, strip_size=600)
    with Image.open(tmp_path / "a.tif") as saved:
        expected = np.asarray(saved.convert({"1": "L", "RGBA": "RGBA"}.get(mode, "RGB")))
    assert_pixels_equal(tmp_path / "a.tif", np.atleast_3d(expected))


@pytest.mark.parametrize("width", [1, 6, 401])
@pytest.mark.parametrize("strip_height", [1, 5, 2000])
@pytest.mark.parametrize(
    ("compression", "predictor"), [("tiff_lzw", 1), ("tiff_lzw", 2), ("packbits", 1)]
)
def test_read_tiff_many_strips_of_any_byte_count_is_exact(
    tmp_path, width, strip_height, compression, predictor
):
    pixels, tags = create_noise((1103, width, 3)), {278: strip_height, 317: predictor}
    Image.fromarray(pixels).save(tmp_path / "a.tif", compression=compression, tiffinfo=tags)
    assert_pixels_equal(tmp_path / "a.tif", pixels)


def test_read_tiff_old_style_lzw_with_odd_width_is_exact(tmp_path):
    pixels = create_noise((3, 5))
    codes = (256, *pixels.tobytes(), 257)
    strip = sum(code << 9 * index for index, code in enumerate(codes)).to_bytes(20, "little")
    options = {"shape": pixels.shape, "dtype": np.uint8, "compression": "zlib"}
    tifffile.imwrite(tmp_path / "a.tif", iter([strip]), **options)
    overwrite_tags(tmp_path / "a.tif", Compression=5)
    assert_pixels_equal(tmp_path / "a.tif", pixels[..., None])


def test_read_tiff_lzw_tiles_are_exact(tmp_path):
    pixels = create_noise((32, 48, 3))
    tiles = pixels.reshape(2, 16, 3, 16, 3).swapaxes(1, 2).reshape(6, 16, 16, 3)
    write_lzw_tiff(tmp_path / "a.tif", tiles, (30, 41, 3), tile=(16, 16), photometric="rgb")
    assert_pixels_equal(tmp_path / "a.tif", pixels[:30, :41])


@pytest.mark.parametrize("width", [20, 21])
def test_read_tiff_corrupt_lzw_is_rejected(tmp_path, capfd, width):
    pixels = create_noise((10, width))
    write_lzw_tiff(tmp_path / "a.tif", [pixels], pixels.shape)
    overwrite_tags(tmp_path / "a.tif", StripByteCounts=100)
    with pytest.raises(InputError, match="truncated or corrupt"):
        read_image(tmp_path / "a.tif")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_read_tiff_cmyk_with_alpha_gives_rgba(tmp_path, dtype):
    max_value = np.iinfo(dtype).max
    pixels = np.array([[[0, max_value, max_value, 0, 77]]], dtype)
    options = {"photometric": "separated", "planarconfig": "contig", "extrasamples": [2]}
    tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
    assert_pixels_equal(tmp_path / "a.tif", np.array([[[max_value, 0, 0, 77]]], dtype))


def test_read_tiff_unknown_compression_is_reported_as_unsupported(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", create_noise((4, 4, 3)))
    overwrite_tags(tmp_path / "a.tif", Compression=50002)
    with pytest.raises(InputError, match=r"compression 50002 \(JPEGXL\) is not supported"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("bit_depth", "masks", "stored", "expected"),
    [
        (16, (0x7C00, 0x3E0, 0x1F, 0x8000), (0xFC00, 0x1F), [[255, 0, 0, 255], [0, 0, 255, 0]]),
        (16, (0xF00, 0xF0, 0xF, 0xF000), (0x8F01, 0xF020), [[255, 0, 17, 136], [0, 34, 0, 255]]),
        (32, (0xFF, 0xFF0000, 0xFF00, 0), (0x10203, 0), [[3, 1, 2], [0, 0, 0]]),
        (32, (0xFF0000, 0xFF00, 0xFF, 0xFF000000), (0x10203, 0), [[1, 2, 3, 255], [0, 0, 0, 255]]),
    ],
)
def test_read_bmp_bit_masks_define_channels(tmp_path, bit_depth, masks, stored, expected):
    header = struct.pack("<IiiHHI20x4I", 108, 2, 1, 1, bit_depth, 3, *masks).ljust(108, b"\0")
    data = np.array(stored, f"<u{bit_depth // 8}").tobytes()
    (tmp_path / "a.bmp").write_bytes(b"BM" + struct.pack("<I4xI", 0, 122) + header + data)
    assert_pixels_equal(tmp_path / "a.bmp", np.uint8([expected]))


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"P2\n2 1\n255\n# note\n10 # 1\n35\n", [10, 35]),
        (b"P5\n2 1\n255# note\n\x0a\x23", [10, 35]),
        (b"P5\n2 1\n255\n# note\n\x0a\x23", [10, 35]),
        (b"P5\r\n2 1\r\n255\r\n\x0a\x23", [10, 35]),
        (b"P5\n2 1\n255\n#\n", [35, 10]),
        (b"P5\n2 1\n255\n\x0a\x23\n", [10, 35]),
    ],
)
def test_read_ppm_comment_after_maximum_is_skipped(tmp_path, data, expected):
    (tmp_path / "a.pgm").write_bytes(data)
    assert read_image(tmp_path / "a.pgm").pixels.ravel().tolist() == expected


def test_read_png_text_with_bad_crc_is_ignored(tmp_path):
    pixels, info = create_noise((4, 5, 3)), PngImagePlugin.PngInfo()
    info.add_text("Comment", "hi")
    Image.fromarray(pixels).save(path := tmp_path / "a.png", pnginfo=info)
    path.write_bytes(
        path.read_bytes().replace(zlib.crc32(b"tEXtComment\0hi").to_bytes(4), bytes(4))
    )
    assert_pixels_equal(path, pixels)
    assert read_image(path).metadata.blocks == ()


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize("lossless", [False, True])
def test_read_webp_matches_pillow(tmp_path, mode, lossless):
    pixels = create_noise((9, 7, len(mode)))
    Image.fromarray(pixels).save(tmp_path / "a.webp", lossless=lossless)
    with Image.open(tmp_path / "a.webp") as image:
        assert_pixels_equal(tmp_path / "a.webp", np.asarray(image))


def test_read_jpeg_12_bit_is_reported_as_unsupported(tmp_path):
    data = cv2.imencode(".jpg", create_noise((8, 8, 3)))[1].tobytes()
    (tmp_path / "a.jpg").write_bytes(data.replace(b"\xff\xc0\0\x11\x08", b"\xff\xc1\0\x11\x0c"))
    with pytest.raises(InputError, match=r"12-bit JPEG .* is not supported"):
        read_image(tmp_path / "a.jpg")


def test_read_image_other_format_under_jpeg_suffix_is_identified(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"\xff\x0a" + bytes(20))
    with pytest.raises(InputError, match="JPEG XL, is not supported"):
        read_image(tmp_path / "a.jpg")


@pytest.mark.parametrize("suffix", [".png", ".mpo", ".npy", ".mat", ".h5"])
def test_read_git_lfs_pointer_is_identified(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    path.write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n")
    with pytest.raises(InputError, match="Git LFS pointer"):
        viewfill.read(path)


def test_read_image_leaves_host_settings_unchanged(tmp_path):
    corrupt_exif = b"Exif\0\0II*\0\x08\0\0\0\x09\0\x0f\x01"
    image = Image.fromarray(create_noise((40, 40, 3)))
    image.save(tmp_path / "a.jpg", exif=corrupt_exif)
    image.save(tmp_path / "a.tif", compression="tiff_lzw")
    for suffix in (".png", ".webp", ".bmp", ".gif"):
        image.save(tmp_path / f"a{suffix}")
    program = """
import logging, pathlib, sys, warnings
import cv2, numpy, tifffile
from PIL import Image
Image.MAX_IMAGE_PIXELS = 100
warnings.simplefilter("error")
logger = logging.getLogger("tifffile")
def get_settings():
    return Image.MAX_IMAGE_PIXELS, [*warnings.filters], [*logger.handlers], [*logger.filters]
expected = get_settings()
import viewfill
for path in pathlib.Path(sys.argv[1]).iterdir():
    assert viewfill.read_picture(path).pixels.shape == (40, 40, 3)
assert get_settings() == expected
"""
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
