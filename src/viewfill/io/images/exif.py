"""EXIF, patched in place: maker notes hold absolute offsets, which re-serializing would break."""

import math
from dataclasses import replace

import numpy as np

from viewfill.core.image import LazyImage
from viewfill.core.light_field import Metadata
from viewfill.io.images import ifd, xmp

PREFIX = b"Exif\0\0"
ORIENTATION = 274
X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT = 282, 283, 296
EXIF_IFD, GPS_IFD, INTEROPERABILITY_IFD = 34665, 34853, 40965
# Document name, description, make, model, software, date, artist, host computer, ratings,
# copyright and the Windows XP strings. The rest of a TIFF's first IFD describes pixel storage.
DESCRIPTIVE_TAGS = (
    *(269, 270, 271, 272, ORIENTATION, 305, 306, 315, 316, 18246, 18249, 33432),
    *range(40091, 40096),
)
MAX_JPEG_BYTES = 65533
_MAKER_NOTE = 37500
_IMAGE_SIZE_TAGS, _PIXEL_DIMENSION_TAGS = (256, 257), (40962, 40963)
_THUMBNAIL_TAGS = ((513, 514), (273, 279))  # (offset, byte count), as a JPEG and uncompressed
# SubjectArea, FocalPlaneXResolution, FocalPlaneYResolution and SubjectLocation.
_PIXEL_UNIT_TAGS = (37396, 41486, 41487, 41492)
_LAST_CLASSIC_TYPE, _UTF8_TYPE = 12, 129
type _Pair = tuple[int, int]


def parse_exif(exif: bytes | None) -> ifd.TagData:
    """A modifiable copy of the tags. Corrupt data has no entries; the pixels are still usable."""
    return ifd.TagData(bytearray((exif or b"").removeprefix(PREFIX)))


def get_orientation(metadata: Metadata) -> int:
    """The EXIF orientation of the stored pixels, 1 to 8; 1 is upright."""
    tags = parse_exif(metadata.exif)
    value = tags.get_integer(tags.read_directory(tags.get_first_offset()).get(ORIENTATION))
    return value if value and value in range(1, 9) else 1


def read_dpi(tags: ifd.TagData, entries: ifd.Entries) -> tuple[float, float] | None:
    per_inch = {2: 1, 3: 2.54}.get(tags.get_integer(entries.get(RESOLUTION_UNIT)) or 2, 0)
    x, y = (tags.get_rational(entries.get(tag)) * per_inch for tag in (X_RESOLUTION, Y_RESOLUTION))
    return (x, y or x) if x else None


def get_dpi(metadata: Metadata) -> tuple[float, float] | None:
    """The resolution that the EXIF data of `metadata` records."""
    tags = parse_exif(metadata.exif)
    return read_dpi(tags, tags.read_directory(tags.get_first_offset()))


def orient_array(array: np.ndarray, orientation: int) -> np.ndarray:
    """A view of `array`, [H, W, ...], with the EXIF `orientation` (1 to 8) applied."""
    if orientation >= 5:
        array = array.swapaxes(0, 1)
    row_step = -1 if orientation in (3, 4, 7, 8) else 1
    column_step = -1 if orientation in (2, 3, 6, 7) else 1
    return array[::row_step, ::column_step]


def apply_exif_orientation(stored: LazyImage) -> LazyImage:
    """`stored` with its EXIF orientation applied to the pixels and reset in the metadata."""
    orientation, load_reduced = get_orientation(stored.metadata), stored.load_reduced
    if orientation == 1:
        return stored
    height, width, channels = stored.shape
    return replace(
        stored,
        shape=(width, height, channels) if orientation >= 5 else stored.shape,
        load=lambda: orient_array(stored.load(), orientation),
        load_reduced=(lambda factor: orient_array(load_reduced(factor), orientation))
        if load_reduced
        else None,
        metadata=reset_orientation(stored.metadata),
    )


def reset_orientation(metadata: Metadata) -> Metadata:
    """`metadata` for pixels to which its EXIF orientation has been applied."""
    orientation, dpi = get_orientation(metadata), metadata.dpi
    if orientation == 1:
        return metadata
    if orientation >= 5:
        dpi = dpi and (dpi[1], dpi[0])
    tags = parse_exif(metadata.exif)
    entries = tags.read_directory(tags.get_first_offset())
    tags.set_integer(entries[ORIENTATION], 1)
    if offset := tags.get_integer(entries.get(EXIF_IFD)):
        tags.remove_entry(offset, _PIXEL_UNIT_TAGS[0])
        tags.remove_entry(offset, _PIXEL_UNIT_TAGS[-1])
        if orientation >= 5:
            _swap_dimensions(tags, tags.read_directory(offset))
    packet = metadata.xmp and xmp.set_property(metadata.xmp, b"tiff:Orientation", 1)
    return replace(metadata, exif=PREFIX + bytes(tags.data), xmp=packet, dpi=dpi)


