"""Choosing, among equally good solutions, the shortest in the caller's units.

The rank is judged on scaled columns, where the pseudo-inverse would minimize another norm. So the linear
relations among the columns are found there, and the norm is minimized subject to them.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr, solve_triangular

from fastmf.linear.factor import Factor, condition_number
from fastmf.linear.inputs import Array
from fastmf.linear.problem import Problem, lengths_of
from fastmf.linear.products import product
from fastmf.linear.refinement import refine, spread_of
from fastmf.linear.result import LeastSquaresResult, Spread

SIMILAR_UNITS = 1e3  # Within this ratio, pivoting is not worth its time.
REFINEMENTS = 4  # A column in huge units needs its small coefficient to more digits than one solve gives.


def relations(R: Array, rank: int, tolerance: float, noise: float) -> Array:
    """T such that R[:, rank:] = R[:, :rank] T, with exact zeros for the columns that take no part.

    Rounding error left in their place would let a column in tiny units, whose coefficient is huge, move
    the other coefficients.
    """
    T = solve_triangular(R[:rank, :rank], R[:rank, rank:], check_finite=False) if rank else R[:0]
    empty = lengths_of(R[:rank, rank:]) <= tolerance  # Such as a constant beside the intercept.
    T[:, empty] = 0
    involved = (np.abs(T) > noise).any(axis=1)
    if involved.any() and not involved.all():
        Q, S = qr(R[:rank, :rank][:, involved], mode="economic")
        projected = product(Q.T, R[:rank, rank:])
        if lengths_of(R[:rank, rank:] - product(Q, projected)).max() <= tolerance * max(1, np.abs(T).max()):
            T[~involved] = 0
            T[involved] = solve_triangular(S, projected) * ~empty
    T[np.abs(T) <= tolerance] = 0
    return T


class RowSpace:
    """The matrix's products depend on x only through Mx, where M = [I T] in the caller's units."""

    def __init__(self, T: Array, order: Array, scale: Array) -> None:
        """`order` lists the independent columns and then the others; column j was multiplied by scale[j]."""
        rank = len(T)
        involved = T.any(axis=1)
        self.T, self.alone = T, order[:rank][~involved]
        self.tied = np.r_[order[:rank][involved], order[rank:]]
        self._rows = np.c_[np.eye(involved.sum()), T[involved]] / scale[self.tied]
        self._rows /= np.abs(self._rows).max(axis=1, keepdims=True, initial=0)
        # With its rows sorted by size and its columns pivoted, QR keeps the small rows accurate.
        by_size = np.argsort(-np.abs(self._rows).max(axis=0, initial=0), kind="stable")
        self.tied, self._rows = self.tied[by_size], self._rows[:, by_size]
        self.basis, self._triangle, self._pivots = self._rows.T, self._rows[:, :0], np.arange(len(self._rows))
        if involved.any() and scale[self.tied].max() <= SIMILAR_UNITS * scale[self.tied].min():
            self.basis, self._triangle = qr(self._rows.T, mode="economic")
        elif involved.any():
            self.basis, self._triangle, self._pivots = qr(self._rows.T, mode="economic", pivoting=True)

    def shortest(self, X: Array) -> Array:
        """The shortest X' with MX' = MX."""
        if not self._triangle.diagonal().all():
            return np.full_like(X, np.nan)
        tied, short = X[self.tied], X.copy()
        short[self.tied] = 0
        for _ in range(REFINEMENTS if len(self._rows) else 0):
            missing = product(self._rows, tied - short[self.tied])[self._pivots]
            coordinates = solve_triangular(self._triangle, missing, trans="T", check_finite=False)
            short[self.tied] += product(self.basis, coordinates)
        return short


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


def solve_revealed(
    problem: Problem, R: Array, moments: Array, found: Revealed, method: str
) -> LeastSquaresResult | None:
    """R is any matrix with RᵀR = G whose first row alone holds the intercept."""
    factor = found.factor
    if (refined := refine(problem, factor, factor.times(factor.transposed_times(moments)))) is None:
        return None
    (X, norms), undetermined = refined, np.arange(0)
    if found.rank < problem.width:
        space = found.row_space(problem)
        basic, X = X, _shortest(problem, R, factor.scale, space, X, norms)
        norms, undetermined = np.hypot(norms, lengths_of(product(R, X - basic))), space.tied
        if problem.first:  # The intercept is determined if the means obey the columns' relations.
            kept, dependent = np.split((R[0] * factor.scale)[found.order + 1], [found.rank - 1])
            if (abs(dependent - kept @ space.T) > 1e-8 * (1 + abs(space.T).sum(axis=0))).any():
                undetermined = np.r_[0, undetermined]

    def spread_of_determined() -> Spread:
        deviations, used = spread_of(problem, factor.times(np.eye(found.rank)))
        deviations[undetermined] = np.nan
        return deviations, used

    condition = np.inf
    if found.rank == problem.width:
        condition = condition_number(R, 1 / problem.units)
    elif found.rank == problem.height == len(R):
        rows = (R * (problem.units.min() / problem.units)).T
        condition = condition_number(np.asfortranarray(qr(rows, mode="r")[0][: len(R)]), np.ones(len(R)))
    return LeastSquaresResult(X, found.rank, norms, condition, method, True, spread_of_determined)
