"""The chunks that a PNG file is made of."""

import os
import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from isal import isal_zlib

from srflow.errors import ImageError
from srflow.formats.page import CUT_SHORT

#: A name and its data.
Chunk = tuple[bytes, bytes]

XMP_KEYWORD = b"XML:com.adobe.xmp\0"
CM_PER_METRE = 100
PIXELS = (b"IDAT", b"fdAT")

_SIGNATURE = b"\x89PNG\r\n\x1a\n"


def read_chunks(file: BinaryIO, *, with_pixels: bool = False) -> Iterator[Chunk]:
    """Yield every chunk. The data of those with pixels is either checked or left out."""
    size = file.seek(0, os.SEEK_END)
    file.seek(len(_SIGNATURE))
    name = b""
    while name != b"IEND":
        start = file.read(8)
        length, name = int.from_bytes(start[:4]), start[4:]
        if len(name) < 4 or not name.isalpha() or length > size:
            raise ImageError(CUT_SHORT)
        data = file.read(length) if with_pixels or name not in PIXELS else b""
        file.seek(length - len(data), os.SEEK_CUR)
        stated = file.read(4)
        if with_pixels and name in (*PIXELS, b"fcTL") and stated != _checksum(name, data):
            raise ImageError("the file is damaged: a frame's checksum is wrong")
        yield name, data


def pack_chunks(chunks: Iterable[Chunk]) -> Iterator[bytes]:
    """Yield the bytes of a file."""
    yield _SIGNATURE
    for name, data in chunks:
        yield from (struct.pack(">I4s", len(data), name), data, _checksum(name, data))


def _checksum(name: bytes, data: bytes) -> bytes:
    return isal_zlib.crc32(data, isal_zlib.crc32(name)).to_bytes(4)
