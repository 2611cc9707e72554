"""QR and the SVD: for ill-conditioned matrices, and for those whose columns depend on one another."""

from collections.abc import Iterable
from itertools import chain

import numpy as np
from scipy.linalg import lapack, qr, svd

from fastmf._system.limits import require_memory
from fastmf.linear.cholesky import solve_full_rank
from fastmf.linear.factor import Explicit, Triangular, smallest_singular_value
from fastmf.linear.inputs import Array
from fastmf.linear.minimum_norm import Revealed, solve_revealed
from fastmf.linear.problem import Problem, lengths_of, unit_scale
from fastmf.linear.products import product
from fastmf.linear.result import LeastSquaresResult

SVD_COLUMNS = 32  # Up to here the SVD of R costs next to nothing.


def _stacked(upper: Array, lower: Array) -> Array:
    stack = np.empty((len(upper) + len(lower), lower.shape[1]), order="F")
    stack[: len(upper)], stack[len(upper) :] = upper, lower
    return stack


def householder(stack: Array) -> tuple[Array, Array, Array]:
    """R, and the reflectors that make up Q in the two parts that LAPACK's dgemqrt takes."""
    n = stack.shape[1]
    V, T, _ = lapack.dgeqrt(min(*stack.shape, max(16, min(n // 8, 128))), stack, overwrite_a=True)
    return np.triu(V[:n]), V[:, : min(V.shape)], T


def triangulate(problem: Problem, penalty: Array) -> tuple[Array, Array]:
    """R of √W D over √penalty, a block of rows at a time. Also Qᵀ√W B."""
    n, k = problem.width, problem.B.shape[1]
    require_memory(96 * n * min(problem.height, n), f"factorizing a matrix of {n:,} columns")
    size = problem.block_rows(n * (2 if problem.sparse else 16))
    blocks: Iterable[tuple[Array, Array]] = problem.blocks(None, size)
    if penalty.any():
        blocks = chain(blocks, [(np.diag(np.sqrt(penalty)), np.zeros((n, k)))])
    R, rotated = np.empty((0, n)), np.empty((0, k))
    for block, targets in blocks:
        R, V, T = householder(_stacked(R, block))
        rotated = lapack.dgemqrt(V, T, _stacked(rotated, targets), trans="T", overwrite_c=True)[0][:n]
    return np.asfortranarray(R), rotated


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


def solve_orthogonal(
    problem: Problem, method: str, lengths: Array | None = None
) -> LeastSquaresResult | None:
    """Solve by "qr", by "svd" or, for "auto", by the cheaper one that succeeds.

    A column's rounding error is taken to go with its length, unless other `lengths` are given.
    """
    R, rotated = triangulate(problem, problem.penalty)
    scale = unit_scale(lengths_of(R) if lengths is None else lengths)
    if method != "svd" and len(R) == problem.width and (smallest := smallest_singular_value(R, scale)):
        factor = Triangular(scale, smallest, problem.tolerance / smallest, R, np.arange(len(R)))
        if result := solve_full_rank(problem, factor, rotated, "qr"):
            return result
    for name in [method] if method != "auto" else ["qr", "svd"] if len(R) > SVD_COLUMNS else ["svd", "qr"]:
        found = (by_pivoting if name == "qr" else by_svd)(problem, R, scale)
        if found and (result := solve_revealed(problem, R, product(R.T, rotated), found, name)):
            return result
    return None
