"""The epoch of implicit ALS."""

from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fastmf.backends.base import ITEMS, SIDES, USERS
from fastmf.backends.dense import Doubles, Floats, padded, padded_width
from fastmf.backends.equations import Equations, with_bias
from fastmf.models.implicit.prior import PriorMean
from fastmf.models.penalized import row_solver, starting_spread
from fastmf.models.training.base import Job, Training
from fastmf.models.training.rotation import balanced_basis
from fastmf.scoring.factors import Side

CONFIDENCES = ("binary", "log", "linear")
# Of a row's penalty, the share that pulls it to its features' prediction. With all of it, a dimension that
# lay wholly within the features would escape the penalty, and even noise would grow such dimensions.
SHARE = 0.5
# As a share of the largest entry. A rotated Gram matrix is diagonal only to about this, so with λ near 0
# a dimension that the data leaves empty would grow without bound.
LEAST_DIAGONAL = 1e-4
_EQUATIONS: "WeakKeyDictionary[Side, dict[Objective, Equations]]" = WeakKeyDictionary()


@dataclass(frozen=True)
class Objective:
    confidence: str
    alpha: float
    regularization: float
    nonnegative: bool

    def equations(self, gram: Doubles, diagonal_only: bool) -> Equations:
        """The rows' equations, given the other side's Gram matrix."""
        diagonal = self.regularization + gram.diagonal().clip(0)
        width, coupling = padded_width(len(gram)), None
        if diagonal_only:
            diagonal = diagonal.clip(LEAST_DIAGONAL * diagonal.max())
        else:
            coupling = padded(gram - np.diag(gram.diagonal()), width, width)
        return Equations(with_bias(diagonal, 0), self.confidence, gain=self.alpha, coupling=coupling)

    def against(self, other: Side) -> Equations:
        """The equations of new rows. Rows known only by their features take no part, as in the fit."""
        cache = _EQUATIONS.setdefault(other, {})
        if self not in cache:
            cold = other.vectors[other.known & (other.counts == 0)].astype(np.float64)
            cache[self] = self.equations(other.gram - cold.T @ cold, diagonal_only=False)
        return cache[self]

    def pull(self, features: Floats, slopes: Any) -> tuple[Floats, Floats]:
        """(1 − s)‖x‖² + s‖x − mean‖² = ‖x‖² − 2 s mean·x + ..., with mean = features @ slopes."""
        return features, with_bias(SHARE * self.regularization * slopes, 0)


class ImplicitAlternation(Training):
    RATINGS = False
    TOLERANCE = 1e-4
    STATE = (*Training.STATE, "priors")

    def __init__(self, job: Job, rank: int, objective: Objective, exact: bool) -> None:
        super().__init__(job.backend, rank, False, job.seed, starting_spread(rank, objective.nonnegative))
        self.objective, self.exact = objective, exact
        self.start_alternating(job.init, objective.nonnegative)
        self.priors = {
            side: PriorMean(given, side, job.backend, rank)
            for side, given in enumerate(job.features)
            if given
        }
        if self.warm:
            for side, prior in self.priors.items():
                prior.start_from(self.sides[side])

    def transform(self, side: int, matrix: Doubles) -> None:
        super().transform(side, matrix)
        if side in self.priors:
            self.priors[side].transform(matrix)

    def diagonalized_gram(self, side: int) -> Doubles:
        """Rotate into the eigenbasis, where the sum over all pairs costs a row O(rank), not O(rank²)."""
        if self.objective.nonnegative:  # A rotation would spoil that.
            return self.gram(side)
        strengths, eigenvectors = np.linalg.eigh(self.gram(side))
        for each in SIDES:
            self.transform(each, eigenvectors[:, ::-1])
        return np.diag(strengths[::-1])

    def balanced_user_gram(self, floor: float) -> Doubles:
        """Take the basis with the least penalty, in which the users' Gram matrix is diagonal too."""
        grams = [self.gram(side) for side in SIDES]
        bases = balanced_basis(grams, self.objective.nonnegative, floor)
        for side, basis in enumerate(bases):
            self.transform(side, basis)
        return bases[USERS].T @ grams[USERS] @ bases[USERS]

    def solve(self, side: int, gram: Doubles) -> float:
        """Half an epoch, given the other side's Gram matrix. Returns the rows' objective."""
        nonnegative = self.objective.nonnegative
        equations = self.objective.equations(gram, diagonal_only=not nonnegative)
        solver = row_solver(self.exact, nonnegative, overshoot=side == ITEMS and bool(self.losses))
        prior, pull = self.priors.get(side), None
        if prior is not None:
            if self.losses:
                prior.learn()
            pull = self.objective.pull(prior.regression.features, prior.regression.slopes)
        equations = replace(equations, solver=solver, pull=pull)
        total = self.backend.solve(side, equations, self.sides[side], self.sides[1 - side])
        if prior is not None:
            prior.observe(self.sides[side])
        return total

    def epoch(self, revive: bool = False) -> float:
        """With `revive`, dimensions that an earlier and larger λ has all but removed get another chance."""
        if self.warm and not self.losses:
            self.solve(USERS, self.diagonalized_gram(ITEMS))  # New users learn from the items carried over.
        floor = 0.01 * self.objective.regularization * revive
        self.solve(ITEMS, self.balanced_user_gram(floor) if self.losses else self.diagonalized_gram(USERS))
        total = self.solve(USERS, item_gram := self.diagonalized_gram(ITEMS))
        # The users' objective holds ‖U‖² − 2 U·means already.
        priors = sum(prior.penalty(side == ITEMS) for side, prior in self.priors.items())
        return total + self.objective.regularization * (float(item_gram.trace()) + SHARE * priors)

    def learned(self) -> dict[str, Any]:
        learned = super().learned() | vars(self.objective)
        for side, prior in self.priors.items():
            learned |= prior.features.learned(side, rows=prior.cold_rows(self.sides[side]))
        return learned
