"""`lstsq`: choosing the fastest method that is accurate for this matrix."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastmf._kernels.small_problem import solve_small
from fastmf._system.checks import check_choice, check_number
from fastmf.linear.inputs import Array, as_matrix, as_targets, as_weights
from fastmf.linear.problem import Problem
from fastmf.linear.result import LeastSquaresResult, Spread, unknown_spread

METHODS = ("auto", "cholesky", "qr", "svd", "gd", "cg")
SMALL_OPERATIONS = 400_000  # Below this, 32-digit arithmetic costs less than the calls around LAPACK.
# What a sparse matrix may cost a direct method: before iteration is tried, and after it has failed.
CHEAP_OPERATIONS, LAST_RESORT_OPERATIONS = 2e10, 2e12
SPARSE_WIDE_ENTRIES = 1_000_000

Attempt = Callable[[Problem], LeastSquaresResult | None]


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
    result = solve(A, b, as_weights("weights", weights, len(b)), ridge, method)
    result._spread = unknown_spread  # It would keep A alive.
    if b.ndim == 1:
        result.solution, result.residual_norm = result.solution[:, 0], float(result.residual_norm[0])
    return result


def solve(
    A: Any,
    b: Array,
    weights: Array | None,
    ridge: float,
    method: str,
    intercept: bool = False,
    names: tuple[str, str] = ("A", "b"),
) -> LeastSquaresResult:
    """Solve for converted inputs. The solution has a column per target; an intercept is its first row."""
    check_choice("method", method, METHODS)
    ridge = 0.0 if type(ridge) is int and ridge == 0 else check_number("ridge", ridge)
    B = b[:, None] if b.ndim == 1 else b
    m, n, k = len(B), A.shape[1] + intercept, B.shape[1]

    def solve_in_steps(method: str) -> LeastSquaresResult:
        with np.errstate(all="ignore"):  # Each method tests its own numbers.
            problem = Problem(A, B, weights, ridge, intercept, names)
            return _in_callers_units(problem, _first_success(problem, method))

    small = type(A) is np.ndarray and n * (m + n) * (n + 4 * k + 4) <= SMALL_OPERATIONS
    if not small or method not in ("auto", "cholesky"):
        return solve_in_steps(method)
    X, norms, R = np.empty((n, k)), np.empty(k), np.empty((n, n), order="F")
    rank, condition = solve_small(A.astype(np.float64, copy=False), B, weights, ridge, X, norms, R)
    if not rank:
        return solve_in_steps(method)

    def spread() -> Spread:
        from fastmf.linear.factor import triangle_spread

        if rank == n:
            return triangle_spread(R, np.r_[np.zeros(int(intercept)), np.full(n - intercept, ridge)])
        return solve_in_steps("svd")._spread()

    return LeastSquaresResult(X, rank, norms, condition, "cholesky", True, spread)


def _attempts(problem: Problem, method: str) -> tuple[Attempt | None, list[Attempt]]:
    """Cholesky if it comes first, and the methods to try after it, in order."""
    from fastmf.linear.cholesky import solve_cholesky
    from fastmf.linear.iterative import solve_iterative
    from fastmf.linear.orthogonal import solve_orthogonal
    from fastmf.linear.wide import solve_wide_cholesky, solve_wide_ridge

    cholesky = solve_wide_cholesky if problem.wide else solve_cholesky
    orthogonal = partial(
        solve_wide_ridge if problem.wide and problem.ridge else solve_orthogonal, method=method
    )
    iterative = partial(solve_iterative, method="gd" if method == "gd" else "cg")
    if method == "cholesky":
        return cholesky, []
    if method != "auto":
        return None, [orthogonal if method in ("qr", "svd") else iterative]
    if not problem.sparse:
        return cholesky, [orthogonal]

    short, long = sorted((problem.height, problem.width))
    costs: dict[Attempt, float] = {cholesky: short**3, orthogonal: 2 * long * short**2}
    if problem.wide and short * long > SPARSE_WIDE_ENTRIES:  # R would be as large as the matrix made dense.
        costs[orthogonal] = max(costs[orthogonal], 2 * CHEAP_OPERATIONS)
    cheap = [attempt for attempt, cost in costs.items() if cost <= CHEAP_OPERATIONS]
    dear = [attempt for attempt, cost in costs.items() if CHEAP_OPERATIONS < cost <= LAST_RESORT_OPERATIONS]
    return None, [*cheap, iterative, *dear]


def _first_success(problem: Problem, method: str) -> LeastSquaresResult:
    quick, attempts = _attempts(problem, method)
    # Cholesky declines NaN and extreme numbers by itself, which spares it the pass that looks for them.
    if quick and (result := quick(problem)):
        return result
    if problem.check_and_rescale() and quick:
        attempts.insert(0, quick)
    for attempt in attempts:
        if (result := attempt(problem)) and (result.converged or method == "gd"):
            if not result.converged:
                message = "gradient descent did not converge; method='auto' solves ill-conditioned problems"
                warnings.warn(message, RuntimeWarning, stacklevel=5)
            return result
    advice = "add a ridge, or pass method='qr' and wait" if problem.sparse else "add a ridge"
    raise ValueError(
        f"{problem.names[0]} is too ill-conditioned for method={method!r} to give an accurate solution: "
        + (advice if method == "auto" else "use method='auto', or add a ridge")
    )


def _in_callers_units(problem: Problem, result: LeastSquaresResult) -> LeastSquaresResult:
    exponents = np.frexp(problem.units)[1][:, None] - np.frexp(problem.target_units)[1]
    result.solution = np.ldexp(result.solution, exponents)
    result.residual_norm = result.residual_norm / problem.target_units / problem.weight_unit
    if result.converged and not np.isfinite(result.solution).all():
        raise ValueError(f"the solution is too large for float64: rescale {' or '.join(problem.names)}")
    scaled_spread = result._spread

    def spread() -> Spread:
        deviations, used = scaled_spread()
        return deviations * problem.units * problem.weight_unit, used

    result._spread = spread
    return result
