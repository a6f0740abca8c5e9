"""Passes over single pixels: to floats, luma, adding detail, rounding. Rows must be contiguous."""

from collections.abc import Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.kernels import simd
from srflow.kernels.compiler import lean_kernel

#: The largest scale of one pass: `add_detail` moves this many values at a time.
MAX_MODEL_SCALE = 4


def band_count(count: int) -> Sized:
    """Return a number of bands as the length of a kernel's argument.

    A tuple's length is part of its type, so the usual numbers each get a vectorised loop.
    """
    return (0,) * count if count <= 4 else np.empty(count)


@lean_kernel
def separate(bands: Sized, pixels: NDArray[Any], image: NDArray[Any]) -> None:
    """Copy interleaved ``(rows, columns, bands)`` pixels into ``(bands, rows, columns)`` floats.

    `bands` is from `band_count`.
    """
    count, (_, rows, columns) = len(bands), image.shape
    for y in range(rows):
        source, target = simd.line(pixels, (y,), 0), simd.line(image, (0, y), 0)
        for x in range(columns):
            for band in range(count):
                target[np.uint64(band * rows * columns + x)] = source[np.uint64(x * count + band)]


@lean_kernel
def mix(image: NDArray[Any], weights: NDArray[Any], luma: NDArray[Any]) -> None:
    """Set ``luma`` ``(rows, columns)`` to the weighted sum of the first three planes of `image`."""
    rows, columns = luma.shape
    red_weight, green_weight, blue_weight = weights[0], weights[1], weights[2]
    for y in range(rows):
        red, green = simd.line(image, (0, y), columns), simd.line(image, (1, y), columns)
        blue, target = simd.line(image, (2, y), columns), simd.line(luma, (y,), columns)
        for x in range(columns):
            target[x] = red_weight * red[x] + green_weight * green[x] + blue_weight * blue[x]


@lean_kernel
def add_detail(
    row: NDArray[Any],
    y: int,
    x: int,
    width: int,
    detail: NDArray[np.float32],
    scale: int,
    shared: int,
    gain: Any,
    top: int,
    left: int,
    unpacked: NDArray[np.float32],
) -> None:
    """Add to a row of the enlarged image its part of each pixel's ``scale * scale`` details.

    Parameters
    ----------
    row : (planes, stripe) float
    y, x, width : int
        Where in the image the row lies.
    detail : (groups, small_rows, small_columns, channels) float32
    scale : int
    shared : int
        How many planes of the image take the first group. Each further plane takes the next.
    gain : float
        Multiplies the detail.
    top, left : int
        Where the image starts inside the first pixel of the detail.
    unpacked : (stripe + 3 * MAX_MODEL_SCALE,) float32
        Scratch space.
    """
    small_row, phase = divmod(y + top, scale)
    first, skipped = divmod(x + left, scale)
    step, last = detail.strides[2] // 4, (skipped + width - 1) // scale
    values = simd.line(unpacked, skipped, width)
    for group in range(len(detail)):
        packed = simd.line(detail, (group, small_row, first, phase * scale), 0)
        for i in range(last):  # Each store overwrites the excess of the one before.
            simd.store(unpacked, 0, i * scale, simd.load(packed, 0, i * step, MAX_MODEL_SCALE))
        for i in range(scale):  # A whole piece could reach past the end of the detail.
            unpacked[last * scale + i] = packed[last * step + i]
        for plane in range(group + shared - 1 if group else 0, group + shared):
            target = simd.line(row, (plane,), width)
            for i in range(width):
                target[i] += gain * values[i]


@lean_kernel
def quantise(
    row: NDArray[Any], pixels: NDArray[Any], bands: Sized, lowest: Any, highest: Any, whole: bool
) -> None:
    """Clip a row, round it if `whole`, and interleave its planes.

    Parameters
    ----------
    row : (bands, at least columns) float
    pixels : (columns * bands,) integer or float
    bands
        From `band_count`.
    lowest, highest : float
        Of the row's type.
    whole : bool
    """
    count, length = len(bands), row.shape[1]
    values = simd.line(row, 0, 0)
    for x in range(len(pixels) // count):
        for band in range(count):
            value = values[np.uint64(band * length + x)]
            value = lowest if value < lowest else value
            value = highest if value > highest else value
            pixels[np.uint64(x * count + band)] = np.rint(value) if whole else value
