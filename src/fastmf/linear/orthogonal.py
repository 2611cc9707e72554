"""Householder's √W D = QR, which does not square the condition number; then R x = Qᵀ√W b.

Where columns depend on one another, pivoting or the SVD finds the rank, and as many independent columns.
"""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import chain

import numpy as np
from scipy.linalg import lapack, qr, svd

from fastmf._system.limits import require_memory
from fastmf.linear.factor import Factor, Solution, smallest_singular_value
from fastmf.linear.inputs import Doubles
from fastmf.linear.minimum_norm import solve_factored
from fastmf.linear.problem import Problem
from fastmf.linear.products import lengths_of, product
from fastmf.linear.scaling import unit_scale

SVD_COLUMNS = 32  # Up to here the SVD of R costs next to nothing.
PIVOT_SLACK = 256  # How far a pivot may overstate a singular value.


def _stacked(upper: Doubles, lower: Doubles) -> Doubles:
    return np.concatenate([upper, lower], out=np.empty((len(upper) + len(lower), lower.shape[1]), order="F"))


def householder(stack: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    """R, and the reflectors that make up Q in the two parts that LAPACK's dgemqrt takes."""
    n = stack.shape[1]
    panel = min(*stack.shape, max(16, min(n // 8, 128)))
    V, T, _ = lapack.dgeqrt(panel, stack, overwrite_a=True)
    return np.triu(V[:n]), V[:, : min(V.shape)], T


def _triangulate(problem: Problem) -> tuple[Doubles, Doubles]:
    """R of √W D over √penalty, a block of rows at a time. Also Qᵀ√W B."""
    n, k = problem.width, problem.B.shape[1]
    require_memory(96 * n * min(problem.height, n), f"factorizing a matrix of {n:,} columns")
    size = problem.block_rows(n * (2 if problem.sparse else 16))
    blocks: Iterable[tuple[Doubles, Doubles]] = problem.blocks(size, shifted=False)
    if problem.ridge:
        blocks = chain(blocks, [(np.diag(np.sqrt(problem.penalty)), np.zeros((n, k)))])
    R, rotated = np.empty((0, n)), np.empty((0, k))
    for block, targets in blocks:
        R, V, T = householder(_stacked(R, block))
        rotated = lapack.dgemqrt(V, T, _stacked(rotated, targets), trans="T", overwrite_c=True)[0][:n]
    return np.asfortranarray(R), rotated


def _by_pivoting(problem: Problem, R: Doubles, lengths: Doubles) -> Factor | None:
    """The rank is the size of the largest leading triangle whose singular values all exceed the noise."""
    noise = problem.noise / unit_scale(lengths)
    upper, order = qr(R / noise, mode="r", pivoting=True, check_finite=False)
    pivots = np.abs(upper.diagonal())

    def is_singular(size: int) -> bool:
        return size > 0 and smallest_singular_value(upper[:size, :size], np.ones(size)) <= 1

    least, most = int(np.sum(pivots > PIVOT_SLACK)), int(np.sum(pivots > 1))
    rank = bisect_left(range(most + 1), True, least, key=is_singular) - 1
    return Factor(upper * noise[order], order, rank, lengths) if rank >= least else None


def _by_svd(problem: Problem, R: Doubles, lengths: Doubles) -> Factor:
    """The rank counts the singular values above the noise. Pivoting on their vectors chooses the columns."""
    noise = problem.noise / unit_scale(lengths)
    _, values, Vt = svd(R / noise, full_matrices=False, check_finite=False)
    rank = int(np.sum(values > 1))
    Vt[:, : problem.first] *= 1e6  # Keeps the intercept first.
    _, order = qr(Vt[: max(rank, 1)], mode="r", pivoting=True)
    return Factor(qr(R[:, order], mode="r")[0], order, rank, lengths)


def solve_orthogonal(problem: Problem, method: str, least_lengths: Doubles | float = 0.0) -> Solution | None:
    """Solve by "qr", by "svd" or, for "auto", by the cheaper one that succeeds.

    A column's rounding error is taken to go with its length, or with `least_lengths` if that is more.
    """
    R, rotated = _triangulate(problem)
    lengths = np.maximum(lengths_of(R), least_lengths)
    if method != "svd" and len(R) == problem.width:
        whole = Factor(R, np.arange(len(R)), len(R), lengths)
        if whole.exceeds(problem.noise) and (solution := solve_factored(problem, whole, rotated, "qr")):
            return solution
    cheapest_first = ["qr", "svd"] if len(R) > SVD_COLUMNS else ["svd", "qr"]
    moments = product(R.T, rotated)
    for name in cheapest_first if method == "auto" else [method]:
        factor = _by_pivoting(problem, R, lengths) if name == "qr" else _by_svd(problem, R, lengths)
        if factor and (solution := solve_factored(problem, factor, factor.solve_transposed(moments), name)):
            return solution
    return None
