"""Image file directories (IFDs), the tag structure of TIFF, EXIF and MPF.

Values are kept as stored bytes, so that text encodings and nonstandard types survive.
"""

import struct
from dataclasses import dataclass
from mmap import mmap
from typing import Literal, NamedTuple

BYTE, SHORT, LONG, RATIONAL, UNDEFINED = 1, 3, 4, 5, 7
ENTRY_SIZE = 12
_INTEGER_FORMATS = {BYTE: "B", SHORT: "H", LONG: "I", 8: "h", 9: "i", 13: "I", 16: "Q", 18: "Q"}
_TYPES_BY_SIZE = {1: (1, 2, 6, 7, 129), 2: (3, 8), 4: (4, 9, 11, 13), 8: (5, 10, 12, 16, 17, 18)}
_TYPE_SIZES = {code: size for size, codes in _TYPES_BY_SIZE.items() for code in codes}


class Value(NamedTuple):
    """A tag's type code and its bytes in the byte order of the file."""

    type: int
    data: bytes


class Entry(NamedTuple):
    """A tag's type code, the offset of its directory entry, and the byte range of its value."""

    type: int
    offset: int
    span: slice


type Entries = dict[int, Entry]
type Values = dict[int, Value | Entry]


def pack_integers(byte_order: str, type_code: int, *numbers: int) -> Value:
    """A value of an integer type, or a RATIONAL from its numerator and denominator."""
    format_character = "I" if type_code == RATIONAL else _INTEGER_FORMATS[type_code]
    return Value(type_code, struct.pack(f"{byte_order}{len(numbers)}{format_character}", *numbers))


def pack_rational(byte_order: str, number: float) -> Value:
    return pack_integers(byte_order, RATIONAL, min(round(number * 1000), 2**32 - 1), 1000)


def create_header(byte_order: str) -> bytearray:
    """A TIFF header whose first IFD offset is still zero."""
    return bytearray(b"II*\0\0\0\0\0" if byte_order == "<" else b"MM\0*\0\0\0\0")


@dataclass
class TagData:
    """A buffer that starts with a TIFF header. Entries that point outside it are ignored.

    The methods that modify it need a `bytearray` and a header that is not BigTIFF.
    """

    data: bytearray | mmap

    @property
    def is_valid(self) -> bool:
        return len(self.data) >= 8 and self.data[:4] in (b"II*\0", b"MM\0*")

    @property
    def byte_order(self) -> Literal["<", ">"]:
        return ">" if self.data[:2] == b"MM" else "<"

    def _read_unsigned(self, offset: int, size: int) -> int:
        stored = self.data[offset : offset + size]
        return int.from_bytes(stored, "big" if self.byte_order == ">" else "little")

    def read_directory(self, offset: int | None) -> Entries:
        """The entries of the IFD at `offset`, by tag number."""
        if offset is None or offset < 8:
            return {}
        count_size, word_size = (8, 8) if self._read_unsigned(2, 2) == 43 else (2, 4)  # BigTIFF
        start, step = offset + count_size, 4 + 2 * word_size
        count = min(self._read_unsigned(offset, count_size), (len(self.data) - start) // step, 4096)
        entries: Entries = {}
        for entry_offset in range(start, start + count * step, step):
            type_code = self._read_unsigned(entry_offset + 2, 2)
            size = _TYPE_SIZES.get(type_code, 0) * self._read_unsigned(entry_offset + 4, word_size)
            value_offset = entry_offset + 4 + word_size
            if size > word_size:
                value_offset = self._read_unsigned(value_offset, word_size)
            if size and value_offset + size <= len(self.data):
                entry = Entry(type_code, entry_offset, slice(value_offset, value_offset + size))
                entries.setdefault(self._read_unsigned(entry_offset, 2), entry)
        return entries

    def get_first_offset(self) -> int | None:
        return self._read_unsigned(4, 4) if self.is_valid else None

    def get_link_offset(self, offset: int) -> int:
        """The offset of the next-IFD pointer of the IFD at `offset`."""
        return offset + 2 + ENTRY_SIZE * self._read_unsigned(offset, 2)

    def get_next_offset(self, offset: int) -> int:
        return self._read_unsigned(self.get_link_offset(offset), 4)

    def get_value(self, entry: Entry) -> Value:
        return Value(entry.type, bytes(self.data[entry.span]))

    def get_integer(self, entry: Entry | None) -> int | None:
        """The first number of an entry, or None if it is absent or of another type."""
        if entry is None or entry.type not in _INTEGER_FORMATS:
            return None
        number_format = self.byte_order + _INTEGER_FORMATS[entry.type]
        return int(struct.unpack_from(number_format, self.data, entry.span.start)[0])

    def get_rational(self, entry: Entry | None) -> float:
        """The first number of a RATIONAL entry, or 0 if it is absent or invalid."""
        if entry is None or entry.type != RATIONAL:
            return 0
        start = entry.span.start
        numerator, denominator = self._read_unsigned(start, 4), self._read_unsigned(start + 4, 4)
        return numerator / denominator if denominator else 0

    def set_integer(self, entry: Entry, number: int) -> None:
        """Replace an entry's value in place, widening its type to LONG if `number` needs that."""
        type_code = SHORT if entry.type != LONG and number < 2**16 else LONG
        value = pack_integers(self.byte_order, type_code, number).data
        packed = struct.pack(f"{self.byte_order}HI4s", type_code, 1, value)
        self.data[entry.offset + 2 : entry.offset + ENTRY_SIZE] = packed

    def remove_entry(self, offset: int, tag: int) -> None:
        """Remove `tag` from the IFD at `offset` without moving any value."""
        entry, end = self.read_directory(offset).get(tag), self.get_link_offset(offset) + 4
        if entry and end <= len(self.data):
            count = self._read_unsigned(offset, 2)
            remainder = self.data[entry.offset + ENTRY_SIZE : end]
            self.data[entry.offset : end] = bytes(remainder) + bytes(ENTRY_SIZE)
            struct.pack_into(f"{self.byte_order}H", self.data, offset, count - 1)

    def append_bytes(self, contents: bytes | memoryview) -> int:
        """Append `contents` at the next word boundary and return their offset."""
        assert isinstance(self.data, bytearray)
        self.data += bytes(len(self.data) % 2)
        self.data += contents
        return len(self.data) - len(contents)

    def append_directory(self, values: Values) -> int:
        """Append an IFD and return its offset. An `Entry` refers to a value already in the data."""
        order, table = self.byte_order, bytearray()
        for tag, value in sorted(values.items()):
            contents = bytes(self.data[value.span]) if isinstance(value, Entry) else value.data
            count = len(contents) // _TYPE_SIZES[value.type]
            if len(contents) > 4:
                start = value.span.start if isinstance(value, Entry) else None
                contents = struct.pack(f"{order}I", start or self.append_bytes(contents))
            table += struct.pack(f"{order}HHI4s", tag, value.type, count, contents)
        return self.append_bytes(struct.pack(f"{order}H", len(values)) + table + bytes(4))

    def append_first_directory(self, values: Values) -> None:
        """Append an IFD and make the header point to it."""
        offset = self.append_directory(values)
        struct.pack_into(f"{self.byte_order}I", self.data, 4, offset)
