"""Giving colour to pixels that have none worth the name, so that theirs cannot bleed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.kernels.compiler import kernel

#: The `age` of a pixel that has no value yet.
UNKNOWN = 255


@kernel
def fill(plane: NDArray[Any], age: NDArray[np.uint8], rounds: int) -> None:
    """Grow the known pixels into the holes, one ring a round, by the mean of known neighbours.

    Parameters
    ----------
    plane : (rows, columns) float
        Changed in place. The outer `rounds` pixels depend on where the tile ends.
    age : (rows, columns) uint8
        0 where known and `UNKNOWN` in holes. Receives the round in which a pixel was filled.
    rounds : int
    """
    rows, columns = plane.shape
    for ring in range(1, rounds + 1):
        for y in range(ring, rows - ring):
            above, level, below = age[y - 1], age[y], age[y + 1]
            for x in range(ring, columns - ring):
                if level[x] != UNKNOWN:
                    continue
                youngest = min(level[x - 1], level[x + 1], above[x - 1], above[x], above[x + 1])
                if min(youngest, below[x - 1], below[x], below[x + 1]) >= ring:
                    continue
                total, count = 0.0, 0
                for v in range(y - 1, y + 2):
                    for u in range(x - 1, x + 2):
                        if age[v, u] < ring:
                            total += plane[v, u]
                            count += 1
                plane[y, x], level[x] = total / count, ring


@kernel
def favour_opaque(colour: NDArray[Any], alpha: NDArray[Any], target: NDArray[Any]) -> None:
    """Pull the colour of pixels much fainter than a neighbour towards the visible colour nearby.

    Parameters
    ----------
    colour : (planes, rows + 2, columns + 2) float
    alpha : (rows + 2, columns + 2) float
    target : (planes, rows, columns) float
        Holds the middle of `colour`, and is changed in place.
    """
    planes, rows, columns = target.shape
    for y in range(rows):
        for x in range(columns):
            own = strongest = alpha[y + 1, x + 1]
            for v in range(y, y + 3):
                for u in range(x, x + 3):
                    strongest = max(strongest, alpha[v, u])
            if not 0 < 2 * own < strongest:
                continue
            for plane in range(planes):
                total = weight = 0.0
                for v in range(y, y + 3):
                    for u in range(x, x + 3):
                        total += alpha[v, u] * colour[plane, v, u]
                        weight += alpha[v, u]
                trust = 2 * own / strongest
                target[plane, y, x] = trust * target[plane, y, x] + (1 - trust) * total / weight
