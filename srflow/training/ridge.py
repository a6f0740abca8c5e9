"""Ridge regression for many groups of patches at once (JOR's Equation 2, in its d x d form)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.training.dataset import Patches

_BATCH = 1024  # Patches that stay in the cache, and whose sum float32 can hold well.


@dataclass(frozen=True, eq=False)
class Moments:
    """All that least squares needs of each group of patches, however many they are.

    Attributes
    ----------
    xx : (groups, d, d) float64
        X'X, of the features.
    xy : (groups, d, outputs) float64
        X'Y, of the features and the targets.
    """

    xx: NDArray[np.float64]
    xy: NDArray[np.float64]

    @staticmethod
    def of(patches: Patches, labels: NDArray[Any], count: int) -> "Moments":
        """Sum over the patches of each of `count` labels. `labels` is ``(n,)`` or ``(n, k)``."""
        flat = labels.ravel()
        order = np.argsort(flat.astype(np.min_scalar_type(count)), kind="stable")
        ends = np.cumsum(np.bincount(flat, minlength=count))
        rows = order // (len(flat) // len(patches))
        return Moments.of_groups(patches, np.split(rows, ends[:-1]))

    @staticmethod
    def of_groups(patches: Patches, groups: Sequence[NDArray[Any]]) -> "Moments":
        """Sum over groups that may overlap, each given as the rows of its patches."""
        depth, outputs = patches.features.shape[1], patches.targets.shape[1]
        xx, xy = np.zeros((len(groups), depth, depth)), np.zeros((len(groups), depth, outputs))
        for group, rows in enumerate(groups):
            for start in range(0, len(rows), _BATCH):
                batch = rows[start : start + _BATCH]
                x, y = patches.features.take(batch, 0), patches.targets.take(batch, 0)
                xx[group] += x.T @ x
                xy[group] += x.T @ y
        return Moments(xx, xy)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.xx + other.xx, self.xy + other.xy)

    def solve(self, ridge: float) -> NDArray[np.float32]:
        """Return each group's regressor, ``(groups, d, outputs)``."""
        penalty = ridge * np.eye(self.xx.shape[1])
        return np.linalg.solve(self.xx + penalty, self.xy).astype(np.float32)


def fit_regressors(
    patches: Patches, labels: NDArray[Any], count: int, *, ridge: float = 0.1
) -> NDArray[np.float32]:
    """Fit a ridge regressor to the patches of each label.

    Parameters
    ----------
    patches : Patches
    labels : (n,) or (n, k) int
        As a selector gives them.
    count : int
        The number of regressors. One without patches is zero.
    ridge : float

    Returns
    -------
    (count, d, 9 * scale ** 2) float32
    """
    return Moments.of(patches, labels, count).solve(ridge)
