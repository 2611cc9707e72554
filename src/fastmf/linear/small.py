"""Small dense problems, solved in one call of a kernel: the steps around LAPACK would cost more."""

import numpy as np

from fastmf._kernels.float64 import simd
from fastmf.linear.inputs import Array
from fastmf.linear.problem import MIN_SINGULAR_VALUE
from fastmf.linear.result import LeastSquaresResult, Spread, spread

# Up to these, each kernel is quicker than the general methods.
REFINED_OPERATIONS, EXTENDED_OPERATIONS = 32_000_000, 1_500_000


def solve_small(A: Array, b: Array, weights: Array | None, ridge: float) -> LeastSquaresResult | None:
    """The answer of `lstsq` by Cholesky in float64, or else in 32 digits."""
    m, n = A.shape
    k = b.size // m
    short, long = (m, n) if m < n else (n, m)
    if long * (short + 8) * (short + 32 * k) > REFINED_OPERATIONS:
        return None
    X, norms = np.empty(n if b.ndim == 1 else (n, k)), np.empty(k)
    rank, condition = short, 0.0
    if m >= n or (weights is None and not ridge):
        condition = simd.solve_refined(A, b, weights, ridge, MIN_SINGULAR_VALUE, X, norms)
    if not condition and _suits_extended(m, n, k):
        rank, condition = simd.solve_extended(A, b, weights, ridge, X, norms, np.empty(n * n))
    if not condition:
        return None
    return LeastSquaresResult(X, rank, norms.item() if b.ndim == 1 else norms, condition, "cholesky")


def regress_small(
    A: Array, B: Array, weights: Array | None, ridge: float, first: int
) -> LeastSquaresResult | None:
    """Always in 32 digits, since the standard errors take theirs from R. They are known at full rank only."""
    n, k = first + A.shape[1], B.shape[1]
    if not _suits_extended(len(A), n, k):
        return None
    X, norms, R = np.empty((n, k)), np.empty(k), np.empty((n, n), order="F")
    rank, condition = simd.solve_extended(A, B, weights, ridge, X, norms, R)
    if not rank:
        return None

    def fitted_squares(Z: Array) -> Array:
        squares = np.square(Z[:first].sum(axis=0) + A @ Z[first:])
        return squares.sum(axis=0) if weights is None else weights @ squares

    def spread_at_full_rank() -> Spread:
        F = np.linalg.inv(R)  # On a triangle that is back-substitution, and it spares the import of SciPy.
        penalty = np.where(np.arange(n) < first, 0, ridge)
        return spread(F, penalty, fitted_squares, lambda: np.sqrt(fitted_squares(np.eye(n))))

    return LeastSquaresResult(X, rank, norms, condition, "cholesky", True, spread_at_full_rank)


def _suits_extended(m: int, n: int, k: int) -> bool:
    return n * (m + 8 * n) * (n + 4 * k + 4) <= EXTENDED_OPERATIONS
