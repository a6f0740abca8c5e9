"""Algorithm 1 and Equations 4 and 5, on synthetic patches."""

import numpy as np
import pytest

from srflow.search import Index, directions
from srflow.training import Patches
from srflow_jor.em import optimise
from srflow_jor.samples import NORM_FLOOR, Errors, Samples
from srflow_jor.voting import NeighbourVote


class Pool:
    """Serves given patches as a `PatchPool` would, in two parts."""

    def __init__(self, features, targets):
        self.patches = Patches(np.float32(features), np.float32(targets))

    def map(self, task, function):
        return (function(self.patches[rows], rows) for rows in (slice(500), slice(500, None)))


def planted(noise):
    rng = np.random.default_rng(0)
    regressors, labels = rng.standard_normal((4, 6, 9)), rng.integers(4, size=3000)
    features = directions(rng.standard_normal((3000, 6)))
    targets = np.einsum("nd,ndo->no", features, regressors[labels])
    return (
        Samples(Pool(features, targets + rng.normal(0, noise, targets.shape))),
        regressors,
        labels,
    )


@pytest.mark.parametrize("count", [3, 40])
def test_the_objective_never_rises(count):
    start = np.random.default_rng(1).integers(count, size=3000)
    rounds = optimise(planted(0.5)[0], start, count, ridge=0.1, rounds=15)
    objectives = np.array([state.objective for state in rounds])
    assert (np.diff(objectives) <= 1e-6 * objectives[0]).all()
    assert objectives[-1] < 0.8 * objectives[0]


def test_planted_regressors_are_recovered_from_a_random_start():
    samples, regressors, labels = planted(0.01)
    start = np.random.default_rng(1).integers(4, size=3000)
    *rounds, last = optimise(samples, start, 4, ridge=0.1, rounds=100)
    assert len(rounds) < 99
    np.testing.assert_allclose(last.regressors[last.labels], regressors[labels], atol=0.01)


def test_equation_4_on_a_worked_case():
    regressors = np.float32([[[1, 0, 0], [0, 1, 0]], [[0, 0, 5], [0, 0, 0]]])
    # Divided by 5, the pair is (0.6, 0.8) and (1, 0, 2). The predictions, (0.6, 0.8, 0) and
    # (0, 0, 3), miss it by (0.4, 0.8, 2) and (1, 0, 1).
    errors = Errors(regressors)(Patches(np.float32([[3, 4]]), np.float32([[5, 0, 10]])))
    np.testing.assert_allclose(errors, [[0.16 + 0.64 + 4, 1 + 0 + 1]], rtol=1e-6)


def test_equation_4_for_many_regressors_and_faint_patches():
    rng = np.random.default_rng(0)
    regressors = rng.standard_normal((37, 5, 36), np.float32)
    features = rng.standard_normal((20, 5), np.float32) * np.float32(np.linspace(0, 1, 20)[:, None])
    targets = rng.standard_normal((20, 36), np.float32)
    norms = np.maximum(np.linalg.norm(features, axis=1), NORM_FLOOR)
    expected = np.square(features @ regressors - targets).sum(axis=2) / norms**2
    np.testing.assert_allclose(Errors(regressors)(Patches(features, targets)), expected.T, 1e-4)


@pytest.mark.parametrize(
    ("neighbours", "soft", "winner"),
    [
        (1, True, 0),  # The nearest alone: 0, 10, 9, 60.
        (2, True, 2),  # Plus half of the second: 15, 10, 9.5, 90. Unweighted, 1 and 2 would tie.
        (3, True, 1),  # Plus a third of the third: 25, 11, 12.5, 90.
        (4, True, 1),  # Plus a quarter of the fourth: 27, 13, 13.5, 90.
        (3, False, 0),  # The best regressors 0, 1, 3 get the weights 1, 1/2, 1/3.
    ],
)
def test_equation_5_on_a_worked_case(neighbours, soft, winner):
    angles = np.radians([30, 10, 40, 20])  # From the query: the third, first, fourth and second.
    errors = np.uint8([[30, 3, 9, 0], [0, 10, 9, 60], [8, 8, 4, 0], [30, 0, 1, 60]])
    index = Index(np.column_stack([np.cos(angles), np.sin(angles)]), signed=True)
    vote = NeighbourVote(index, errors, neighbours, soft=soft)
    assert vote.select(np.float32([[7, 0]])).tolist() == [[winner]]
