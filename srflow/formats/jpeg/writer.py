"""Write JPEG through libjpeg-turbo, on all threads.

A JPEG may restart its entropy coder after any number of blocks. So bands of rows are encoded as
separate JPEGs, and their scans are joined with restart markers into one ordinary baseline file.
"""

import io
import struct
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from srflow.formats import exif
from srflow.formats.jpeg.segments import (
    APP1,
    APP2,
    APP13,
    END,
    FRAMES,
    INTERVAL,
    IPTC_RESOURCE,
    JFIF,
    RESTART,
    START,
    pack_segment,
    read_segments,
    with_size,
)
from srflow.formats.metadata import CM_PER_INCH, Metadata, Resolution
from srflow.formats.page import Encoding, OutputPage
from srflow.formats.strips import map_in_order, regroup, rows_per_piece

_MAX_PAYLOAD = 65_533
_XMP = b"http://ns.adobe.com/xap/1.0/\0"
_ICC = b"ICC_PROFILE\0"
#: From this quality on, colour is stored at full resolution, as libvips and Photoshop do.
_FULL_CHROMA_QUALITY = 90


def write(path: Path, pages: Sequence[OutputPage], encoding: Encoding) -> None:
    """Write a baseline JPEG file."""
    [page] = pages
    height, width, bands = page.raster.shape
    block = 8 * chroma_step(bands, encoding.quality)
    blocks_across = -(-width // block)
    blocks_down = max(1, min(rows_per_piece(page.raster) // block, 0xFFFF // blocks_across))
    pieces = regroup(page, blocks_down * block)
    encoded = map_in_order(partial(encode, quality=encoding.quality), pieces, encoding.threads)
    with path.open("wb") as file:
        file.write(START)
        file.writelines(_metadata_segments(page.metadata, encoding))
        for index, piece in enumerate(encoded):
            segments = list(read_segments(io.BytesIO(piece)))
            if index == 0:
                file.write(pack_segment(INTERVAL, struct.pack(">H", blocks_across * blocks_down)))
                for marker, payload in segments:
                    if marker in FRAMES:
                        payload = with_size(payload, height, width)
                    if marker != JFIF:
                        file.write(pack_segment(marker, payload))
            else:
                file.write(bytes((0xFF, RESTART + (index - 1) % 8)))
            scan_start = len(START) + sum(4 + len(payload) for _, payload in segments)
            file.write(memoryview(piece)[scan_start : -len(END)])
        file.write(END)


def encode(pixels: NDArray[np.uint8], quality: int) -> bytes:
    """Encode (rows, columns, bands) of grey, RGB or CMYK with the standard Huffman tables."""
    bands = pixels.shape[2]
    options: dict[str, Any] = {}
    if bands == 3:
        options = {"subsampling": (chroma_step(bands, quality),) * 2}
    elif bands == 4:  # Adobe's convention, which every reader follows, counts ink down from 255.
        pixels, options = ~pixels, {"colorspace": "CMYK", "outcolorspace": "CMYK"}
    return bytes(imagecodecs.jpeg8_encode(pixels, quality, optimize=False, **options))


def chroma_step(bands: int, quality: int) -> int:
    """Tell how many pixels across and down share one sample of colour."""
    return 2 if bands == 3 and quality < _FULL_CHROMA_QUALITY else 1


def _metadata_segments(metadata: Metadata, encoding: Encoding) -> Iterator[bytes]:
    if metadata.colour != "cmyk" or metadata.resolution:
        yield pack_segment(JFIF, b"JFIF\0\1\1" + _density(metadata.resolution) + b"\0\0")
    iptc = metadata.iptc or b""
    resource = b"Photoshop 3.0\08BIM" + struct.pack(">HHI", IPTC_RESOURCE, 0, len(iptc))
    for name, marker, prefix, block in (
        ("EXIF", APP1, exif.PREFIX, metadata.exif),
        ("XMP", APP1, _XMP, metadata.xmp),
        ("IPTC", APP13, resource, iptc + bytes(len(iptc) % 2)),
    ):
        if block and len(prefix + block) > _MAX_PAYLOAD:
            encoding.warn(f"its {name} block is too large for JPEG; TIFF would keep it")
        elif block:
            yield pack_segment(marker, prefix + block)
    if icc := metadata.icc:
        room = _MAX_PAYLOAD - len(_ICC) - 2
        parts = [icc[start : start + room] for start in range(0, len(icc), room)]
        for number, part in enumerate(parts, 1):
            yield pack_segment(APP2, _ICC + bytes((number, len(parts))) + part)
    yield from (pack_segment(*segment) for segment in metadata.jpeg_segments)


def _density(resolution: Resolution | None) -> bytes:
    """Pack JFIF's unit and two 16-bit densities, per centimetre where per inch would overflow."""
    unit, x, y = 0, 1.0, 1.0
    if resolution and resolution.unit:
        unit, (x, y) = 1, resolution.per(CM_PER_INCH)
        if max(x, y) > 0xFFFF:
            unit, (x, y) = 2, resolution.per(1)
    elif resolution:
        x, y = resolution.x, resolution.y
    if max(x, y) > 0xFFFF or min(x, y) < 1:
        unit, x, y = 0, 1, 1
    return struct.pack(">BHH", unit, round(x), round(y))
