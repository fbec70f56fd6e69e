"""Uncompressed TIFF with EXIF, which tifffile does not write."""

from typing import BinaryIO

from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, SAMPLEFORMAT

from viewfill.core.image import Image
from viewfill.core.pixels import count_color_channels
from viewfill.io.images import exif, ifd

XMP_TAG, ICC_TAG = 700, 34675


def write_file(image: Image, file: BinaryIO, quality: int | None) -> None:
    """Write one strip after the EXIF data, itself a TIFF structure, whose offsets stay valid."""
    pixels, metadata = image.pixels, image.metadata
    height, width, channel_count = pixels.shape
    tags = exif.parse_exif(metadata.exif)
    entries = tags.read_directory(tags.get_first_offset())
    if not entries:
        tags = ifd.TagData(ifd.create_header("<"))
    order = tags.byte_order
    values: ifd.Values = {tag: entries[tag] for tag in exif.DESCRIPTIVE_TAGS if tag in entries}
    for tag in (exif.EXIF_IFD, exif.GPS_IFD):
        if tags.read_directory(offset := tags.get_integer(entries.get(tag))):
            values[tag] = ifd.pack_integers(order, ifd.LONG, offset or 0)
    sample_format = SAMPLEFORMAT.IEEEFP if pixels.dtype.kind == "f" else SAMPLEFORMAT.UINT
    shorts = {
        258: (pixels.itemsize * 8,) * channel_count,  # BitsPerSample
        259: (COMPRESSION.NONE,),
        262: (PHOTOMETRIC.MINISBLACK if channel_count < 3 else PHOTOMETRIC.RGB,),
        277: (channel_count,),  # SamplesPerPixel
        339: (sample_format,) * channel_count,
    }
    if channel_count > count_color_channels(channel_count):
        shorts[338] = (EXTRASAMPLE.UNASSALPHA,)
    # ImageWidth, ImageLength, StripOffsets, RowsPerStrip and StripByteCounts.
    longs = {256: width, 257: height, 273: 0, 278: height, 279: pixels.nbytes}
    values |= {tag: ifd.pack_integers(order, ifd.SHORT, *n) for tag, n in shorts.items()}
    values |= {tag: ifd.pack_integers(order, ifd.LONG, n) for tag, n in longs.items()}
    if metadata.dpi:
        values[exif.X_RESOLUTION] = ifd.pack_rational(order, metadata.dpi[0])
        values[exif.Y_RESOLUTION] = ifd.pack_rational(order, metadata.dpi[1])
    if metadata.icc:
        values[ICC_TAG] = ifd.Value(ifd.UNDEFINED, metadata.icc)
    if metadata.xmp:
        values[XMP_TAG] = ifd.Value(ifd.BYTE, metadata.xmp)
    tags.append_first_directory(values)
    tags.append_bytes(bytes(-len(tags.data) % 8))
    tags.set_integer(tags.read_directory(tags.get_first_offset())[273], len(tags.data))
    file.write(tags.data)
    stored_dtype = pixels.dtype.newbyteorder(order)
    for top in range(0, height, 256):
        file.write(pixels[top : top + 256].astype(stored_dtype, order="C", copy=False).data)
