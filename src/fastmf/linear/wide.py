"""More columns than rows: nothing here builds a matrix of columns × columns."""

import numpy as np
from scipy.linalg import lapack, svdvals

from fastmf._system.limits import require_memory
from fastmf.linear.centred import Centred
from fastmf.linear.cholesky import factorize
from fastmf.linear.factor import condition_number
from fastmf.linear.gram import gram
from fastmf.linear.orthogonal import by_pivoting, householder, solve_orthogonal, triangulate
from fastmf.linear.problem import EPS, Problem, lengths_of, unit_scale
from fastmf.linear.products import product
from fastmf.linear.refinement import float64_descent
from fastmf.linear.result import LeastSquaresResult

MAX_STEPS = 4
SIMILAR_LENGTHS = 32  # Mixing columns costs the shorter ones this factor in accuracy, at most.


def solve_wide_cholesky(problem: Problem) -> LeastSquaresResult | None:
    """x = Cᵀy with (CCᵀ + ridge I) y = b. Lying in C's row space, that x is the shortest solution."""
    if (problem.units != 1).any():
        return None
    require_memory(24 * problem.height**2, f"a Gram matrix of {problem.height:,} rows")
    C, ridge = Centred(problem), problem.ridge
    rows = C.matrix.T.tocsr() if problem.sparse else C.matrix.T
    turned = Problem(rows, np.ones((rows.shape[0], 1)), None, 0, False, problem.names)
    G, _ = gram(turned, turned.shift())
    # What centring leaves below this is rounding error.
    noise = 1e-12 * G.diagonal().max() + np.sum((problem.tolerance * C.roots.max() * C.shift) ** 2)
    if problem.first:
        G = C.project(C.project(np.triu(G) + np.triu(G, 1).T).T)
    # Neither u nor a row of weight zero has a part in y, so any positive eigenvalue will do for them.
    typical = G.diagonal().max()
    if problem.first:
        G += np.outer(typical * C.u, C.u)
    G[np.diag_indices(len(G))] += ridge + typical * (C.roots == 0)
    if (factored := factorize(G, overwrite=True)) is None:
        return None
    R, _, smallest = factored
    if (typical + ridge) * smallest**2 < noise:
        return None
    X, Y = np.zeros((C.matrix.shape[1], C.targets.shape[1])), np.zeros_like(C.targets)
    residuals = C.targets
    for step in range(1, MAX_STEPS + 1):
        change = lapack.dpotrs(R, residuals - ridge * Y)[0]
        X, Y = X + C.transposed_times(change), Y + change
        residuals = C.targets - C.times(X)
        if (problem.tolerance / smallest**2) ** step < EPS:
            break
    rank = problem.width if ridge else int(np.count_nonzero(C.roots))
    condition = condition_number(R, np.ones(len(R))) if C.roots.all() else np.inf
    if ridge:
        condition = float(np.sqrt(lengths_of(R).max() ** 2 / ridge))
    return LeastSquaresResult(C.with_intercept(X), rank, lengths_of(residuals), condition, "cholesky")


def solve_wide_orthogonal(problem: Problem, method: str) -> LeastSquaresResult | None:
    """With A = LQᵀ and x = Qz, ‖x‖ = ‖z‖: the square problem in L has the same shortest solution."""
    if problem.ridge:
        return _solve_ridge(problem, method)
    A, first = problem.A, problem.first
    lengths = problem.column_lengths()
    ones, lengths = lengths[:first], lengths[first:]
    shortest = lengths[lengths > 0].min(initial=np.inf)
    if (problem.units != 1).any() or not 0 < lengths.max() <= SIMILAR_LENGTHS * shortest:
        return solve_orthogonal(problem, method)
    require_memory(16 * problem.height * problem.width, f"factorizing a matrix of {problem.width:,} columns")
    R, V, T = householder(np.array(A.T.toarray() if problem.sparse else A.T, np.float64, order="F"))
    square = Problem(R.T, problem.B, problem.weights, 0, bool(first), problem.names)
    square.tolerance = problem.tolerance
    if (result := solve_orthogonal(square, method, np.r_[ones, np.full(len(R), lengths.max())])) is None:
        return None
    Z, X = result.solution, np.zeros((A.shape[1], problem.B.shape[1]), order="F")
    X[: len(R)] = Z[first:]
    X = np.r_[Z[:first], lapack.dgemqrt(V, T, X, overwrite_c=True)[0]]
    norms = np.sqrt(float64_descent(problem, X)[1])
    return LeastSquaresResult(X, result.rank, norms, result.condition, result.method)


def _solve_ridge(problem: Problem, method: str) -> LeastSquaresResult | None:
    """A ridge keeps x in the row space. With x = Qz for an orthonormal basis Q of it, ‖x‖ = ‖z‖."""
    R, _ = triangulate(problem, np.zeros(0))
    if (found := by_pivoting(problem, R, unit_scale(lengths_of(R)))) is None:
        return None
    space, first = found.row_space(problem), problem.first
    Q = np.zeros((problem.width, max(1, found.rank - first)))
    Q[space.alone, np.arange(len(space.alone))] = 1
    Q[space.tied, len(space.alone) : found.rank - first] = space.basis
    Q /= problem.units[:, None]
    reduced = Problem(
        product(problem.A, Q[first:]), problem.B, problem.weights, problem.ridge, bool(first), problem.names
    )
    reduced.check_and_rescale()
    if (result := solve_orthogonal(reduced, method)) is None:
        return None
    Z = result.solution * reduced.units[:, None]
    X = np.r_[Z[:first], Q[first:] @ Z[first:]]
    condition = float(np.hypot(1, svdvals(R / problem.units)[0] / np.sqrt(problem.ridge)))
    # Where rows were found dependent, a ridge that is lost in a column's rounding does not restore the rank.
    lost = np.sqrt(problem.penalty[space.tied]) <= problem.tolerance * lengths_of(R[:, space.tied])
    rank = max(found.rank, problem.width - int(lost.sum())) if found.rank < len(R) else problem.width
    return LeastSquaresResult(X, rank, result.residual_norm, condition, result.method)
