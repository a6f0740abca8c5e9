"""The nearest-neighbour index and the clustering that the papers' methods share."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import srflow
from srflow.search import Index, Lists, directions
from srflow.training import TrainingSet, cluster, inverted_lists


def lender(threads=1):
    return TrainingSet([], 2, {}, threads=threads)


def similarities(queries, points, signed):
    cosines = directions(queries).astype(float) @ directions(points).T
    return cosines if signed else np.abs(cosines)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 150), st.integers(1, 20), st.integers(1, 40), st.data(), st.booleans())
def test_exact_search_agrees_with_sorting(points, queries, depth, data, signed):
    count = data.draw(st.integers(1, points))
    rng = np.random.default_rng(points)
    points, queries = rng.standard_normal((points, depth)), rng.standard_normal((queries, depth))
    found = Index(points, signed=signed).search(queries, count)
    table = similarities(queries, points, signed)
    best = -np.sort(-table)[:, :count]
    np.testing.assert_allclose(np.take_along_axis(table, found, 1), best, atol=2e-5)
    assert all(len(set(row)) == count for row in found)


def test_the_nearest_fills_in_for_missing_points():
    assert Index(np.eye(2)).search(np.array([[1, 3]]), 4).tolist() == [[1, 0, 1, 1]]


def test_any_query_gets_a_point_and_length_does_not_count():
    queries = np.array([[0, 0], [np.nan, 1], [np.inf, 1], [1e-40, 2e-40], [1e38, 2e38]])
    found = Index(np.eye(2)).search(queries)[:, 0]
    assert set(found[:3]) <= {0, 1}
    assert found[3:].tolist() == [1, 1]


@pytest.mark.parametrize("signed", [False, True])
def test_an_inverted_file_is_nearly_exact_and_exact_with_all_lists(signed):
    rng = np.random.default_rng(0)
    points, queries = rng.standard_normal((5000, 5)), rng.standard_normal((300, 5))
    order, lists = inverted_lists(lender(), points, probes=6, signed=signed)
    exact = Index(points[order], signed=signed).search(queries, 4)
    index = Index(points[order], lists, signed=signed)
    found = index.search(queries, 4)
    assert (found == exact).mean() > 0.95
    one_by_one = [index.search(query[None], 4)[0] for query in queries[:40]]
    np.testing.assert_array_equal(one_by_one, found[:40])
    everywhere = Index(points[order], lists._replace(probes=10**6), signed=signed)
    np.testing.assert_array_equal(everywhere.search(queries, 4), exact)


@pytest.mark.parametrize("sizes", [[2, 2], [3, 0], [4, -1]])
def test_lists_that_do_not_hold_the_points_are_refused(sizes):
    with pytest.raises(srflow.ModelError, match="lists"):
        Index(np.eye(3), Lists(np.eye(3, dtype=np.float32)[:2], np.array(sizes), 1))


def test_clustering_finds_axes_whatever_the_signs_and_threads():
    rng = np.random.default_rng(0)
    axes = rng.integers(2, size=40_000)
    points = np.eye(3)[axes] * rng.choice([-2, 1], (40_000, 1)) + rng.normal(0, 0.1, (40_000, 3))
    centres, labels = cluster(lender(), points, 2)
    assert (np.abs(centres).argmax(axis=1)[labels] == axes).all()
    np.testing.assert_array_equal(cluster(lender(threads=3), points, 2)[0], centres)
