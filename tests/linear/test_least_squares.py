import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastmf import LinearRegression, lstsq
from fastmf.linear.methods import METHODS
from tests.linear.oracle import exact, with_condition

DIRECT = ["auto", "qr", "svd"]
LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda A: np.repeat(A, 2, axis=1)[:, ::2],
    "reversed": lambda A: A[::-1].copy()[::-1],
    "float32": lambda A: A.astype(np.float32),
    "integer": lambda A: A.astype(np.int16),
    "big-endian": lambda A: A.astype(">f8"),
    "sparse": sparse.coo_matrix,
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(40, 5), (4, 9), (1, 1)])
@pytest.mark.parametrize("ridge", [0, 0.5])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_every_method_solves_weighted_problems(rng, method, shape, ridge, form):
    A, b, weights = rng.standard_normal(shape), rng.standard_normal(shape[0]), rng.random(shape[0])
    weights[1::4] = 0
    x, rank = exact(A, b, weights, ridge)
    result = lstsq(form(A), b, weights=weights, ridge=ridge, method=method)
    assert_allclose(result.solution, x, atol=1e-12)
    assert result.residual_norm == pytest.approx(np.sqrt(weights @ (b - A @ x) ** 2), abs=1e-12)
    assert result.rank == rank or (result.rank is None and method in ("gd", "cg"))
    assert result.converged
    assert method in ("auto", result.method)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("method", ["auto", "qr"])
def test_any_layout_gives_the_same_solution_and_is_left_unchanged(rng, layout, method):
    A, B = rng.integers(-9, 9, (101, 6)).astype(float), rng.standard_normal((101, 2))
    given = LAYOUTS[layout](A)
    B.flags.writeable = False
    assert_allclose(lstsq(given, B, method=method).solution, lstsq(A, B).solution, rtol=1e-15)
    assert_array_equal(sparse.csr_array(given).toarray() if layout == "sparse" else given, A)


@pytest.mark.parametrize("method", DIRECT)
@pytest.mark.parametrize("condition", [1e3, 1e6, 1e9, 1e12])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_ill_conditioned_matrices_keep_ten_digits(rng, method, condition, form):
    A, b = with_condition(rng, 30, 6, condition), rng.standard_normal(30)
    result = lstsq(form(A), b, method=method)
    assert_allclose(result.solution, exact(A, b)[0], rtol=1e-10)
    assert condition / 3 < result.condition < condition * 1.1


def test_auto_takes_the_cheapest_method_that_is_accurate(rng):
    b = rng.standard_normal(2000)
    methods = [lstsq(with_condition(rng, 2000, 30, condition), b).method for condition in (10, 1e9, 1e20)]
    assert methods == ["cholesky", "qr", "svd"]


def test_cholesky_refuses_what_it_cannot_solve(rng):
    with pytest.raises(ValueError, match="too ill-conditioned for method='cholesky'"):
        lstsq(with_condition(rng, 2000, 30, 1e9), np.ones(2000), method="cholesky")


@pytest.mark.parametrize("condition", [1, 1e7])
@pytest.mark.parametrize("order", "CF")
def test_many_right_hand_sides_match_single_ones(rng, condition, order):
    A = np.asarray(with_condition(rng, 5000, 50, condition), order=order)
    B, weights = rng.standard_normal((5000, 130)), rng.integers(0, 3, 5000)
    together = lstsq(A, B, weights=weights, ridge=1e-15)
    for column in (0, 129):
        alone = lstsq(A, B[:, column], weights=weights, ridge=1e-15)
        error = np.linalg.norm(together.solution[:, column] - alone.solution)
        assert error < 1e-14 * condition * np.linalg.norm(alone.solution)
        assert together.residual_norm[column] == pytest.approx(alone.residual_norm, rel=1e-9)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("columns", "target"), [(1e200, 1), (1e-200, 1), (1e-300, 1e-300), (1, 1e300)])
def test_extreme_scales_only_scale_the_solution(rng, method, columns, target):
    A, b, units = rng.standard_normal((30, 3)), rng.standard_normal(30), np.array([columns, 1, columns])
    plain, scaled = lstsq(A, b), lstsq(A * units, b * target, method=method)
    assert_allclose(scaled.solution * units / target, plain.solution, rtol=1e-11)
    assert scaled.residual_norm / target == pytest.approx(plain.residual_norm)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_row_of_weight_zero_has_no_effect_however_large(rng, method, form):
    A, b = rng.standard_normal((30, 3)), rng.standard_normal(30)
    A[0], b[0] = 1e308, -1e308
    result = lstsq(form(A), b, weights=np.arange(30) > 0, method=method)
    assert_allclose(result.solution, lstsq(A[1:], b[1:]).solution)


