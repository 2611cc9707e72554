"""The epoch of implicit ALS."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastmf.backends.base import ITEMS, SIDES, USERS
from fastmf.backends.dense import Doubles, padded, padded_width
from fastmf.backends.equations import Equations, with_bias
from fastmf.models.model import Job
from fastmf.models.penalized import row_solver, starting_spread
from fastmf.models.rotation import balanced_basis
from fastmf.models.training import Training

CONFIDENCES = ("binary", "log", "linear")


@dataclass(frozen=True)
class Objective:
    confidence: str
    alpha: float
    regularization: float
    nonnegative: bool

    def equations(self, gram: Doubles, diagonal_only: bool) -> Equations:
        """The rows' equations, given the other side's Gram matrix."""
        diagonal = self.regularization + gram.diagonal().clip(0)
        width = padded_width(len(gram))
        coupling = None if diagonal_only else padded(gram - np.diag(gram.diagonal()), width, width)
        return Equations(with_bias(diagonal, 0), self.confidence, gain=self.alpha, coupling=coupling)


class ImplicitAlternation(Training):
    RATINGS = False
    TOLERANCE = 1e-4

    def __init__(self, job: Job, rank: int, objective: Objective, exact: bool) -> None:
        super().__init__(job.backend, rank, False, job.seed, starting_spread(rank, objective.nonnegative))
        self.objective, self.exact = objective, exact
        if job.init is not None:
            self.warm_start(job.init.factors, objective.nonnegative)
        else:
            self.sides[ITEMS].vectors[:] = 0

    def solve(self, side: int, balance: bool = False, revive: bool = False) -> tuple[float, Doubles]:
        """Half an epoch. Returns the rows' objective and the other side's Gram matrix."""
        nonnegative, gram = self.objective.nonnegative, self.gram(1 - side)
        bases = [np.eye(self.rank)] * 2
        if balance:
            grams = [self.gram(side) if s == side else gram for s in SIDES]
            bases = balanced_basis(grams, nonnegative, 0.01 * self.objective.regularization * revive)
            gram = bases[1 - side].T @ gram @ bases[1 - side]
        if not nonnegative:
            # In the Gram matrix's eigenbasis the sum over all pairs costs a row O(rank), not O(rank²).
            strengths, eigenvectors = np.linalg.eigh(gram)
            gram, bases = np.diag(strengths[::-1]), [basis @ eigenvectors[:, ::-1] for basis in bases]
        if balance or not nonnegative:
            for s in SIDES:
                self.transform(s, bases[s])
        equations = self.objective.equations(gram, diagonal_only=not nonnegative)
        solver = row_solver(self.exact, nonnegative, overshoot=side == ITEMS and bool(self.losses))
        total = self.backend.solve(side, replace(equations, solver=solver), self.sides[side], self.sides[1 - side])
        return total, gram

    def epoch(self, revive: bool = False) -> float:
        if self.warm and not self.losses:
            self.solve(USERS)  # New users first learn from the items carried over.
        self.solve(ITEMS, balance=bool(self.losses), revive=revive)
        total, item_gram = self.solve(USERS)
        return total + self.objective.regularization * float(item_gram.trace())

    def learned(self) -> dict[str, Any]:
        return super().learned() | vars(self.objective)
