"""Each float64 kernel against NumPy, on every instruction set. The sizes leave every tile a remainder."""

from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "float32": lambda A: A.astype(np.float32),
    "backwards": lambda A: np.repeat(A[::-1, ::-1], 2, axis=1)[::-1, ::-2],
}


@pytest.fixture
def simd(isa):
    return import_module(f"fastmf._kernels.float64.{isa}")


@pytest.fixture(params=LAYOUTS)
def layout(request):
    return LAYOUTS[request.param]


def problem(m=301, n=19):
    """A, which float32 holds exactly, two targets and weights."""
    rng = np.random.default_rng(0)
    A = rng.standard_normal((m, n), np.float32) * (rng.random((m, n)) < 0.8)
    return A.astype(float), rng.standard_normal((m, 2)), rng.random(m)


def with_ones(A, first):
    return np.c_[np.ones((len(A), first)), A]


def csr_arrays(A):
    matrix = sparse.csr_array(A)
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data


@pytest.mark.parametrize("n", [3, 19])
def test_a_product_is_added(simd, layout, n):
    A, B, x = problem(n=n)
    out = B[:, 0].copy()
    simd.add_product(layout(A), x[:n], out, 2)
    assert_allclose(out, B[:, 0] + A @ x[:n], atol=1e-13)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("n", [3, 19])
def test_the_dense_gram_matrix_is_weighted_and_shifted(simd, layout, first, n):
    (A, B, weights), width = problem(n=n), first + n
    span = -(-(width + 2) // simd.SPAN_STEP) * simd.SPAN_STEP
    shift, shares, strips = np.zeros(span), np.zeros((3, span, span)), np.zeros((2, simd.STRIP_ROWS * span))
    shift[1:width] = 0.5 * first
    simd.dense_gram(layout(A), B, np.sqrt(weights), first, shift, shares, strips)
    D = with_ones(A, first) - shift[:width]
    wanted = D.T * weights @ np.c_[D, B]
    assert_allclose(np.triu(shares.sum(axis=0)[:width, : width + 2]), np.triu(wanted), atol=1e-12)


def test_the_sparse_gram_matrix_is_the_lower_triangle(simd):
    A, shares = problem()[0], np.zeros((3, 19, 19))
    simd.sparse_gram(csr_arrays(A), shares, 2)
    assert_allclose(shares.sum(axis=0), np.tril(A.T @ A), atol=1e-12)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("form", [*LAYOUTS, "sparse"])
def test_the_descent_keeps_what_float64_would_cancel(simd, first, form):
    A, _, weights = problem()
    D, low = with_ones(A.round(), first), 1e-20 * weights[: first + 19]
    x, shares = np.c_[np.arange(len(low)), low], np.zeros((3, len(low) + 1, 2))
    b, residuals = D @ x[:, 0], -D @ low
    if form in LAYOUTS:
        simd.dense_descent(LAYOUTS[form](A.round()), b, weights, x, shares, 2)
    else:
        simd.sparse_descent(csr_arrays(D), b, weights, x, shares, 2)
    assert_allclose(shares[0, :, 0], np.c_[D, residuals].T @ (weights * residuals), rtol=1e-10)


def test_the_descent_has_the_same_bits_on_any_threads_and_instruction_set(simd):
    (A, B, weights), shares = problem(), np.zeros((2, 4, 20, 2))
    baseline = import_module("fastmf._kernels.float64.baseline")
    baseline.dense_descent(A, B[:, 0], weights, B[:19], shares[0], 1)
    simd.dense_descent(A, B[:, 0], weights, B[:19], shares[1], 3)
    assert_array_equal(*shares)


def test_a_sweep_moves_both_vectors_and_multiplies_them_back(simd):
    A, B, u = problem()
    vectors, direction, shares = B.T.copy(), u[:19], np.zeros((3, 21, 2))
    wanted = np.c_[B[:, 0] - 0.5 * B[:, 1], A @ direction - 3 * u]
    simd.sparse_sweep(csr_arrays(A), u, vectors, 0.5, direction, 3, shares, 2)
    assert_allclose(vectors.T, wanted, atol=1e-13)
    assert_allclose(shares.sum(axis=0), np.vstack([(wanted**2).sum(axis=0), u @ wanted, A.T @ wanted]))
