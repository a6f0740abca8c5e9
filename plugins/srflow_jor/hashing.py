"""The hash that stands in for the paper's k-d tree: a tree of axes in feature space.

At each node a patch follows the axis with which it has the largest absolute dot product. That
ignores its contrast and its sign, as a linear regressor does.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from srflow import Layer, ModelError, simd

#: A tree routes on this many features, the last ones.
ROUTED = 16
BRANCHES = 8

#: Patches go down the tree in blocks, level by level, while their features stay in L1.
BLOCK = simd.BATCH

_RUN = 2  # Floats that one load brings to all eight axes.
_SUMS = _RUN * BRANCHES
_IN_FLIGHT = simd.LANES // 2  # Patches in flight, to hide the latency of each one's sums.
_QUADS = ROUTED // 4
_SWEEP = BRANCHES * simd.LANES  # The dot products that yield a register of winners.


class _Scratch(NamedTuple):
    """For each patch of a block: its node, its products with that node's axes, and the winner."""

    nodes: NDArray[np.int32]
    dots: NDArray[np.float32]
    branches: NDArray[np.int32]


class AxisTree:
    """Sends each patch to a cell, and on to the regressor that won that cell's vote.

    Parameters
    ----------
    axes : (nodes, 8, 16) float32
        Breadth first: the children of node i are ``8 * i + 1`` to ``8 * i + 8``.
    votes : (cells,) int32
    integers : bool
        Whether to round the features and the axes to 8 bits, which is faster.
    """

    def __init__(
        self, axes: NDArray[np.float32], votes: NDArray[np.int32], *, integers: bool = False
    ) -> None:
        self.levels = round(math.log(max(len(votes), 1), BRANCHES))
        if len(votes) != BRANCHES**self.levels or len(axes) != len(votes) // (BRANCHES - 1):
            raise ModelError("the hash tree is incomplete")
        self.axes, self.votes = axes, votes
        self.scales: NDArray[np.float32] | None = None
        self.packed: NDArray[Any]
        if integers:  # Move each feature's scale out of the axes, then scale each node to 8 bits.
            self.scales = np.sqrt(np.square(axes).mean(axis=(0, 1)), dtype=np.float32) + 1e-30
            even = axes / self.scales
            even *= 127 / (np.abs(even).max(axis=(1, 2), keepdims=True) + 1e-30)
            quads = simd.as_quads(np.rint(even).astype(np.int8))
            self.packed = simd.aligned_copy(quads.swapaxes(1, 2), np.int32)
        else:
            runs = axes.reshape(len(axes), BRANCHES, -1, _RUN)
            self.packed = simd.aligned_copy(runs.swapaxes(1, 2))

    @staticmethod
    def of(layer: Layer) -> "AxisTree":
        """Return the tree that a layer stores."""
        axes = layer.array("axes", np.float32, None, BRANCHES, ROUTED)
        votes = layer.array("votes", np.int32, None)
        if ((votes < 0) | (votes >= layer.count)).any():
            raise ModelError("the hash votes for regressors that do not exist")
        return AxisTree(axes, votes, integers=layer.integers)

    def select(self, features: NDArray[np.float32]) -> NDArray[np.int32]:
        """Return ``(n, 1)`` regressors for float32 features ``(n, d)``, with d at least 16."""
        if features.shape[1] < ROUTED:
            raise ModelError(f"the hash needs {ROUTED} features, not {features.shape[1]}")
        chosen = np.empty(len(features), np.int32)
        features = np.ascontiguousarray(features)
        nodes, branches = np.empty(BLOCK, np.int32), np.empty(BLOCK, np.int32)
        scratch = _Scratch(nodes, np.empty((BLOCK, BRANCHES), np.float32), branches)
        tree = self.packed, self.levels, self.votes
        if self.scales is None:
            _descend_floats(features, *tree, scratch, chosen)
        else:
            batch = simd.Rounded.empty(ROUTED)
            _descend_integers(features, self.scales, batch, *tree, scratch, chosen)
        return chosen[:, None]


