import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastmf import lstsq
from fastmf.linear import iterative
from tests.linear.oracle import with_condition

ROWS, COLUMNS = 30_000, 4_000


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(0)
    places = np.repeat(np.arange(ROWS), 4), rng.integers(COLUMNS, size=4 * ROWS)
    return sparse.csr_array((rng.standard_normal(4 * ROWS), places)), rng.standard_normal(COLUMNS)


def test_a_large_sparse_matrix_in_mixed_units_stays_sparse(large):
    A, x = large
    units = np.geomspace(1e-6, 1e6, COLUMNS)
    tracemalloc.start()
    result = lstsq(A * units, A @ x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.method, result.rank) == ("cg", COLUMNS)
    assert_allclose(result.solution * units, x, atol=1e-12)
    assert peak < 8 * ROWS * COLUMNS / 30


def test_a_repeated_sparse_column_gets_the_shortest_solution(large):
    A, x = large
    result = lstsq(sparse.hstack([A, 2 * A[:, [0]]]), A @ x)
    assert (result.rank, result.condition) == (None, np.inf)
    assert_allclose(result.solution, np.r_[x[0] / 5, x[1:], 2 * x[0] / 5], atol=1e-11)


def test_gradient_descent_says_when_it_has_not_converged():
    rng = np.random.default_rng(0)
    A = with_condition(rng, 40, 8, 1e9)
    with pytest.warns(RuntimeWarning, match="did not converge"):
        assert not lstsq(A, A @ np.ones(8), method="gd").converged


def test_a_small_gradient_is_not_taken_for_convergence():
    A = np.random.default_rng(0).standard_normal((40, 4))
    A[:, 1] = A[:, 0] + 1e-11 * A[:, 1]
    with pytest.raises(ValueError, match="too ill-conditioned"):
        lstsq(A, A @ [1, -5, 1, 1], method="cg")


def test_a_direct_method_takes_over_when_iteration_fails(monkeypatch):
    monkeypatch.setattr(iterative, "MAX_STEPS", 50)
    A, x = sparse.diags([1.0, -1.0], [0, -1], shape=(2801, 2800)), np.arange(2800.0)
    result = lstsq(A, A @ x)
    assert result.method == "cholesky"
    assert_allclose(result.solution, x, atol=1e-12)


def test_descent_stops_when_the_gradient_is_only_rounding():
    rng = np.random.default_rng(0)
    for value in rng.uniform(1, 2, 100):
        A, b = np.full((400, 1), value), rng.standard_normal(400) - 1
        wanted = value * b.sum() / (400 * value**2 + 1e-3)
        assert_allclose(lstsq(A, b, ridge=1e-3, method="cg").solution, wanted, rtol=1e-12)


def test_a_direction_that_only_a_tiny_ridge_holds_is_not_overlooked():
    rng = np.random.default_rng(9)
    A, b = rng.standard_normal((60, 10)), rng.standard_normal(60)
    A[:, -1] = A[:, 0] + 1e-13 * A[:, -1]
    with pytest.raises(ValueError, match="too ill-conditioned"):
        lstsq(A, b, ridge=1e-10, method="cg")
