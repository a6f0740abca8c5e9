"""Learn the dictionary by K-SVD (Zeyde, Elad and Protter, 2010), or fill it with samples."""

import numpy as np
from numpy.typing import NDArray

from srflow.search import Index, Lists, directions
from srflow.training import (
    Moments,
    PatchPool,
    TrainingSet,
    gradient_bank,
    inverted_lists,
    nearest,
    require_positive,
)
from srflow_anr.base import Dictionary
from srflow_anr.coding import SPARSITY, Code, combine, matching_pursuit

_ROUNDS = 20
_MOST_ATOMS = 8192  # Their patches are found through a dense matrix of this size squared.
_PATCHES_PER_ATOM = 200
_BATCH = 8192
_PROBES = 6

#: A sample is divided by the norm of its features, but by no less than this: below it lies noise.
_NORM_FLOOR = 0.1


def learn_dictionary(data: TrainingSet, count: int) -> Dictionary:
    """Learn `count` atoms, and the patches that restore the targets best from the same codes."""
    require_positive(atoms=count, most=_MOST_ATOMS)
    bank = gradient_bank(data)
    pool = PatchPool(data, bank, min(_PATCHES_PER_ATOM * count, data.size), pyramid=True)
    samples = pool.take()
    atoms = k_svd(data, samples.features, count)
    return Dictionary(
        bank, atoms, _partners(_encode(data, atoms, samples.features), samples.targets, count)
    )


def sample_dictionary(data: TrainingSet, count: int) -> tuple[Dictionary, Lists]:
    """Return `count` training samples as a dictionary, in the order of an inverted file."""
    bank = gradient_bank(data)
    samples = PatchPool(data, bank, count, pyramid=True).take().normalised(_NORM_FLOOR)
    order, lists = inverted_lists(data, samples.features, probes=_PROBES, signed=True)
    return Dictionary(bank, directions(samples.features[order]), samples.targets[order]), lists


def k_svd(data: TrainingSet, features: NDArray[np.float32], count: int) -> NDArray[np.float32]:
    """Return ``(count, d)`` atoms, of which `SPARSITY` make up each of ``(n, d)`` features well.

    An atom is updated by one step of the power method in place of an SVD, after Rubinstein,
    Zibulevsky and Elad (2008).
    """
    lengths = np.linalg.norm(features, axis=1).astype(np.float64)
    atoms = directions(features[data.rng.choice(len(features), count, p=lengths / lengths.sum())])
    for _ in range(_ROUNDS):
        code = _encode(data, atoms, features)
        residuals = features - combine(code, atoms)
        worst = np.argsort(-np.vecdot(residuals, residuals))
        places = np.argsort(code.atoms.ravel(), kind="stable")
        ends = np.bincount(code.atoms.ravel(), minlength=count).cumsum()
        for atom, uses in enumerate(np.split(places, ends[:-1])):
            uses = uses[code.weights.flat[uses] != 0]
            if not len(uses):
                atoms[atom] = directions(features[None, worst[atom % len(worst)]])
                continue
            rows, weights = uses // SPARSITY, code.weights.flat[uses]
            wanted = residuals[rows] + np.outer(weights, atoms[atom])
            atoms[atom] = directions(weights[None] @ wanted)
            residuals[rows] = wanted - np.outer(wanted @ atoms[atom], atoms[atom])
    return atoms


def adjusted_regressors(
    data: TrainingSet, pool: PatchPool, atoms: NDArray[np.float32], count: int, ridge: float
) -> NDArray[np.float32]:
    """Fit A+'s regressor of each atom, on the `count` samples of a pool that are nearest to it."""
    features = pool.gather(
        "Sampling patches", lambda part: part.features, atoms.shape[1], np.float32
    )
    found = nearest(data, Index(features, signed=True), atoms, min(count, len(pool)))
    numbers, groups = np.unique(found, return_inverse=True)
    samples = pool.take(numbers).normalised(_NORM_FLOOR)
    return Moments.of_groups(samples, list(groups)).solve(ridge)


def _encode(data: TrainingSet, atoms: NDArray[np.float32], features: NDArray[np.float32]) -> Code:
    index = Index(atoms)
    batches = np.split(features, range(_BATCH, len(features), _BATCH))
    parts = data.map("Coding patches", lambda x: matching_pursuit(index, atoms, x), batches)
    return Code(*map(np.concatenate, zip(*parts, strict=True)))


def _partners(code: Code, targets: NDArray[np.float32], count: int) -> NDArray[np.float32]:
    from scipy.sparse import csr_array

    starts = np.arange(0, code.atoms.size + 1, SPARSITY)
    weights = code.weights.ravel().astype(np.float64)
    codes = csr_array((weights, code.atoms.ravel(), starts), (len(targets), count))
    gram = (codes.T @ codes).toarray()
    gram += np.eye(count) * 1e-6 * gram.diagonal().mean()  # An atom may have gone unused.
    return np.linalg.solve(gram, codes.T @ targets).astype(np.float32)