@simd.lean_kernel
def measure(
    features: NDArray[Any],
    packed: NDArray[Any],
    nodes: NDArray[np.int32],
    dots: NDArray[np.float32],
) -> None:
    """Set ``dots[i] = axes[nodes[i]] @ features[i, -16:]``, for one block."""
    count, depth = features.shape
    members = simd.clamped_offsets(0, _IN_FLIGHT, 1, _IN_FLIGHT)
    for i in range(0, count, _IN_FLIGHT):
        rows = simd.clamped_offsets(i, count, depth, _IN_FLIGHT)
        axes = simd.scaled(simd.lookup(nodes, members, i), BRANCHES * ROUTED)
        total = simd.zeros(features, _IN_FLIGHT, _SUMS)
        for first in range(0, ROUTED, _RUN):
            values = simd.splat(features, rows, depth - ROUTED + first, _SUMS, _RUN)
            weights = simd.load(packed, axes, first * BRANCHES, _SUMS)
            total = simd.multiply_add(values, weights, total)
        simd.store(dots, 0, i * BRANCHES, simd.sums(total, _RUN))


@simd.lean_kernel
def strongest(dots: NDArray[np.float32], branches: NDArray[np.int32]) -> None:
    """Set ``branches = abs(dots).argmax(axis=1)``, for one block."""
    for first in range(0, BLOCK * BRANCHES, _SWEEP):
        winners = simd.argmax_abs(simd.load(dots, 0, first, _SWEEP), BRANCHES)
        simd.store(branches, 0, first // BRANCHES, winners)


@simd.lean_kernel
def _descend_floats(
    features: NDArray[np.float32],
    packed: NDArray[np.float32],
    levels: int,
    votes: NDArray[np.int32],
    scratch: _Scratch,
    chosen: NDArray[np.int32],
) -> None:
    nodes, dots, branches = scratch
    for start in range(0, len(features), BLOCK):
        nodes[:] = 0
        for _ in range(levels):
            measure(features[start : start + BLOCK], packed, nodes, dots)
            strongest(dots, branches)
            _follow(branches, nodes)
        _vote(nodes, len(packed), votes, chosen[start : start + BLOCK])


@simd.lean_kernel
def _descend_integers(
    features: NDArray[np.float32],
    scales: NDArray[np.float32],
    batch: simd.Rounded,
    packed: NDArray[np.int32],
    levels: int,
    votes: NDArray[np.int32],
    scratch: _Scratch,
    chosen: NDArray[np.int32],
) -> None:
    (nodes, dots, branches), depth = scratch, features.shape[1]
    for start in range(0, len(features), BLOCK):
        count, first = min(BLOCK, len(features) - start), (start + 1) * depth - ROUTED
        nodes[:] = 0  # Also the row of `scales` for each patch.
        simd.round_batch(features, first, depth, scales, nodes[:count], batch)
        upcoming = simd.flat_view(features, first + BLOCK * depth, 0)
        for _ in range(levels):
            _measure_bytes(batch, packed, nodes[:count], dots, upcoming, depth)
            strongest(dots, branches)
            _follow(branches, nodes)
        _vote(nodes, len(packed), votes, chosen[start : start + count])


@simd.lean_kernel
def _measure_bytes(
    batch: simd.Rounded,
    packed: NDArray[np.int32],
    nodes: NDArray[np.int32],
    dots: NDArray[np.float32],
    upcoming: NDArray[np.float32],
    depth: int,
) -> None:
    """Do as `measure` does, and meanwhile prefetch the `upcoming` block's features."""
    ones = simd.splat(batch.ones, 0, 0, BRANCHES, 1)
    for i in range(len(nodes)):
        simd.prefetch(upcoming, i * depth, 0)
        total, node = simd.splat(batch.offsets, 0, i, BRANCHES, 1), nodes[i] * _QUADS * BRANCHES
        for quad in range(_QUADS):
            axes = simd.load(packed, node, quad * BRANCHES, BRANCHES)
            values = simd.splat(batch.quads, i * _QUADS, quad, BRANCHES, 1)
            total = simd.multiply_add_bytes(axes, values, total)
        simd.store(dots, 0, i * BRANCHES, simd.to_float32(simd.dot_halves(total, ones)))


@simd.lean_kernel
def _follow(branches: NDArray[np.int32], nodes: NDArray[np.int32]) -> None:
    for i in range(BLOCK):
        nodes[i] = nodes[i] * BRANCHES + 1 + branches[i]


@simd.lean_kernel
def _vote(
    leaves: NDArray[np.int32], first: int, votes: NDArray[np.int32], chosen: NDArray[np.int32]
) -> None:
    for i in range(len(chosen)):
        chosen[i] = votes[np.uint64(leaves[i] - first)]
