"""More columns than rows. The shortest solution lies in the row space, so nothing is columns × columns."""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack, qr, svdvals

from fastmf._system.limits import require_memory
from fastmf.linear.centred import Centred
from fastmf.linear.cholesky import factorize
from fastmf.linear.factor import Solution, condition_number
from fastmf.linear.gram import gram
from fastmf.linear.orthogonal import householder, solve_orthogonal
from fastmf.linear.problem import EPS, Problem
from fastmf.linear.products import lengths_of
from fastmf.linear.refinement import float64_descent
from fastmf.linear.scaling import with_safe_matrix

MAX_STEPS = 4
SIMILAR_LENGTHS = 32  # Mixing columns costs the shorter ones this factor in accuracy, at most.


def solve_wide_cholesky(problem: Problem, method: str) -> Solution | None:
    """x = Cᵀy with (CCᵀ + ridge I) y = b."""
    if (problem.units != 1).any():
        return None
    C, ridge = Centred(problem), problem.ridge
    columns = C.matrix.T if isinstance(C.matrix, np.ndarray) else C.matrix.T.tocsr()
    G, _ = gram(Problem(columns, np.ones((columns.shape[0], 1))))
    noise = 1e-12 * G.diagonal().max() + np.sum((C.noise * C.u.max()) ** 2)
    if problem.first:
        symmetric = np.triu(G) + np.triu(G, 1).T
        G = C.project(C.project(symmetric).T)
    # Neither u nor a row of weight zero has a part in y, so any positive eigenvalue will do for them.
    typical = G.diagonal().max()
    if problem.first:
        G += np.outer(typical * C.u, C.u)
    G[np.diag_indices(len(G))] += ridge + typical * (C.roots == 0)
    factor = factorize(G, problem.tolerance, overwrite=True)
    if factor is None or (typical + ridge) * factor.smallest**2 < noise:
        return None
    X, Y = np.zeros((C.matrix.shape[1], C.targets.shape[1])), np.zeros_like(C.targets)
    residuals = C.targets
    for step in range(1, MAX_STEPS + 1):
        change = factor.solve(factor.solve_transposed(residuals - ridge * Y))
        X, Y = X + C.transposed_times(change), Y + change
        residuals = C.targets - C.times(X)
        if factor.gram_error**step < EPS:
            break
    if ridge:
        rank, condition = problem.width, float(factor.lengths.max() / np.sqrt(ridge))
    else:
        rank = int(np.count_nonzero(C.roots))
        condition = condition_number(factor.R, np.ones(rank)) if C.roots.all() else np.inf
    return Solution(C.with_intercept(X), lengths_of(residuals), rank, condition, "cholesky")


def solve_wide_orthogonal(problem: Problem, method: str) -> Solution | None:
    """With A = LQᵀ and x = Qz, ‖x‖ = ‖z‖: the square problem in L has the same shortest solution."""
    m, first, units = problem.height, problem.first, problem.units[problem.first :]
    require_memory(24 * m * problem.width, f"factorizing a matrix of {problem.width:,} columns")
    A = problem.A if isinstance(problem.A, np.ndarray) else problem.A.toarray()
    errors = lengths_of(A if problem.roots is None else A * problem.roots) / units * problem.noise[first:]
    similar = 0 < errors.max() <= SIMILAR_LENGTHS * errors[errors > 0].min(initial=np.inf)
    if not problem.ridge and not (similar and (units == 1).all()):
        return solve_orthogonal(problem, method)
    rows, columns = np.arange(m), np.arange(A.shape[1])
    if similar:
        transposed, errors = np.divide(A.T, units[:, None], order="F"), np.full(m, errors.max())
    else:  # With its rows sorted by size and its columns pivoted, QR keeps the small rows accurate.
        columns = np.argsort(-errors, kind="stable")
        transposed, errors = (A / units).T[columns], errors[columns[:m]]
        _, rows = qr(transposed, mode="r", pivoting=True)
        transposed = transposed[:, rows]
    R, V, T = householder(transposed)
    precision = problem.noise.max() / 2
    square = replace(problem, A=R.T[np.argsort(rows)], precision=precision, column_units=1.0)
    square = with_safe_matrix(square, "A")
    least_lengths = np.concatenate([np.zeros(first), errors[: len(R)]]) * square.units / square.noise
    found = solve_orthogonal(square, method, least_lengths)
    if found is None:
        return None
    Z, padded = found.X * square.units[:, None], np.zeros((A.shape[1], problem.B.shape[1]), order="F")
    padded[: len(R)] = Z[first:]
    X = lapack.dgemqrt(V, T, padded, overwrite_c=True)[0][np.argsort(columns)]
    X = np.vstack([Z[:first], X / units[:, None]])
    if problem.ridge and found.rank == square.width:
        largest = svdvals(square.design(shifted=False) / square.units)[0]
        found.rank, found.condition = problem.width, float(np.hypot(1, largest / np.sqrt(problem.ridge)))
    return Solution(X, np.sqrt(float64_descent(problem, X)[1]), found.rank, found.condition, found.method)
