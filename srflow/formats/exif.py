"""Read and replace single numbers in an EXIF block.

The block is patched in place. Libraries lay it out anew, which breaks the many maker notes that
hold offsets into it.
"""

import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fractions import Fraction

#: What precedes the block in a JPEG.
PREFIX = b"Exif\0\0"
HEADERS = (b"II*\0", b"MM\0*")

ORIENTATION = 274
X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT = 282, 283, 296
SENSOR_X_RESOLUTION, SENSOR_Y_RESOLUTION = 41486, 41487
WIDTHS, HEIGHTS = (256, 40962), (257, 40963)
EXIF_DIRECTORY, GPS_DIRECTORY, INTEROPERABILITY_DIRECTORY = 34665, 34853, 40965

_SHORT, _LONG, _RATIONAL = 3, 4, 5
_LAYOUTS = {_SHORT: "H", _LONG: "I", _RATIONAL: "II"}
_ENTRY_BYTES = 12


def read_numbers(block: bytes) -> dict[int, float]:
    """Collect the tags that hold one unsigned number, from the main and the Exif directory."""
    return {tag: value for tag, _, _, value in _numbers(block)}


def replace_numbers(block: bytes, values: Mapping[int, float]) -> bytes:
    """Give new values to those of the tags that the block has."""
    order, patched = _byte_order(block), bytearray(block)
    for tag, kind, position, _ in _numbers(block):
        if tag not in values:
            continue
        if kind == _RATIONAL:
            struct.pack_into(order + "II", patched, position, *as_rational(values[tag]))
        elif kind == _SHORT and values[tag] <= 0xFFFF:
            struct.pack_into(order + "H", patched, position, round(values[tag]))
        else:  # The entry's type and count precede its value.
            struct.pack_into(order + "HII", patched, position - 6, _LONG, 1, round(values[tag]))
    return bytes(patched)


def as_rational(value: float) -> tuple[int, int]:
    """Find the nearest fraction whose terms fit 32 bits."""
    largest = 2**32 - 1
    fraction = Fraction(min(value, largest)).limit_denominator(max(1, int(largest / (value + 1))))
    return fraction.numerator, fraction.denominator


def _byte_order(block: bytes) -> str:
    return "<" if block.startswith(b"II") else ">"


def _numbers(block: bytes) -> Iterator[tuple[int, int, int, float]]:
    """Yield the tag, type, position and value of each number."""
    with suppress(struct.error):  # Damaged EXIF is common, and no reason to refuse a picture.
        (start,) = struct.unpack_from(_byte_order(block) + "I", block, 4)
        main = list(_directory(block, start))
        yield from main
        pointers = {tag: int(value) for tag, _, _, value in main}
        if EXIF_DIRECTORY in pointers:
            yield from _directory(block, pointers[EXIF_DIRECTORY])


def _directory(block: bytes, start: int) -> Iterator[tuple[int, int, int, float]]:
    order = _byte_order(block)
    (entries,) = struct.unpack_from(order + "H", block, start)
    for entry in range(start + 2, start + 2 + entries * _ENTRY_BYTES, _ENTRY_BYTES):
        with suppress(struct.error, ZeroDivisionError):
            tag, kind, count, pointer = struct.unpack_from(order + "HHII", block, entry)
            if count == 1 and kind in _LAYOUTS:
                position = pointer if kind == _RATIONAL else entry + 8
                terms = struct.unpack_from(order + _LAYOUTS[kind], block, position)
                yield tag, kind, position, terms[0] / terms[1] if kind == _RATIONAL else terms[0]
