"""Any window of a TIFF page, decoding only the tiles or strips under it."""

import itertools
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from srflow.formats.page import decoding
from srflow.formats.tiff.tags import read_nodata

_ROWS_PER_PLAIN_SEGMENT = 64


class Segments:
    """Decodes one file's tiles and strips, and keeps those that the next window may need.

    All pages share one, so that a stack of any depth takes the memory of one window.
    """

    def __init__(self, file: tifffile.TiffFile) -> None:
        self._handle = file.filehandle
        self._kept: dict[tuple[int, int, int, int], NDArray[Any]] = {}

    def read(
        self, page: tifffile.TiffPage, shift: int, rows: range, columns: range
    ) -> NDArray[Any]:
        """Read (rows, columns, samples) as stored, `shift` bytes on from the page's own data."""
        planes, _, _, _, samples = page.shaped
        height, width = segment_size(page)
        identity = page.offset + shift
        places = [
            (identity, *place)
            for place in itertools.product(
                range(planes),
                range(rows.start // height, -(-rows.stop // height)),
                range(columns.start // width, -(-columns.stop // width)),
            )
        ]
        kept = self._kept = {place: self._kept[place] for place in places if place in self._kept}
        window = np.empty((len(rows), len(columns), planes * samples), page.dtype)
        for place in places:
            _, plane, row, column = place
            segment = kept.get(place)
            if segment is None:
                with decoding():
                    segment = self._decode(page, shift, plane, row, column)
            # Windows move down and overlap a little, so only the lowest segments come up again.
            if (row + 1) * height + _ROWS_PER_PLAIN_SEGMENT > rows.stop:
                kept[place] = segment
            else:
                kept.pop(place, None)
            top, left = row * height - rows.start, column * width - columns.start
            part = segment[max(0, -top) : len(rows) - top, max(0, -left) : len(columns) - left]
            window[
                max(0, top) : top + height,
                max(0, left) : left + width,
                plane * samples : (plane + 1) * samples,
            ] = part
        return window

    def _decode(
        self, page: tifffile.TiffPage, shift: int, plane: int, row: int, column: int
    ) -> NDArray[Any]:
        _, _, page_height, page_width, samples = page.shaped
        height, width = segment_size(page)
        assert page.dtype is not None
        if _is_plain(page):
            top, row_bytes = row * height, width * samples * page.dtype.itemsize
            start = page.dataoffsets[0] + shift + (plane * page_height + top) * row_bytes
            data = self._bytes(start, min(height, page_height - top) * row_bytes)
            stored = page.dtype.newbyteorder(page.parent.byteorder)
            return np.frombuffer(data, stored).reshape(-1, width, samples)
        index = (plane * -(-page_height // height) + row) * -(-page_width // width) + column
        if not page.databytecounts[index]:  # GDAL leaves out the tiles that hold no data.
            return np.broadcast_to(
                np.array(read_nodata(page) or 0).astype(page.dtype), (height, width, samples)
            )
        data = self._bytes(page.dataoffsets[index], page.databytecounts[index])
        segment, _, _ = page.decode(data, index, jpegtables=page.jpegtables)
        assert segment is not None
        return np.asarray(segment[0])

    def _bytes(self, offset: int, count: int) -> bytes:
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
