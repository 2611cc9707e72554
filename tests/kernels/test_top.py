import numpy as np
import pytest

from fastmf.backends.top import Candidates, Exclusions

pytestmark = pytest.mark.usefixtures("isa")


def brute_force(queries, vectors, biases, allowed, excluded, n):
    scores = queries.astype(np.float64) @ vectors.T + biases
    found = []
    for query, row in enumerate(scores):
        eligible = np.setdiff1d(
            np.flatnonzero(allowed), excluded.labels[excluded.starts[query] : excluded.stops[query]]
        )
        best = eligible[np.argsort(-row[eligible], kind="stable")[:n]]
        found += [(query, label, row[label], place + 1) for place, label in enumerate(best)]
    return found


@pytest.mark.parametrize("n", [1, 10, 24, 25, 300, 5000])
@pytest.mark.parametrize(("rank", "n_queries"), [(1, 3), (7, 1), (32, 75), (50, 9), (130, 67)])
def test_results_are_those_of_brute_force_ties_included(rank, n_queries, n):
    rng = np.random.default_rng(rank)
    # Small integers make every score exact, and many equal. Uneven sizes let the bounds prune.
    strengths = rng.permutation(8 / (1 + np.arange(rank)) + 0.3)
    vectors = np.round(rng.normal(size=(1001, rank)) * strengths * rng.lognormal(size=(1001, 1))).astype(
        np.float32
    )
    queries = np.round(rng.normal(size=(n_queries, rank)) * strengths).astype(np.float32)
    biases, allowed = np.round(rng.normal(0, 20, 1001)).astype(np.float32), rng.random(1001) < 0.9
    offsets = np.cumsum([0, *rng.integers(0, 900, n_queries)])
    excluded = Exclusions(offsets[:-1], offsets[1:], rng.integers(1001, size=offsets[-1], dtype=np.int32))
    hits = Candidates(vectors, biases, allowed, queries, 2).top(queries, n, excluded, 2)
    assert list(zip(*hits, strict=True)) == brute_force(queries, vectors, biases, allowed, excluded, n)


def test_a_score_does_not_depend_on_the_batch():
    rng = np.random.default_rng(0)
    vectors, queries = rng.normal(size=(2, 500, 45)).astype(np.float32)
    candidates = Candidates(vectors, vectors[:, 0].copy(), np.ones(500, bool), queries, 1)
    together = candidates.top(queries, 5, Exclusions.none(500), 3)
    alone = candidates.top(queries[77:78], 5, Exclusions.none(1), 1)
    np.testing.assert_array_equal(together.scores[together.queries == 77], alone.scores)


def test_no_candidates_give_no_rows():
    vectors = np.ones((4, 2), np.float32)
    candidates = Candidates(vectors, np.zeros(4, np.float32), np.zeros(4, bool), vectors, 1)
    assert len(candidates.top(vectors, 3, Exclusions.none(4), 1).labels) == 0


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
@pytest.mark.parametrize("rank", [3, 16, 70, 600])
def test_differences_that_bytes_cannot_hold_still_decide_the_order(rank, scale):
    rng = np.random.default_rng(rank)
    # One coordinate takes up a byte's whole range, so the others round to nearly nothing.
    vectors, queries = rng.normal(size=(2, 400, rank)) * rng.choice([0.003, 0.03], (2, 400, 1))
    vectors[:, 0] = queries[:, 1] = 1
    vectors, queries = (scale * vectors).astype(np.float32), (scale * queries).astype(np.float32)
    candidates = Candidates(vectors, np.zeros(400, np.float32), np.ones(400, bool), queries, 1)
    short, whole = (candidates.top(queries, n, Exclusions.none(400), 2) for n in (5, 400))
    np.testing.assert_array_equal(short.labels, whole.labels[whole.ranks <= 5])
    expected = np.sort(queries.astype(np.float64) @ vectors.T)[:, :-6:-1]
    np.testing.assert_allclose(short.scores, expected.ravel(), atol=1e-6 * scale**2)
