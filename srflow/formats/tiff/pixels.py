"""Any window of a TIFF page, decoding only the tiles or strips under it."""

import itertools
import math
import threading
from typing import Any, NamedTuple

import numpy as np
import tifffile
from numpy.typing import NDArray

from srflow.formats.page import KEPT_BYTES, decoding
from srflow.formats.threads import map_in_order
from srflow.formats.tiff.tags import read_nodata

JPEG2000 = (33003, 33004, 33005, 34712)

#: Aperio and libvips store YCbCr under these compressions, whatever the other tags say.
_JPEG2000_YCBCR = (33003, 33004)
_RGB_OF_YCBCR = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)
_ROWS_PER_PLAIN_SEGMENT, _PLAIN_SEGMENT_BYTES = 64, 16 << 20
#: A smaller segment decodes faster than it passes to another thread.
_PARALLEL_PIXELS = 128 * 128
#: The segments that are decoded at the same time may take this much memory.
_PARALLEL_BYTES = 64 << 20


class _SegmentKey(NamedTuple):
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
        self._kept: dict[_SegmentKey, tuple[int, NDArray[Any]]] = {}

    def read(
        self, page: tifffile.TiffPage, shift: int, rows: range, columns: range, threads: int = 1
    ) -> NDArray[Any]:
        """Read (rows, columns, samples) as stored, `shift` bytes on from the page's own data."""
        planes, _, _, _, samples = page.shaped
        height, width = segment_size(page)
        down = range(rows.start // height, math.ceil(rows.stop / height))
        across = range(columns.start // width, math.ceil(columns.stop / width))
        grid = itertools.product([page.offset + shift], range(planes), down, across)
        keys = list(itertools.starmap(_SegmentKey, grid))
        known = {key: self._kept[key] for key in keys if key in self._kept}
        self._kept = {}
        window = np.empty((len(rows), len(columns), planes * samples), page.dtype)

        affordable = KEPT_BYTES // max(window[:1].nbytes, 1) if page.is_tiled else height
        # The next window is as tall as this one, so fewer rows would not spare it the decoding.
        keeps = affordable >= min(len(rows) + 1, height)

        def fill(key: _SegmentKey) -> None:
            top, left = key.row * height - rows.start, key.column * width - columns.start
            first, stop = max(0, -top), min(height, len(rows) - top)
            skipped, segment = known.pop(key, (height, window[:0]))
            with decoding():
                if not skipped <= first < stop <= skipped + len(segment):
                    skipped, segment = 0, self._decode(page, shift, key)
                window[
                    top + first : top + stop,
                    max(0, left) : left + width,
                    key.plane * samples : (key.plane + 1) * samples,
                ] = segment[first - skipped : stop - skipped, max(0, -left) : len(columns) - left]
            if keeps and top + height >= len(rows):  # The next window starts in the last row.
                if len(segment) > affordable:
                    skipped, segment = first, segment[first - skipped :][:affordable].copy()
                self._kept[key] = skipped, segment

        is_worth_threads = len(keys) - len(known) > 1 and height * width >= _PARALLEL_PIXELS
        fitting = math.ceil(_PARALLEL_BYTES / (height * width * samples * window.itemsize))
        list(map_in_order(fill, keys, min(threads, fitting) if is_worth_threads else 1))
        return window

    def _decode(self, page: tifffile.TiffPage, shift: int, key: _SegmentKey) -> NDArray[Any]:
        _, _, page_height, page_width, samples = page.shaped
        height, width = segment_size(page)
        assert page.dtype is not None
        if _is_plain(page):
            top, row_bytes = key.row * height, width * samples * page.dtype.itemsize
            start = page.dataoffsets[0] + shift + (key.plane * page_height + top) * row_bytes
            data = self._bytes(start, min(height, page_height - top) * row_bytes)
            stored = page.dtype.newbyteorder(page.parent.byteorder)
            return np.frombuffer(data, stored).reshape(-1, width, samples)
        down, across = math.ceil(page_height / height), math.ceil(page_width / width)
        index = (key.plane * down + key.row) * across + key.column
        if not page.databytecounts[index]:  # GDAL leaves out the tiles that hold no data.
            fill_value = np.array(read_nodata(page) or 0).astype(page.dtype)
            return np.broadcast_to(fill_value, (height, width, samples))
        data = self._bytes(page.dataoffsets[index], page.databytecounts[index])
        segment, _, _ = page.decode(data, index, jpegtables=page.jpegtables)
        assert segment is not None
        return _to_rgb(segment[0]) if _holds_ycbcr(page, data) else np.asarray(segment[0])

    def _bytes(self, offset: int, count: int) -> bytes:
        with self._seeking:
            self._handle.seek(offset)
            return self._handle.read(count)


def segment_size(page: tifffile.TiffPage) -> tuple[int, int]:
    """Give the height and width of what must be decoded at once."""
    if _is_plain(page):
        fitting = math.ceil(_PLAIN_SEGMENT_BYTES * page.imagelength / max(page.nbytes, 1))
        return min(fitting, _ROWS_PER_PLAIN_SEGMENT), page.imagewidth
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return page.rowsperstrip, page.imagewidth


def _is_plain(page: tifffile.TiffPage) -> bool:
    """Tell whether rows can be read where they lie, even if the file calls them one huge strip."""
    return page.is_final and not page.is_tiled


def _holds_ycbcr(page: tifffile.TiffPage, data: bytes) -> bool:
    """Tell whether a JPEG 2000 tile decodes to YCbCr, which tifffile leaves as it is."""
    # The decoder converts a tile whose boxes name its colour space, or whose chroma is subsampled.
    is_bare_and_full = data.startswith(b"\xff\x4f") and data[46:48] == b"\1\1"
    if page.compression not in JPEG2000 or page.shaped[-1] != 3 or not is_bare_and_full:
        return False
    is_usual = page.compression in _JPEG2000_YCBCR and "Bio-Formats" not in page.software
    photometric = tifffile.PHOTOMETRIC
    return page.photometric == photometric.YCBCR or (
        is_usual and page.photometric == photometric.RGB
    )


def _to_rgb(ycbcr: NDArray[Any]) -> NDArray[Any]:
    white = np.iinfo(ycbcr.dtype).max
    centred = ycbcr - np.array([0, 1, 1], np.float32) * ((white + 1) // 2)
    return np.asarray(np.rint(np.clip(centred @ _RGB_OF_YCBCR, 0, white)), ycbcr.dtype)
