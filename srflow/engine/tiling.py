"""Cut the output into tiles, give each its input with a halo, and run them on threads."""

import functools
import itertools
import math
import sys
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.common.raster import Pixels, Raster
from srflow.engine.bands import BandGroup
from srflow.engine.pipeline import Pipeline
from srflow.engine.tile_pool import TilePool
from srflow.kernels.buffers import Workspace
from srflow.options import Edges

_STRIP_BYTES = 32 << 20
#: A strip with fewer rows spends most of its time on its halo, so it may be half as large again.
_LOW_STRIP, LOW_STRIP_BYTES = 32, 48 << 20
#: If the input of a strip, with its halo, is larger than this, the next is not read ahead.
READ_AHEAD_BYTES = 96 << 20
#: Tiles of at least this many blocks a side may be a little uneven.
_BLOCKS_PER_TILE = 8

#: An output, and the function that waits until it is filled.
_Started = tuple[NDArray[Any], Callable[[], None]]


@dataclass(frozen=True)
class Tiler:
    """Apply a pipeline to an image of any size.

    Attributes
    ----------
    pipeline : Pipeline
    raster : Raster
        The output has its bands and type.
    side : int
        The side of a tile, in pixels of the output.
    edges : {"mirror", "wrap"}
    threads : int
    groups : list of BandGroup
        Each of them has tiles of its own.
    """

    pipeline: Pipeline
    raster: Raster
    side: int
    edges: Edges
    threads: int
    groups: list[BandGroup]

    def window(self, pixels: Pixels, rows: range, columns: range) -> NDArray[Any]:
        """Return a ``(rows, columns, bands)`` part of the output."""
        with self._pool(len(rows) * len(columns)) as pool:
            parts = [
                _finish(self._start(pool, pixels, part, columns, join_in=True))
                for part in self._split(rows, self._readable_rows(columns), axis=0)
            ]
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def strips(self, pixels: Pixels, rows: range, columns: range) -> Generator[NDArray[Any]]:
        """Yield a part of the output from the top. One strip is computed while the last is used."""
        if self.edges == "wrap":  # The first rows depend on the last.
            pixels = pixels[0 : self.raster.height, 0 : self.raster.width]
        enough_tiles = self.side * math.ceil(2 * self.threads * self.side / len(columns))
        fitting = min(self._fitting_rows(len(columns)), self._readable_rows(columns))
        height = min(fitting, enough_tiles)
        input_rows = len(self.pipeline.needs(rows[:height], columns)[0])
        ahead = 1 if input_rows * self.raster.row_bytes <= READ_AHEAD_BYTES else 0
        started: deque[_Started] = deque()
        empty = Workspace().empty  # The system takes longer to clear new pages than to fill them.
        with self._pool(len(rows) * len(columns)) as pool:
            for strip in self._split(rows, height, axis=0):
                started.append(self._start(pool, pixels, strip, columns, empty=empty))
                if len(started) > ahead:
                    yield _finish(started.popleft())
            if started:
                yield _finish(started.popleft())

    def _fitting_rows(self, width: int) -> int:
        row_bytes = width * self.raster.pixel_bytes
        return max(_STRIP_BYTES // row_bytes, min(LOW_STRIP_BYTES // row_bytes, _LOW_STRIP), 1)

    def _readable_rows(self, columns: range) -> int:
        """Count the rows to make at once. In a reduction, it is their input that must fit."""
        down, across = self.pipeline.zoom
        if down * across >= 1:
            return sys.maxsize
        return math.ceil(self._fitting_rows(math.ceil(len(columns) / across)) * down)

    def _pool(self, area: int) -> TilePool:
        return TilePool(min(self.threads, math.ceil(area / self.side**2) * len(self.groups)))

    def _start(
        self,
        pool: TilePool,
        pixels: Pixels,
        rows: range,
        columns: range,
        *,
        join_in: bool = False,
        empty: Callable[..., NDArray[Any]] = np.empty,
    ) -> _Started:
        pipeline = self.pipeline
        block = _Block(pixels, self.raster, self.edges, *pipeline.needs(rows, columns))
        output = empty((len(rows), len(columns), self.raster.bands), self.raster.dtype)

        def compute(tile: tuple[range, range, BandGroup], workspace: Workspace) -> None:
            down, across, (bands, measures) = tile
            needs = pipeline.needs(down, across)
            run = functools.partial(pipeline.run, workspace=workspace, measures=measures)
            place = output[_within(down, rows.start), _within(across, columns.start)]
            place = place.transpose(2, 0, 1)
            if len(self.groups) == 1:
                run(block.read(*needs), down, across, out=place)
            else:  # Groups that share a band write the same values into it.
                place[bands] = run(block.read(*needs, bands), down, across)

        heights = self._split(rows, self.side, axis=0)
        # A short strip gets wide tiles, which with their halos have the area of a square one.
        margin = 2 * math.ceil(pipeline.halo * min(pipeline.zoom))
        width = (self.side + margin) ** 2 // (len(heights[0]) + margin) - margin
        # Downwards first: threads side by side would each fault in the same pages of the output.
        widths = self._split(columns, width, axis=1)
        tiles = ((y, x, group) for x, y, group in itertools.product(widths, heights, self.groups))
        return output, pool.start(compute, tiles, join_in=join_in)

    def _split(self, span: range, longest: int, axis: int) -> list[range]:
        """Cut a span into equal parts, between input pixels if the scale is a whole number."""
        zoom = self.pipeline.zoom[axis]
        unit = zoom.numerator if zoom.denominator == 1 and zoom <= longest else 1
        units = math.ceil(len(span) / unit)
        count = math.ceil(units / (max(longest, 1) // unit))
        cuts = [min(span.start + units * i // count * unit, span.stop) for i in range(count + 1)]
        if (step := unit * self.pipeline.block) > unit and longest >= _BLOCKS_PER_TILE * step:
            # In the middle of a block, the halos of both sides fit into that one block.
            cuts[1:-1] = (cut // step * step + step // 2 for cut in cuts[1:-1])
        return list(itertools.starmap(range, itertools.pairwise(cuts)))


class _Block:
    """Input pixels, read once, that continue beyond the image's edges."""

    def __init__(
        self, pixels: Pixels, raster: Raster, edges: Edges, rows: range, columns: range
    ) -> None:
        self.sizes, self.edges = raster.shape[:2], edges
        down, across = fold(rows, raster.height, edges), fold(columns, raster.width, edges)
        self.corner = top, left = int(down.min()), int(across.min())
        self.pixels = np.asarray(pixels[top : int(down.max()) + 1, left : int(across.max()) + 1])

    def read(
        self, rows: range, columns: range, bands: list[int] | slice = np.s_[:]
    ) -> NDArray[Any]:
        """Return a ``(bands, rows, columns)`` view of interleaved pixels."""
        down, across = (
            _runs(span, size, self.edges, origin)
            for span, size, origin in zip((rows, columns), self.sizes, self.corner, strict=True)
        )
        if len(down) == len(across) == 1:
            pixels = self.pixels[down[0][1], across[0][1], bands]
        else:
            shape = len(rows), len(columns), len(self.pixels[0, 0, bands])
            pixels = np.empty(shape, self.pixels.dtype)
            for (new_y, y), (new_x, x) in itertools.product(down, across):
                pixels[new_y, new_x] = self.pixels[y, x, bands]
        return pixels.transpose(2, 0, 1)


@functools.lru_cache(maxsize=4096)
def _runs(span: range, size: int, edges: Edges, origin: int) -> list[tuple[slice, slice]]:
    """Cut a span where it crosses an edge. Return each part's place in it and in a block."""
    places = (fold(span, size, edges) - origin).tolist()
    cuts = [0, *range(size - span.start % size, len(span), size), len(span)]
    runs = []
    for start, stop in itertools.pairwise(cuts):
        first, last = places[start], places[stop - 1]
        backwards = slice(first, last - 1 if last else None, -1)
        runs.append((slice(start, stop), slice(first, last + 1) if first <= last else backwards))
    return runs


def fold(span: range, size: int, edges: Edges = "mirror") -> NDArray[np.intp]:
    """Return the pixel inside an axis of `size` that stands for each position of `span`."""
    places = np.arange(span.start, span.stop) % (size if edges == "wrap" else 2 * size)
    return np.minimum(places, 2 * size - 1 - places)


def _within(span: range, origin: int) -> slice:
    return slice(span.start - origin, span.stop - origin)


def _finish(started: _Started) -> NDArray[Any]:
    output, wait = started
    wait()
    return output
