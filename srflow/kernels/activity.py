"""Find the patches that are worth a regressor."""

import numpy as np
from numpy.typing import NDArray

from srflow.kernels import simd
from srflow.kernels.compiler import lean_kernel
from srflow.kernels.restoration import CHANNELS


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
    noisy: NDArray[np.float32],
    gains: NDArray[np.float32],
    ring: NDArray[np.float32],
    activity: NDArray[np.float32],
) -> None:
    """Do as `measure_activity` does, and sum over the first three channels.

    `noisy` is ``(planes, rows + 4, columns + 4, 5)`` with contiguous rows, and the rows of `ring`
    are five times as long.
    """
    planes, rows, columns = activity.shape
    terms = simd.flat_view(ring, (3,), (columns + 2) * CHANNELS)
    for plane in range(planes):
        gain = gains[plane]
        for y in range(rows + 2):
            above, below = (
                simd.flat_view(noisy, (plane, y, 1), 0),
                simd.flat_view(noisy, (plane, y + 2, 1), 0),
            )
            row, squares = (
                simd.flat_view(noisy, (plane, y + 1), 0),
                simd.flat_view(ring, (y % 3,), 0),
            )
            for i in range(len(terms)):
                around = (row[i] + row[i + 2 * CHANNELS]) + (above[i] + below[i])
                laplacian = gain * (around - np.float32(4) * row[i + CHANNELS])
                terms[i] = laplacian * laplacian
            for x in range(columns + 2):
                at = np.uint64(x * CHANNELS)
                squares[x] = terms[at] + terms[at + np.uint64(1)] + terms[at + np.uint64(2)]
            if y >= 2:
                _sum_patches(ring, y, simd.flat_view(activity, (plane, y - 2), columns))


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
        values = simd.flat_view(activity, (row // rows, row % rows), width)
        is_active = False
        for x in range(width):  # This loop is vectorised, and most rows of chroma end with it.
            is_active |= values[x] > threshold
        if not is_active:
            continue
        for x in range(width):  # Without a branch, which the processor could not predict.
            columns[count] = x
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
