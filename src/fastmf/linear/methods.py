"""Choosing the fastest method that is accurate for this matrix, by trying them in order."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastmf._system.threads import blas_limit, thread_count
from fastmf.linear.cholesky import Normal, factorize, solve_cholesky, solve_cholesky_qr
from fastmf.linear.gram import NARROW_COLUMNS
from fastmf.linear.inputs import Array
from fastmf.linear.iterative import solve_iterative
from fastmf.linear.orthogonal import solve_orthogonal
from fastmf.linear.pivoted import solve_pivoted
from fastmf.linear.problem import Problem
from fastmf.linear.result import LeastSquaresResult, Spread, unknown_spread
from fastmf.linear.wide import solve_wide_cholesky, solve_wide_orthogonal

# What a sparse matrix may cost a direct method: before iteration is tried, and after it has failed.
CHEAP_OPERATIONS, LAST_RESORT_OPERATIONS = 2e10, 2e12
SPARSE_WIDE_ENTRIES = 1_000_000

Attempt = Callable[[Problem], LeastSquaresResult | None]


def solve(
    A: Any, B: Array, weights: Array | None, ridge: float, method: str, intercept: bool, regression: bool
) -> tuple[LeastSquaresResult, Spread]:
    """The solution has a column per target; an intercept is its first row. A regression gets a spread."""
    with np.errstate(all="ignore"):  # Each method tests its own numbers.
        problem = Problem(A, B, weights, ridge, intercept, ("X", "y") if regression else ("A", "b"))
        rows_shared_out = method in ("auto", "cholesky") and not problem.squarish
        with blas_limit(1 if rows_shared_out else thread_count(None)):
            result = _first_success(problem, method)
            deviations, used = result._spread() if regression else unknown_spread()
        result._spread = unknown_spread  # It would keep A alive.

        exponents = np.frexp(problem.units)[1][:, None] - np.frexp(problem.target_units)[1]
        result.solution = np.ldexp(result.solution, exponents)
        result.residual_norm = result.residual_norm / problem.target_units / problem.weight_unit
        if result.converged and not np.isfinite(result.solution).all():
            raise ValueError(f"the solution is too large for float64: rescale {' or '.join(problem.names)}")
        return result, (deviations * problem.units * problem.weight_unit, used)


def _from_normal_equations(problem: Problem, method: str) -> LeastSquaresResult | None:
    if problem.wide:
        return solve_wide_cholesky(problem)
    m, n = problem.height, problem.width
    if method == "auto" and n > NARROW_COLUMNS and m > 48 * n and not (problem.sparse or problem.ridge):
        # A sample that is ill-conditioned, and not just singular, spares a product of all rows.
        sample = Normal.of(problem.sample(3 * n))
        if not (factorize(sample.G) or solve_pivoted(sample)) and (
            result := solve_cholesky_qr(problem, sample)
        ):
            return result
    normal = Normal.of(problem)
    result = solve_cholesky(normal) or solve_pivoted(normal)
    return result or (solve_cholesky_qr(problem, normal) if method == "auto" else None)


def _attempts(problem: Problem, method: str) -> tuple[Attempt | None, list[Attempt]]:
    """Cholesky if it comes first, and the methods to try after it, in order."""
    cholesky = partial(_from_normal_equations, method=method)
    orthogonal = partial(solve_wide_orthogonal if problem.wide else solve_orthogonal, method=method)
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
    return cholesky if cheap else None, [*cheap[1:], iterative, *dear]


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
                warnings.warn(message, RuntimeWarning, stacklevel=4)
            return result
    advice = "add a ridge, or pass method='qr' and wait" if problem.sparse else "add a ridge"
    raise ValueError(
        f"{problem.names[0]} is too ill-conditioned for method={method!r} to give an accurate solution: "
        + (advice if method == "auto" else "use method='auto', or add a ridge")
    )
