"""JOR's Algorithm 1: fit the regressors and assign the data to them, in turns.

The data are *items* that move between regressors whole: single patches in the paper, and the
cells of a hash in `jor`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from srflow.training import Moments


class Items(Protocol):
    """What the algorithm needs of its data."""

    def moments(self, labels: NDArray[Any], count: int) -> Moments:
        """Sum the items of each of `count` labels."""

    def best(self, regressors: NDArray[np.float32]) -> tuple[NDArray[Any], float]:
        """Return each item's best regressor, and the summed error (Equation 4) up to a constant."""


class Round(NamedTuple):
    """The state after a round. `objective` is Equation 1 plus the ridge penalty; it never rises."""

    regressors: NDArray[np.float32]
    labels: NDArray[Any]
    objective: float


def optimise(
    items: Items, labels: NDArray[Any], count: int, *, ridge: float, rounds: int
) -> Iterator[Round]:
    """Yield each round from the starting `labels`, until none changes or `rounds` are done."""
    for _ in range(rounds):
        regressors = items.moments(labels, count).solve(ridge)
        before, (labels, error) = labels, items.best(regressors)
        yield Round(
            regressors, labels, error + ridge * float(np.square(regressors).sum(dtype=float))
        )
        if np.array_equal(before, labels):
            return


@dataclass(frozen=True)
class Cells:
    """Groups of patches, known by their moments.

    A cell takes the regressor with the least error summed over its patches. That is the soft vote
    of Equation 5, with the cell as the neighbourhood.
    """

    sums: Moments

    def moments(self, labels: NDArray[Any], count: int) -> Moments:
        """Sum the cells of each of `count` labels."""
        members = np.eye(count)[labels]
        return Moments(
            *(np.tensordot(members, each, (0, 0)) for each in (self.sums.xx, self.sums.xy))
        )

    def best(self, regressors: NDArray[np.float32]) -> tuple[NDArray[Any], float]:
        """Return each cell's best regressor, by |XP - Y|^2 = <X'X, PP'> - 2 <X'Y, P> + |Y|^2."""
        matrices, inner = regressors.astype(np.float64), ((1, 2), (1, 2))
        errors = np.tensordot(self.sums.xx, matrices @ matrices.swapaxes(1, 2), inner)
        errors -= 2 * np.tensordot(self.sums.xy, matrices, inner)
        return errors.argmin(axis=1), float(errors.min(axis=1).sum())
