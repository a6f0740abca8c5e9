"""Write tiled TIFF, compressing the tiles on all threads."""

import itertools
import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from isal import isal_zlib
from tifffile import EXTRASAMPLE, FILETYPE, PHOTOMETRIC, PREDICTOR, TiffWriter

from srflow.errors import ImageError
from srflow.formats.descriptions import is_imagej, is_structured
from srflow.formats.exif import as_rational
from srflow.formats.jpeg import writer as jpeg
from srflow.formats.page import Encoding, OutputPage
from srflow.formats.pyramid import PyramidTile, cut_tiles, pyramid_levels
from srflow.formats.strips import map_in_order, rows_per_piece
from srflow.formats.tiff.directories import write_exif
from srflow.formats.tiff.tags import extra_tags
from srflow.raster import Raster

_TILE, _SMALLEST_TILE = 256, 64
#: A row of tiles is held in memory, so very wide pictures get smaller tiles.
_TILE_ROW_BYTES = 96 << 20
#: Offsets in a classic TIFF end at 4 GiB. A pyramid adds a third, and LZW can add half.
_BIGTIFF_BYTES = 2**31
_COLOURS = {
    "cmyk": (PHOTOMETRIC.SEPARATED, 4),
    "lab": (PHOTOMETRIC.CIELAB, 3),
    "negative": (PHOTOMETRIC.MINISWHITE, 1),
}


def write(path: Path, pages: Sequence[OutputPage], encoding: Encoding) -> None:
    """Write a TIFF file, as BigTIFF if it might pass 4 GiB."""
    rasters = [page.raster for page in pages]
    if encoding.options.compression == "jpeg" and not all(map(_fits_jpeg, rasters)):
        raise ImageError("JPEG tiles hold only 8-bit grey or RGB; use deflate")
    size = sum(map(_padded_bytes, rasters))
    description = pages[0].metadata.description
    with TiffWriter(path, bigtiff=size >= _BIGTIFF_BYTES, byteorder="<", ome=False) as file:
        for page in pages:
            _PageWriter(
                page,
                encoding,
                is_one_of_many=len(pages) > 1,
                is_stack=len(pages) > 1 or is_structured(description),
                is_tiled=encoding.options.pyramid or not is_imagej(description),
            ).write(file, path.parent)


def _padded_bytes(raster: Raster) -> int:
    tiles = math.ceil(raster.height / _TILE) * math.ceil(raster.width / _TILE)
    return tiles * _TILE**2 * raster.bands * raster.dtype.itemsize


def _fits_jpeg(raster: Raster) -> bool:
    is_exact = raster.nodata is not None
    return raster.dtype == np.uint8 and raster.bands == (3 if raster.rgb else 1) and not is_exact


def _tile_side(raster: Raster) -> int:
    side, row_bytes = _TILE, raster.width * raster.bands * raster.dtype.itemsize
    while side > _SMALLEST_TILE and side * row_bytes > _TILE_ROW_BYTES:
        side //= 2
    return min(side, math.ceil(max(raster.height, raster.width) / 16) * 16)


def _predictor(raster: Raster, compression: str, is_tiled: bool) -> PREDICTOR:
    if compression in ("jpeg", "none"):
        return PREDICTOR.NONE
    if raster.dtype.kind == "f":  # Only ImageJ gets strips, and it may not know this predictor.
        return PREDICTOR.FLOATINGPOINT if is_tiled else PREDICTOR.NONE
    return PREDICTOR.HORIZONTAL if raster.dtype.itemsize <= 4 else PREDICTOR.NONE


