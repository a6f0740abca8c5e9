"""Any window of a TIFF page, decoding only the tiles or strips under it."""

import itertools
import math
import threading
from typing import Any, NamedTuple

import numpy as np
import tifffile
from numpy.typing import NDArray

from srflow.formats.page import decoding
from srflow.formats.strips import map_in_order
from srflow.formats.tiff.tags import read_nodata

_ROWS_PER_PLAIN_SEGMENT = 64
#: A smaller segment decodes faster than it passes to another thread.
_PARALLEL_PIXELS = 128 * 128


class _Place(NamedTuple):
    """A segment's picture, known by its position in the file, and where in that it lies."""

    picture: int
    plane: int
    row: int
    column: int


class Segments:
    """Decodes one file's tiles and strips, and keeps those that the next window may need.

    All pages share one, so that a stack of any depth takes the memory of one window.
    """

    def __init__(self, file: tifffile.TiffFile) -> None:
        self._handle, self._seeking = file.filehandle, threading.Lock()
        self._kept: dict[_Place, NDArray[Any]] = {}

    def read(
        self, page: tifffile.TiffPage, shift: int, rows: range, columns: range, threads: int = 1
    ) -> NDArray[Any]:
        """Read (rows, columns, samples) as stored, `shift` bytes on from the page's own data."""
        planes, _, _, _, samples = page.shaped
        height, width = segment_size(page)
        down = range(rows.start // height, math.ceil(rows.stop / height))
        across = range(columns.start // width, math.ceil(columns.stop / width))
        grid = itertools.product([page.offset + shift], range(planes), down, across)
        places = list(itertools.starmap(_Place, grid))
        known = {place: self._kept[place] for place in places if place in self._kept}
        self._kept = {}
        window = np.empty((len(rows), len(columns), planes * samples), page.dtype)

        def fill(place: _Place) -> None:
            with decoding():
                segment = known.pop(place) if place in known else self._decode(page, shift, place)
                top, left = place.row * height - rows.start, place.column * width - columns.start
                window[
                    max(0, top) : top + height,
                    max(0, left) : left + width,
                    place.plane * samples : (place.plane + 1) * samples,
                ] = segment[max(0, -top) : len(rows) - top, max(0, -left) : len(columns) - left]
            if top + height >= len(rows):  # Windows move down, so the others are done with.
                self._kept[place] = segment

        is_worth_threads = len(places) - len(known) > 1 and height * width >= _PARALLEL_PIXELS
        list(map_in_order(fill, places, threads if is_worth_threads else 1))
        return window

    def _decode(self, page: tifffile.TiffPage, shift: int, place: _Place) -> NDArray[Any]:
        _, _, page_height, page_width, samples = page.shaped
        height, width = segment_size(page)
        assert page.dtype is not None
        if _is_plain(page):
            top, row_bytes = place.row * height, width * samples * page.dtype.itemsize
            start = page.dataoffsets[0] + shift + (place.plane * page_height + top) * row_bytes
            data = self._bytes(start, min(height, page_height - top) * row_bytes)
            stored = page.dtype.newbyteorder(page.parent.byteorder)
            return np.frombuffer(data, stored).reshape(-1, width, samples)
        down, across = math.ceil(page_height / height), math.ceil(page_width / width)
        index = (place.plane * down + place.row) * across + place.column
        if not page.databytecounts[index]:  # GDAL leaves out the tiles that hold no data.
            hole = np.array(read_nodata(page) or 0).astype(page.dtype)
            return np.broadcast_to(hole, (height, width, samples))
        data = self._bytes(page.dataoffsets[index], page.databytecounts[index])
        segment, _, _ = page.decode(data, index, jpegtables=page.jpegtables)
        assert segment is not None
        return np.asarray(segment[0])

    def _bytes(self, offset: int, count: int) -> bytes:
        with self._seeking:
            self._handle.seek(offset)
            return self._handle.read(count)


def segment_size(page: tifffile.TiffPage) -> tuple[int, int]:
    """Give the height and width of what must be decoded at once."""
    if _is_plain(page):
        return _ROWS_PER_PLAIN_SEGMENT, page.imagewidth
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return page.rowsperstrip, page.imagewidth


def _is_plain(page: tifffile.TiffPage) -> bool:
    """Tell whether rows can be read where they lie, even if the file calls them one huge strip."""
    return page.is_final and not page.is_tiled
