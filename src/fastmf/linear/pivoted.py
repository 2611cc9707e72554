"""Cholesky with pivoting, for a matrix that is well-conditioned but for columns that repeat others.

G alone cannot tell a dependent column from one within 1e-8 of it, so the relations are checked on A itself.
"""

import numpy as np
from scipy.linalg import lapack

from fastmf.linear.cholesky import Normal, in_range, unshifted
from fastmf.linear.factor import smallest_singular_value
from fastmf.linear.minimum_norm import Revealed, solve_revealed
from fastmf.linear.problem import MIN_SINGULAR_VALUE, lengths_of, unit_scale
from fastmf.linear.products import product
from fastmf.linear.refinement import float64_descent
from fastmf.linear.result import LeastSquaresResult


def solve_pivoted(normal: Normal) -> LeastSquaresResult | None:
    problem, squares, first = normal.problem, normal.G.diagonal(), normal.problem.first
    if problem.ridge or not squares.any() or not in_range(squares[squares != 0]):
        return None
    scale = unit_scale(np.sqrt(squares))
    pivot_scale = scale * np.r_[[4.0] * first, np.ones(len(scale) - first)]  # Keeps the intercept first.
    scaled = normal.G * pivot_scale * pivot_scale[:, None]
    upper, order, rank, _ = lapack.dpstrf(scaled, MIN_SINGULAR_VALUE**2, overwrite_a=True)
    order -= 1
    upper = np.asfortranarray(np.triu(upper[:rank]) / pivot_scale[order])
    kept, dependent = order[:rank], order[rank:]
    smallest = smallest_singular_value(upper[:, :rank], scale[kept])
    if rank == len(order) or smallest <= MIN_SINGULAR_VALUE:
        return None

    upper[0, rank:] += upper[0, 0] * normal.shift[dependent]
    factor = unshifted(problem, normal.shift, upper[:, :rank], kept, smallest)
    lengths = lengths_of(upper[:, rank:])
    underflown = dependent[lengths < 1e-70] - first
    if factor.smallest <= problem.tolerance or abs(problem.A[:, underflown]).sum():
        return None
    factor.scale[dependent] = unit_scale(lengths)
    # D N should vanish. One step of refinement shows how much of it the kept columns cannot explain.
    N = -factor.times(upper[:, rank:])
    N[dependent, np.arange(len(dependent))] = 1
    descent, residual_squares = float64_descent(problem, N, homogeneous=True)
    explained = factor.transposed_times(descent)
    if not (abs(residual_squares - lengths_of(explained) ** 2) <= (problem.tolerance * lengths) ** 2).all():
        return None
    upper[:, rank:] = -product(factor.R, N[kept]) - explained

    found = Revealed(factor, rank, order[first:] - first, (upper * factor.scale[order])[first:, first:])
    moments = normal.moments + np.outer(normal.shift, normal.moments[0])
    return solve_revealed(problem, upper[:, np.argsort(order)], moments, found, "cholesky")
