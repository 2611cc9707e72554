import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastmf import LinearRegression, lstsq
from tests.linear.oracle import exact


@pytest.mark.parametrize("method", ["auto", "qr", "svd"])
@pytest.mark.parametrize("unit", [1, 2.0**-33, 2.0**33])
def test_dependent_columns_share_in_the_callers_units(method, unit):
    rng = np.random.default_rng(0)
    x, other = rng.integers(-99, 99, (2, 60))
    A = np.c_[np.ones(60), np.eye(3)[rng.integers(3, size=60)], x * unit, other, 1000 * other]
    b = rng.standard_normal(60)
    result = lstsq(A, b, method=method)
    assert (result.rank, result.condition) == (5, np.inf)
    assert_allclose(result.solution, exact(A, b)[0], rtol=1e-10)


@pytest.mark.parametrize("shape", [(30, 8), (8, 30), (300, 150), (150, 300)])
@pytest.mark.parametrize("ridge", [0, 1e-13])
def test_a_product_of_low_rank_gets_the_pseudo_inverse(shape, ridge):
    rng = np.random.default_rng(0)
    A = rng.standard_normal((shape[0], 5)) @ rng.standard_normal((5, shape[1]))
    b = A @ rng.standard_normal(shape[1]) if ridge else rng.standard_normal(shape[0])
    result = lstsq(A, b, ridge=ridge)
    assert result.rank == (shape[1] if ridge else 5)
    assert_allclose(result.solution, np.linalg.pinv(A, 1e-10) @ b, atol=1e-10)


def test_rounding_over_many_rows_does_not_add_to_the_rank():
    groups = np.sort(np.random.default_rng(0).integers(3, size=300_000))
    assert lstsq(np.c_[np.full(len(groups), 0.1), np.eye(3)[groups]], groups).rank == 3


@pytest.mark.parametrize("method", ["auto", "qr", "svd", "gd", "cg"])
def test_a_zero_matrix_has_rank_zero(method):
    result = lstsq(np.zeros((4, 3)), np.ones(4), method=method)
    assert (result.solution.tolist(), result.rank, result.residual_norm) == ([0, 0, 0], 0, 2)


def test_the_fit_is_not_given_up_for_a_shorter_solution():
    t = np.linspace(0, 100, 500)
    with pytest.warns(RuntimeWarning, match="not the shortest"):
        result = lstsq(np.vander(t, 30), np.sin(t / 20))
    assert_allclose(np.vander(t, 30) @ result.solution, np.sin(t / 20), atol=1e-9)


@pytest.mark.parametrize("unit", [1, 2.0**30])
@pytest.mark.parametrize("intercept", [False, True])
def test_a_wide_matrix_with_a_repeated_row_gets_the_shortest_solution(unit, intercept):
    rng = np.random.default_rng(0)
    X, y, weights = (
        rng.integers(-99, 99, (6, 11)) * np.r_[unit, np.ones(10)],
        rng.normal(size=6),
        np.arange(6.0),
    )
    X[-1] = X[-2]
    model, (wanted, rank) = (
        LinearRegression(intercept, method="qr").fit(X, y, weights),
        exact(X, y, weights, 0, intercept),
    )
    assert model.rank_ == rank == 4
    assert_allclose(model.coef_, wanted[int(intercept) :], rtol=1e-10)
    assert model.mse_ == pytest.approx(np.average((y - model.predict(X)) ** 2, weights=weights))


def test_a_large_constant_beside_the_intercept_moves_no_other_coefficient():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((50, 4)), rng.standard_normal(50)
    X[:, 0], X[:, 1] = 1e9 / 7, X[:, 2] + 1e-8 * X[:, 1]
    assert_allclose(LinearRegression().fit(X, y).coef_, exact(X, y, intercept=True)[0][1:], rtol=1e-9)


def test_a_ridge_lost_in_rounding_does_not_make_a_wide_matrix_full_rank():
    A = np.random.default_rng(0).standard_normal((3, 8))[[0, 1, 2, 2]]
    assert [lstsq(A, np.arange(4), ridge=ridge, method="qr").rank for ridge in (1e-40, 1e-10)] == [3, 8]


def float32_table_with_a_total(rows, parts, mean):
    """The last column is the sum of the others, as float32 adds them up."""
    rng = np.random.default_rng(0)
    X = (mean + rng.standard_normal((rows, parts))).astype(np.float32)
    y = X @ rng.standard_normal(parts) + rng.standard_normal(rows)
    return np.column_stack([X, np.cumsum(X, axis=1)[:, -1]]), y


@pytest.mark.parametrize("method", ["auto", "qr", "svd"])
@pytest.mark.parametrize(
    ("rows", "parts", "mean"), [(20, 2, 0), (5000, 3, 0), (5000, 3, 1000), (3000, 60, 1)]
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_float32_column_that_is_the_sum_of_others_is_dependent(method, rows, parts, mean, form):
    X, y = float32_table_with_a_total(rows, parts, mean)
    exact_parts = X[:, :-1].astype(float)
    wanted = LinearRegression().fit(np.c_[exact_parts, exact_parts.sum(axis=1)], y)
    model = LinearRegression(method=method).fit(form(X), y)
    assert model.rank_ == wanted.rank_ == parts + 1
    assert_allclose(model.coef_, wanted.coef_, atol=1e-3)
    assert model.mse_ == pytest.approx(np.mean((y - model.predict(X)) ** 2), rel=1e-9)
    assert lstsq(form(X), y, method=method).rank == parts


def test_iteration_does_not_fit_the_rounding_of_float32():
    X, y = float32_table_with_a_total(5000, 3, 1000)
    with pytest.raises(ValueError, match="too ill-conditioned"):
        LinearRegression(method="cg").fit(X, y)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_each_column_of_a_frame_is_judged_at_its_own_precision(library):
    X, y = float32_table_with_a_total(500, 2, 0)
    seconds = 1.7e9 + np.arange(500) / 100
    columns = {"a": X[:, 0], "b": X[:, 1], "total": X[:, 2], "seconds": seconds}
    model = LinearRegression().fit(pytest.importorskip(library).DataFrame(columns), y + 3 * (seconds - 1.7e9))
    assert model.rank_ == 4
    assert np.abs(model.coef_[:3]).max() < 3
    assert model.coef_[3] == pytest.approx(3, abs=0.1)
