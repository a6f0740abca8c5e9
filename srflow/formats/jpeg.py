"""JPEG: read through libvips, and written by libjpeg-turbo on all threads.

A JPEG may restart its entropy coder after any number of blocks. So bands of rows are encoded as
separate JPEGs, and their scans are joined with restart markers into one ordinary baseline file.
"""

import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from srflow.errors import ImageError
from srflow.formats import exif
from srflow.formats.metadata import CM_PER_INCH, Metadata, Resolution
from srflow.formats.page import CUT_SHORT, Encoding, OutputPage, Page
from srflow.formats.strips import map_in_order, regroup, rows_per_piece

_FRAME, _RESTART, _SCAN, _INTERVAL, _COMMENT = 0xC0, 0xD0, 0xDA, 0xDD, 0xFE
_JFIF, _APP1, _APP2, _APP13 = 0xE0, 0xE1, 0xE2, 0xED
_START, _END = b"\xff\xd8", b"\xff\xd9"
_MAX_PAYLOAD = 65_533
_XMP = b"http://ns.adobe.com/xap/1.0/\0"
_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"
_ICC = b"ICC_PROFILE\0"
_IPTC_RESOURCE = 0x0404
#: What phones append to the picture, and how its XMP gives that away.
_APPENDED = {"HDR gain map": rb"hdrgm:", "video": rb"(MotionPhoto|MicroVideo)(=.|>)1"}
#: From this quality on, colour is stored at full resolution, as libvips and Photoshop do.
_FULL_CHROMA_QUALITY = 90


def read(path: Path, resources: ExitStack) -> list[Page]:
    """Describe a JPEG file."""
    from PIL.JpegImagePlugin import JpegImageFile

    from srflow.formats import vips

    with path.open("rb") as file:
        header = JpegImageFile(file)
        _check_complete(file)
    info = header.info
    density = info.get("jfif_density", (1, 1))
    stated = Resolution.from_tags(*density, info.get("jfif_unit", 0) + 1)  # type: ignore[call-arg]
    metadata = Metadata(
        colour="cmyk" if header.mode == "CMYK" else None,
        lossy=True,
        icc=info.get("icc_profile"),
        xmp=info.get("xmp"),
        iptc=info.get("photoshop", {}).get(_IPTC_RESOURCE),
        resolution=None if density == (1, 1) else stated,
        warnings=tuple(
            f"its {name} is not carried over"
            for name, pattern in _APPENDED.items()
            if re.search(pattern, info.get("xmp", b""))
        ),
        jpeg_segments=tuple(
            (_COMMENT if name == "COM" else _APP1, payload)
            for name, payload in header.applist
            if name == "COM" or payload.startswith(_EXTENDED_XMP)
        ),
    ).with_exif(info.get("exif"))

    lenient = partial(vips.load, "jpegload", path, fail_on="error")
    strict = partial(lenient, fail_on="warning")
    image = strict()
    raster = replace(vips.raster_of(image), jpeg_table=luma_table(header))
    pixels = vips.SequentialPixels(image, strict, lenient)
    resources.callback(pixels.close)
    held = raster.height * raster.width if image.get("jpeg-multiscan") else 0
    return [Page(raster, pixels, metadata, held)]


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
        file.write(_START)
        file.writelines(_metadata_segments(page.metadata, encoding))
        for index, piece in enumerate(encoded):
            segments = _header_segments(piece)
            if index == 0:
                file.write(_segment(_INTERVAL, struct.pack(">H", blocks_across * blocks_down)))
                for marker, payload in segments:
                    if marker == _FRAME:
                        payload = payload[:1] + struct.pack(">H", height) + payload[3:]
                    if marker != _JFIF:
                        file.write(_segment(marker, payload))
            else:
                file.write(bytes((0xFF, _RESTART + (index - 1) % 8)))
            scan_start = len(_START) + sum(4 + len(payload) for _, payload in segments)
            file.write(memoryview(piece)[scan_start : -len(_END)])
        file.write(_END)


def encode(pixels: NDArray[np.uint8], quality: int) -> bytes:
    """Encode (rows, columns, bands) of grey, RGB or CMYK with the standard Huffman tables."""
    bands = pixels.shape[2]
    options: dict[str, Any] = {}
    if bands == 3:
        options = {"subsampling": (chroma_step(bands, quality),) * 2}
    elif bands == 4:  # Adobe's convention, which every reader follows, counts ink down from 255.
        pixels, options = ~pixels, {"colorspace": "CMYK", "outcolorspace": "CMYK"}
    return bytes(imagecodecs.jpeg8_encode(pixels, quality, optimize=False, **options))


def luma_table(header: Any) -> tuple[int, ...] | None:
    """Give the quantisation table of the first component of a JPEG that Pillow has opened."""
    table = header.quantization.get(header.layer[0][3])
    return tuple(table) if table else None


def chroma_step(bands: int, quality: int) -> int:
    """Tell how many pixels across and down share one sample of colour."""
    return 2 if bands == 3 and quality < _FULL_CHROMA_QUALITY else 1


def _check_complete(file: BinaryIO) -> None:
    """Look for the end marker, since the zeros of a preallocated copy decode without an error."""
    last = b""
    while chunk := file.read(1 << 20):
        if _END in chunk or last + chunk[:1] == _END:
            return
        last = chunk[-1:]
    raise ImageError(CUT_SHORT)


def _segment(marker: int, payload: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload


def _header_segments(jpeg: bytes) -> list[tuple[int, bytes]]:
    """List the markers and payloads of an encoded piece, up to its scan's."""
    segments: list[tuple[int, bytes]] = []
    position, marker = len(_START), 0
    while marker != _SCAN:
        marker, length = struct.unpack_from(">xBH", jpeg, position)
        segments.append((marker, jpeg[position + 4 : position + 2 + length]))
        position += 2 + length
    return segments


def _metadata_segments(metadata: Metadata, encoding: Encoding) -> Iterator[bytes]:
    if metadata.colour != "cmyk" or metadata.resolution:
        yield _segment(_JFIF, b"JFIF\0\1\1" + _density(metadata.resolution) + b"\0\0")
    iptc = metadata.iptc or b""
    resource = b"Photoshop 3.0\08BIM" + struct.pack(">HHI", _IPTC_RESOURCE, 0, len(iptc))
    for name, marker, prefix, block in (
        ("EXIF", _APP1, exif.PREFIX, metadata.exif),
        ("XMP", _APP1, _XMP, metadata.xmp),
        ("IPTC", _APP13, resource, iptc + bytes(len(iptc) % 2)),
    ):
        if block and len(prefix + block) > _MAX_PAYLOAD:
            encoding.warn(f"its {name} block is too large for JPEG; TIFF would keep it")
        elif block:
            yield _segment(marker, prefix + block)
    if icc := metadata.icc:
        room = _MAX_PAYLOAD - len(_ICC) - 2
        parts = [icc[start : start + room] for start in range(0, len(icc), room)]
        for number, part in enumerate(parts, 1):
            yield _segment(_APP2, _ICC + bytes((number, len(parts))) + part)
    yield from (_segment(*segment) for segment in metadata.jpeg_segments)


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
