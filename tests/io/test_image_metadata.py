import struct
from io import BytesIO
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
from PIL import Image

import viewfill
from viewfill.io import read_image

SUFFIXES = [".jpg", ".png", ".webp", ".tif"]
EXIF_IFD, GPS_IFD, MAKER_NOTE = 34665, 34853, 37500
MAKER_NOTE_OFFSET = 300
MAKER_NOTE_DATA = b"maker note with absolute offsets"
COPYRIGHT = "© José\0".encode()
THUMBNAIL = b"\xff\xd8 old thumbnail \xff\xd9"


def create_exif(order):
    """Orientation 6 for 32x24 px, with a signed GPS altitude, a maker note and a thumbnail."""

    def pack_directory(*entries, next_offset=0):
        packed = b"".join(
            struct.pack(f"{order}HHI" + ("H2x" if entry[1] == 3 else "I"), *entry)
            for entry in entries
        )
        return (
            struct.pack(f"{order}H", len(entries)) + packed + struct.pack(f"{order}I", next_offset)
        )

    parts = {
        0: (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8),
        8: pack_directory(
            (274, 3, 1, 6),
            (33432, 2, len(COPYRIGHT), 260),
            (EXIF_IFD, 4, 1, 80),
            (GPS_IFD, 4, 1, 160),
            next_offset=200,
        ),
        80: pack_directory(
            (MAKER_NOTE, 7, len(MAKER_NOTE_DATA), MAKER_NOTE_OFFSET),
            (40962, 3, 1, 32),
            (40963, 4, 1, 24),
            (41492, 3, 1, 5),
        ),
        160: pack_directory((6, 10, 1, 280)),
        200: pack_directory((513, 4, 1, 400), (514, 4, 1, len(THUMBNAIL))),
        260: COPYRIGHT,
        280: struct.pack(f"{order}ii", -5, 1),
        MAKER_NOTE_OFFSET: MAKER_NOTE_DATA,
        400: THUMBNAIL,
    }
    data = b""
    for offset, contents in parts.items():
        data = data.ljust(offset, b"\0") + contents
    return b"Exif\0\0" + data


def write_resized(source, path, height, width):
    pixels = np.zeros((height, width, 3), np.uint8)
    return viewfill.write(read_image(source).with_pixels(pixels), path)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("first_suffix", SUFFIXES)
@pytest.mark.parametrize("second_suffix", [".jpg", ".tif"])
def test_write_exif_describes_output_and_keeps_offsets(
    tmp_path, order, first_suffix, second_suffix
):
    Image.new("RGB", (32, 24)).save(tmp_path / "in.jpg", exif=create_exif(order))
    first = write_resized(tmp_path / "in.jpg", tmp_path / f"first{first_suffix}", 64, 48)
    second = write_resized(first, tmp_path / f"second{second_suffix}", 96, 72)
    for path in (first, second):
        with Image.open(path) as image:
            tags = image.getexif()
            exif_tags = tags.get_ifd(EXIF_IFD)
            assert (tags[274], tags.get_ifd(GPS_IFD)[6]) == (1, -5)
            assert exif_tags == {
                MAKER_NOTE: MAKER_NOTE_DATA,
                40962: image.width,
                40963: image.height,
            }
            data = image.info.get("exif", path.read_bytes()).removeprefix(b"Exif\0\0")
        assert data[MAKER_NOTE_OFFSET:].startswith(MAKER_NOTE_DATA)
        assert COPYRIGHT in data
        assert THUMBNAIL not in data


def test_write_exif_dimension_above_16_bits_widens_type(tmp_path):
    Image.new("RGB", (32, 24)).save(tmp_path / "in.jpg", exif=create_exif(">"))
    with Image.open(write_resized(tmp_path / "in.jpg", tmp_path / "out.png", 1, 70000)) as image:
        assert image.getexif().get_ifd(EXIF_IFD)[40962] == 70000


def test_write_view_directory_exif_has_view_size(tmp_path):
    Image.new("RGB", (32, 24)).save(tmp_path / "in.jpg", exif=create_exif("<"))
    light_field = viewfill.read(tmp_path / "in.jpg", layout="mosaic", grid=(2, 2))
    with Image.open(viewfill.write(light_field, tmp_path / "out") / "view_01_01.png") as image:
        exif_tags = image.getexif().get_ifd(EXIF_IFD)
        assert (exif_tags[40962], exif_tags[40963]) == image.size == (12, 16)


