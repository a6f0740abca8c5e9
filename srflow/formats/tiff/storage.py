"""How a page's pixels are cut up and compressed, and the tags that say so."""

import io
import math
from dataclasses import dataclass
from typing import Any, Self

import imagecodecs
import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PREDICTOR, TiffFile

from srflow.common.raster import Raster
from srflow.errors import ImageError
from srflow.formats.jpeg import writer as jpeg
from srflow.formats.page import OutputPage
from srflow.formats.pyramid import HELD_ROW_BYTES
from srflow.formats.strips import rows_per_piece
from srflow.formats.tiff.fields import SAMPLE_FORMATS, Directory, Tag, numbers, rationals

TILE = 256

_SMALLEST_TILE = 16
_LOW_TILE, _LOW_TILE_BYTES = 64, 1 << 18
#: Several tiles wait for each thread, so many bands get smaller ones.
_LARGEST_TILE_BYTES = 2 << 20
_LARGEST_TILE_ROW_BYTES = 200 << 20
_COMPRESSIONS = {
    "deflate": COMPRESSION.ADOBE_DEFLATE,
    "zstd": COMPRESSION.ZSTD,
    "lzw": COMPRESSION.LZW,
    "jpeg": COMPRESSION.JPEG,
    "group4": COMPRESSION.CCITTFAX4,
    "none": COMPRESSION.NONE,
}
_COLOURS = {
    "cmyk": (PHOTOMETRIC.SEPARATED, 4),
    "lab": (PHOTOMETRIC.CIELAB, 3),
    "negative": (PHOTOMETRIC.MINISWHITE, 1),
}


@dataclass(frozen=True)
class Storage:
    """The settings that all levels of a page share.

    `size` is that of a tile or a strip. In Group 4, values below `midpoint` become black.
    """

    size: tuple[int, int]
    is_tiled: bool
    compression: str
    bits: int
    photometric: PHOTOMETRIC
    bands: int = 1
    kind: str = "u"
    extra_samples: tuple[int, ...] = ()
    predictor: PREDICTOR = PREDICTOR.NONE
    quality: int = 0
    midpoint: int = 1

    @classmethod
    def plan(
        cls, page: OutputPage, compression: str, quality: int, *, is_tiled: bool, packs: bool
    ) -> Self:
        """Choose the settings. If `packs` is false, samples of any depth take whole bytes."""
        raster, metadata = page.raster, page.metadata
        depth, bands = metadata.depth, raster.bands - metadata.masked
        bits = depth.bits if packs and depth and depth.is_measured else 8 * raster.dtype.itemsize
        photometric, colours = _photometric(page, compression)
        if compression == "group4":
            bits, photometric = 1, PHOTOMETRIC.MINISWHITE
        is_exact = raster.nodata is not None or metadata.colormap is not None or bits != 8
        if compression == "jpeg" and (
            is_exact or raster.dtype != np.uint8 or bands != (3 if raster.rgb else 1)
        ):
            raise ImageError("JPEG tiles hold only 8-bit grey or RGB; use deflate")
        extras = [*metadata.extra_samples, *[EXTRASAMPLE.UNSPECIFIED] * bands][: bands - colours]
        if raster.alpha and not metadata.masked:
            is_straight = raster.alpha == "straight"
            extras[-1] = EXTRASAMPLE.UNASSALPHA if is_straight else EXTRASAMPLE.ASSOCALPHA
        predictor = PREDICTOR.NONE
        # Strips are mostly for ImageJ and for fax programs, which know few predictors.
        if is_tiled and compression not in ("jpeg", "none") and bits % 8 == 0:
            horizontal = PREDICTOR.HORIZONTAL if bits <= 32 else PREDICTOR.NONE
            predictor = PREDICTOR.FLOATINGPOINT if raster.dtype.kind == "f" else horizontal
        block = 16 if compression == "jpeg" else 1
        rows = min(math.ceil(rows_per_piece(raster) / block) * block, raster.height)
        size = _tile_size(raster) if is_tiled else (rows, raster.width)
        return cls(
            size,
            is_tiled,
            compression,
            bits,
            photometric,
            bands,
            kind=raster.dtype.kind,
            extra_samples=tuple(extras),
            predictor=predictor,
            quality=quality,
            midpoint=1 if depth and depth.is_measured else 0x80,
        )

    def for_mask(self) -> "Storage":
        """Give the settings of the page's mask."""
        return Storage(self.size, self.is_tiled, "deflate", 1, PHOTOMETRIC.MASK)

    def count(self, level: Raster) -> int:
        """Count the tiles or strips of a level."""
        return math.ceil(level.height / self.size[0]) * math.ceil(level.width / self.size[1])

    def fields(self, level: Raster) -> Directory:
        """Give the tags that say how to decode a level."""
        shorts: dict[int, Any] = {
            Tag.BITS_PER_SAMPLE: [self.bits] * self.bands,
            Tag.COMPRESSION: _COMPRESSIONS[self.compression],
            Tag.PHOTOMETRIC: self.photometric,
            Tag.SAMPLES_PER_PIXEL: self.bands,
            Tag.PLANAR_CONFIGURATION: 1,
        }
        if self.predictor != PREDICTOR.NONE:
            shorts[Tag.PREDICTOR] = self.predictor
        if self.extra_samples:
            shorts[Tag.EXTRA_SAMPLES] = self.extra_samples
        if self.kind != "u":
            shorts[Tag.SAMPLE_FORMAT] = [SAMPLE_FORMATS[self.kind]] * self.bands
        longs = {Tag.WIDTH: level.width, Tag.HEIGHT: level.height}
        if self.is_tiled:
            longs[Tag.TILE_HEIGHT], longs[Tag.TILE_WIDTH] = self.size
        else:
            longs[Tag.ROWS_PER_STRIP] = self.size[0]
        directory: Directory = {code: numbers("H", value) for code, value in shorts.items()}
        directory |= {code: numbers("I", value) for code, value in longs.items()}
        if self.photometric == PHOTOMETRIC.YCBCR:
            directory[Tag.YCBCR_SUBSAMPLING] = numbers("H", [jpeg.chroma_step(3, self.quality)] * 2)
            directory[Tag.REFERENCE_BLACK_WHITE] = rationals(
                *((level, 1) for level in (0, 255, 128, 255, 128, 255))
            )
        return directory

    def encode(self, pixels: NDArray[Any]) -> bytes:
        """Encode a tile or a strip."""
        rows, columns, _ = pixels.shape
        if self.is_tiled and (rows, columns) != self.size:
            padding = (0, self.size[0] - rows), (0, self.size[1] - columns), (0, 0)
            pixels = np.pad(pixels, padding, "edge")
        if self.photometric == PHOTOMETRIC.CIELAB:
            pixels = pixels.copy()
            pixels[..., 1:3] ^= 1 << (8 * pixels.itemsize - 1)
        if self.predictor == PREDICTOR.HORIZONTAL:
            differences = pixels.copy()
            differences[:, 1:] -= pixels[:, :-1]
            pixels = differences
        elif self.predictor == PREDICTOR.FLOATINGPOINT:
            pixels = imagecodecs.floatpred_encode(np.ascontiguousarray(pixels), axis=-2)
        return bytes(self._compress(np.ascontiguousarray(pixels)))

    def _compress(self, pixels: Any) -> Any:
        if self.compression == "jpeg":
            return jpeg.encode(pixels, self.quality)
        if self.compression == "group4":
            return _encode_fax(pixels[..., 0] < self.midpoint)
        if self.bits == 1:
            pixels = np.packbits(pixels.reshape(len(pixels), -1), axis=1)
        elif self.bits % 8:
            pixels = imagecodecs.packints_encode(pixels, self.bits, runlen=pixels[0].size)
        match self.compression:
            case "deflate":
                return isal_zlib.compress(pixels)
            case "zstd":
                return imagecodecs.zstd_encode(pixels, level=1)
            case "lzw":
                return imagecodecs.lzw_encode(bytes(pixels))
        return pixels


