"""The hash that stands in for the paper's k-d tree: a tree of axes in feature space.

At each node a patch follows the axis with which it has the largest absolute dot product. That
ignores its contrast and its sign, as a linear regressor does.
"""

import math

import numpy as np
from numpy.typing import NDArray

from srflow import Layer, ModelError, simd

#: A tree routes on this many features, the last ones.
ROUTED = 16
BRANCHES = 8

#: Patches go down the tree in blocks, level by level, while their features stay in L1.
BLOCK = 256

_RUN = 4  # Features that one load brings to all eight axes.
_SUMS = _RUN * BRANCHES
_TOGETHER = simd.LANES // 4  # Patches in flight, to hide the latency of each one's sums.
_NODE = BRANCHES * ROUTED
_SWEEP = BRANCHES * simd.LANES  # The dot products that yield a register of winners.


class AxisTree:
    """Sends each patch to a cell, and on to the regressor that won that cell's vote.

    Parameters
    ----------
    axes : (nodes, 8, 16) float32
        Breadth first: the children of node i are ``8 * i + 1`` to ``8 * i + 8``.
    votes : (cells,) int32
    """

    def __init__(self, axes: NDArray[np.float32], votes: NDArray[np.int32]) -> None:
        self.levels = round(math.log(max(len(votes), 1), BRANCHES))
        if len(votes) != BRANCHES**self.levels or len(axes) != len(votes) // (BRANCHES - 1):
            raise ModelError("the hash tree is incomplete")
        self.axes, self.votes = axes, votes
        self.packed = simd.aligned_copy(
            axes.reshape(-1, BRANCHES, ROUTED // _RUN, _RUN).swapaxes(1, 2)
        )

    @staticmethod
    def of(layer: Layer) -> "AxisTree":
        """Return the tree that a layer stores."""
        axes = layer.array("axes", np.float32, None, BRANCHES, ROUTED)
        votes = layer.array("votes", np.int32, None)
        if ((votes < 0) | (votes >= layer.count)).any():
            raise ModelError("the hash votes for regressors that do not exist")
        return AxisTree(axes, votes)

    def select(self, features: NDArray[np.float32]) -> NDArray[np.int32]:
        """Return ``(n, 1)`` regressors for float32 features ``(n, d)``, with d at least 16."""
        if features.shape[1] < ROUTED:
            raise ModelError(f"the hash needs {ROUTED} features, not {features.shape[1]}")
        chosen = np.empty(len(features), np.int32)
        _descend(np.ascontiguousarray(features), self.packed, self.levels, self.votes, chosen)
        return chosen[:, None]


@simd.kernel
def measure(
    features: NDArray[np.float32],
    start: int,
    packed: NDArray[np.float32],
    nodes: NDArray[np.int32],
    dots: NDArray[np.float32],
) -> None:
    """Set ``dots[i] = axes[nodes[i]] @ features[start + i, -16:]``, for one block."""
    count, depth = features.shape
    members = simd.steps(0, _TOGETHER, 1, _TOGETHER)
    for i in range(0, min(BLOCK, count - start), _TOGETHER):
        rows = simd.steps(start + i, count, depth, _TOGETHER)
        axes = simd.scaled(simd.lookup(nodes, members, i), _NODE)
        total = simd.zeros(dots, _TOGETHER, _SUMS)
        for first in range(0, ROUTED, _RUN):
            values = simd.splat(features, rows, depth - ROUTED + first, _SUMS, _RUN)
            weights = simd.load(packed, axes, first * BRANCHES, _SUMS)
            total = simd.multiply_add(values, weights, total)
        simd.store(dots, 0, i * BRANCHES, simd.sums(total, _RUN))


@simd.kernel
def strongest(dots: NDArray[np.float32], branches: NDArray[np.int32]) -> None:
    """Set ``branches = abs(dots).argmax(axis=1)``, for one block."""
    for first in range(0, BLOCK * BRANCHES, _SWEEP):
        winners = simd.argmax_abs(simd.load(dots, 0, first, _SWEEP), BRANCHES)
        simd.store(branches, 0, first // BRANCHES, winners)


@simd.kernel
def _descend(
    features: NDArray[np.float32],
    packed: NDArray[np.float32],
    levels: int,
    votes: NDArray[np.int32],
    chosen: NDArray[np.int32],
) -> None:
    nodes, branches = np.empty(BLOCK, np.int32), np.empty(BLOCK, np.int32)
    dots = np.empty((BLOCK, BRANCHES), np.float32)
    for start in range(0, len(features), BLOCK):
        for i in range(BLOCK):
            nodes[i] = 0
        for _ in range(levels):
            measure(features, start, packed, nodes, dots)
            strongest(dots, branches)
            for i in range(BLOCK):
                nodes[i] = nodes[i] * BRANCHES + 1 + branches[i]
        for i in range(min(BLOCK, len(features) - start)):
            chosen[np.uint64(start + i)] = votes[np.uint64(nodes[i] - len(packed))]
