import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastmf import LinearRegression, lstsq
from fastmf.linear import methods
from tests.linear.oracle import with_condition


@pytest.fixture
def without_householder(monkeypatch):
    monkeypatch.setattr(methods, "solve_orthogonal", lambda problem, method: None)


@pytest.mark.parametrize(("shape", "ridge"), [((3000, 40), 0), ((3000, 40), 1e-16), ((6400, 130), 0)])
def test_cholesky_qr_agrees_with_householders(request, shape, ridge):
    rng = np.random.default_rng(0)
    X, y, weights = (
        with_condition(rng, *shape, 1e9),
        rng.standard_normal(shape[0]),
        rng.integers(3, size=shape[0]),
    )
    wanted = LinearRegression(ridge=ridge, method="qr").fit(X, y, weights)
    request.getfixturevalue("without_householder")
    found = LinearRegression(ridge=ridge).fit(X, y, weights)
    assert_allclose(found.coef_, wanted.coef_, rtol=1e-13 if not ridge else 1e-10)
    assert_allclose(found.standard_errors_, wanted.standard_errors_, rtol=1e-6)
    assert found.condition_ == pytest.approx(wanted.condition_, rel=0.5)


def test_a_misleading_sample_costs_only_time():
    rng = np.random.default_rng(0)
    A, x = rng.integers(-9, 9, (7000, 130)).astype(float), np.arange(1.0, 131)
    A[:: 7000 // 390, 1] = A[:: 7000 // 390, 0] + 2.0**-30 * A[:: 7000 // 390, 1]
    assert_allclose(lstsq(A, A @ x).solution, x, rtol=1e-15)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_one_hot_columns_need_no_qr(request, form):
    rng = np.random.default_rng(0)
    groups = [np.eye(size)[rng.integers(size, size=4000)] for size in (3, 20, 40)]
    X, y = (
        np.column_stack([1e7 + rng.standard_normal(4000), np.zeros(4000), *groups]),
        rng.standard_normal(4000),
    )
    wanted = LinearRegression(method="svd").fit(X, y)
    request.getfixturevalue("without_householder")
    found = LinearRegression().fit(form(X), y)
    assert (found.rank_, found.method_) == (62, "cholesky")
    assert_allclose(found.coef_, wanted.coef_, atol=1e-13)
    assert_allclose(found.standard_errors_, wanted.standard_errors_, rtol=1e-6)


@pytest.mark.parametrize("difference", [1e-6, 1e-9, 1e-11])
def test_a_column_that_only_nearly_repeats_another_counts(difference):
    A = np.random.default_rng(0).standard_normal((20_000, 30))
    A[:, 1] = A[:, 0] + difference * A[:, 1]
    result = lstsq(A, A[:, 1])
    assert result.rank == 30
    assert_allclose(result.solution, np.eye(30)[1], atol=1e-12)