def test_every_coefficient_is_right_for_many_float32_rows_in_mixed_units(rng):
    A = (rng.integers(1, 1000, (500_000, 2)) * [2.0**14, 2.0**-9]).astype(np.float32)
    assert_allclose(lstsq(A, A @ np.array([3.0, -2.0])).solution, [3, -2], rtol=1e-15)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_tall_matrix_is_not_copied(rng, dtype):
    A = rng.standard_normal((50_000, 40), dtype)
    lstsq(A, A[:, 0])
    tracemalloc.start()
    LinearRegression().fit(A, np.ones(len(A)))
    lstsq(A, A[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < A.nbytes / 3


def test_a_long_narrow_matrix_is_solved_in_parts(rng):
    A, x = rng.integers(-99, 99, (100_003, 41)).astype(np.float32), np.arange(1.0, 43)
    model = LinearRegression(method="cholesky").fit(A, x[0] + A @ x[1:])
    assert_array_equal([model.intercept_, *model.coef_], x)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("shape", [(9, 4), (4, 9)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_number_that_is_not_finite_is_named(rng, method, bad, shape, form):
    A = rng.standard_normal(shape)
    A[3, 2] = bad
    with pytest.raises(ValueError, match=r"^A must not hold NaN.*row 3, column 2"):
        lstsq(form(A), np.ones(len(A)), method=method)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"b": [1, np.nan]}, ValueError, "b must not hold NaN.*row 1"),
        ({"b": np.ma.array([1, 2], mask=[0, 1])}, ValueError, "b must not hold NaN"),
        ({"b": [1, 2, 3]}, ValueError, "b must have shape"),
        ({"A": [1, 2]}, ValueError, "A must be a matrix"),
        ({"A": np.empty((2, 0))}, ValueError, "A must be a matrix"),
        ({"A": [[1j], [2]]}, TypeError, "real numbers"),
        ({"A": [["1"], ["2"]]}, TypeError, "real numbers"),
        ({"A": sparse.csr_array(([1.0, 1.0], [0, 7], [0, 1, 2]), shape=(2, 1))}, ValueError, "ind"),
        ({"A": [[1e-200], [1e-200]], "b": [1e200, 1e200]}, ValueError, "too large for float64"),
        ({"weights": [1, -1]}, ValueError, "weights.*row 1"),
        ({"weights": [0, 0]}, ValueError, "all are zero"),
        ({"weights": [1, np.inf]}, ValueError, "weights must not hold NaN"),
        ({"ridge": -1}, ValueError, "ridge"),
        ({"method": "lu"}, ValueError, "method"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, error, message):
    with pytest.raises(error, match=message):
        lstsq(**{"A": [[1], [2]], "b": [1, 2]} | change)


@pytest.mark.parametrize("shape", [(7, 1), (9, 9), (65, 13), (130, 11)])
@pytest.mark.parametrize("condition", [1, 1e4])
def test_small_problems_are_solved_to_the_last_digit(rng, shape, condition):
    A, B = with_condition(rng, *shape, condition), rng.standard_normal((shape[0], 2))
    assert_allclose(lstsq(A, B).solution[:, 1], exact(A, B[:, 1])[0], rtol=3e-16)


@pytest.mark.parametrize("shape", [(3, 8), (7, 18)])
@pytest.mark.parametrize("condition", [1, 1e4])
def test_a_wide_problem_loses_no_more_digits_than_its_condition_costs(rng, shape, condition):
    A, b = with_condition(rng, *shape, condition), rng.standard_normal(shape[0])
    x = exact(A, b)[0]
    assert np.linalg.norm(lstsq(A, b).solution - x) < 4e-16 * condition * np.linalg.norm(x)


def test_a_sparse_matrix_with_unsorted_and_repeated_entries_is_summed_but_not_changed():
    A = sparse.csr_array(([1.0, 2, 3, 4], [1, 0, 1, 0], [0, 3, 4]), shape=(2, 2))
    assert lstsq(A, [10, 4]).solution.tolist() == [1, 2]
    assert (A.data.tolist(), A.indices.tolist()) == ([1, 2, 3, 4], [1, 0, 1, 0])
