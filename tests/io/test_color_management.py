import base64
import re
import struct
import zlib
from io import BytesIO

import cv2
import numpy as np
import PIL.Image
import pytest
from PIL import ImageCms

import viewfill
from viewfill.core.light_field import Metadata
from viewfill.io import Image, read_image

LINEAR_GAMMA = {b"gAMA": (100_000).to_bytes(4)}
P3_CHROMATICITIES = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
# Chunks, the stored pixel, and the sRGB pixel that displays the same, from the standards' formulas.
CASES = {
    "linear": (LINEAR_GAMMA, np.uint8([128, 64, 32]), [188, 137, 99]),
    "linear-gray": (LINEAR_GAMMA, np.uint8([64]), [137, 137, 137]),
    "linear-dark": (LINEAR_GAMMA, np.uint16([125, 125, 125]), [6, 6, 6]),
    "chromaticities": ({b"cHRM": P3_CHROMATICITIES}, np.uint8([200, 100, 80]), [215, 93, 73]),
    "display-p3": ({b"cICP": bytes([12, 13, 0, 1])}, np.uint8([200, 100, 80]), [215, 93, 73]),
    "pq-100-nits": ({b"cICP": bytes([9, 16, 0, 1])}, np.uint16([33297] * 3), [186, 186, 186]),
    "srgb-overrides-gamma": ({b"sRGB": b"\0"} | LINEAR_GAMMA, np.uint8([9, 64, 32]), [9, 64, 32]),
}


def write_png(path, chunks, pixel):
    data = cv2.imencode(".png", np.tile(pixel[::-1], (32, 64, 1)))[1].tobytes()
    extra = b"".join(
        len(contents).to_bytes(4) + name + contents + zlib.crc32(name + contents).to_bytes(4)
        for name, contents in chunks.items()
    )
    path.write_bytes(data[:33] + extra + data[33:])
    return path


def get_displayed_color(file):
    """The sRGB value of a pixel according to Little CMS, which rejects a mismatched profile."""
    with PIL.Image.open(file) as image:
        if profile := image.info.get("icc_profile"):
            srgb, flags = ImageCms.createProfile("sRGB"), ImageCms.Flags.NOOPTIMIZE
            image = ImageCms.profileToProfile(
                image, BytesIO(profile), srgb, outputMode="RGB", flags=flags
            )
        return np.asarray(image.convert("RGB"), int)[8, 8]


@pytest.mark.parametrize("suffix", [".jpg", ".webp", ".bmp", ".ppm", ".tif"])
@pytest.mark.parametrize("case", CASES)
def test_write_png_color_chunks_to_other_format_displays_same(tmp_path, case, suffix):
    chunks, pixel, expected = CASES[case]
    image = read_image(write_png(tmp_path / "in.png", chunks, pixel))
    path = viewfill.write(image, tmp_path / f"out{suffix}")
    tolerance = 7 if pixel.itemsize == 2 and suffix == ".tif" else 2  # Pillow truncates to 8 bits
    np.testing.assert_allclose(get_displayed_color(path), expected, atol=tolerance)
    assert suffix != ".tif" or np.array_equal(read_image(path).pixels, image.pixels)


@pytest.mark.parametrize("suffix", [".gif", ".webp", ".html"])
@pytest.mark.parametrize("case", ["linear", "linear-gray", "linear-dark", "pq-100-nits"])
def test_write_png_color_chunks_to_animation_or_viewer_displays_same(tmp_path, case, suffix):
    chunks, pixel, expected = CASES[case]
    source = write_png(tmp_path / "in.png", chunks, pixel)
    file = viewfill.write(
        viewfill.read(source, layout="mosaic", grid=(1, 2)), tmp_path / f"a{suffix}"
    )
    if suffix == ".html":
        file = BytesIO(base64.b64decode(re.search(r'jpeg;base64,([^"]+)', file.read_text())[1]))
    np.testing.assert_allclose(get_displayed_color(file), expected, atol=3)


def test_write_hdr_png_to_png_keeps_chunks(tmp_path):
    chunks = {b"cICP": bytes([9, 16, 0, 1]), b"mDCV": bytes(range(24)), b"cLLI": bytes(range(8))}
    image = read_image(write_png(tmp_path / "in.png", chunks, np.uint16([1, 2, 3])))
    data = viewfill.write(image, tmp_path / "out.png").read_bytes()
    assert all(name + contents in data for name, contents in chunks.items())
    assert b"iCCP" not in data
    via_tiff = read_image(viewfill.write(image, tmp_path / "out.tif"))
    assert b"cICP" + chunks[b"cICP"] in viewfill.write(via_tiff, tmp_path / "2.png").read_bytes()


def test_read_png_gamma_of_srgb_gives_no_profile(tmp_path):
    path = write_png(tmp_path / "in.png", {b"gAMA": (45455).to_bytes(4)}, np.uint8([1, 2, 3]))
    assert read_image(path).metadata.icc is None


def test_write_grayscale_jpeg_profile_to_webp_displays_same(tmp_path):
    source = read_image(write_png(tmp_path / "in.png", LINEAR_GAMMA, np.uint8([64])))
    grayscale = viewfill.write(source, tmp_path / "gray.jpg")
    path = viewfill.write(read_image(grayscale), tmp_path / "out.webp")
    assert read_image(grayscale).metadata.icc[16:20] == b"GRAY"
    np.testing.assert_allclose(get_displayed_color(path), [137] * 3, atol=1)


def test_write_profile_of_other_color_space_is_omitted(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes()
    image = Image(np.zeros((4, 4, 3), np.uint8), Metadata(icc=profile))
    assert read_image(viewfill.write(image, tmp_path / "out.png")).metadata.icc is None


def test_write_srgb_profile_to_ppm_keeps_values(tmp_path, caplog):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    pixels = np.random.default_rng(0).integers(0, 2**16, (8, 8, 3), np.uint16)
    path = viewfill.write(Image(pixels, Metadata(icc=profile)), tmp_path / "out.ppm")
    np.testing.assert_array_equal(read_image(path).pixels, pixels)
    assert caplog.text == ""
