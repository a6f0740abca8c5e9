"""The segments that stand before a JPEG's pixels."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

from srflow.errors import ImageError
from srflow.formats.page import CUT_SHORT

START, END = b"\xff\xd8", b"\xff\xd9"
RESTART, SCAN, INTERVAL, COMMENT = 0xD0, 0xDA, 0xDD, 0xFE
JFIF, APP1, APP2, APP13 = 0xE0, 0xE1, 0xE2, 0xED
#: The markers of the segment that gives the size: one for each kind of coding.
FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
IPTC_RESOURCE = 0x0404

#: Padding, and the markers that have no payload.
_BARE = frozenset((0x00, 0x01, 0xFF, *range(0xD0, 0xDA)))


def pack_segment(marker: int, payload: bytes) -> bytes:
    """Give a segment's bytes."""
    return struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload


def read_segments(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Yield markers and payloads up to the first scan's. Like libjpeg, pass over stray bytes."""
    previous = marker = 0
    while byte := file.read(1):
        previous, marker = marker, byte[0]
        if previous == 0xFF and marker not in _BARE:
            length = int.from_bytes(file.read(2))
            yield marker, file.read(max(length - 2, 0))
            if marker == SCAN:
                return
    raise ImageError(CUT_SHORT)


def with_size(frame: bytes, height: int, width: int) -> bytes:
    """Change the size in the payload of one of `FRAMES`."""
    return frame[:1] + struct.pack(">HH", height, width) + frame[5:]
