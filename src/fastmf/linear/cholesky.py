"""The normal equations G x = DᵀWb, by Cholesky's factorization G = RᵀR."""

from dataclasses import replace

import numpy as np
from scipy.linalg import blas, lapack

from fastmf.linear.factor import Factor, Solution
from fastmf.linear.gram import NARROW_COLUMNS, gram, gram_in_parts
from fastmf.linear.inputs import Doubles
from fastmf.linear.minimum_norm import solve_factored
from fastmf.linear.problem import Problem
from fastmf.linear.products import add_gram, lengths_of, product
from fastmf.linear.refinement import float64_descent
from fastmf.linear.scaling import are_safe, unit_scale

# Rounding G costs ε / σ². Down to this σ, that leaves six digits for each step of refinement.
MIN_SINGULAR_VALUE = 3e-5


def factorize(G: Doubles, tolerance: float, overwrite: bool = False) -> Factor | None:
    """None unless G is well-conditioned."""
    lengths = np.sqrt(G.diagonal())
    if not are_safe(lengths):
        return None
    R, failed = lapack.dpotrf(G, overwrite_a=overwrite)
    return None if failed else _if_accurate(Factor(R, np.arange(len(R)), len(R), lengths), tolerance)


def _if_accurate(factor: Factor, tolerance: float) -> Factor | None:
    if factor.smallest <= MIN_SINGULAR_VALUE:
        return None
    factor.gram_error = tolerance / factor.smallest**2
    return factor


def _unshifted(problem: Problem, factor: Factor) -> Factor:
    """The shift took multiples of the first column from the others, so only R's first row knows of it."""
    if not problem.first:
        return factor
    factor.upper[0] += factor.upper[0, 0] * problem.shift[factor.order]
    return replace(factor, lengths=lengths_of(factor.upper)[np.argsort(factor.order)])


def _solve_plain(problem: Problem, G: Doubles, moments: Doubles) -> Solution | None:
    shifted = factorize(G, problem.tolerance)
    if shifted is None:
        return None
    rotated = shifted.solve_transposed(moments)
    factor = _unshifted(problem, shifted)
    return solve_factored(problem, factor, rotated, "cholesky") if factor.exceeds(problem.noise) else None


def _solve_pivoted(problem: Problem, G: Doubles, moments: Doubles) -> Solution | None:
    """For a matrix that is well-conditioned but for columns that depend on others."""
    lengths = np.sqrt(G.diagonal())
    if problem.ridge or not lengths.any() or not are_safe(lengths[lengths != 0]):
        return None
    scale = unit_scale(lengths)
    scale[: problem.first] *= 4  # Keeps the intercept first.
    upper, order, rank, _ = lapack.dpstrf(G * scale * scale[:, None], MIN_SINGULAR_VALUE**2, overwrite_a=True)
    order -= 1  # LAPACK counts from 1.
    upper = np.asfortranarray(np.triu(upper[:rank]) / scale[order])
    shifted = _if_accurate(Factor(upper, order, rank, lengths), problem.tolerance)
    if shifted is None or rank == problem.width:
        return None
    rotated = shifted.solve_transposed(moments)
    factor = _unshifted(problem, shifted)
    underflown = np.flatnonzero(factor.lengths == 0) - problem.first
    if not factor.exceeds(problem.noise) or abs(problem.A[:, underflown]).sum():
        return None

    # G cannot tell a dependent column from one within 1e-8 of it, so the relations D N = 0 are checked on A.
    N = -factor.solve(upper[:, rank:])
    N[factor.dependent, np.arange(len(factor.dependent))] = 1
    slopes, squares = float64_descent(problem, N, homogeneous=True)
    explained = factor.solve_transposed(slopes)  # The part of D N that better relations remove.
    allowed = lengths_of(N * (problem.noise * factor.lengths)[:, None]) / 2
    if not (abs(squares - lengths_of(explained) ** 2) <= allowed**2).all():
        return None
    upper[:, rank:] = -product(factor.R, N[factor.kept]) - explained
    return solve_factored(problem, factor, rotated, "cholesky")


def _solve_twice(problem: Problem, G: Doubles) -> Solution | None:
    """QR from matrix products alone (Fukaya and others' shifted CholeskyQR), for a tall matrix.

    With G's diagonal raised above its rounding error, Cholesky gives a rough factor S. The condition number
    of Y = D S⁻¹ is about a million times less than D's, so Y has an accurate factor T, and R = T S.
    That holds for any S that tames Y, so G may be of a sample of the rows. It is overwritten.
    """
    n = problem.width
    if problem.sparse or problem.height < 4 * n or not are_safe(np.sqrt(G.diagonal())):
        return None
    G[np.diag_indices(n)] *= 1 + problem.tolerance
    S, failed = lapack.dpotrf(G, overwrite_a=True)
    if failed:
        return None
    inverse = blas.dtrsm(1.0, S, np.eye(n, order="F"), overwrite_b=True)
    G, moments = gram_in_parts(problem, inverse)
    if problem.ridge:
        G = add_gram(G, np.sqrt(problem.penalty)[:, None] * inverse)
    T = factorize(G, problem.tolerance, overwrite=True)
    if T is None:
        return None
    R = blas.dtrmm(1.0, T.R, S, overwrite_b=True)
    factor = _unshifted(problem, replace(T, upper=R, lengths=lengths_of(R)))
    if not factor.exceeds(problem.noise):
        return None
    return solve_factored(problem, factor, T.solve_transposed(moments), "qr")


def solve_cholesky(problem: Problem, method: str) -> Solution | None:
    """With "auto", an ill-conditioned matrix goes on to Cholesky QR."""
    m, n = problem.height, problem.width
    if method == "auto" and n > NARROW_COLUMNS and m > 48 * n and not (problem.sparse or problem.ridge):
        # A sample that is ill-conditioned, and not just singular, spares a product of all rows.
        rows = slice(None, None, m // (3 * n))
        weights = None if problem.weights is None else problem.weights[rows]
        sample = replace(problem, A=problem.A[rows], B=problem.B[rows, :1], weights=weights)
        sample.shift = problem.shift
        G, moments = gram(sample)
        suits_cholesky = factorize(G, sample.tolerance) or _solve_pivoted(sample, G, moments)
        if not suits_cholesky and (solution := _solve_twice(problem, G)):
            return solution
    G, moments = gram(problem)
    G[np.diag_indices(n)] += problem.penalty
    solution = _solve_plain(problem, G, moments) or _solve_pivoted(problem, G, moments)
    return solution or (_solve_twice(problem, G) if method == "auto" else None)
