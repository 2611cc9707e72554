"""The normal equations, by Cholesky: once for a well-conditioned matrix, and twice for others."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from fastmf._system.limits import require_memory
from fastmf.linear.factor import Triangular, condition_number, smallest_singular_value
from fastmf.linear.gram import gram, gram_in_parts
from fastmf.linear.inputs import Array
from fastmf.linear.problem import MIN_SINGULAR_VALUE, Problem, lengths_of, unit_scale
from fastmf.linear.products import add_gram
from fastmf.linear.refinement import refine, spread_of
from fastmf.linear.result import LeastSquaresResult, Spread


def in_range(squares: Array) -> bool:
    """Whether these sums of squares are far from overflow and underflow. False for NaN too."""
    return bool(squares.min(initial=1) > 1e-140 and squares.max(initial=1) < 1e140)


def factorize(G: Array, overwrite: bool = False) -> tuple[Array, Array, float] | None:
    """R with RᵀR = G, the columns' scale, and R's least singular value at it. None if that is too small."""
    if not in_range(G.diagonal()):
        return None
    scale = unit_scale(np.sqrt(G.diagonal()))
    R, failed = lapack.dpotrf(G, overwrite_a=overwrite)
    smallest = 0 if failed else smallest_singular_value(R, scale)
    return (R, scale, smallest) if smallest > MIN_SINGULAR_VALUE else None


@dataclass
class Normal:
    """The normal equations G X = moments of a problem's design less `shift`."""

    problem: Problem
    shift: Array
    G: Array
    moments: Array

    @classmethod
    def of(cls, problem: Problem) -> "Normal":
        n, shift = problem.width, problem.shift()
        require_memory(24 * n * n, f"a Gram matrix of {n:,} columns")
        G, moments = gram(problem, shift)
        G.flat[:: n + 1] += problem.penalty
        return cls(problem, shift, G, moments)


def unshifted(problem: Problem, shift: Array, R: Array, columns: Array, smallest: float) -> Triangular:
    """The design's factor on `columns`, from the shifted design's R, which is overwritten.

    The shift took multiples of the first column from the others, so only R's first row knows of it.
    """
    scale, contraction = np.ones(problem.width), problem.tolerance / smallest**2
    R[0] += R[0, 0] * shift[columns]
    scale[columns] = unit_scale(lengths_of(R))
    smallest = smallest_singular_value(R, scale[columns])
    return Triangular(scale, smallest, contraction + problem.tolerance / smallest, R, columns)


def solve_cholesky(normal: Normal) -> LeastSquaresResult | None:
    if (factored := factorize(normal.G)) is None:
        return None
    (R, scale, smallest), problem = factored, normal.problem
    columns = np.arange(problem.width)
    factor = Triangular(scale, smallest, problem.tolerance / smallest**2, R, columns)
    rotated = factor.transposed_times(normal.moments)
    if problem.first:
        factor = unshifted(problem, normal.shift, R, columns, smallest)
    return solve_full_rank(problem, factor, rotated, "cholesky")


def solve_cholesky_qr(problem: Problem, normal: Normal) -> LeastSquaresResult | None:
    """QR from matrix products alone (Fukaya and others' shifted CholeskyQR), for a tall matrix.

    With G's diagonal raised above its rounding error, Cholesky gives a rough factor S. The condition number
    of Y = D S⁻¹ is about a million times less than D's, so Y has an accurate factor T, and R = T S.
    That holds for any S that tames Y, so `normal` may be of a sample of the rows.
    """
    n = problem.width
    if problem.sparse or problem.height < 4 * n or not in_range(normal.G.diagonal()):
        return None
    normal.G.flat[:: n + 1] *= 1 + problem.tolerance
    rough, failed = lapack.dpotrf(normal.G, overwrite_a=True)
    if failed:
        return None
    inverse = blas.dtrsm(1.0, rough, np.eye(n, order="F"), overwrite_b=True)
    G, moments = gram_in_parts(problem, normal.shift, inverse)
    if problem.ridge:
        G = add_gram(G, np.sqrt(problem.penalty)[:, None] * inverse)
    if (factored := factorize(G, overwrite=True)) is None:
        return None
    T, _, smallest = factored
    rotated = blas.dtrsm(1.0, T, moments, trans_a=True)
    factor = unshifted(
        problem, normal.shift, blas.dtrmm(1.0, T, rough, overwrite_b=True), np.arange(n), smallest
    )
    return solve_full_rank(problem, factor, rotated, "qr")


def solve_full_rank(
    problem: Problem, factor: Triangular, rotated: Array, method: str
) -> LeastSquaresResult | None:
    """`rotated` is Qᵀ√W B, where QR = √W D."""
    if factor.smallest <= problem.tolerance:
        return None
    if (refined := refine(problem, factor, factor.times(rotated), backward_stable=method == "qr")) is None:
        return None
    condition = condition_number(factor.R, 1 / problem.units)

    def spread() -> Spread:
        # A ridge needs RF near I, which solving gives and LAPACK's quicker inverse does not.
        F = factor.times(np.eye(problem.width)) if problem.ridge else lapack.dtrtri(factor.R)[0]
        return spread_of(problem, F)

    return LeastSquaresResult(refined[0], problem.width, refined[1], condition, method, True, spread)
