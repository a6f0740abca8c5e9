"""Projection and overlap-add: ``detail[3 x 3 pixels around p] += features[p] @ regressor[p]``."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.kernels import simd
from srflow.kernels.buffers import CACHE_LINE
from srflow.kernels.compiler import inlined_kernel, lean_kernel
from srflow.kernels.integers import BATCH, BLOCK, Rounded, round_batch
from srflow.kernels.simd import LANES

#: A patch is this many low-resolution pixels wide and high.
PATCH = 3

#: Patches that share each load of their regressor. With 16 registers, a fourth would not fit.
GROUP = 4 if LANES > 8 else 3

#: One register from each row of a patch.
COLUMN = PATCH * LANES

#: Products of bytes end a row with this many lanes, if those are enough.
HALF = LANES // 2

#: The most by which a kernel looks past the end of the sorted patches.
PADDING = 2 * GROUP

_BLOCK_QUADS = BLOCK // 4
_AHEAD = 2  # Patches. A regressor takes about this long to come from the last-level cache.
_LINE = CACHE_LINE // 4


@lean_kernel
def sort_patches(
    choices: NDArray[np.int32],
    places: NDArray[np.int32],
    depth: int,
    ends: NDArray[np.int64],
    order: NDArray[np.int32],
) -> int:
    """List the patches regressor by regressor, so that each matrix is fetched once per tile.

    Each list runs row by row, so overlapping patches are in the same order in every tiling.

    Parameters
    ----------
    choices : (n, k) int32
    places : (n,) int32
        Each patch's offset in the canvas.
    depth : int
        The number of features.
    ends : (regressors,) int64
        Receives the end of each regressor's list.
    order : (2, choices.size + PADDING) int32
        Receives each patch's offset in the features and in the canvas, and then zeros.

    Returns
    -------
    int
        The length of the longest list.
    """
    chosen, k = simd.flat_view(choices, 0, choices.size), np.uint64(choices.shape[1])
    sources, targets = simd.flat_view(order, (0,), 0), simd.flat_view(order, (1,), 0)
    ends[:] = 0
    for i in range(len(chosen)):
        ends[np.uint32(chosen[i])] += 1

    start = longest = 0
    for regressor in range(len(ends)):
        count, ends[regressor] = ends[regressor], start
        start, longest = start + count, max(longest, count)
    for i in range(start, start + PADDING):
        sources[i] = targets[i] = 0

    for j in range(k):
        for patch in range(np.uint64(len(places))):
            choice = np.uint32(chosen[patch * k + j])
            rank = np.uint64(ends[choice])
            ends[choice] += 1
            sources[rank], targets[rank] = patch * np.uint64(depth), places[patch]
    return longest


@lean_kernel
def project_floats(
    features: NDArray[np.float32],
    weights: NDArray[np.float32],
    share: np.float32,
    ends: NDArray[np.int64],
    order: NDArray[np.int32],
    scratch: NDArray[np.float32],
    canvas: NDArray[np.float32],
) -> None:
    """Add each patch's prediction to the detail.

    Parameters
    ----------
    features : (n, d) float32
    weights : (regressors, chunks, d, PATCH, LANES) float32
        Each patch row, of ``PATCH * channels`` values, padded and cut into registers.
    share : float32
        One over the number of predictions that are averaged.
    ends, order
        From `sort_patches`.
    scratch : (the longest list + GROUP,) float32
    canvas : (planes, rows + 2, width + 2, channels) float32
        The detail under the patches. Its rows are contiguous, and a spare register follows.
    """
    _, chunks, depth = weights.shape[:3]
    row_length = canvas.strides[1] // canvas.itemsize
    patch_rows, members = (0, row_length, 2 * row_length), simd.clamped_offsets(0, GROUP, 1, GROUP)
    start = 0
    for regressor in range(len(ends)):
        count = ends[regressor] - start
        for i in range(count + GROUP):  # The last group is filled up with patches that add nothing.
            scratch[i] = share if i < count else 0
        sources, targets = (
            simd.flat_view(order, (0, start), 0),
            simd.flat_view(order, (1, start), 0),
        )
        # With the chunks outside, a value's terms keep their order wherever a group begins.
        for chunk in range(chunks):
            matrix = (regressor * chunks + chunk) * depth * COLUMN
            for group in range(0, count, GROUP):
                rows = simd.lookup(sources, members, group)
                places = simd.grid(simd.lookup(targets, members, group), patch_rows)
                # Sorted patches are scattered over the tile, so prefetch the next group.
                ahead = simd.grid(simd.lookup(targets, members, group + GROUP), patch_rows)
                simd.prefetch(canvas, ahead, chunk * LANES + LANES - 1)
                total = simd.zeros(features, GROUP, COLUMN)
                for feature in range(depth):
                    values = simd.splat(features, rows, feature, COLUMN, 1)
                    weight = simd.load(weights, matrix, feature * COLUMN, COLUMN)
                    total = simd.multiply_add(values, weight, total)
                factor = simd.splat(scratch, members, group, COLUMN, 1)
                simd.accumulate(canvas, places, chunk * LANES, total, factor)
        start = ends[regressor]


def _byte_product(lanes: int) -> Callable[..., Any]:
    """Return the kernel that gives `lanes` values of each row of a patch, in units of its step."""

    @inlined_kernel
    def byte_product(
        weights: NDArray[np.int32], matrix: int, ahead: int, batch: Rounded, patch: int
    ) -> Any:
        """Multiply by the weights at `matrix`, and meanwhile prefetch those at `ahead`."""
        quads, column = len(batch.blocks) * _BLOCK_QUADS, PATCH * lanes
        total = simd.splat(batch.offsets, (0, 0, 0), patch, lanes, 1)
        for block in range(0, quads, _BLOCK_QUADS):
            for line in range(0, _BLOCK_QUADS * column, _LINE):
                simd.prefetch(weights, ahead, block * column + line)
            for quad in range(block, block + _BLOCK_QUADS):
                weight = simd.load(weights, (0, lanes, 2 * lanes), matrix + quad * column, lanes)
                values = simd.splat(batch.quads, patch * quads, quad, lanes, 1)
                total = simd.multiply_add_bytes(weight, values, total)
        return simd.to_float32(simd.dot_halves(total, simd.splat(batch.ones, 0, 0, lanes, 1)))

    return byte_product


_whole_product, _half_product = _byte_product(LANES), _byte_product(HALF)


@lean_kernel
def project_integers(
    features: NDArray[np.float32],
    choices: NDArray[np.int32],
    places: NDArray[np.int32],
    weights: NDArray[np.int32],
    scales: NDArray[np.float32],
    batch: Rounded,
    canvas: NDArray[np.float32],
) -> None:
    """Add each patch's prediction to the detail, by products of bytes.

    These regressors are so small that fetching one for each patch costs less than sorting.

    Parameters
    ----------
    features : (n, at least d) float32
    choices : (n,) int32
    places : (n,) int32
        Each patch's offset in the canvas.
    weights : (regressors, size) int32
        From `as_quads`, in chunks of ``(d / 4, PATCH, LANES)``. The last may be `HALF` as wide.
    scales : (regressors, d) float32
        Multiply each feature's weights, and include the share.
    batch : Rounded
        Scratch space.
    canvas
        As in `project_floats`.
    """
    count, stride = features.shape
    chunk_size = len(batch.blocks) * _BLOCK_QUADS * COLUMN
    size, row_length = weights.shape[1], canvas.strides[1] // canvas.itemsize
    (chunks, rest), patch_rows = divmod(size, chunk_size), (0, row_length, 2 * row_length)
    for first in range(0, count, BATCH):
        chosen = simd.flat_view(choices, first, min(BATCH, count - first))
        round_batch(features, first * stride, stride, scales, chosen, batch)
        for i in range(len(chosen)):
            later = choices[np.uint64(min(first + i + _AHEAD, count - 1))]
            matrix, ahead = chosen[i] * size, later * size
            place, step = places[np.uint64(first + i)], batch.steps[np.uint64(i)]
            for line in range(0, stride, _LINE):  # The next batch arrives while this one computes.
                simd.prefetch(features, (first + BATCH + i) * stride, line)
            for _ in range(chunks):
                patch = _whole_product(weights, matrix, ahead, batch, i)
                simd.accumulate(canvas, patch_rows, place, patch, step)
                matrix, ahead, place = matrix + chunk_size, ahead + chunk_size, place + LANES
            if rest:
                end = _half_product(weights, matrix, ahead, batch, i)
                simd.accumulate(canvas, patch_rows, place, end, step)
