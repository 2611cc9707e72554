"""QR and the SVD: for ill-conditioned matrices, and for those whose columns depend on one another."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain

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
    triangle_spread,
)
from fastmf.linear.inputs import Array
from fastmf.linear.minimum_norm import RowSpace, relations
from fastmf.linear.problem import Problem, lengths_of, unit_scale
from fastmf.linear.products import product
from fastmf.linear.refinement import MANY_TARGETS, refine, residual_norms
from fastmf.linear.result import LeastSquaresResult, Spread

SVD_COLUMNS = 100  # Up to here the SVD of R costs next to nothing.
# Refining many right-hand sides of a large matrix would cost many times its QR, so they get R⁻¹QᵀB as it is.
UNREFINED_OPERATIONS = 3e7


def _stacked(upper: Array, lower: Array) -> Array:
    stack = np.empty((len(upper) + len(lower), lower.shape[1]), order="F")
    stack[: len(upper)], stack[len(upper) :] = upper, lower
    return stack


def _householder(stack: Array) -> tuple[Array, Array, Array]:
    """R, and the reflectors that make up Q in the two parts that LAPACK's dgemqrt takes."""
    n = stack.shape[1]
    V, T, _ = lapack.dgeqrt(min(*stack.shape, max(16, min(n // 8, 128))), stack, overwrite_a=True)
    return np.triu(V[:n]), V[:, : min(V.shape)], T


def triangulate(problem: Problem, penalty: Array, rotate: bool = False) -> tuple[Array, Array]:
    """R of √W D over √penalty, a block of rows at a time. Also DᵀWB or, with `rotate`, Qᵀ√W B."""
    n, k = problem.width, problem.B.shape[1]
    require_memory(96 * n * min(problem.height, n), f"factorizing a matrix of {n:,} columns")
    blocks: Iterable[tuple[Array, Array]] = problem.blocks(n * (2 if problem.sparse else 16))
    if penalty.any():
        blocks = chain(blocks, [(np.diag(np.sqrt(penalty)), np.zeros((n, k)))])
    R, right = np.empty((0, n)), np.zeros((0 if rotate else n, k))
    for block, targets in blocks:
        R, V, T = _householder(_stacked(R, block))
        if rotate:
            right = lapack.dgemqrt(V, T, _stacked(right, targets), trans="T", overwrite_c=True)[0][:n]
        else:
            right += product(block.T, targets)
    return np.asfortranarray(R), right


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
    # Allow the fit to change by a small part of the residual, or by little more than rounding.
    rounding = 1e-7 * lengths_of(product(R, X)) + 100 * problem.tolerance * lengths_of(X / scale[:, None])
    fits = lengths_of(product(R, short - X)) <= 1e-3 * norms + rounding
    if not fits.all():
        message = (
            "the solution fits, but is not the shortest, which would fit worse in float64: scale the columns"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return np.where(fits, short, X)


def _finish(
    problem: Problem, R: Array, moments: Array, found: Revealed, method: str
) -> LeastSquaresResult | None:
    if (refined := refine(problem, found.factor, moments)) is None:
        return None
    (X, norms), undetermined = refined, np.arange(0)
    if found.rank < problem.width:
        space = found.row_space(problem)
        X = _shortest(problem, R, found.factor.scale, space, X, norms)
        norms, undetermined = residual_norms(problem, X), space.tied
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
        condition = condition_number(np.asfortranarray(_householder(rows)[0]), np.ones(len(R)))
    return LeastSquaresResult(X, found.rank, norms, condition, method, True, spread_of_determined)


def solve_orthogonal(problem: Problem, method: str) -> LeastSquaresResult | None:
    """Solve by "qr", by "svd" or, for "auto", by the cheaper one that succeeds."""
    n, k = problem.width, problem.B.shape[1]
    unrefined = method != "svd" and k > MANY_TARGETS + n // 25 and k * problem.A.size > UNREFINED_OPERATIONS
    R, right = triangulate(problem, problem.penalty, rotate=unrefined)
    scale, moments = unit_scale(lengths_of(R)), product(R.T, right) if unrefined else right
    if (
        method != "svd"
        and len(R) == n
        and (smallest := smallest_singular_value(R, scale)) > problem.tolerance
    ):
        factor = Triangular(scale, smallest, problem.tolerance / smallest, R, np.arange(n))
        if unrefined:
            X, condition = factor.times(right), condition_number(R, 1 / problem.units)
            of_triangle = partial(triangle_spread, R, problem.penalty)
            return LeastSquaresResult(X, n, residual_norms(problem, X), condition, "qr", True, of_triangle)
        if result := _finish(problem, R, moments, Revealed(factor, n, np.arange(n), R), "qr"):
            return result
    for name in [method] if method != "auto" else ["qr", "svd"] if len(R) > SVD_COLUMNS else ["svd", "qr"]:
        found = (by_pivoting if name == "qr" else by_svd)(problem, R, scale)
        if found and (result := _finish(problem, R, moments, found, name)):
            return result
    return None