class _PageWriter:
    """Writes a page and its pyramid.

    ImageJ cannot open tiles, so its files get strips. The levels of a lone page follow it, where
    OpenSlide and GDAL look for them; those of a stack hang below each page, as OME-TIFF has it.
    """

    def __init__(
        self,
        page: OutputPage,
        encoding: Encoding,
        *,
        is_one_of_many: bool,
        is_stack: bool,
        is_tiled: bool,
    ) -> None:
        raster = page.raster
        self._page, self._encoding = page, encoding
        self._is_one_of_many, self._is_stack, self._is_tiled = is_one_of_many, is_stack, is_tiled
        self._levels = pyramid_levels(raster, _TILE) if encoding.options.pyramid else [raster]
        self._compression = encoding.options.compression or "deflate"
        if is_tiled:
            self._size = _tile_side(raster), _tile_side(raster)
        else:
            self._size = math.ceil(rows_per_piece(raster) / 16) * 16, raster.width
        self._predictor = _predictor(raster, self._compression, is_tiled)

    def write(self, file: TiffWriter, folder: Path) -> None:
        """Write the page. Its reduced levels wait, compressed, in nameless files in `folder`."""
        metadata = self._page.metadata
        tiles = cut_tiles(self._page, self._levels, self._size)
        is_small = self._page.raster.height * self._page.raster.width <= _TILE**2
        encoded = map_in_order(self._encode, tiles, 1 if is_small else self._encoding.threads)
        with ExitStack() as stack:
            reduced = self._levels[1:]
            spools = [stack.enter_context(tempfile.TemporaryFile(dir=folder)) for _ in reduced]
            sizes: list[list[int]] = [[] for _ in reduced]

            def full_size_tiles() -> Iterator[bytes]:
                for level, data in encoded:
                    if level == 0:
                        yield data
                    else:
                        sizes[level - 1].append(spools[level - 1].write(data))

            def spooled_tiles(index: int) -> Iterator[bytes]:
                spools[index].seek(0)
                for size in sizes[index]:
                    self._encoding.checkpoint()
                    yield spools[index].read(size)

            data = itertools.chain(full_size_tiles())  # tifffile would close a bare generator.
            file.write(
                data,
                subfiletype=FILETYPE.PAGE if self._is_one_of_many else None,
                subifds=len(reduced) if self._is_stack else None,
                description=metadata.description.encode() if metadata.description else None,
                software=metadata.software.encode() if metadata.software else False,
                iccprofile=metadata.icc,
                extratags=[
                    *extra_tags(self._page),
                    *write_exif(file, metadata, self._encoding.warn),
                ],
                **self._layout(self._page.raster),
            )
            next(data, None)  # tifffile stops at the last full-size tile.
            for index, level in enumerate(reduced):
                file.write(
                    spooled_tiles(index),
                    subfiletype=FILETYPE.REDUCEDIMAGE,
                    software=False,
                    **self._layout(level),
                )

    def _layout(self, level: Raster) -> dict[str, Any]:
        """Give the arguments of `TiffWriter.write` that all levels have."""
        full, metadata = self._page.raster, self._page.metadata
        photometric, colours = self._photometric()
        extras = [*metadata.extra_samples, *[EXTRASAMPLE.UNSPECIFIED] * level.bands]
        del extras[level.bands - colours :]
        if level.alpha:
            is_straight = level.alpha == "straight"
            extras[-1] = EXTRASAMPLE.UNASSALPHA if is_straight else EXTRASAMPLE.ASSOCALPHA
        layout = {
            "shape": level.shape if level.bands > 1 else level.shape[:2],
            "dtype": level.dtype,
            "photometric": photometric,
            "planarconfig": "contig" if level.bands > 1 else None,
            "extrasamples": extras or None,
            "colormap": metadata.colormap,
            "compression": {"deflate": "adobe_deflate"}.get(self._compression, self._compression),
            "predictor": self._predictor,
            "metadata": None,
            **({"tile": self._size} if self._is_tiled else {"rowsperstrip": self._size[0]}),
        }
        if photometric == PHOTOMETRIC.YCBCR:
            layout["subsampling"] = (jpeg.chroma_step(3, self._encoding.quality),) * 2
        if resolution := metadata.resolution:
            x = resolution.x * level.width / full.width
            y = resolution.y * level.height / full.height
            layout["resolution"] = as_rational(x), as_rational(y)
            layout["resolutionunit"] = resolution.unit_tag
        return layout

    def _photometric(self) -> tuple[PHOTOMETRIC, int]:
        """Give the colour space and how many bands it takes."""
        metadata = self._page.metadata
        if self._page.raster.rgb:
            return PHOTOMETRIC.YCBCR if self._compression == "jpeg" else PHOTOMETRIC.RGB, 3
        if metadata.colour:
            return _COLOURS[metadata.colour]
        return PHOTOMETRIC.MINISBLACK if metadata.colormap is None else PHOTOMETRIC.PALETTE, 1

    def _encode(self, tile: PyramidTile) -> tuple[int, bytes]:
        pixels = tile.pixels
        rows, columns, _ = pixels.shape
        if self._is_tiled and (rows, columns) != self._size:
            padding = (0, self._size[0] - rows), (0, self._size[1] - columns), (0, 0)
            pixels = np.pad(pixels, padding, "edge")
        if self._page.metadata.colour == "lab":
            pixels = pixels.copy()
            pixels[..., 1:3] ^= 1 << (8 * pixels.itemsize - 1)
        if self._predictor == PREDICTOR.HORIZONTAL:
            differences = pixels.copy()
            differences[:, 1:] -= pixels[:, :-1]
            pixels = differences
        elif self._predictor == PREDICTOR.FLOATINGPOINT:
            pixels = imagecodecs.floatpred_encode(pixels, axis=-2)
        return tile.level, bytes(self._compress(pixels))

    def _compress(self, pixels: Any) -> Any:
        match self._compression:
            case "deflate":
                return isal_zlib.compress(pixels)
            case "zstd":
                return imagecodecs.zstd_encode(pixels, level=1)
            case "lzw":
                return imagecodecs.lzw_encode(pixels.tobytes())
            case "jpeg":
                return jpeg.encode(pixels, self._encoding.quality)
            case "none":
                return pixels.tobytes()