def _photometric(page: OutputPage, compression: str) -> tuple[PHOTOMETRIC, int]:
    """Give the colour space and how many bands it takes."""
    if page.raster.rgb:
        return PHOTOMETRIC.YCBCR if compression == "jpeg" else PHOTOMETRIC.RGB, 3
    if page.metadata.colour:
        return _COLOURS[page.metadata.colour]
    return PHOTOMETRIC.MINISBLACK if page.metadata.colormap is None else PHOTOMETRIC.PALETTE, 1


def is_too_wide(raster: Raster) -> bool:
    """Tell whether even a row of the lowest tiles would take too much memory."""
    return _SMALLEST_TILE * raster.row_bytes > _LARGEST_TILE_ROW_BYTES


def _tile_size(raster: Raster) -> tuple[int, int]:
    side, row_bytes = TILE, raster.row_bytes
    # Very wide pictures get lower tiles, so that a row of them stays in memory.
    while side > _SMALLEST_TILE and (
        side * row_bytes > HELD_ROW_BYTES or side**2 * raster.pixel_bytes > _LARGEST_TILE_BYTES
    ):
        side //= 2
    # Low tiles are made wider, since the offsets of millions of them would fill the memory.
    width = max(
        side, min(_LOW_TILE_BYTES * raster.width // (side * row_bytes), TILE**2 // side) // 16 * 16
    )
    longest = math.ceil(max(raster.height, raster.width) / 16) * 16
    return min(side, longest), min(width if side <= _LOW_TILE else side, longest)


def _encode_fax(is_black: NDArray[np.bool_]) -> bytes:
    """Have the libtiff in Pillow write a file of one strip, and take that."""
    from PIL import Image

    encoded = io.BytesIO()
    Image.fromarray(is_black).save(encoded, "TIFF", compression="group4", strip_size=is_black.size)
    encoded.seek(0)
    with TiffFile(encoded) as file:
        [start], [size] = file.pages.first.dataoffsets, file.pages.first.databytecounts
    return encoded.getvalue()[start : start + size]
