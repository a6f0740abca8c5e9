"""Average blocks of pixels ahead of a strong reduction, whose filter would outgrow any tile."""

import dataclasses
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.common.raster import Pixels, Raster
from srflow.stages.holes import find_holes

#: The filter is left to reduce by at least this much, which hides the blocks' own aliasing.
_LEFT_TO_FILTER = 4
_PIECE_BYTES = 2 << 20

#: The rows and columns of a block.
Bins = tuple[int, int]
UNBINNED = 1, 1


def bin_size(zoom: Fraction) -> int:
    """Return the side of a block: a power of two, so that it divides a repeating texture."""
    largest = zoom.denominator // (zoom.numerator * _LEFT_TO_FILTER)
    return 1 << max(largest.bit_length() - 1, 0)


def binned_raster(raster: Raster, bins: Bins) -> Raster:
    """Describe the blocks. The last ones may reach past the image."""
    height, width = -(-raster.height // bins[0]), -(-raster.width // bins[1])
    return dataclasses.replace(raster, height=height, width=width)


class BinnedPixels:
    """The means of an image's blocks. Windows that move down read each input row once, in order."""

    def __init__(self, raster: Raster, pixels: Pixels, bins: Bins) -> None:
        self._raster, self._pixels, self._bins = raster, pixels, bins
        self._last = range(0), slice(0), np.empty(0)

    def __getitem__(self, window: tuple[slice, slice]) -> NDArray[Any]:
        raster, rows, columns = self._raster, range(window[0].start, window[0].stop), window[1]
        means = np.empty((len(rows), columns.stop - columns.start, raster.bands), raster.dtype)
        last_rows, last_columns, last_means = self._last
        known = 0
        if columns == last_columns and rows.start in last_rows:
            overlap = last_means[rows.start - last_rows.start :][: len(rows)]
            known = len(overlap)
            means[:known] = overlap
        step = max(_PIECE_BYTES // (means[0].nbytes * self._bins[0] * self._bins[1]), 1)
        for at in range(known, len(rows), step):
            means[at : at + step] = self._means(rows[at : at + step], columns)
        self._last = rows, columns, means
        return means

    def _means(self, rows: range, columns: slice) -> NDArray[Any]:
        raster, (down, across) = self._raster, self._bins
        pixels = self._pixels[
            rows.start * down : min(rows.stop * down, raster.height),
            columns.start * across : min(columns.stop * across, raster.width),
        ]
        missing = -len(pixels) % down, -pixels.shape[1] % across
        if any(missing):
            pixels = np.pad(pixels, ((0, missing[0]), (0, missing[1]), (0, 0)), "symmetric")
        if raster.nodata is None and raster.dtype.kind != "f":
            return self._rounded(self._visible_means(pixels, None))
        holes = find_holes(pixels.transpose(2, 0, 1), raster.nodata, rgb=raster.rgb)
        holes = holes.transpose(1, 2, 0)
        means = self._rounded(self._visible_means(pixels, holes if holes.any() else None))
        # A block is a hole if its middle is, and never because its mean is the marker.
        middles = np.s_[down // 2 :: down, across // 2 :: across]
        return np.where(holes[middles] | (means == raster.nodata), pixels[middles], means)

    def _visible_means(self, pixels: NDArray[Any], holes: NDArray[Any] | None) -> NDArray[Any]:
        """Leave out the holes, and weigh straight colour by its alpha."""
        values = pixels if holes is None else np.where(holes, 0, pixels)
        counts = self._bins[0] * self._bins[1] if holes is None else self._sums(~holes)
        sums = self._sums(values)
        means: NDArray[Any] = sums / np.maximum(counts, 1)
        if self._raster.alpha == "straight":
            shown = self._sums(np.multiply(values[..., :-1], values[..., -1:], dtype=sums.dtype))
            np.divide(shown, sums[..., -1:], out=means[..., :-1], where=sums[..., -1:] > 0)
        return means

    def _sums(self, values: NDArray[Any]) -> NDArray[Any]:
        """Add up each block in one fixed order, so that no window rounds it differently."""
        down = self._bins[0]
        wide = np.float32 if self._raster.dtype.itemsize == 1 else np.float64
        sums: NDArray[Any] = values[::down].astype(wide)
        for row in range(1, down):
            sums += values[row::down]
        planes = sums.transpose(2, 0, 1)  # NumPy is slow where its inner loop runs over bands.
        for _ in range(self._bins[1].bit_length() - 1):
            planes = np.add(planes[..., ::2], planes[..., 1::2], order="C")
        return planes.transpose(1, 2, 0)

    def _rounded(self, means: NDArray[Any]) -> NDArray[Any]:
        dtype = self._raster.dtype
        if dtype.kind != "f":  # The largest 64-bit integers round up, out of range.
            means = np.minimum(np.rint(means), np.nextafter(float(np.iinfo(dtype).max + 1), 0))
        return means.astype(dtype)
