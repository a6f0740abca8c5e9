"""The hash that stands in for the paper's k-d tree: a tree of axes in feature space.

At each node a patch follows the axis with which it has the largest absolute dot product. That
ignores its contrast and its sign, as a linear regressor does.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow import Layer, ModelError, simd
from srflow.simd import LANES

#: A tree routes on this many features.
DEPTH = 16

_TOGETHER = 8  # Patches in flight, to hide the latency of each one's sums.
_BLOCK = 256  # Patches that go down the tree level by level, while their features stay in L1.


class AxisTrees:
    """Sends each patch to a cell of every tree, and on to that cell's regressor.

    Parameters
    ----------
    axes : (trees, nodes, branches, 16) float32
        Breadth first: the children of node i are ``i * branches + 1`` and those after it.
        There are 8 or 16 branches.
    votes : (trees, cells) int32
        The regressor that won each cell's vote.
    """

    def __init__(self, axes: NDArray[np.float32], votes: NDArray[np.int32]) -> None:
        trees, nodes, branches, _ = axes.shape
        self.levels = round(np.log(max(votes.shape[1], 1)) / np.log(max(branches, 2)))
        cells = branches**self.levels
        if branches not in (8, 16) or nodes != (cells - 1) // (branches - 1):
            raise ModelError("the hash trees are incomplete")
        if votes.shape != (trees, cells):
            raise ModelError("the hash trees and their votes do not match")
        self._descend = _descend(branches)
        self._votes = votes
        # Two features at a time, so that eight axes fill a register of sixteen.
        pairs = axes.reshape(trees, nodes, branches, DEPTH // 2, 2)
        self._axes = simd.aligned_copy(pairs.swapaxes(2, 3))

    @staticmethod
    def of(layer: Layer) -> "AxisTrees":
        """Return the trees that a layer stores."""
        axes = layer.array("axes", np.float32, None, None, None, DEPTH)
        return AxisTrees(axes, layer.array("votes", np.int32, None, None))

    def select(self, features: NDArray[np.float32]) -> NDArray[np.int32]:
        """Return ``(n, trees)`` regressors for C-contiguous features ``(n, d)``, d >= 16."""
        if features.shape[1] < DEPTH:
            raise ModelError(f"the hash needs {DEPTH} features, not {features.shape[1]}")
        chosen = np.empty((len(features), len(self._axes)), np.int32)
        self._descend(features, self._axes, self.levels, self._votes, chosen)
        return chosen


@functools.cache
def _descend(branches: int) -> Callable[..., None]:
    width = 2 * branches
    node_size = branches * DEPTH

    @simd.kernel
    def descend(
        features: NDArray[Any],
        axes: NDArray[Any],
        levels: int,
        votes: NDArray[Any],
        chosen: NDArray[Any],
    ) -> None:
        count, stride = features.shape
        trees, inner = axes.shape[:2]
        places = np.empty(_BLOCK, np.int32)  # Of each patch's node, within its tree's axes.
        winners = np.empty(_BLOCK, np.int32)
        members = simd.steps(0, _TOGETHER, 1, _TOGETHER)
        for block in range(0, count, _BLOCK):
            size = min(_BLOCK, count - block)
            for tree in range(trees):
                places[:] = 0
                for _ in range(levels):
                    for i in range(0, size, _TOGETHER):
                        rows = simd.steps(block + i, count, stride, _TOGETHER)
                        nodes = simd.lookup(places, members, i)
                        dots = simd.zeros(features, _TOGETHER, width)
                        for first in range(0, DEPTH, 2):
                            values = simd.splat(features, rows, first, width, 2)
                            axis = simd.load(
                                axes, nodes, tree * inner * node_size + first * branches, width
                            )
                            dots = simd.multiply_add(values, axis, dots)
                        simd.store(winners, 0, i, simd.argmax_abs(simd.add_pairs(dots), branches))
                    for i in range(-(-size // _TOGETHER) * _TOGETHER):
                        places[i] = places[i] * branches + (winners[i] + 1) * node_size
                for i in range(size):
                    cell = np.uint32(places[i]) // node_size - inner
                    chosen[np.uint64(block + i), tree] = votes[tree, np.uint64(cell)]

    return descend
