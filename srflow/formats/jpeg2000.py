"""Read JPEG 2000 through imagecodecs, since Pillow cuts its colour to 8 bits."""

import io
import struct
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

from srflow.formats.geo import Georeference
from srflow.formats.metadata import Metadata, Resolution
from srflow.formats.page import DecodedOnDemand, Page
from srflow.formats.tiff.tags import read_georeference
from srflow.raster import Raster

_CODESTREAM = b"\xff\x4f\xff\x51"
_XMP_BOX = b"uuid" + bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_GEOTIFF_BOX = b"uuid" + bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03")
_ENUMERATED, _CMYK, _GREY = 1, 12, 17
_OPACITY = 1


def read(path: Path, resources: ExitStack) -> list[Page]:
    """Describe a JP2 file or a bare codestream."""
    data = path.read_bytes()
    start = data.index(_CODESTREAM)
    header = data[:start]
    right, bottom, left, top, bands, depth = struct.unpack_from(">8x4I16xHB", data, start)
    if palette := _box(header, b"pclr"):
        bands, depth = palette[2:4]
    is_signed, last_bit = divmod(depth, 128)
    size = 1 if last_bit < 8 else 2 if last_bit < 16 else 4
    colour = _box(header, b"colr")
    is_enumerated = not colour or colour[0] == _ENUMERATED
    space = int.from_bytes(colour[3:7]) if is_enumerated else None
    roles = {band: role for band, role, _ in struct.iter_unpack(">3H", _box(header, b"cdef")[2:])}
    raster = Raster(
        bottom - top,
        right - left,
        bands,
        np.dtype(f"{'i' if is_signed else 'u'}{size}"),
        rgb=bands >= 3 and space not in (_CMYK, _GREY),
        alpha="straight" if roles.get(bands - 1) == _OPACITY else None,
    )
    metadata = Metadata(
        colour="cmyk" if space == _CMYK else None,
        icc=None if is_enumerated else colour[3:],
        xmp=_box(data, _XMP_BOX) or None,
        resolution=_resolution(_box(header, b"resc") or _box(header, b"resd")),
        georeference=_georeference(_box(data, _GEOTIFF_BOX)),
    )
    pixels = DecodedOnDemand(partial(imagecodecs.jpeg2k_decode, data, planar=False))
    return [Page(raster, pixels, metadata, raster.height * raster.width)]


def _box(data: bytes, name: bytes) -> bytes:
    """Give the content of the first box of a name, at any depth, or nothing."""
    start = data.find(name)
    if start < 0:
        return b""
    return data[start + len(name) : start - 4 + int.from_bytes(data[start - 4 : start])]


def _resolution(box: bytes) -> Resolution | None:
    if not box:
        return None
    y, y_divisor, x, x_divisor, y_exponent, x_exponent = struct.unpack(">4H2b", box)
    if not x_divisor or not y_divisor:
        return None
    x, y = x / x_divisor * 10.0**x_exponent, y / y_divisor * 10.0**y_exponent
    return Resolution.from_tags(x / 100, y / 100, 3)


def _georeference(box: bytes) -> Georeference | None:
    """Read GeoJP2's box, which is a GeoTIFF of one pixel."""
    if not box:
        return None
    with tifffile.TiffFile(io.BytesIO(box)) as file:
        return read_georeference(file.pages.first)
