"""Passes over single pixels: to floats, luma, adding detail, rounding. Rows must be contiguous."""

from collections.abc import Sized
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from srflow.kernels import simd
from srflow.kernels.compiler import lean_kernel

#: The largest scale of one pass: `add_detail` moves this many values at a time.
MAX_MODEL_SCALE = 4

_RUN = 4  # Pixels that are unpacked in one turn of a loop.


def band_count(count: int) -> Sized:
    """Return a number of bands as the length of a kernel's argument.

    A tuple's length is part of its type, so the usual numbers each get a vectorised loop.
    """
    return (0,) * count if count <= 4 else np.empty(count)


@lean_kernel
def matrix_row(matrix: NDArray[Any], row: int) -> tuple[Any, Any, Any]:
    """Return a row of three as a tuple, which stays in registers."""
    return matrix[row, 0], matrix[row, 1], matrix[row, 2]


@lean_kernel
def separate(bands: Sized, first_row: NDArray[Any], stride: int, image: NDArray[Any]) -> None:
    """Copy interleaved pixels into ``(bands, rows, columns)`` floats.

    `bands` is from `band_count`. The rows lie `stride` elements apart.
    """
    count, (_, rows, columns) = len(bands), image.shape
    for y in range(rows):
        source, target = simd.flat_view(first_row, y * stride, 0), simd.flat_view(image, (0, y), 0)
        for x in range(columns):
            for band in range(count):
                target[np.uint64(band * rows * columns + x)] = source[np.uint64(x * count + band)]


@lean_kernel
def mix(image: NDArray[Any], weights: NDArray[Any], luma: NDArray[Any]) -> None:
    """Set ``luma`` ``(rows, columns)`` to the weighted sum of the first three planes of `image`."""
    rows, columns = luma.shape
    red_weight, green_weight, blue_weight = weights[0], weights[1], weights[2]
    for y in range(rows):
        red, green = simd.flat_view(image, (0, y), columns), simd.flat_view(image, (1, y), columns)
        blue, target = simd.flat_view(image, (2, y), columns), simd.flat_view(luma, (y,), columns)
        for x in range(columns):
            target[x] = red_weight * red[x] + green_weight * green[x] + blue_weight * blue[x]


class Merging(NamedTuple):
    """What `add_detail` adds.

    Attributes
    ----------
    detail : (groups, small_rows, small_columns, channels) float32
    scale : int
    colours : int
        How many of the first groups go to red, green and blue.
    mixing : (3, 3) float
        The share that red, green and blue take of each of those, and then zeros.
    gain : float
        Multiplies each further group, which goes to the next plane.
    top, left : int
        Where the image starts inside the first pixel of the detail.
    unpacked : (3, stripe + 3 * MAX_MODEL_SCALE) float32
        Scratch space.
    """

    detail: NDArray[np.float32]
    scale: int
    colours: int
    mixing: NDArray[Any]
    gain: Any
    top: int
    left: int
    unpacked: NDArray[np.float32]


class Rounding(NamedTuple):
    """How `quantise` rounds.

    Attributes
    ----------
    bands
        From `band_count`.
    lowest, highest : float
        Of the row's type.
    whole : bool
        Whether to round to whole numbers.
    """

    bands: Sized
    lowest: Any
    highest: Any
    whole: bool


@lean_kernel
def add_detail(row: NDArray[Any], y: int, x: int, width: int, merging: Merging) -> None:
    """Add to a ``(planes, stripe)`` row, which lies at `y` and `x`, its part of the detail."""
    detail, scale, colours, mixing, gain, top, left, unpacked = merging
    small_row, phase = divmod(y + top, scale)
    first, skipped = divmod(x + left, scale)
    step, last = detail.strides[2] // 4, (skipped + width - 1) // scale
    whole = last // _RUN * _RUN
    sources = simd.clamped_offsets(0, _RUN, step, _RUN)
    targets = simd.clamped_offsets(0, _RUN, scale, _RUN)
    for group in range(len(detail)):
        packed = simd.flat_view(detail, (group, small_row, first, phase * scale), 0)
        values = simd.flat_view(unpacked, (group if group < colours else 0,), 0)
        for i in range(0, whole, _RUN):  # Each store overwrites the excess of the one before.
            for j in range(_RUN):
                piece = simd.load(packed, sources[j], i * step, MAX_MODEL_SCALE)
                simd.store(values, targets[j], i * scale, piece)
        for i in range(whole, last + 1):  # A whole piece could reach past the end of the detail.
            for j in range(scale):
                values[np.uint64(i * scale + j)] = packed[np.uint64(i * step + j)]
        if group == colours - 1:
            _add_to_colours(unpacked, colours, skipped, width, mixing, row)
        elif group >= colours:
            plane = group - colours + 3 if colours else group
            own = simd.flat_view(values, skipped, width)
            target = simd.flat_view(row, (plane,), width)
            for i in range(width):
                target[i] += gain * own[i]


@lean_kernel
def _add_to_colours(
    unpacked: NDArray[np.float32],
    count: int,
    start: int,
    width: int,
    mixing: NDArray[Any],
    row: NDArray[Any],
) -> None:
    """Add ``mixing @ unpacked[:, start:]`` to red, green and blue. Only `count` rows are set."""
    first, second = (
        simd.flat_view(unpacked, (0, start), 0),
        simd.flat_view(unpacked, (count // 2, start), 0),
    )
    third = simd.flat_view(unpacked, (count - 1, start), 0)
    red, green = simd.flat_view(row, (0,), 0), simd.flat_view(row, (1,), 0)
    blue = simd.flat_view(row, (2,), 0)
    r, g, b = matrix_row(mixing, 0), matrix_row(mixing, 1), matrix_row(mixing, 2)
    for i in range(width):
        u, v, w = first[i], second[i], third[i]
        red[i] = red[i] + r[0] * u + r[1] * v + r[2] * w
        green[i] = green[i] + g[0] * u + g[1] * v + g[2] * w
        blue[i] = blue[i] + b[0] * u + b[1] * v + b[2] * w


@lean_kernel
def quantise(row: NDArray[Any], pixels: NDArray[Any], rounding: Rounding) -> None:
    """Clip and round a ``(bands, stripe)`` row, and interleave it into ``(columns * bands,)``."""
    bands, lowest, highest, whole = rounding
    count, length = len(bands), row.shape[1]
    values = simd.flat_view(row, 0, 0)
    for x in range(len(pixels) // count):
        for band in range(count):
            value = values[np.uint64(band * length + x)]
            value = lowest if value < lowest else value
            value = highest if value > highest else value
            pixels[np.uint64(x * count + band)] = np.rint(value) if whole else value
