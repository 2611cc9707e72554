"""QR and the SVD: for ill-conditioned matrices, and for those whose columns depend on one another."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, qr, svd

from fastmf._system.limits import require_memory
from fastmf.linear.factor import (
    Explicit,
    Factor,
    Triangular,
    condition_number,
    smallest_singular_value,
    spread,
)
from fastmf.linear.inputs import Array
from fastmf.linear.minimum_norm import RowSpace, relations
from fastmf.linear.problem import Problem, lengths_of, unit_scale
from fastmf.linear.refinement import refine, transposed_product
from fastmf.linear.result import LeastSquaresResult, Spread

SVD_COLUMNS = 100  # Up to here the SVD of R costs next to nothing.


def _stacked_triangle(R: Array, block: Array) -> Array:
    """R of the QR factorization of R over `block`."""
    stack = np.empty((len(R) + len(block), block.shape[1]), order="F")
    stack[: len(R)], stack[len(R) :] = R, block
    panel = min(*stack.shape, max(16, min(block.shape[1] // 8, 128)))
    return np.triu(lapack.dgeqrt(panel, stack, overwrite_a=True)[0][: block.shape[1]])


def triangulate(problem: Problem, penalty: Array) -> tuple[Array, Array]:
    """R of √W D over √penalty, and DᵀWB. Refinement has no use for Q, so one block of rows at a time will do."""
    n = problem.width
    require_memory(96 * n * min(problem.height, n), f"factorizing a matrix of {n:,} columns")
    R, moments = np.empty((0, n)), np.zeros((n, problem.B.shape[1]))
    for block, targets in problem.blocks(n * (2 if problem.sparse else 16)):
        R = _stacked_triangle(R, block)
        moments += transposed_product(block, targets)
    if penalty.any():
        R = _stacked_triangle(R, np.diag(np.sqrt(penalty)))
    return np.asfortranarray(R), moments


@dataclass
class Revealed:
    """A factor of known rank. `order` and `pivoted` are of the scaled columns, less the intercept."""

    factor: Factor
    rank: int
    order: Array  # The independent columns first.
    pivoted: Array  # R of the columns in that order.

    def row_space(self, problem: Problem) -> RowSpace:
        first, noise = problem.first, min(problem.tolerance / self.factor.smallest, 1e-6)
        T = relations(self.pivoted, self.rank - first, problem.tolerance, noise)
        return RowSpace(T, self.order + first, self.factor.scale * problem.units)


def by_pivoting(problem: Problem, R: Array, scale: Array) -> Revealed | None:
    """QR with column pivoting. The intercept stays first, since it is no part of the norm."""
    first, scaled = problem.first, R * scale
    pivoted, order = scaled[first:, first:], np.arange(problem.width - first)
    if pivoted.size:
        pivoted, order = qr(pivoted, mode="r", pivoting=True, check_finite=False)
    rank = first + int(np.count_nonzero(np.abs(pivoted.diagonal()) > problem.tolerance))
    columns = np.r_[:first, order + first][:rank]
    kept = np.zeros((rank, rank), order="F")
    kept[:first] = scaled[:first, columns]
    kept[first:, first:] = pivoted[: rank - first, : rank - first]
    smallest = smallest_singular_value(kept, np.ones(rank))
    if smallest < problem.tolerance / 64:  # The pivots hid a dependence.
        return None
    factor = Triangular(scale, smallest, problem.tolerance / smallest, kept / scale[columns], columns)
    return Revealed(factor, rank, order, pivoted)


def by_svd(problem: Problem, R: Array, scale: Array) -> Revealed | None:
    """The pseudo-inverse: with R = UΣVᵀ, G⁺ = (VΣ⁻¹)(VΣ⁻¹)ᵀ over the singular values above the tolerance."""
    first, scaled = problem.first, R * scale
    centred = scaled[first:, first:]
    if not centred.any():
        return by_pivoting(problem, R, scale)
    _, values, Vt = svd(centred, full_matrices=False, check_finite=False)
    count = int(np.count_nonzero(values > problem.tolerance))
    F = np.zeros((problem.width, first + count))
    F[first:, first:] = Vt[:count].T / values[:count]
    if first:
        F[0] = np.r_[1, -scaled[0, 1:] @ F[1:, 1:]] / scaled[0, 0]
    smallest = 1 / lengths_of(F).max(initial=1)
    order = np.arange(centred.shape[1])
    if 0 < count < len(order):
        order = qr(Vt[:count], mode="r", pivoting=True)[1]
        centred = qr(centred[:, order], mode="r")[0]
    factor = Explicit(scale, smallest, problem.tolerance / smallest, F * scale[:, None])
    return Revealed(factor, first + count, order, centred)


def _shortest(problem: Problem, R: Array, scale: Array, space: RowSpace, X: Array, norms: Array) -> Array:
    """The shortest equivalent of X. Where the relations are too rough to keep the fit, X itself."""
    units = problem.units[:, None]
    short = space.shortest(X * units) / units
    if problem.first:
        short[0] -= R[0, 1:] @ (short - X)[1:] / R[0, 0]
    allowed = 1e-3 * norms + 100 * problem.tolerance * lengths_of(X / scale[:, None])
    return np.where(lengths_of(R @ (short - X)) <= allowed, short, X)


def _finish(problem: Problem, R: Array, moments: Array, found: Revealed, method: str) -> LeastSquaresResult | None:
    if (refined := refine(problem, found.factor, moments)) is None:
        return None
    (X, norms), undetermined = refined, np.arange(0)
    if found.rank < problem.width:
        space = found.row_space(problem)
        X = _shortest(problem, R, found.factor.scale, space, X, norms)
        norms, undetermined = problem.residual_norms(X), space.tied
        if problem.first:  # The intercept is determined if the means obey the columns' relations.
            means = R[0, space.tied] / problem.units[space.tied]
            if np.linalg.norm(means - space.basis @ (space.basis.T @ means)) > 1e-8 * np.linalg.norm(means):
                undetermined = np.r_[0, undetermined]

    def spread_of_determined() -> Spread:
        deviations, used = spread(found.factor.times(np.eye(found.rank)), problem.penalty)
        deviations[undetermined] = np.nan
        return deviations, used

    condition = np.inf
    if found.rank == problem.width:
        condition = condition_number(R, 1 / problem.units)
    elif found.rank == problem.height:
        rows = (R * (problem.units.min() / problem.units)).T
        condition = condition_number(np.asfortranarray(_stacked_triangle(rows[:0], rows)), np.ones(len(R)))
    return LeastSquaresResult(X, found.rank, norms, condition, method, True, spread_of_determined)


def solve_orthogonal(problem: Problem, method: str) -> LeastSquaresResult | None:
    """Solve by "qr", by "svd" or, for "auto", by the cheaper one that succeeds."""
    R, moments = triangulate(problem, problem.penalty)
    n, scale = problem.width, unit_scale(lengths_of(R))
    if method != "svd" and len(R) == n and (smallest := smallest_singular_value(R, scale)) > problem.tolerance:
        factor = Triangular(scale, smallest, problem.tolerance / smallest, R, np.arange(n))
        if result := _finish(problem, R, moments, Revealed(factor, n, np.arange(n), R), "qr"):
            return result
    for name in [method] if method != "auto" else ["qr", "svd"] if len(R) > SVD_COLUMNS else ["svd", "qr"]:
        found = (by_pivoting if name == "qr" else by_svd)(problem, R, scale)
        if found and (result := _finish(problem, R, moments, found, name)):
            return result
    return None
