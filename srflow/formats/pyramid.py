"""Cut a picture and its halvings into tiles, in one pass from top to bottom."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from srflow.common.raster import Raster
from srflow.formats.page import OutputPage
from srflow.formats.spool import Spool, cut
from srflow.formats.strips import regroup

#: A larger row of tiles waits on the disk.
HELD_ROW_BYTES = 96 << 20

_Rows = NDArray[Any] | Spool


class PyramidTile(NamedTuple):
    """A tile and its place. Level 0 is the full size. Tiles on the far edges may be smaller."""

    level: int
    row: int
    column: int
    pixels: NDArray[Any]


def pyramid_levels(raster: Raster, smallest: int) -> list[Raster]:
    """List a raster and its halvings, down to the first with no side above `smallest`."""
    levels = [raster]
    while max(raster.height, raster.width) > smallest:
        raster = replace(raster, height=(raster.height + 1) // 2, width=(raster.width + 1) // 2)
        levels.append(raster)
    return levels


def cut_tiles(
    page: OutputPage, levels: list[Raster], size: tuple[int, int], folder: Path
) -> Iterator[PyramidTile]:
    """Yield the tiles of all levels, each level's in row-major order.

    Each level holds one row of tiles, if need be in a nameless file in `folder`. With several
    levels, the tile's height and width are even.
    """
    height, width = size
    shrink = halve_covered if page.raster.alpha == "straight" else halve
    averages = page.raster.nodata is None and not page.metadata.classes

    def cut_row(level: int, row: int, band: _Rows) -> Iterator[PyramidTile]:
        raster, is_reduced = levels[level], level + 1 < len(levels)
        rows, top = min(height, raster.height - row * height), row % 2 * height // 2
        for column, columns in enumerate(cut(slice(0, raster.width), width)):
            pixels = band[0:rows, columns].copy()  # A view would keep the whole band alive.
            yield PyramidTile(level, row, column, pixels)
            if is_reduced:
                half = shrink(pixels) if averages else pixels[::2, ::2]
                left = columns.start // 2
                reduced[level][top : top + len(half), left : left + half.shape[1]] = half
        if is_reduced and (row % 2 or (row + 1) * height >= raster.height):
            yield from cut_row(level + 1, row // 2, reduced[level])

    with ExitStack() as resources:
        reduced: list[_Rows] = [
            np.empty((height, each.width, each.bands), each.dtype)
            if _fits(each, height)
            else Spool(each, height, folder, resources)
            for each in levels[1:]
        ]
        bands: Iterator[_Rows] = regroup(page, height)
        if not _fits(page.raster, height):
            bands = _spool_bands(page, height, Spool(page.raster, height, folder, resources))
        for row in range(-(-page.raster.height // height)):
            yield from cut_row(0, row, next(bands))
        next(bands, None)


def _fits(raster: Raster, rows: int) -> bool:
    return min(rows, raster.height) * raster.row_bytes <= HELD_ROW_BYTES


def _spool_bands(page: OutputPage, height: int, spool: Spool) -> Iterator[Spool]:
    """Yield the spool each time that it holds the next `height` rows, or the last ones."""
    for number, row in enumerate(regroup(page, 1)):
        spool[number : number + 1, 0 : page.raster.width] = row
        if (number + 1) % height == 0 or number + 1 == page.raster.height:
            yield spool


def halve(pixels: NDArray[Any]) -> NDArray[Any]:
    """Average blocks of 2x2 in a (rows, columns, bands) array. An odd edge counts twice."""
    rows, columns, bands = pixels.shape
    if rows % 2 or columns % 2:
        pixels = np.pad(pixels, ((0, rows % 2), (0, columns % 2), (0, 0)), "edge")
    is_integer = pixels.dtype.kind != "f"
    wide = np.float64 if not is_integer or pixels.itemsize > 2 else f"i{2 * pixels.itemsize}"
    pairs = np.add(pixels[0::2], pixels[1::2], dtype=wide)
    # Adding whole rows one pixel apart does twice the sums, but in loops that vectorise.
    flat = pairs.reshape(len(pairs), -1)
    flat[:, :-bands] += flat[:, bands:]
    means = (pairs + 2) // 4 if is_integer else pairs / 4
    return np.ascontiguousarray(means.astype(pixels.dtype)[:, ::2])


def halve_covered(pixels: NDArray[Any]) -> NDArray[Any]:
    """Halve, weighting colour by the alpha in the last band, so that hidden colour stays hidden."""
    half, alpha = halve(pixels), pixels[..., -1:]
    if alpha.min() == alpha.max():
        return half
    weights = halve(alpha.astype(np.float64))
    colour = halve(pixels[..., :-1] * alpha.astype(np.float64)) / np.where(weights, weights, 1)
    colour = colour if pixels.dtype.kind == "f" else np.rint(colour)
    np.copyto(half[..., :-1], colour, "unsafe", where=weights > 0)
    return half
