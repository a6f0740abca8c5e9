"""Find the patches that are worth a regressor."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.kernels import simd
from srflow.kernels.compiler import lean_kernel
from srflow.kernels.pixels import matrix_row

_RUN = 64  # Patches that are passed over at once if none of them is active.


@lean_kernel
def measure_activity(
    across: NDArray[np.float32],
    down: NDArray[np.float32],
    gains: NDArray[np.float32],
    ring: NDArray[np.float32],
    activity: NDArray[np.float32],
) -> None:
    """Set ``activity`` to the sum over 3 x 3 pixels of ``(gain * laplacian) ** 2``.

    Parameters
    ----------
    across, down : (planes, rows + 4, columns + 4) float32, with contiguous rows
        Each pixel's difference to its right and to its lower neighbour.
    gains : (at least planes,) float32
    ring : (4, columns + 2) float32
        Scratch space.
    activity : (planes, rows, columns) float32
    """
    planes, rows, columns = activity.shape
    for plane in range(planes):
        gain = gains[plane]
        for y in range(rows + 2):
            left, right = (
                simd.flat_view(across, (plane, y + 1), 0),
                simd.flat_view(across, (plane, y + 1, 1), 0),
            )
            above, below = (
                simd.flat_view(down, (plane, y, 1), 0),
                simd.flat_view(down, (plane, y + 1, 1), 0),
            )
            squares = simd.flat_view(ring, (y % 3,), 0)
            for x in range(columns + 2):
                laplacian = gain * ((right[x] - left[x]) + (below[x] - above[x]))
                squares[x] = laplacian * laplacian
            if y >= 2:
                _sum_patches(ring, y, simd.flat_view(activity, (plane, y - 2), columns))


@lean_kernel
def measure_colour_activity(
    bands: NDArray[Any],
    matrix: NDArray[Any],
    ring: NDArray[np.float32],
    activity: NDArray[np.float32],
) -> None:
    """Set ``activity`` to the sum over 3 x 3 pixels of ``laplacian(Y) ** 2 + gradient(C) ** 2``.

    Parameters
    ----------
    bands : (1 or 3, rows + 4, columns + 4) float, with contiguous rows
        A single band stands for all three.
    matrix : (3, 3) float
        Mixes them into Y and the two channels of C. Gradients are differences across a pixel.
    ring : (4, columns + 2) float32
        Scratch space.
    activity : (rows, columns) float32
    """
    count, (rows, columns) = len(bands), activity.shape
    luma, cb, cr = matrix_row(matrix, 0), matrix_row(matrix, 1), matrix_row(matrix, 2)
    for y in range(rows + 2):
        red, green = _three_rows(bands, 0, y), _three_rows(bands, count // 2, y)
        blue, squares = _three_rows(bands, count - 1, y), simd.flat_view(ring, (y % 3,), 0)
        for x in range(columns + 2):
            r, g, b = _differences(red, x), _differences(green, x), _differences(blue, x)
            across = _mixed_square(cb, r[1], g[1], b[1]) + _mixed_square(cr, r[1], g[1], b[1])
            down = _mixed_square(cb, r[2], g[2], b[2]) + _mixed_square(cr, r[2], g[2], b[2])
            squares[x] = _mixed_square(luma, r[0], g[0], b[0]) + across + down
        if y >= 2:
            _sum_patches(ring, y, simd.flat_view(activity, (y - 2,), columns))


@lean_kernel
def _three_rows(bands: NDArray[Any], band: int, top: int) -> tuple[NDArray[Any], ...]:
    return (
        simd.flat_view(bands, (band, top), 0),
        simd.flat_view(bands, (band, top + 1), 0),
        simd.flat_view(bands, (band, top + 2), 0),
    )


@lean_kernel
def _differences(rows: tuple[NDArray[Any], ...], x: int) -> tuple[Any, Any, Any]:
    """Return the Laplacian of the pixel after `x`, and the differences across it and down."""
    middle, right = np.uint64(x + 1), np.uint64(x + 2)
    above, row, below = rows
    around = (row[np.uint64(x)] + row[right]) + (above[middle] + below[middle])
    laplacian = around - np.float32(4) * row[middle]
    return laplacian, row[right] - row[np.uint64(x)], below[middle] - above[middle]


@lean_kernel
def _mixed_square(weights: tuple[Any, Any, Any], r: Any, g: Any, b: Any) -> Any:
    value = weights[0] * r + weights[1] * g + weights[2] * b
    return value * value


@lean_kernel
def _sum_patches(ring: NDArray[np.float32], last: int, target: NDArray[np.float32]) -> None:
    """Sum 3 x 3 values of the three rows of the ring that end with row `last` of the tile."""
    first, second = (
        simd.flat_view(ring, ((last + 1) % 3,), 0),
        simd.flat_view(ring, ((last + 2) % 3,), 0),
    )
    third, sums = simd.flat_view(ring, (last % 3,), 0), simd.flat_view(ring, (3,), 0)
    for x in range(len(target) + 2):
        sums[x] = first[x] + second[x] + third[x]
    for x in range(len(target)):
        target[x] = sums[x] + sums[x + 1] + sums[x + 2]


@lean_kernel
def list_above(
    activity: NDArray[np.float32],
    threshold: np.float32,
    starts: NDArray[np.int64],
    columns: NDArray[np.int32],
) -> None:
    """List, row by row, the columns where ``activity > threshold``.

    Parameters
    ----------
    activity : (planes, rows, width) float32, with contiguous rows
    threshold : float32
    starts : (planes * rows + 1,) int64
        Receives where each row's list starts, and where the last one ends.
    columns : (activity.size,) int32
    """
    planes, rows, width = activity.shape
    count = np.uint64(0)
    for row in range(planes * rows):
        starts[row] = count
        plane, y = divmod(row, rows)
        for left in range(0, width, _RUN):
            values = simd.flat_view(activity, (plane, y, left), min(_RUN, width - left))
            is_active = False
            for x in range(len(values)):  # This loop is vectorised, and spares most of the chroma.
                is_active |= values[x] > threshold
            if not is_active:
                continue
            for x in range(len(values)):  # Without a branch, which could not be predicted.
                columns[count] = left + x
                count += np.uint64(values[x] > threshold)
    starts[planes * rows] = count


@lean_kernel
def place_patches(
    rows: int,
    starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    strides: tuple[int, int, int],
    places: NDArray[np.int32],
) -> None:
    """Set ``places = (plane, row, column) @ strides`` for the patches of a `PatchList`.

    The rest of `places` is set to zero.
    """
    for row in range(len(starts) - 1):
        corner = row // rows * strides[0] + row % rows * strides[1]
        for patch in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            places[patch] = corner + columns[patch] * strides[2]
    for patch in range(len(columns), len(places)):
        places[patch] = 0
