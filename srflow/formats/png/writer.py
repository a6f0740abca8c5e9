"""Write PNG, deflating on all threads.

Bands of rows are deflated separately and flushed to a byte boundary, so that they join into one
stream. No PNG library does that, or keeps the colour chunks.
"""

import itertools
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from srflow.formats.page import Encoding, OutputPage
from srflow.formats.png.chunks import CM_PER_METRE, XMP_KEYWORD, Chunk, pack_chunks
from srflow.formats.strips import regroup, rows_per_piece
from srflow.formats.threads import map_in_order

_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_FILTER_SUB, _FILTER_UP = 1, 2
_FULL_RANGE_RGB = b"\0\1"
_ZLIB_HEADER, _FINAL_BLOCK = b"\x78\x01", b"\x03\x00"


def write(path: Path, pages: Sequence[OutputPage], encoding: Encoding) -> None:
    """Write a PNG file, which is animated if there are several pages."""
    chunks = itertools.chain(_header(pages), _body(pages, encoding.threads))
    with path.open("wb") as file:
        file.writelines(pack_chunks(chunks))


def _header(pages: Sequence[OutputPage]) -> Iterator[Chunk]:
    raster, metadata = pages[0].raster, pages[0].metadata
    depth, colour_type = 8 * raster.dtype.itemsize, _COLOUR_TYPES[raster.bands]
    yield b"IHDR", struct.pack(">IIBB3x", raster.width, raster.height, depth, colour_type)
    if metadata.icc:
        yield b"iCCP", b"ICC profile\0\0" + isal_zlib.compress(metadata.icc)
    if resolution := metadata.resolution:
        x, y = resolution.per(CM_PER_METRE) if resolution.unit else (resolution.x, resolution.y)
        if min(x, y) >= 1 and max(x, y) < 2**31:
            yield b"pHYs", struct.pack(">II?", round(x), round(y), bool(resolution.unit))
    if metadata.exif:
        yield b"eXIf", metadata.exif
    if metadata.xmp:
        yield b"iTXt", XMP_KEYWORD + bytes(4) + metadata.xmp
    if metadata.colour_codes:
        yield b"cICP", bytes(metadata.colour_codes) + _FULL_RANGE_RGB
    yield from ((part.key, part.data) for part in metadata.parts)
    if metadata.software and not any(
        part.data.startswith(b"Software\0") for part in metadata.parts
    ):
        yield b"tEXt", b"Software\0" + metadata.software.encode("latin-1", "replace")
    if len(pages) > 1:
        yield b"acTL", struct.pack(">II", len(pages), metadata.loops)


def _body(pages: Sequence[OutputPage], threads: int) -> Iterator[Chunk]:
    sequence = (number.to_bytes(4) for number in itertools.count())
    for page in pages:
        if len(pages) > 1:
            delay = page.metadata.delay or 0
            seconds = (delay, 1000) if delay <= 0xFFFF else (min(delay // 1000, 0xFFFF), 1)
            control = struct.pack(">II8xHH2x", page.raster.width, page.raster.height, *seconds)
            yield b"fcTL", next(sequence) + control
        for data in _deflate_page(page, threads):
            yield (b"IDAT", data) if page is pages[0] else (b"fdAT", next(sequence) + data)
    yield b"IEND", b""


def _deflate_page(page: OutputPage, threads: int) -> Iterator[bytes]:
    # A piece's first row compresses worse, so wide pictures get larger pieces, within a bound.
    rows = rows_per_piece(page.raster)
    rows = max(rows, min(4 * rows, 16))
    pieces = map_in_order(_deflate_piece, regroup(page, rows), threads)
    start, checksum = _ZLIB_HEADER, isal_zlib.adler32(b"")
    for number, (filtered, deflated) in enumerate(pieces, 1):
        checksum = isal_zlib.adler32(filtered, checksum)
        # libpng refuses a frame whose end comes in a chunk of its own.
        end = _FINAL_BLOCK + checksum.to_bytes(4) if number * rows >= page.raster.height else b""
        yield start + deflated + end
        start = b""


def _deflate_piece(pixels: NDArray[Any]) -> tuple[memoryview, bytes]:
    """Filter and deflate rows. The first has none above it, so it gets Sub in place of Up."""
    big_endian = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">"))
    rows = big_endian.view(np.uint8).reshape(len(pixels), -1)
    step = pixels.shape[2] * pixels.itemsize
    filtered = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
    filtered[0, 0], filtered[1:, 0] = _FILTER_SUB, _FILTER_UP
    filtered[0, 1:] = rows[0]
    filtered[0, 1 + step :] -= rows[0, :-step]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    deflater = isal_zlib.compressobj(wbits=-isal_zlib.MAX_WBITS)
    data = filtered.ravel().data
    return data, deflater.compress(data) + deflater.flush(isal_zlib.Z_SYNC_FLUSH)
