import numpy as np
import pytest
import scipy.sparse as sp

from fastmf._kernels import links as kernels
from fastmf.backends.top import Exclusions, Hits
from fastmf.data.matrix import Rows
from fastmf.data.timeline import Timeline
from fastmf.fitted.links import CandidateSearch, Links, Pool, best_candidates, follow
from fastmf.fitted.profiles import Profiles
from fastmf.fitted.seen import Seen


def random_matrix(n_rows, n_columns, density, seed):
    return sp.random(n_rows, n_columns, density, "csr", np.float32, seed)


def as_links(matrix):
    return Links(matrix.indptr.astype(np.int64), matrix.indices, matrix.data)


def as_seen(matrix):
    return Seen(matrix.indptr.astype(np.int64), matrix.indices)


def cooccurrences(X, weights, window, n):
    by_item, n_items = X.tocsc(), X.shape[1]
    keys = np.empty((n_items, n), np.uint64)
    kernels.cooccurrence_keys(
        0, by_item.indptr.astype(np.int64), by_item.indices, X.indptr.astype(np.int64), X.indices, weights,
        window, np.ones(n_items, np.float32), keys, np.zeros((2, n_items), np.float32),
        np.empty((2, n_items + 1), np.uint64), 2,
    )  # fmt: skip
    hits = Hits.of_keys(keys)
    return sp.coo_matrix((hits.scores, (hits.queries, hits.labels)), (n_items, n_items)).toarray()


@pytest.mark.parametrize("n", [1, 7, 40])
def test_partners_are_the_largest_entries_of_the_weighted_gram_matrix(n):
    X = random_matrix(90, 40, 0.1, 0).sign()
    weights = np.random.default_rng(0).uniform(0.5, 2, 90).astype(np.float32)
    gram = (X.T @ sp.diags(weights.astype(float)) @ X).toarray()
    np.fill_diagonal(gram, 0)
    found = cooccurrences(X, weights, 512, n)
    np.testing.assert_allclose(found[found > 0], gram[found > 0], rtol=1e-5)
    np.testing.assert_allclose(np.sort(found)[:, -n:], np.sort(gram)[:, -n:], rtol=1e-5)


def test_an_item_meets_only_a_window_of_a_long_row():
    found = cooccurrences(sp.csr_matrix(np.ones((1, 200))), np.ones(1, np.float32), 16, 200)
    assert set(found.sum(axis=1)) == {15, 16}  # The window may hold the item itself.
    assert found.max() == 1
    assert found.any(axis=0).all()


@pytest.mark.parametrize("width", [5, 16, 64])
@pytest.mark.parametrize("n_tables", [1, 2, 4])
def test_candidates_are_the_given_then_the_popular_then_the_best_linked(width, n_tables):
    rng, n_items = np.random.default_rng(width), 50
    tables = [random_matrix(n_items, n_items, 0.08, seed) for seed in range(5, 5 + n_tables)]
    histories, barred = random_matrix(20, n_items, 0.1, 3), random_matrix(20, n_items, 0.2, 4)
    weights = rng.uniform(0, 1, (2 * n_tables, histories.nnz)).astype(np.float32)
    votes = np.array([1, 0.5, 2, 0, 1, 3, 0, 1][: 2 * n_tables], np.float32)
    pool = Pool.of(rng.random(n_items) < 0.8, rng.uniform(1, 9, n_items).astype(np.float32), 0.5)
    given = np.full((20, width), -1, np.int32)
    given[:, [1, 3]] = 7
    search = CandidateSearch(given, as_seen(barred).exclusions(), pool, 2)
    reach = follow([as_links(table) for table in tables], as_seen(histories), weights, votes, search)

    weighted = [
        sp.csr_matrix((row.astype(float), histories.indices, histories.indptr), (20, n_items))
        for row in weights
    ]
    sums = np.array([(rows @ tables[channel // 2]).toarray() for channel, rows in enumerate(weighted)])
    norms = np.linalg.norm(sums * (histories.toarray() == 0), 4, axis=2)
    np.testing.assert_allclose(reach.norms, norms, rtol=1e-5)
    mixtures = pool.priors * np.einsum("c,cqi->qi", votes, sums / np.where(norms > 0, norms, 1)[:, :, None])
    for query, row in enumerate(reach.candidates):
        excluded = set(barred[query].indices)
        first = [item for item in [7] if item not in excluded]
        reserve = [item for item in pool.reserve if item not in excluded and item != 7]
        linked = [
            item for item in np.argsort(-mixtures[query]) if mixtures[query, item] > 0 and item in reserve
        ]
        expected = list(dict.fromkeys(first + reserve[:2] + linked + reserve))[:width]
        used = row[: len(expected)]
        assert sorted(used) == sorted(expected)
        assert (row[len(expected) :] == -1).all()
        np.testing.assert_allclose(reach.sums[:, query, : len(used)], sums[:, query, used], rtol=1e-5)
        places = reach.places[query, : len(used)]
        assert ((places >= 0) == np.isin(used, histories[query].indices)).all()
        assert (histories.indices[places[places >= 0]] == used[places >= 0]).all()


@pytest.mark.parametrize("n", [1, 5, 40])
def test_each_row_keeps_its_largest_links(n):
    matrix = random_matrix(50, 30, 0.3, 0)
    matrix.data[::7] = 0
    dense = matrix.toarray()
    expected = dense * ((-dense).argsort(axis=1).argsort(axis=1) < n)
    kept = Links.of_largest(Rows(matrix.indptr.astype(np.int64), matrix.indices, matrix.data, None, 30), n)
    assert kept.weights.min() > 0
    assert (sp.csr_array((kept.weights, kept.targets, kept.offsets), (50, 30)).toarray() == expected).all()


def test_without_a_pool_the_free_places_stay_empty():
    table, histories = random_matrix(9, 9, 0.9, 0), random_matrix(1, 9, 0.5, 1)
    search = CandidateSearch(np.array([[4, -1, -1]], np.int32), Exclusions.none(1))
    ones = np.ones((2, histories.nnz), np.float32)
    reach = follow([as_links(table)], as_seen(histories), ones, np.ones(2, np.float32), search)
    assert reach.candidates.tolist() == [[4, -1, -1]]


def test_the_best_candidates_leave_out_empty_places_and_break_ties_by_item():
    candidates = np.array([[5, 2, 9, -1], [3, -1, -1, -1]], np.int32)
    hits = best_candidates(candidates, np.array([[1, 1, 4, 9], [-2, 0, 0, 0]], np.float32), 2)
    assert [column.tolist() for column in hits] == [[0, 0, 1], [9, 2, 3], [4, 1, -2], [1, 2, 1]]


def test_profiles_hold_distinct_items_with_the_latest_first():
    times = np.array([1.0, 2, 2, 5, 5, 7])
    profiles = Profiles.of(Timeline(np.array([0, 4, 4, 6]), np.array([3, 1, 3, 0, 3, 3], np.int32), times), 4)
    assert profiles.offsets.tolist() == [0, 3, 3, 4]
    assert profiles.items.tolist() == [0, 3, 1, 3]
    assert profiles.per_pair().tolist() == [1, 2, 1, 2]
    assert profiles.steps_back.tolist() == [3, 2, 1, 0, 1, 0]
    assert profiles.visits_back.tolist() == [2, 1, 1, 0, 1, 0]