def _swap_dimensions(tags: ifd.TagData, entries: ifd.Entries) -> None:
    width, height = (tags.get_integer(entries.get(tag)) or 0 for tag in _PIXEL_DIMENSION_TAGS)
    if 0 < min(width, height) <= max(width, height) < 2**32:
        _set_size(tags, entries, _PIXEL_DIMENSION_TAGS, (height, width))


def _set_size(tags: ifd.TagData, entries: ifd.Entries, size_tags: _Pair, size: _Pair) -> bool:
    """Set the (width, height) tags that exist, and return whether one changed."""
    changed = False
    for tag, length in zip(size_tags, size, strict=True):
        if tag in entries and tags.get_integer(entries[tag]) != length:
            tags.set_integer(entries[tag], length)
            changed = True
    return changed


def update_exif(exif: bytes, size: tuple[int, int], dpi: tuple[float, float] | None) -> bytes:
    """`exif` for new pixels of `size`, (width, height), without the thumbnail of the old ones."""
    tags = parse_exif(exif)
    first_offset = tags.get_first_offset()
    entries = tags.read_directory(first_offset)
    if not (first_offset and entries):
        return exif
    _set_size(tags, entries, _IMAGE_SIZE_TAGS, size)
    offset = tags.get_integer(entries.get(EXIF_IFD))
    if offset and _set_size(tags, tags.read_directory(offset), _PIXEL_DIMENSION_TAGS, size):
        for tag in _PIXEL_UNIT_TAGS:
            tags.remove_entry(offset, tag)
    x, y = (tags.get_rational(entries.get(tag)) for tag in (X_RESOLUTION, Y_RESOLUTION))
    if dpi and x and y and not math.isclose(x * dpi[1], y * dpi[0], rel_tol=0.01):
        for tag, resolution in zip((X_RESOLUTION, Y_RESOLUTION), dpi, strict=True):
            start = entries[tag].span.start
            tags.data[start : start + 8] = ifd.pack_rational(tags.byte_order, resolution).data
        if RESOLUTION_UNIT in entries:
            tags.set_integer(entries[RESOLUTION_UNIT], 2)
    return PREFIX + _remove_thumbnail(tags, first_offset)


def _remove_thumbnail(tags: ifd.TagData, first_offset: int) -> bytes:
    """The data with the second IFD unlinked and its image erased."""
    link_offset = tags.get_link_offset(first_offset)
    entries = tags.read_directory(tags.get_next_offset(first_offset))
    data = bytearray(tags.data)
    if link_offset + 4 <= len(data):
        data[link_offset : link_offset + 4] = bytes(4)
    for pair in _THUMBNAIL_TAGS:
        start, size = (tags.get_integer(entries.get(tag)) or 0 for tag in pair)
        is_image = pair != _THUMBNAIL_TAGS[0] or data[start : start + 2] == b"\xff\xd8"
        if is_image and size > 0 and link_offset + 4 <= start < len(data):
            # Data that follows the thumbnail must keep its offset.
            has_tail = start + size < len(data)
            data[start : start + size] = bytes(size if has_tail else 0)
    return bytes(data)


def extract_exif(source: ifd.TagData, offset: int, omitted_tags: tuple[int, ...]) -> bytes | None:
    """The descriptive tags of the TIFF file's IFD at `offset`, copied byte for byte."""
    target = ifd.TagData(ifd.create_header(source.byte_order))
    entries = source.read_directory(offset)
    exif_entries = source.read_directory(source.get_integer(entries.get(EXIF_IFD)))
    maker_note = exif_entries.get(_MAKER_NOTE)
    if maker_note and 8 <= maker_note.span.start < maker_note.span.stop < MAX_JPEG_BYTES - 8192:
        # At the same offset, the absolute offsets inside the maker note remain valid.
        target.append_bytes(bytes(maker_note.span.start - 8) + source.data[maker_note.span])
    else:
        maker_note = None

    def copy_values(directory: ifd.Entries, child_tags: tuple[int, ...]) -> ifd.Values:
        values: ifd.Values = {}
        if sum(e.span.stop - e.span.start for e in directory.values()) > len(source.data):
            return values  # corrupt: the values overlap
        for tag, entry in directory.items():
            if tag in child_tags:
                children = source.read_directory(source.get_integer(entry))
                nested_tags = (INTEROPERABILITY_IFD,) if tag == EXIF_IFD else ()
                if copied := copy_values(children, nested_tags):
                    child_offset = target.append_directory(copied)
                    values[tag] = ifd.pack_integers(target.byte_order, ifd.LONG, child_offset)
            elif entry.type <= _LAST_CLASSIC_TYPE or entry.type == _UTF8_TYPE:
                values[tag] = entry if entry == maker_note else source.get_value(entry)
        return values

    copied_tags = {*DESCRIPTIVE_TAGS, EXIF_IFD, GPS_IFD}.difference(omitted_tags)
    descriptive_entries = {tag: entry for tag, entry in entries.items() if tag in copied_tags}
    if not (values := copy_values(descriptive_entries, (EXIF_IFD, GPS_IFD))):
        return None
    target.append_first_directory(values)
    return PREFIX + bytes(target.data)
