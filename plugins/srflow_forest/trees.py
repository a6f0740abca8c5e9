"""A forest as flat arrays, and the walk from its roots to its leaves."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from srflow import Layer, ModelError, simd

_BLOCK = 128  # Patches that descend level by level, so that their loads overlap.


class Nodes(NamedTuple):
    """The nodes of all trees, tree after tree.

    Attributes
    ----------
    pairs : (nodes, 2) int32
        A patch goes right if its first feature minus its second exceeds the threshold.
    thresholds : (nodes,) float32
        Infinite at a leaf.
    children : (nodes,) int32
        The left child, which the right one follows. A leaf names itself. The leaves, in the order
        of their nodes, stand for the regressors.
    roots : (trees,) int32
    """

    pairs: NDArray[np.int32]
    thresholds: NDArray[np.float32]
    children: NDArray[np.int32]
    roots: NDArray[np.int32]

    @classmethod
    def of(cls, layer: Layer) -> Self:
        """Return the nodes that a layer stores, checked so that no walk can leave them."""
        pairs = layer.array("pairs", np.int32, None, 2)
        thresholds = layer.array("thresholds", np.float32, len(pairs))
        children = layer.array("children", np.int32, len(pairs))
        nodes = cls(pairs, thresholds, children, layer.array("roots", np.int32, None))
        ahead = (children > np.arange(len(pairs))) & (children < len(pairs) - 1)
        sound = np.where(nodes.is_leaf, thresholds == np.inf, ahead).all() and (pairs >= 0).all()
        rooted = len(nodes.roots) and 0 <= nodes.roots.min() <= nodes.roots.max() < len(pairs)
        if not (sound and rooted):
            raise ModelError("the forest's nodes do not form trees")
        return nodes

    @classmethod
    def join(cls, forests: Sequence[Self]) -> Self:
        """Return one forest of all the trees."""
        offsets = np.cumsum([0, *(len(each.pairs) for each in forests[:-1])], dtype=np.int32)
        moved = [
            each._replace(children=each.children + offset, roots=each.roots + offset)
            for each, offset in zip(forests, offsets, strict=True)
        ]
        return cls(*map(np.concatenate, zip(*moved, strict=True)))

    def first(self, trees: int) -> Self:
        """Return the first few trees."""
        end = self.roots[trees] if trees < len(self.roots) else len(self.pairs)
        return type(self)(
            self.pairs[:end], self.thresholds[:end], self.children[:end], self.roots[:trees]
        )

    @property
    def is_leaf(self) -> NDArray[np.bool_]:
        """``(nodes,)``."""
        return np.equal(self.children, np.arange(len(self.children)))


class Trees:
    """Sends each patch to a leaf of every tree."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes, self._needed = nodes, int(nodes.pairs.max()) + 1
        self._leaves = np.cumsum(nodes.is_leaf, dtype=np.int32) - 1

    def select(self, features: NDArray[np.float32]) -> NDArray[np.int32]:
        """Return ``(n, trees)`` regressors for C-contiguous features ``(n, d)``."""
        if features.shape[1] < self._needed:
            raise ModelError(f"the forest needs {self._needed} features, not {features.shape[1]}")
        chosen = np.empty((len(features), len(self._nodes.roots)), np.int32)
        _walk(features, *self._nodes, self._leaves, chosen)
        return chosen


@simd.kernel
def _walk(
    features: NDArray[Any],
    pairs: NDArray[Any],
    thresholds: NDArray[Any],
    children: NDArray[Any],
    roots: NDArray[Any],
    leaves: NDArray[Any],
    chosen: NDArray[Any],
) -> None:
    # Unsigned indices spare numba's test for negative ones.
    places = np.empty(_BLOCK, np.uint32)
    for block in range(0, len(features), _BLOCK):
        size = min(_BLOCK, len(features) - block)
        for tree in range(len(roots)):
            places[:] = roots[tree]
            moved = True
            while moved:
                moved = False
                for i in range(size):
                    row, node = np.uint64(block + i), places[i]
                    first, second = np.uint32(pairs[node, 0]), np.uint32(pairs[node, 1])
                    right = features[row, first] - features[row, second] > thresholds[node]
                    places[i] = child = np.uint32(children[node] + right)
                    moved |= child != node
            for i in range(size):
                chosen[np.uint64(block + i), tree] = leaves[places[i]]
