"""Choosing the fastest method that is accurate for this matrix, by trying them in order."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastmf._system.checks import check_choice
from fastmf._system.threads import blas_limit, thread_count
from fastmf.linear.cholesky import solve_cholesky
from fastmf.linear.factor import Solution
from fastmf.linear.inputs import Doubles
from fastmf.linear.iterative import solve_iterative
from fastmf.linear.orthogonal import solve_orthogonal
from fastmf.linear.problem import Problem
from fastmf.linear.scaling import are_safe, with_safe_columns, with_safe_matrix, with_safe_weights
from fastmf.linear.standard_errors import deviations
from fastmf.linear.wide import solve_wide_cholesky, solve_wide_orthogonal

METHODS = ("auto", "cholesky", "qr", "svd", "gd", "cg")
# What a sparse matrix may cost a direct method: before iteration is tried, and after it has failed.
CHEAP_OPERATIONS, LAST_RESORT_OPERATIONS = 2e10, 2e12
SPARSE_WIDE_ENTRIES = 1_000_000
MIN_FREEDOM = 1e-4  # With a ridge the degrees of freedom are a difference, and fewer may be its rounding.

Attempt = Callable[[Problem, str], Solution | None]


def _attempts(problem: Problem, method: str) -> list[Attempt]:
    cholesky: Attempt = solve_wide_cholesky if problem.wide else solve_cholesky
    orthogonal: Attempt = solve_wide_orthogonal if problem.wide else solve_orthogonal
    if method != "auto":
        return [{"cholesky": cholesky, "qr": orthogonal, "svd": orthogonal}.get(method, solve_iterative)]
    if not problem.sparse:
        return [cholesky, orthogonal]
    short, long = sorted((problem.height, problem.width))
    costs: dict[Attempt, float] = {cholesky: short**3, orthogonal: 2 * long * short**2}
    if problem.wide and short * long > SPARSE_WIDE_ENTRIES:  # R would be as large as the matrix made dense.
        costs[orthogonal] = max(costs[orthogonal], 2 * CHEAP_OPERATIONS)
    cheap = [attempt for attempt, cost in costs.items() if cost <= CHEAP_OPERATIONS]
    dear = [attempt for attempt, cost in costs.items() if CHEAP_OPERATIONS < cost <= LAST_RESORT_OPERATIONS]
    return [*cheap, solve_iterative, *dear]


def _first_success(problem: Problem, method: str, name: str) -> tuple[Problem, Solution]:
    """The solution, and the problem as it was scaled for it."""
    attempts = _attempts(problem, method)
    # Cholesky declines NaN and extreme numbers by itself, which spares it the pass that looks for them.
    tried = attempts[0] in (solve_cholesky, solve_wide_cholesky)
    if tried and (solution := attempts[0](problem, method)):
        return problem, solution
    safe = with_safe_matrix(problem, name)
    for attempt in attempts[1:] if tried and safe is problem else attempts:
        solution = attempt(safe, method)
        if solution and (solution.converged or method == "gd"):
            return safe, solution
    advice = "add a ridge, or pass method='qr' and wait" if problem.sparse else "add a ridge"
    if method != "auto":
        advice = "use method='auto', or add a ridge"
    raise ValueError(
        f"{name} is too ill-conditioned for method={method!r} to give an accurate solution: {advice}"
    )


def solve(problem: Problem, method: str, regression: bool) -> tuple[Solution, Doubles]:
    """The solution in the caller's units and, in its shape, a regression's standard errors."""
    check_choice("method", method, METHODS)
    matrix_name, target_name = ("X", "y") if regression else ("A", "b")
    rows_shared_out = method in ("auto", "cholesky") and not problem.squarish
    # Each method tests its own numbers.
    with np.errstate(all="ignore"), blas_limit(1 if rows_shared_out else thread_count(None)):
        problem, weight_unit = with_safe_weights(problem)
        counted = problem.height if problem.weights is None else np.count_nonzero(problem.weights)
        target_units = np.ones(problem.B.shape[1])
        if counted < problem.height or not are_safe(problem.target_norms):
            B, target_units = with_safe_columns(target_name, problem.B, problem.weights, 0.0)
            problem = replace(problem, B=np.asarray(B, np.float64))
        problem, solution = _first_success(problem, method, matrix_name)

        errors = np.full_like(solution.X, np.nan)
        if regression and solution.factor:
            spread, used = deviations(problem, solution.factor)
            if counted - used > MIN_FREEDOM:
                errors = np.outer(spread, solution.residual_norms / np.sqrt(counted - used))
            if solution.undetermined is not None:
                errors[solution.undetermined] = np.nan
        exponents = np.frexp(problem.units)[1][:, None] - np.frexp(target_units)[1]
        solution.X, errors = np.ldexp(solution.X, exponents), np.ldexp(errors, exponents)
        solution.residual_norms = solution.residual_norms / target_units / weight_unit
    if not solution.converged:
        message = "gradient descent did not converge; method='auto' solves ill-conditioned problems"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    elif not np.isfinite(solution.X).all():
        raise ValueError(f"the solution is too large for float64: rescale {matrix_name} or {target_name}")
    return solution, errors
