"""Give libvips an image whose pixels Python computes on demand.

pyvips cannot define an operation, but libvips loads from any seekable source. So this poses as an
uncompressed, tiled BigTIFF, and computes each tile when its bytes are asked for.
"""

import functools
import logging
import math
import os
import tempfile
import weakref
from collections.abc import Callable
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from srflow.common.raster import Raster
from srflow.formats.libvips import pyvips
from srflow.formats.tiff.fields import (
    SAMPLE_FORMATS,
    Directory,
    Tag,
    header,
    numbers,
    pack_directory,
)

logger = logging.getLogger(__name__)

#: Computes the ``(rows, columns, bands)`` pixels of a window.
Compute = Callable[[slice, slice], NDArray[Any]]

#: libvips keeps two rows of tiles, and reads one tile at a time, which must occupy all cores.
_TILE_ROW_BYTES, _TILE_BYTES = 96 << 20, 16 << 20
_MOST_ROWS, _MOST_COLUMNS = 512, 4096
_TILE_UNIT = 16  # TIFF's rule for the sides of a tile.


def lazy_image(raster: Raster, compute: Compute) -> pyvips.Image:
    """Return an image that calls `compute` on libvips's threads, one window at a time."""
    file, source = _VirtualTiff(raster, compute), pyvips.SourceCustom()
    source.on_read(file.read)
    source.on_seek(file.seek)
    # At any milder setting, libvips paints a tile black if it cannot be read.
    return pyvips.Image.new_from_source(source, "", fail_on="warning")


class _VirtualTiff:
    def __init__(self, raster: Raster, compute: Compute) -> None:
        self._raster, self._compute = raster, compute
        pixel_bytes = raster.pixel_bytes
        tallest = min(_TILE_ROW_BYTES // (raster.width * pixel_bytes), _MOST_ROWS)
        self._rows = _tile_side(raster.height, tallest)
        widest = min(_TILE_BYTES // (self._rows * pixel_bytes), _MOST_COLUMNS)
        self._columns = _tile_side(raster.width, widest)
        self._across = math.ceil(raster.width / self._columns)
        self._count = self._across * math.ceil(raster.height / self._rows)
        self._tile_bytes = self._rows * self._columns * pixel_bytes
        self._header = self._pack_header(first_tile=len(self._pack_header(first_tile=0)))
        self._size = len(self._header) + self._count * self._tile_bytes
        self._position = 0
        self._last: tuple[int, memoryview] | None = None
        self._computed: set[int] = set()
        self._spilt: dict[int, int] = {}  # Each tile's offset in `_spill`.

    def seek(self, offset: int, whence: int) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        self._position = origins[whence] + offset
        return self._position

    def read(self, size: int) -> bytes | memoryview | None:
        """Give up to `size` bytes. None means the end of the file, or a failure."""
        if self._position >= self._size:
            return None
        data: bytes | memoryview = self._header[self._position : self._position + size]
        if not data:
            number, at = divmod(self._position - len(self._header), self._tile_bytes)
            try:
                data = self._tile(number)[at : at + size]
            except Exception as error:  # It cannot travel through libvips's C.
                logger.error("A part of a pyvips image could not be upscaled: %s", error)
                return None
        self._position += len(data)
        return data

    def _tile(self, number: int) -> memoryview:
        """Return a tile's bytes. One that is needed a second time is then kept on disk.

        A saver needs each tile once and so takes no disk, while a rotation needs each many times.
        """
        if self._last and self._last[0] == number:
            return self._last[1]
        if number in self._spilt:
            self._spill.seek(self._spilt[number])
            tile = memoryview(self._spill.read(self._tile_bytes))
        else:
            tile = self._compute_tile(number)
            if number in self._computed:
                offset = self._spill.seek(0, os.SEEK_END)
                self._spill.write(tile)
                self._spill.flush()
                self._spilt[number] = offset
            self._computed.add(number)
        self._last = number, tile
        return tile

    @functools.cached_property
    def _spill(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 (It lives as long as the image.)
        weakref.finalize(self, file.close)
        return file

    def _compute_tile(self, number: int) -> memoryview:
        top, left = number // self._across * self._rows, number % self._across * self._columns
        height, width, bands = self._raster.shape
        rows = slice(top, min(top + self._rows, height))
        pixels = self._compute(rows, slice(left, min(left + self._columns, width)))
        tile = np.zeros((self._rows, self._columns, bands), pixels.dtype.newbyteorder("<"))
        tile[: len(pixels), : pixels.shape[1]] = pixels
        return tile.data.cast("B")

    def _pack_header(self, first_tile: int) -> bytes:
        height, width, bands = self._raster.shape
        dtype, step = self._raster.dtype, self._tile_bytes
        offsets = first_tile + np.arange(self._count, dtype=np.uint64) * step
        directory: Directory = {
            Tag.WIDTH: numbers("I", width),
            Tag.HEIGHT: numbers("I", height),
            Tag.BITS_PER_SAMPLE: numbers("H", [8 * dtype.itemsize] * bands),
            Tag.PHOTOMETRIC: numbers("H", 1),  # Grey, with the other bands as extra samples.
            Tag.SAMPLES_PER_PIXEL: numbers("H", bands),
            Tag.TILE_WIDTH: numbers("I", self._columns),
            Tag.TILE_HEIGHT: numbers("I", self._rows),
            Tag.TILE_OFFSETS: numbers("Q", offsets),
            Tag.TILE_BYTE_COUNTS: numbers("Q", [step] * self._count),
            Tag.SAMPLE_FORMAT: numbers("H", [SAMPLE_FORMATS[dtype.kind]] * bands),
        }
        if bands > 1:
            directory[Tag.EXTRA_SAMPLES] = numbers("H", [0] * (bands - 1))
        start = header("Q")
        # libvips reads this far to tell formats apart, which must compute no tile.
        return (start + pack_directory(directory, "Q", len(start), 0)).ljust(4096, b"\0")


def _tile_side(length: int, longest: int) -> int:
    """Return the side that cuts a length into the fewest tiles, with the least padding."""
    units = math.ceil(length / _TILE_UNIT)
    return math.ceil(units / math.ceil(units / max(longest // _TILE_UNIT, 1))) * _TILE_UNIT
