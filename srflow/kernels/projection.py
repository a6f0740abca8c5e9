"""Projection and overlap-add: ``detail[3 x 3 pixels around p] += features[p] @ regressor[p]``."""

import numpy as np
from numpy.typing import NDArray

from srflow.kernels import simd
from srflow.kernels.compiler import kernel
from srflow.kernels.simd import LANES

#: A patch is this many low-resolution pixels wide and high.
PATCH = 3

#: Patches that share each load of their regressor.
GROUP = 4

#: One register from each row of a patch.
COLUMN = PATCH * LANES

#: The most by which `sort_patches` lengthens a regressor's list, or a kernel looks ahead in it.
PADDING = 2 * GROUP


@kernel
def sort_patches(
    choices: NDArray[np.int32],
    depth: int,
    channels: int,
    ends: NDArray[np.int64],
    order: NDArray[np.int32],
) -> bool:
    """List the patches regressor by regressor, so that each matrix is fetched once per tile.

    The sort is stable, so overlapping patches are added in the same order in every tiling.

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

    for row in range(planes * rows):
        corner = (row + 2 * (row // rows)) * (columns + 2)
        for j in range(k):
            for x in range(columns):
                patch = row * columns + x
                choice = np.uint32(chosen[np.uint64(patch * k + j)])
                place = np.uint64(ends[choice])
                ends[choice] += 1
                order[place, 0], order[place, 1] = patch * depth, (corner + x) * channels

    for regressor in range(len(ends)):
        ends[regressor] += -ends[regressor] % GROUP
    return True


@kernel
def project(
    features: NDArray[np.float32],
    weights: NDArray[np.float32],
    share: np.float32,
    ends: NDArray[np.int64],
    order: NDArray[np.int32],
    row_length: int,
    detail: NDArray[np.float32],
) -> None:
    """Add each patch's prediction to the detail.

    Parameters
    ----------
    features : (planes, rows, columns, d) float32
    weights : (regressors, chunks, d, PATCH, LANES) float32
        Each patch row, of ``PATCH * channels`` values, padded and cut into registers.
    share : float32
        Multiplies each prediction: one over the number that are averaged.
    ends, order
        From `sort_patches`.
    row_length : int
        ``(columns + 2) * channels``.
    detail : 1-D float32
        Holds ``(planes, rows + 2, columns + 2, channels)``, then `PATCH` spare rows and a register.
    """
    _, chunks, depth = weights.shape[:3]
    patch_rows = (0, row_length, 2 * row_length)
    registers = simd.steps(0, PATCH, LANES, PATCH)
    members = simd.steps(0, GROUP, 2, GROUP)
    start = 0
    for regressor in range(len(ends)):
        for chunk in range(chunks):
            matrix = (regressor * chunks + chunk) * depth * COLUMN
            for group in range(start, ends[regressor], GROUP):
                # Sorted patches lie all over the tile, where the processor cannot foresee them.
                sources = simd.lookup(order, members, 2 * (group + GROUP))
                simd.prefetch(features, simd.grid(sources, (0, depth - 1)), 0)
                sources = simd.lookup(order, members, 2 * group)
                targets = simd.grid(simd.lookup(order, members, 2 * group + 1), patch_rows)
                simd.prefetch(detail, targets, chunk * LANES)
                simd.prefetch(detail, targets, chunk * LANES + LANES - 1)

                total = simd.zeros(detail, GROUP, COLUMN)
                for feature in range(depth):
                    if group == start:  # Meanwhile, fetch the next matrix.
                        simd.prefetch(weights, registers, matrix + (depth + feature) * COLUMN)
                    values = simd.splat(features, sources, feature, COLUMN, 1)
                    weight = simd.load(weights, matrix, feature * COLUMN, COLUMN)
                    total = simd.multiply_add(values, weight, total)
                simd.accumulate(detail, targets, chunk * LANES, total, share)
        start = ends[regressor]
