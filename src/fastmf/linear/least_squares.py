"""`lstsq`, and the same solver for `LinearRegression`. A small problem never loads SciPy."""

from typing import Any

import numpy as np

from fastmf._system.checks import check_choice, check_number
from fastmf.linear.inputs import Array, as_matrix, as_targets, as_weights
from fastmf.linear.result import LeastSquaresResult, Spread
from fastmf.linear.small import regress_small, solve_small

METHODS = ("auto", "cholesky", "qr", "svd", "gd", "cg")


def lstsq(
    A: Any, b: Any, *, weights: Any = None, ridge: float = 0, method: str = "auto"
) -> LeastSquaresResult:
    """Find the x that minimizes Σᵢ wᵢ (bᵢ − aᵢ·x)² + ridge ‖x‖²; of several, the shortest.

    Args:
        A: An (m, n) array or SciPy sparse matrix.
        b: Of shape (m,), or (m, k) for k right-hand sides.
        weights: Of shape (m,), not negative. They multiply the squared residuals.
        ridge: The penalty on ‖x‖².
        method: "auto" takes the fastest that is accurate for A. "cholesky" solves the normal equations,
            "qr" and "svd" also take ill-conditioned and singular matrices, "gd" is gradient descent and
            "cg" conjugate gradients.

    Raises:
        ValueError: If the method cannot solve this problem accurately. Only "gd" returns where it got to
            instead, with `converged` false and a warning.

    >>> result = lstsq([[1, 0], [1, 1], [1, 2]], [1, 3, 5])
    >>> result.solution.tolist(), result.rank
    ([1.0, 2.0], 2)
    """
    A = as_matrix("A", A)
    b = as_targets("b", b, A.shape[0])
    weights, ridge = as_weights("weights", weights, len(b)), _checked_ridge(ridge, method)
    if _may_be_small(A, method) and (result := solve_small(A, b, weights, ridge)):
        return result

    from fastmf.linear.methods import solve

    result, _ = solve(A, b.reshape(len(b), -1), weights, ridge, method, intercept=False, regression=False)
    if b.ndim == 1:
        result.solution, result.residual_norm = result.solution[:, 0], float(result.residual_norm[0])
    return result


def regress(
    X: Any, y: Array, weights: Array | None, ridge: float, method: str, intercept: bool
) -> tuple[LeastSquaresResult, Spread]:
    """For converted inputs. The solution has a column per target; an intercept is its first row."""
    ridge, Y = _checked_ridge(ridge, method), y.reshape(len(y), -1)
    small = regress_small(X, Y, weights, ridge, intercept) if _may_be_small(X, method) else None
    if small and small.rank == len(small.solution):
        return small, small._spread()

    from fastmf.linear.methods import solve

    result, spread = solve(X, Y, weights, ridge, method, intercept, regression=True)
    # With dependent columns the small solver has the last digit, but no standard errors.
    return small if small and small.rank == result.rank else result, spread


def _checked_ridge(ridge: Any, method: str) -> float:
    if method != "auto":
        check_choice("method", method, METHODS)
    return 0.0 if type(ridge) is int and ridge == 0 else check_number("ridge", ridge)


def _may_be_small(A: Any, method: str) -> bool:
    return type(A) is np.ndarray and method in ("auto", "cholesky")
