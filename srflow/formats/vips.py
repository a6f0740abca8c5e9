"""Decoding through libvips, which gives rows from top to bottom."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyvips
from numpy.typing import NDArray

from srflow.formats.page import decoding
from srflow.raster import Raster

Opener = Callable[[], pyvips.Image]

# libvips buffers each request, so a tall one would be held twice.
_ROWS_PER_FETCH = 64
_DTYPES = {"uchar": np.uint8, "ushort": np.uint16, "float": np.float32}

# libjpeg only warns of these and paints the rest grey, but it warns of harmless padding too.
_JPEG_DAMAGE = re.compile("premature end|bad Huffman|bad arithmetic|instead of RST", re.IGNORECASE)

# A cached load would keep its file open and its pixels in memory.
pyvips.cache_set_max(0)


def load(loader: str, path: Path, **options: Any) -> pyvips.Image:
    """Open a file for one pass. Through a source, its name is taken literally."""
    source = pyvips.Source.new_from_file(bytes(path))
    return getattr(pyvips.Image, f"{loader}_source")(source, access="sequential", **options)


def get(image: pyvips.Image, name: str, default: Any = None) -> Any:
    """Read a field that an image may lack."""
    return image.get(name) if image.get_typeof(name) else default


def raster_of(image: pyvips.Image) -> Raster:
    """Describe a grey, RGB or CMYK image, with or without alpha."""
    return Raster(
        image.height,
        image.width,
        image.bands,
        np.dtype(_DTYPES[image.format]),
        rgb=image.bands >= 3 and image.interpretation != "cmyk",
        alpha="straight" if image.hasalpha() else None,
    )


class SequentialPixels:
    """Windows of a one-pass decoder. It keeps the last window's rows, and reopens to go back.

    Parameters
    ----------
    image : pyvips.Image
        Just opened.
    reopen : callable
        Opens it again.
    lenient : callable, optional
        Opens it so that warnings pass. It takes over after one that does not mean damage.
    """

    def __init__(self, image: pyvips.Image, reopen: Opener, lenient: Opener | None = None) -> None:
        self._reopen, self._lenient = reopen, lenient
        self._raster = raster_of(image)
        self._start(image)

    def __getitem__(self, window: tuple[slice, slice]) -> NDArray[Any]:
        rows, columns = window
        top, bottom, _ = rows.indices(self._raster.height)
        with decoding():
            if top < self._top:
                self._start(self._reopen())
            try:
                self._advance(top, bottom)
            except pyvips.Error as error:
                if self._lenient is None or _JPEG_DAMAGE.search(str(error)):
                    raise
                self._reopen, self._lenient = self._lenient, None
                self._start(self._reopen())
                self._advance(top, bottom)
        return self._rows[top - self._top : bottom - self._top, columns]

    def close(self) -> None:
        """Release the file."""
        del self._region

    def _start(self, image: pyvips.Image) -> None:
        self._region = pyvips.Region.new(image)
        self._top = 0
        self._rows = np.empty((0, *self._raster.shape[1:]), self._raster.dtype)

    def _advance(self, top: int, bottom: int) -> None:
        if bottom <= self._top + len(self._rows):
            return
        _, width, bands = self._raster.shape
        rows = np.empty((bottom - top, width, bands), self._raster.dtype)
        kept = self._rows[top - self._top :]
        rows[: len(kept)] = kept
        for start in range(top + len(kept), bottom, _ROWS_PER_FETCH):
            part = rows[start - top : start - top + _ROWS_PER_FETCH]
            data = self._region.fetch(0, start, width, len(part))
            part[:] = np.frombuffer(data, rows.dtype).reshape(part.shape)
        self._top, self._rows = top, rows
