"""Into and out of the five interleaved channels that a restorer works on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.kernels import simd
from srflow.kernels.compiler import lean_kernel
from srflow.kernels.pixels import matrix_row

#: Y, Cb and Cr, then the noise level of Y, and that of Cb and Cr.
CHANNELS = 5

#: The width of the narrowest vector that holds them.
PIXEL = 8

_LEAST_VARIANCE = 0.04
_LIMIT = 1e9  # In noise levels. It keeps the sums of a far outlier finite.


@lean_kernel
def interleave(
    bands: NDArray[Any],
    matrix: NDArray[Any],
    offset: Any,
    chroma: float,
    growth: float,
    noisy: NDArray[np.float32],
) -> None:
    """Set Y, Cb and Cr to ``matrix @ (bands - offset)``, and the levels by Y.

    Parameters
    ----------
    bands : (1 or 3, rows, columns) float, with contiguous rows
        A single band stands for all three.
    matrix : (3, 3) float
    offset : float
    chroma, growth : float
        As in `Noise`.
    noisy : (rows, columns, 5) float32, C-contiguous
    """
    count, rows, columns = bands.shape
    slope, ratio, one = np.float32(growth), np.float32(chroma), np.float32(1)
    for y in range(rows):
        red, green = simd.flat_view(bands, (0, y), 0), simd.flat_view(bands, (count // 2, y), 0)
        blue, target = simd.flat_view(bands, (count - 1, y), 0), simd.flat_view(noisy, (y,), 0)
        for x in range(columns):
            r, g, b = red[x] - offset, green[x] - offset, blue[x] - offset
            luma = _weighted(matrix[0, 0], matrix[0, 1], matrix[0, 2], r, g, b)
            level = np.sqrt(max(one + slope * luma, np.float32(_LEAST_VARIANCE)))
            at = x * CHANNELS
            target[at] = luma
            target[at + 1] = _weighted(matrix[1, 0], matrix[1, 1], matrix[1, 2], r, g, b)
            target[at + 2] = _weighted(matrix[2, 0], matrix[2, 1], matrix[2, 2], r, g, b)
            target[at + 3], target[at + 4] = level, level * ratio


@lean_kernel
def _weighted(red: Any, green: Any, blue: Any, r: Any, g: Any, b: Any) -> np.float32:
    value = np.float32(red * r + green * g + blue * b)
    return min(max(value, np.float32(-_LIMIT)), np.float32(_LIMIT))


@lean_kernel
def smooth_flat(
    noisy: NDArray[np.float32],
    activity: NDArray[np.float32],
    threshold: np.float32,
    share: np.float32,
    limits: NDArray[np.float32],
    scratch: NDArray[np.float32],
    smooth: NDArray[np.float32],
) -> None:
    """Set ``smooth = noisy + clip(share * (mean of 4 neighbours - noisy), -limit, limit)``.

    Parameters
    ----------
    noisy : (rows + 2, columns + 2, 5) float32, with contiguous rows
    activity : (rows, columns) float32, with contiguous rows
    threshold, share : float32
    limits : (2, PIXEL) float32
        For each channel: up to that `threshold` of `activity`, and above it.
    scratch : (5 * columns + PIXEL,) float32
    smooth : (rows, columns, 5) float32, with contiguous rows
    """
    rows, columns = activity.shape
    for y in range(rows):
        activities = simd.flat_view(activity, (y,), 0)
        for x in range(columns):  # Each store overwrites the excess of the one before.
            own = simd.load(limits, 0, PIXEL * (activities[x] > threshold), PIXEL)
            simd.store(scratch, 0, x * CHANNELS, own)
        above, below = simd.flat_view(noisy, (y, 1), 0), simd.flat_view(noisy, (y + 2, 1), 0)
        left, right = simd.flat_view(noisy, (y + 1,), 0), simd.flat_view(noisy, (y + 1, 2), 0)
        middle, target = simd.flat_view(noisy, (y + 1, 1), 0), simd.flat_view(smooth, (y,), 0)
        for i in range(columns * CHANNELS):
            mean = np.float32(0.25) * ((above[i] + below[i]) + (left[i] + right[i]))
            target[i] = middle[i] + min(max(share * (mean - middle[i]), -scratch[i]), scratch[i])


@lean_kernel
def removed(
    noisy: NDArray[np.float32],
    restored: NDArray[np.float32],
    matrix: NDArray[Any],
    bands: NDArray[Any],
) -> None:
    """Set ``bands = matrix @ (noisy - restored)``, of their Y, Cb and Cr.

    Parameters
    ----------
    noisy, restored : (rows, columns, 5) float32, with contiguous rows
    matrix : (3, 3) float
    bands : (1 or 3, rows, columns) float
    """
    count, rows, columns = bands.shape
    to_red, to_green, to_blue = matrix_row(matrix, 0), matrix_row(matrix, 1), matrix_row(matrix, 2)
    for y in range(rows):
        before, after = simd.flat_view(noisy, (y,), 0), simd.flat_view(restored, (y,), 0)
        red, green = simd.flat_view(bands, (0, y), 0), simd.flat_view(bands, (count // 2, y), 0)
        blue = simd.flat_view(bands, (count - 1, y), 0)
        for x in range(columns):
            at = x * CHANNELS
            luma, cb = before[at] - after[at], before[at + 1] - after[at + 1]
            cr = before[at + 2] - after[at + 2]
            # Red is last, since a single band stands for all three.
            blue[x] = to_blue[0] * luma + to_blue[1] * cb + to_blue[2] * cr
            green[x] = to_green[0] * luma + to_green[1] * cb + to_green[2] * cr
            red[x] = to_red[0] * luma + to_red[1] * cb + to_red[2] * cr


@lean_kernel
def add_multiple(
    image: NDArray[Any], damage: NDArray[Any], factor: Any, result: NDArray[Any]
) -> None:
    """Set ``result = image + factor * damage``, each ``(bands, rows, columns)`` by whole rows."""
    bands, rows, columns = result.shape
    for band in range(bands):
        for y in range(rows):
            source, terms = (
                simd.flat_view(image, (band, y), 0),
                simd.flat_view(damage, (band, y), 0),
            )
            target = simd.flat_view(result, (band, y), 0)
            for x in range(columns):
                target[x] = source[x] + factor * terms[x]
