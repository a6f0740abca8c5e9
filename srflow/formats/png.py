"""PNG, still or animated: read through libvips or libpng, and deflated on all threads.

Bands of rows are deflated separately and flushed to a byte boundary, so that they join into one
stream. No PNG library does that, or keeps the colour chunks.
"""

import itertools
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from srflow.errors import ImageError
from srflow.formats.metadata import PNG_COLOUR_CHUNKS, Metadata, Resolution
from srflow.formats.page import CUT_SHORT, DecodedOnDemand, Encoding, OutputPage, Page
from srflow.formats.strips import map_in_order, regroup, rows_per_piece
from srflow.raster import Raster

Chunk = tuple[bytes, bytes]

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_CARRIED_CHUNKS = (*PNG_COLOUR_CHUNKS, b"tEXt", b"zTXt", b"iTXt")
_XMP_KEYWORD = b"XML:com.adobe.xmp\0"
_FILTER_SUB, _FILTER_UP = 1, 2
_ZLIB_HEADER, _FINAL_BLOCK = b"\x78\x01", b"\x03\x00"
_CM_PER_METRE = 100


def read(path: Path, resources: ExitStack) -> list[Page]:
    """Describe a PNG file, with a page for each frame."""
    from srflow.formats import vips

    chunks = list(_read_chunks(path))
    named = dict(chunks)
    reopen = partial(vips.load, "pngload", path, fail_on="error")
    image = reopen()
    raster = vips.raster_of(image)
    metadata = Metadata(
        icc=vips.get(image, "icc-profile-data"),
        xmp=next((_xmp_of(data) for name, data in chunks if _is_xmp(name, data)), None),
        resolution=_resolution(named[b"pHYs"]) if b"pHYs" in named else None,
        png_chunks=tuple(c for c in chunks if c[0] in _CARRIED_CHUNKS and not _is_xmp(*c)),
    ).with_exif(named.get(b"eXIf"))
    if b"acTL" in named:
        return _read_frames(path, chunks, raster, metadata)
    pixels = vips.SequentialPixels(image, reopen)
    resources.callback(pixels.close)
    held = raster.height * raster.width if vips.get(image, "interlaced") else 0
    return [Page(raster, pixels, metadata, held)]


def write(path: Path, pages: Sequence[OutputPage], encoding: Encoding) -> None:
    """Write a PNG file, which is animated if there are several pages."""
    with path.open("wb") as file:
        file.write(_SIGNATURE)
        for name, data in itertools.chain(_header(pages), _body(pages, encoding.threads)):
            checksum = isal_zlib.crc32(data, isal_zlib.crc32(name))
            file.writelines((struct.pack(">I4s", len(data), name), data, checksum.to_bytes(4)))


def _read_chunks(path: Path) -> Iterator[Chunk]:
    """Yield every chunk, leaving out the data of those with pixels."""
    with path.open("rb") as file:
        file.seek(len(_SIGNATURE))
        name = b""
        while name != b"IEND":
            start = file.read(8)
            length, name = int.from_bytes(start[:4]), start[4:]
            if len(name) < 4 or not name.isalpha():
                raise ImageError(CUT_SHORT)
            data = b"" if name in (b"IDAT", b"fdAT") else file.read(length)
            file.seek(length - len(data) + 4, os.SEEK_CUR)
            yield name, data


def _is_xmp(name: bytes, data: bytes) -> bool:
    return name == b"iTXt" and data.startswith(_XMP_KEYWORD)


def _xmp_of(data: bytes) -> bytes:
    is_compressed, _ = data[len(_XMP_KEYWORD) :][:2]
    text = data[len(_XMP_KEYWORD) + 2 :].split(b"\0", 2)[2]
    return isal_zlib.decompressobj().decompress(text, 1 << 28) if is_compressed else text


def _resolution(data: bytes) -> Resolution | None:
    x, y, is_per_metre = struct.unpack(">IIB", data)
    if not is_per_metre:
        return Resolution.from_tags(x, y, 1) if x != y else None
    # Whole pixels per metre cannot express most whole dpi, which is what was meant.
    dpi = [round(density * 0.0254) for density in (x, y)]
    if all(abs(each / 0.0254 - density) < 1 for each, density in zip(dpi, (x, y), strict=True)):
        return Resolution.from_tags(dpi[0], dpi[1], 2)
    return Resolution.from_tags(x / _CM_PER_METRE, y / _CM_PER_METRE, 3)


def _read_frames(path: Path, chunks: list[Chunk], raster: Raster, metadata: Metadata) -> list[Page]:
    import imagecodecs

    controls = [data for name, data in chunks if name == b"fcTL"]
    (loops,) = struct.unpack_from(">4xI", dict(chunks)[b"acTL"])

    @cache
    def frames() -> NDArray[Any]:
        # A still for older viewers may precede the frames.
        return imagecodecs.apng_decode(path.read_bytes()).reshape(-1, *raster.shape)

    def frame(index: int) -> Page:
        numerator, denominator = struct.unpack_from(">HH", controls[index], 20)
        delay = round(1000 * numerator / (denominator or 100))
        return Page(
            raster,
            DecodedOnDemand(lambda: frames()[index - len(controls)]),
            replace(metadata, delay=delay, loops=loops),
            held_pixels=len(controls) * raster.height * raster.width,
        )

    return [frame(index) for index in range(len(controls))]


def _header(pages: Sequence[OutputPage]) -> Iterator[Chunk]:
    raster, metadata = pages[0].raster, pages[0].metadata
    depth, colour_type = 8 * raster.dtype.itemsize, _COLOUR_TYPES[raster.bands]
    yield b"IHDR", struct.pack(">IIBB3x", raster.width, raster.height, depth, colour_type)
    if metadata.icc:
        yield b"iCCP", b"ICC profile\0\0" + isal_zlib.compress(metadata.icc)
    if resolution := metadata.resolution:
        x, y = resolution.per(_CM_PER_METRE) if resolution.unit else (resolution.x, resolution.y)
        if min(x, y) >= 1 and max(x, y) < 2**31:
            yield b"pHYs", struct.pack(">II?", round(x), round(y), bool(resolution.unit))
    if metadata.exif:
        yield b"eXIf", metadata.exif
    if metadata.xmp:
        yield b"iTXt", _XMP_KEYWORD + bytes(4) + metadata.xmp
    yield from metadata.png_chunks
    if metadata.software and not any(d.startswith(b"Software\0") for _, d in metadata.png_chunks):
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
    pieces = regroup(page, max(16, rows_per_piece(page.raster)))
    start, checksum = _ZLIB_HEADER, isal_zlib.adler32(b"")
    for filtered, deflated in map_in_order(_deflate_piece, pieces, threads):
        yield start + deflated
        start, checksum = b"", isal_zlib.adler32(filtered, checksum)
    yield _FINAL_BLOCK + checksum.to_bytes(4)


def _deflate_piece(pixels: NDArray[Any]) -> tuple[memoryview, bytes]:
    """Filter and deflate rows. Each is told from the one above, but the first from its left."""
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
