"""Read PNG: a still through libvips, and an animation through libpng."""

import itertools
import struct
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from isal import isal_zlib
from numpy.typing import NDArray

from srflow.formats.metadata import PNG_COLOUR_CHUNKS, Metadata, Resolution
from srflow.formats.page import DecodedOnDemand, Page
from srflow.formats.png.chunks import CM_PER_METRE, XMP_KEYWORD, Chunk, pack_chunks, read_chunks
from srflow.raster import Raster

_CARRIED_CHUNKS = (*PNG_COLOUR_CHUNKS, b"tEXt", b"zTXt", b"iTXt")


def read(path: Path, resources: ExitStack) -> list[Page]:
    """Describe a PNG file, with a page for each frame."""
    from srflow.formats import vips

    chunks = list(read_chunks(path))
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


def _is_xmp(name: bytes, data: bytes) -> bool:
    return name == b"iTXt" and data.startswith(XMP_KEYWORD)


def _xmp_of(data: bytes) -> bytes:
    is_compressed, _ = data[len(XMP_KEYWORD) :][:2]
    text = data[len(XMP_KEYWORD) + 2 :].split(b"\0", 2)[2]
    return isal_zlib.decompressobj().decompress(text, 1 << 28) if is_compressed else text


def _resolution(data: bytes) -> Resolution | None:
    x, y, is_per_metre = struct.unpack(">IIB", data)
    if not is_per_metre:
        return Resolution.from_tags(x, y, 1) if x != y else None
    # Whole pixels per metre cannot express most whole dpi, which is what was meant.
    dpi = [round(density * 0.0254) for density in (x, y)]
    if all(abs(each / 0.0254 - density) < 1 for each, density in zip(dpi, (x, y), strict=True)):
        return Resolution.from_tags(dpi[0], dpi[1], 2)
    return Resolution.from_tags(x / CM_PER_METRE, y / CM_PER_METRE, 3)


def _read_frames(path: Path, chunks: list[Chunk], raster: Raster, metadata: Metadata) -> list[Page]:
    import imagecodecs

    controls = [data for name, data in chunks if name == b"fcTL"]
    (loops,) = struct.unpack_from(">4xI", dict(chunks)[b"acTL"])

    @cache
    def frames() -> NDArray[Any]:
        parts = pack_chunks(_one_chunk_a_frame(read_chunks(path, with_pixels=True)))
        # A still for older viewers may precede the frames.
        return imagecodecs.apng_decode(b"".join(parts)).reshape(-1, *raster.shape)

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


def _one_chunk_a_frame(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Join each frame's data, since libpng refuses a chunk that holds only the stream's end."""
    sequence = (number.to_bytes(4) for number in itertools.count())
    for name, group in itertools.groupby(chunks, key=lambda chunk: chunk[0]):
        if name in (b"fcTL", b"fdAT"):
            yield name, b"".join([next(sequence), *(data[4:] for _, data in group)])
        else:
            yield from group
