"""Write features as weighted sums of a few atoms. Each patch is solved alone, without BLAS."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from srflow import simd
from srflow.search import Index
from srflow.simd import LANES

#: The atoms in a sparse code.
SPARSITY = 3

#: The ridge of plain least squares, which only keeps atoms that depend on each other harmless.
LEAST_RIDGE = 1e-5

_LLE_TOLERANCE = 1e-4  # The authors', as a share of the trace.
_ROWS = 4  # Of a Gram matrix, summed at a time.


class Code(NamedTuple):
    """For each of n patches, ``(n, k)`` int32 atoms and their ``(n, k)`` float32 weights."""

    atoms: NDArray[np.int32]
    weights: NDArray[np.float32]


def combine(code: Code, table: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the weighted sums of a table's rows: of atoms, or of their patches."""
    sums = np.zeros((len(code.atoms), table.shape[1]), np.float32)
    _combine(code.atoms, code.weights, table, sums)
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
    return _code(_least_squares, atoms, found, features, ridge)


def non_negative(
    atoms: NDArray[np.float32], found: NDArray[np.int32], features: NDArray[np.float32]
) -> Code:
    """Least squares with weights of at least 0, by Lawson and Hanson's active set."""
    return _code(_non_negative, atoms, found, features, LEAST_RIDGE)


def locally_linear(
    atoms: NDArray[np.float32], found: NDArray[np.int32], features: NDArray[np.float32]
) -> Code:
    """Least squares with weights that sum to 1, for features of unit length."""
    return _code(_locally_linear, atoms, found, features, _LLE_TOLERANCE)


def _code(solver: Any, atoms: Any, found: Any, features: Any, penalty: float) -> Code:
    weights = np.empty(found.shape, np.float32)
    solver(atoms, found, np.require(features, np.float32, "CW"), max(penalty, LEAST_RIDGE), weights)
    return Code(found, weights)


@simd.kernel
def _combine(found: Any, weights: Any, table: Any, sums: Any) -> None:
    for row in range(len(found)):
        for i in range(found.shape[1]):
            atom, weight = np.uint32(found[row, i]), weights[row, i]
            for j in range(table.shape[1]):
                sums[row, j] += weight * table[atom, j]


@simd.kernel
def _workspace(k: int, depth: int) -> tuple[Any, Any, Any, Any]:
    width = -(-(k + 1) // LANES) * LANES
    columns, gram = np.zeros((depth, width), np.float32), np.zeros((width, width), np.float32)
    return columns, gram, np.empty((k, k)), np.empty(k)


@simd.kernel
def _products(atoms: Any, found: Any, feature: Any, columns: Any, gram: Any) -> None:
    """Fill `gram` with the dot products among the k found atoms and, in place k, the feature."""
    depth, width = columns.shape
    k = len(found)
    for j in range(depth):
        for i in range(k):
            columns[j, i] = atoms[np.uint32(found[i]), j]
        columns[j, k] = feature[j]
    for first in range(0, k + 1, _ROWS):
        rows = simd.steps(first, k + 1, 1, _ROWS)
        for start in range(0, width, LANES):
            total = simd.zeros(gram, _ROWS, LANES)
            for j in range(depth):
                values = simd.splat(columns, rows, j * width, LANES, 1)
                total = simd.multiply_add(
                    values, simd.load(columns, start, j * width, LANES), total
                )
            simd.store(gram, simd.steps(first, k + 1, width, _ROWS), start, total)


@simd.kernel
def _solve(matrix: Any, vector: Any, size: int, ridge: float) -> None:
    """Solve ``(matrix + ridge * I) x = vector`` in place, from a Gram matrix's upper triangle."""
    for i in range(size):
        # No pivot can be below the ridge, except by rounding.
        matrix[i, i] = inverse = 1 / max(matrix[i, i] + ridge, ridge)
        for below in range(i + 1, size):
            row = np.uint64(below)
            factor = matrix[i, row] * inverse
            vector[row] -= factor * vector[i]
            for j in range(row, np.uint64(size)):
                matrix[row, j] -= factor * matrix[i, j]
    for i in range(size - 1, -1, -1):
        for j in range(i + 1, size):
            vector[i] -= matrix[i, j] * vector[j]
        vector[i] *= matrix[i, i]


@simd.kernel
def _least_squares(atoms: Any, found: Any, features: Any, ridge: float, weights: Any) -> None:
    k = found.shape[1]
    columns, gram, matrix, vector = _workspace(k, atoms.shape[1])
    for row in range(len(found)):
        _products(atoms, found[row], features[row], columns, gram)
        for i in range(k):
            vector[i] = gram[k, i]
            for j in range(k):
                matrix[i, j] = gram[i, j]
        _solve(matrix, vector, k, ridge)
        for i in range(k):
            weights[row, i] = vector[i]


@simd.kernel
def _locally_linear(atoms: Any, found: Any, features: Any, tolerance: float, weights: Any) -> None:
    k = found.shape[1]
    columns, gram, matrix, vector = _workspace(k, atoms.shape[1])
    for row in range(len(found)):
        _products(atoms, found[row], features[row], columns, gram)
        trace = total = 0.0
        for i in range(k):
            vector[i] = 1
            for j in range(k):  # The products of the atoms' differences from the feature.
                matrix[i, j] = np.float64(gram[i, j]) - gram[k, i] - gram[k, j] + gram[k, k]
            trace += matrix[i, i]
        _solve(matrix, vector, k, max(tolerance * trace, LEAST_RIDGE))
        for i in range(k):
            total += vector[i]
        for i in range(k):
            weights[row, i] = vector[i] / total


@simd.kernel
def _non_negative(atoms: Any, found: Any, features: Any, ridge: float, weights: Any) -> None:
    k = found.shape[1]
    columns, gram, matrix, vector = _workspace(k, atoms.shape[1])
    active, slopes = np.empty(k, np.int64), np.empty(k)
    for row in range(len(found)):
        _products(atoms, found[row], features[row], columns, gram)
        current, size = weights[row], 0
        current[:] = 0
        for _ in range(3 * k):  # Rounding could let it cycle.
            for j in range(k):
                slopes[j] = gram[k, j] if current[j] == 0 else -np.inf
            for i in active[:size]:
                for j in range(k):
                    slopes[j] -= current[i] * gram[i, j]
            steepest = slopes.argmax()
            if size == k or not slopes[steepest] > ridge * np.sqrt(gram[k, k]):
                break
            active[size] = steepest
            size = _refit(gram, active, size + 1, ridge, current, matrix, vector)


@simd.kernel
def _refit(
    gram: Any, active: Any, size: int, ridge: float, weights: Any, matrix: Any, vector: Any
) -> int:
    """Move the active weights to their optimum, dropping any that reach 0. Return how many stay."""
    while True:
        for i in range(size):
            vector[i] = gram[len(weights), active[i]]
            for j in range(i, size):
                matrix[i, j] = gram[active[i], active[j]]
        _solve(matrix, vector, size, ridge)
        step, blocking = 1.0, -1
        for i in range(size):
            reach = weights[active[i]] / (weights[active[i]] - vector[i])
            if vector[i] < 0 and reach <= step:
                step, blocking = reach, i
        for i in range(size):
            weights[active[i]] += step * (vector[i] - weights[active[i]])
        if blocking < 0:
            return size
        size -= 1
        weights[active[blocking]], active[blocking] = 0, active[size]
