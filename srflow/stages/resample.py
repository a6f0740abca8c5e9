"""Resampling as MATLAB's ``imresize`` does it, which is the papers' protocol."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from srflow.kernels.buffers import aligned_copy
from srflow.kernels.resampling import ROWS, SPAN, Resampling
from srflow.kernels.simd import LANES
from srflow.stages.base import Stage, Tile, Zoom, cover, nearest_pixels
from srflow.stages.sweep import Sweep


@dataclass(frozen=True)
class Filter:
    """An interpolation kernel: its weight at a signed distance, which is zero past `radius`."""

    weight: Callable[[NDArray[np.float64]], NDArray[np.float64]]
    radius: int


def _cubic(distance: NDArray[np.float64]) -> NDArray[np.float64]:
    x = np.abs(distance)
    near, far = (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2
    return np.where(x <= 1, near, np.where(x < 2, far, 0.0))


#: Keys's cubic with a = -0.5.
CUBIC = Filter(_cubic, 2)
#: The windowed sinc with three lobes.
LANCZOS = Filter(lambda x: np.sinc(x) * np.sinc(x / 3) * (np.abs(x) < 3), 3)


class Resample(Stage):
    """Resize a field with pixel centres aligned. To shrink, the filter is widened to match.

    Parameters
    ----------
    zoom : int, Fraction, or a pair of Fractions for rows and columns
    kernel : Filter
    reads, writes : str
    """

    def __init__(
        self,
        zoom: int | Fraction | Zoom,
        kernel: Filter,
        *,
        reads: str = "image",
        writes: str = "image",
    ) -> None:
        self.zoom = zoom if isinstance(zoom, tuple) else (Fraction(zoom), Fraction(zoom))
        self.kernel, smallest = kernel, min(self.zoom)
        self.halo = kernel.radius if smallest >= 1 else math.ceil(kernel.radius / smallest) + 1
        self.reads, self.writes = {reads: self.halo}, writes
        self._ratios = [ratio.as_integer_ratio() for ratio in self.zoom]

    def __call__(self, tile: Tile) -> NDArray[Any]:
        """Return ``(planes, rows, columns)``."""
        return Sweep(resample=self)(tile)

    def resampling(self, tile: Tile, row: NDArray[Any]) -> Resampling:
        """Return the matrices by which the sweep makes each ``(planes, stripe)`` row."""
        down, across = (
            _Axis(self.kernel, self.halo, row.dtype, new, old, span.start % new, len(span))
            for (new, old), span in zip(self._ratios, (tile.rows, tile.columns), strict=True)
        )
        tops, vertical = _taps(down)
        ring_rows = 1 << (vertical.shape[1] + ROWS - 2).bit_length()
        ring = tile.empty((len(row), ring_rows, row.shape[1]), row.dtype)
        return Resampling(*_banded(across), ring, tops, vertical)


class Bicubic(Resample):
    """`Resample` by `CUBIC`, into the field ``enlarged`` unless told otherwise."""

    def __init__(
        self, zoom: int | Fraction | Zoom, *, reads: str = "image", writes: str = "enlarged"
    ) -> None:
        super().__init__(zoom, CUBIC, reads=reads, writes=writes)


class Nearest(Stage):
    """Resize by copying the input pixel under each new centre, whatever its type."""

    reads = {"pixels": 0}
    writes = "output"

    def __init__(self, zoom: Zoom) -> None:
        self.zoom = zoom

    def __call__(self, tile: Tile) -> NDArray[Any]:
        """Return ``(bands, rows, columns)``, as a view of interleaved pixels."""
        pixels = tile["pixels"].transpose(1, 2, 0)
        for axis, span, zoom in ((1, tile.columns, self.zoom[1]), (0, tile.rows, self.zoom[0])):
            if zoom != 1:
                pixels = pixels.take(nearest_pixels(span, zoom) - cover(span, zoom).start, axis)
        return pixels.transpose(2, 0, 1)


class _Axis(NamedTuple):
    """All that the weights depend on: `length` pixels from `start`, `new` for every `old`."""

    kernel: Filter
    halo: int
    dtype: np.dtype[Any]
    new: int
    old: int
    start: int
    length: int


@functools.lru_cache(maxsize=1024)
def _taps(axis: _Axis) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """Return each new pixel's first source pixel ``(length,)`` and weights ``(length, taps)``."""
    new, old, span = axis.new, axis.old, range(axis.start, axis.start + axis.length)
    # Positions are whole numbers of 1 / (2 * new) source pixels, so no tiling can round them apart.
    centres = (2 * np.arange(span.start, span.stop) + 1) * old - new
    unit = 2 * max(new, old)
    reach = axis.kernel.radius * unit
    firsts = (centres - reach) // (2 * new) + 1
    sources = firsts[:, None] + np.arange(-(-reach // new))
    weights = axis.kernel.weight((2 * new * sources - centres[:, None]) / unit)
    weights /= weights.cumsum(axis=1)[:, -1:]
    return firsts - cover(span, Fraction(new, old)).start + axis.halo, weights.astype(axis.dtype)


@functools.lru_cache(maxsize=1024)
def _banded(axis: _Axis) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """Return the same weights as a banded matrix, cut into registers of output pixels."""
    firsts, weights = _taps(axis)
    padded = np.arange(axis.length + -axis.length % SPAN)
    pixels = np.minimum(padded, axis.length - 1).reshape(-1, LANES)
    firsts, taps = firsts[pixels], weights.shape[1]
    band = int((firsts[:, -1] - firsts[:, 0]).max()) + taps
    starts = np.minimum(firsts[:, 0], firsts[-1, -1] + taps - band)
    matrix = np.zeros((len(pixels), LANES, band), axis.dtype)
    places = (firsts - starts[:, None])[..., None] + np.arange(taps)
    np.put_along_axis(matrix, places, weights[pixels], axis=2)
    return starts, aligned_copy(matrix.transpose(0, 2, 1), axis.dtype)