def test_read_image_rotation_swaps_resolution(tmp_path):
    tags = Image.Exif()
    tags.update({274: 6, 282: 72.0, 283: 96.0, 296: 2})
    Image.new("RGB", (32, 24)).save(tmp_path / "in.jpg", exif=tags, dpi=(72, 96))
    with Image.open(write_resized(tmp_path / "in.jpg", tmp_path / "out.jpg", 32, 24)) as image:
        assert image.info["dpi"] == (image.getexif()[282], image.getexif()[283]) == (96, 72)


@pytest.mark.parametrize("bigtiff", [False, True])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_write_tiff_utf8_text_is_preserved(tmp_path, suffix, bigtiff):
    options = {"extratags": [(33432, "s", 0, COPYRIGHT, True)], "bigtiff": bigtiff}
    tifffile.imwrite(tmp_path / "in.tif", np.zeros((8, 8, 3), np.uint8), **options)
    with Image.open(write_resized(tmp_path / "in.tif", tmp_path / f"out{suffix}", 8, 8)) as image:
        assert image.getexif()[33432].encode("latin-1") == COPYRIGHT[:-1]


def create_xmp(attributes, elements=""):
    return f"""<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" dc:rights="© José"
xmlns:exif="http://ns.adobe.com/exif/1.0/" exif:PixelXDimension="32" {attributes}>
{elements}<exif:PixelYDimension>24</exif:PixelYDimension>
</rdf:Description></rdf:RDF></x:xmpmeta>""".encode()


GAIN_MAP_XMP = create_xmp(
    """xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/" hdrgm:Version="1.0"
xmlns:C="http://ns.google.com/photos/1.0/container/"
xmlns:Item="http://ns.google.com/photos/1.0/container/item/" """,
    """<C:Directory><rdf:Seq><rdf:li rdf:parseType="Resource">
<C:Item Item:Semantic="GainMap" Item:Length="1244"/></rdf:li></rdf:Seq></C:Directory>""",
)
DEPTH_MAP_XMP = create_xmp(
    "xmlns:GDepth='http://ns.google.com/photos/1.0/depthmap/' GDepth:Near='1'",
    "<GDepth:Mime>image/png</GDepth:Mime>",
)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("packet", "name"),
    [(GAIN_MAP_XMP, "gain map"), (DEPTH_MAP_XMP, "depth map")],
    ids=["gain", "depth"],
)
def test_write_xmp_omits_dropped_attachment(tmp_path, caplog, suffix, packet, name):
    Image.new("RGB", (32, 24)).save(tmp_path / "in.jpg", xmp=packet)
    with Image.open(write_resized(tmp_path / "in.jpg", tmp_path / f"out{suffix}", 48, 64)) as image:
        written = image.info["xmp"].decode()
    expected = create_xmp("").decode().replace('"32"', '"64"').replace(">24<", ">48<")
    assert ElementTree.canonicalize(written) == ElementTree.canonicalize(expected)
    assert "google" not in written
    assert name in caplog.text


def test_write_gain_map_described_only_in_second_frame_is_reported(tmp_path, caplog):
    gain_map = Image.new("L", (16, 12))
    gain_map.encoderinfo = {"xmp": create_xmp('xmlns:g="http://ns.apple.com/HDRGainMap/1.0/"')}
    Image.new("RGB", (32, 24)).save(
        encoded := BytesIO(), "MPO", save_all=True, append_images=[gain_map]
    )
    (tmp_path / "in.jpg").write_bytes(encoded.getvalue())
    write_resized(tmp_path / "in.jpg", tmp_path / "out.jpg", 48, 64)
    assert "gain map" in caplog.text


def test_write_jpeg_omits_photoshop_thumbnail(tmp_path):
    caption = b"8BIM\x04\x04\0\0\0\0\0\x04text"
    contents = b"Photoshop 3.0\08BIM\x04\x0c\0\0" + len(THUMBNAIL).to_bytes(4) + THUMBNAIL
    contents += bytes(len(THUMBNAIL) % 2) + caption
    segment = b"\xff\xed" + (len(contents) + 2).to_bytes(2) + contents
    Image.new("RGB", (32, 24)).save(tmp_path / "in.jpg", extra=segment)
    with Image.open(write_resized(tmp_path / "in.jpg", tmp_path / "out.jpg", 48, 64)) as image:
        assert image.info["photoshop"] == {0x404: b"text"}
