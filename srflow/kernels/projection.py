"""Projection and overlap-add: ``detail[3 x 3 pixels around p] += features[p] @ regressor[p]``."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.kernels import simd
from srflow.kernels.compiler import lean_kernel
from srflow.kernels.simd import LANES

#: A patch is this many low-resolution pixels wide and high.
PATCH = 3

#: Patches that share each load of their regressor.
GROUP = 4

#: One register from each row of a patch.
COLUMN = PATCH * LANES

#: The most by which `sort_patches` lengthens a regressor's list, or a kernel looks ahead in it.
PADDING = 2 * GROUP


@lean_kernel
def sort_patches(
    choices: NDArray[np.int32],
    depth: int,
    channels: int,
    ends: NDArray[np.int64],
    order: NDArray[np.int32],
) -> bool:
    """List the patches regressor by regressor, so that each matrix is fetched once per tile.

    Each list runs column by column, so overlapping patches are in the same order in every tiling.

    Parameters
    ----------
    choices : (planes, rows, columns, k) int32
    depth, channels : int
        The elements per pixel of the features and of the detail.
    ends : (regressors,) int64
        Receives the end of each regressor's list.
    order : (choices.size + PADDING * regressors, 2) int32
        Receives each patch's offset in the features and in the detail. Lists are padded to whole
        groups with patches that land in the spare rows below the detail.

    Returns
    -------
    bool
        Whether every choice was a regressor. If not, nothing was listed.
    """
    planes, rows, columns, k = choices.shape
    chosen = simd.line(choices, 0, choices.size)
    ends[:] = 0
    for i in range(len(chosen)):
        if np.uint32(chosen[i]) >= len(ends):
            return False
        ends[np.uint32(chosen[i])] += 1

    spare = planes * (rows + 2) * (columns + 2) * channels
    start = 0
    for regressor in range(len(ends)):
        count, ends[regressor] = ends[regressor], start
        stop = start + -(-count // GROUP) * GROUP
        for i in range(start + count, stop):
            order[i, 0], order[i, 1] = 0, spare
        start = stop

    for plane in range(planes):
        for x in range(columns):
            for j in range(k):
                for y in range(rows):
                    patch = (plane * rows + y) * columns + x
                    choice = np.uint32(chosen[np.uint64(patch * k + j)])
                    place = np.uint64(ends[choice])
                    ends[choice] += 1
                    order[place, 0] = patch * depth
                    order[place, 1] = ((plane * (rows + 2) + y) * (columns + 2) + x) * channels

    for regressor in range(len(ends)):
        ends[regressor] += -ends[regressor] % GROUP
    return True


@lean_kernel
def project(
    features: NDArray[np.float32],
    weights: NDArray[Any],
    steps: NDArray[np.float32],
    share: np.float32,
    ends: NDArray[np.int64],
    order: NDArray[np.int32],
    row_length: int,
    matrix: NDArray[np.float32],
    detail: NDArray[np.float32],
) -> None:
    """Add each patch's prediction to the detail.

    Parameters
    ----------
    features : (planes, rows, columns, d) float32
    weights : (regressors, chunks, d, PATCH, LANES) int8 or float32
        Each patch row, of ``PATCH * channels`` values, padded and cut into registers.
    steps : (regressors, d) float32
        Multiply the weights.
    share : float32
        Multiplies each prediction: one over the number that are averaged.
    ends, order
        From `sort_patches`.
    row_length : int
        ``(columns + 2) * channels``.
    matrix : (chunks, d, PATCH, LANES) float32
        Scratch space.
    detail : 1-D float32
        Holds ``(planes, rows + 2, columns + 2, channels)``, then `PATCH` spare rows and a register.
    """
    _, chunks, depth = weights.shape[:3]
    patch_rows = (0, row_length, 2 * row_length)
    members = simd.steps(0, GROUP, 2, GROUP)
    start = 0
    for regressor in range(len(ends)):
        if ends[regressor] > start:
            _unpack(weights, steps, regressor, matrix)
        for group in range(start, ends[regressor], GROUP):
            # Sorted patches lie all over the tile, where the processor cannot foresee them.
            sources = simd.lookup(order, members, 2 * (group + GROUP))
            simd.prefetch(features, simd.grid(sources, (0, depth - 1)), 0)
            sources = simd.lookup(order, members, 2 * group)
            targets = simd.grid(simd.lookup(order, members, 2 * group + 1), patch_rows)
            simd.prefetch(detail, targets, chunks * LANES - 1)

            # An earlier patch lies no further right, so it reaches a value with no earlier chunk.
            # Backwards, the additions thus keep the list's order, wherever a group begins.
            for chunk in range(chunks - 1, -1, -1):
                simd.prefetch(detail, targets, chunk * LANES)
                total = simd.zeros(detail, GROUP, COLUMN)
                for feature in range(depth):
                    values = simd.splat(features, sources, feature, COLUMN, 1)
                    weight = simd.load(matrix, chunk * depth * COLUMN, feature * COLUMN, COLUMN)
                    total = simd.multiply_add(values, weight, total)
                simd.accumulate(detail, targets, chunk * LANES, total, share)
        start = ends[regressor]


@lean_kernel
def _unpack(
    weights: NDArray[Any], steps: NDArray[np.float32], regressor: int, matrix: NDArray[np.float32]
) -> None:
    """Set ``matrix = weights[regressor] * steps[regressor]``, and ask for the next regressor."""
    chunks, depth = matrix.shape[:2]
    packed = simd.line(weights, (regressor,), 0)
    for chunk in range(chunks):
        for feature in range(depth):
            place = (chunk * depth + feature) * COLUMN
            simd.prefetch(packed, matrix.size, place)
            values = simd.to_float32(simd.load(packed, 0, place, COLUMN))
            step = simd.splat(steps, regressor * depth, feature, LANES, 1)
            product = simd.multiply_add(values, step, simd.zeros(matrix, 1, COLUMN))
            simd.store(matrix, 0, place, product)
