"""Rows that are too large for memory, in a nameless file."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.common.raster import Raster


class Spool:
    """The latest rows of a picture, sliced by their numbers in it and by columns.

    A memory map would be shorter, but its pages count as the process's memory.

    Parameters
    ----------
    raster : Raster
    capacity : int
        Each row replaces the one that lies this far above it.
    folder : pathlib.Path
    resources : ExitStack
        Closes the file.
    """

    def __init__(self, raster: Raster, capacity: int, folder: Path, resources: ExitStack) -> None:
        self._raster, self._capacity = raster, capacity
        self._file = resources.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115

    def __getitem__(self, window: tuple[slice, slice]) -> NDArray[Any]:
        size = (span.stop - span.start for span in window)
        pixels = np.empty((*size, self._raster.bands), self._raster.dtype)
        for row in self._seek_each(pixels, window):
            self._file.readinto(row.data)
        return pixels

    def __setitem__(self, window: tuple[slice, slice], pixels: NDArray[Any]) -> None:
        for row in self._seek_each(pixels, window):
            self._file.write(np.ascontiguousarray(row, self._raster.dtype).data)

    def _seek_each(
        self, pixels: NDArray[Any], window: tuple[slice, slice]
    ) -> Iterator[NDArray[Any]]:
        raster, (rows, columns) = self._raster, window
        for number, row in enumerate(pixels, rows.start):
            place = number % self._capacity * raster.width + columns.start
            self._file.seek(place * raster.pixel_bytes)
            yield row


def cut(span: slice, step: int) -> Iterator[slice]:
    """Divide a span into parts of `step`, the last of which may be shorter."""
    return (slice(at, min(at + step, span.stop)) for at in range(span.start, span.stop, step))
