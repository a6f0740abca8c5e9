"""Write features as weighted sums of a few atoms."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from srflow.search import Index
from srflow_anr import solvers

#: The atoms in a sparse code.
SPARSITY = 3

#: The ridge of plain least squares, which only keeps atoms that depend on each other harmless.
LEAST_RIDGE = 1e-5

_LLE_TOLERANCE = 1e-4  # The authors', as a share of the trace.


class Code(NamedTuple):
    """For each of n patches, ``(n, k)`` int32 atoms and their ``(n, k)`` float32 weights."""

    atoms: NDArray[np.int32]
    weights: NDArray[np.float32]


def combine(code: Code, table: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the weighted sums of a table's rows: of atoms, or of their patches."""
    sums = np.zeros((len(code.atoms), table.shape[1]), np.float32)
    solvers.combine(code.atoms, code.weights, table, sums)
    return sums


def matching_pursuit(
    index: Index, atoms: NDArray[np.float32], features: NDArray[np.float32]
) -> Code:
    """Orthogonal matching pursuit: add the atom most like the residual, and refit all weights."""
    code = least_squares(atoms, index.search(features), features)
    for _ in range(SPARSITY - 1):
        found = index.search(features - combine(code, atoms))
        code = least_squares(atoms, np.hstack([code.atoms, found]), features)
    return code


def least_squares(
    atoms: NDArray[np.float32],
    found: NDArray[np.int32],
    features: NDArray[np.float32],
    ridge: float = LEAST_RIDGE,
) -> Code:
    """Minimise ``|features - weights @ atoms[found]|^2 + ridge * |weights|^2``."""
    solver = solvers.minimum_norm if found.shape[1] > atoms.shape[1] else solvers.least_squares
    return _code(solver, atoms, found, features, ridge)


def non_negative(
    atoms: NDArray[np.float32], found: NDArray[np.int32], features: NDArray[np.float32]
) -> Code:
    """Least squares with weights of at least 0, by Lawson and Hanson's active set."""
    return _code(solvers.non_negative, atoms, found, features, LEAST_RIDGE)


def locally_linear(
    atoms: NDArray[np.float32], found: NDArray[np.int32], features: NDArray[np.float32]
) -> Code:
    """Least squares with weights that sum to 1, for features of unit length."""
    return _code(solvers.locally_linear, atoms, found, features, _LLE_TOLERANCE)


def _code(solver: Any, atoms: Any, found: Any, features: Any, penalty: float) -> Code:
    weights = np.empty(found.shape, np.float32)
    solver(atoms, found, features, max(penalty, LEAST_RIDGE), weights)
    return Code(found, weights)
