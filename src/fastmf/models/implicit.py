"""Alternating least squares for clicks, plays and purchases."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from fastmf._system.checks import check_choice
from fastmf.backends.base import ITEMS, SIDES, USERS
from fastmf.backends.dense import Doubles, padded, padded_width
from fastmf.backends.equations import Equations, with_bias
from fastmf.models.model import Job
from fastmf.models.penalized import SOLVERS, Penalized, given, row_solver, starting_spread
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
        low, high = starting_spread(rank, objective.nonnegative)
        super().__init__(job.backend, rank, False, job.seed, (low, high))
        self.objective, self.exact = objective, exact
        if job.init is not None:
            self.warm_start(job.init, objective.nonnegative)
        else:
            self.sides[ITEMS].vectors[:] = 0

    def solve(self, side: int, balance: bool = False, floor: float = 1e-6) -> tuple[float, Doubles]:
        """Half an epoch. Returns the rows' objective and the other side's Gram matrix."""
        nonnegative, gram = self.objective.nonnegative, self.gram(1 - side)
        bases = [np.eye(self.rank)] * 2
        if balance:
            grams = [self.gram(side) if s == side else gram for s in SIDES]
            bases = balanced_basis(grams, nonnegative, floor)
            gram = bases[1 - side].T @ gram @ bases[1 - side]
        if not nonnegative:
            # In the Gram matrix's eigenbasis the sum over all pairs costs a row O(rank), not O(rank²).
            strengths, eigenvectors = np.linalg.eigh(gram)
            gram, bases = np.diag(strengths[::-1]), [basis @ eigenvectors[:, ::-1] for basis in bases]
        if balance or not nonnegative:
            for s in SIDES:
                self.transform(s, bases[s])
        equations = self.objective.equations(gram, diagonal_only=not nonnegative)
        solver = row_solver(self.exact, nonnegative, first_epoch=not self.losses)
        total = self.backend.solve(side, replace(equations, solver=solver), self.sides[side], self.sides[1 - side])
        return total, gram

    def epoch(self, floor: float = 1e-6) -> float:
        if self.warm and not self.losses:
            self.solve(USERS)  # New users first learn from the items carried over.
        self.solve(ITEMS, balance=bool(self.losses), floor=floor)
        total, item_gram = self.solve(USERS)
        return total + self.objective.regularization * float(item_gram.trace())

    def learned(self) -> dict[str, Any]:
        return super().learned() | vars(self.objective)


@dataclass(eq=False, repr=False, kw_only=True)
class ImplicitALS(Penalized):
    """Hu, Koren and Volinsky's model for implicit feedback. It minimizes, over all pairs,

        Σ cᵢⱼ (pᵢⱼ − uᵢ·vⱼ)² + λ(‖U‖² + ‖V‖²)

    where p = 1 and c = 1 + alpha × weight × f(value) for an interaction, and p = 0 and c = 1 otherwise.
    `confidence` names f: "linear" is the value, "log" is log(1 + value), "binary" is 1.
    Whichever of `regularization` (λ), `alpha` and `confidence` are "auto" are chosen on an inner holdout,
    and reported as `regularization_`, `alpha_` and `confidence_`. The other parameters are `ALS`'s.

    >>> import fastmf
    >>> clicks = {"user": ["ann", "ann", "bo"], "item": [17, 42, 17]}
    >>> fastmf.ImplicitALS(rank=2).fit(clicks).recommend(["bo"])["item"].to_pylist()
    [42]
    """

    IMPLICIT: ClassVar[bool] = True

    rank: int = field(default=128, kw_only=False)
    alpha: float | str = "auto"
    confidence: str = "auto"
    solver: str = "cg"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        given("alpha", self.alpha)
        check_choice("confidence", self.confidence, ("auto", *CONFIDENCES))
        check_choice("solver", self.solver, SOLVERS)

    @property
    def alpha_(self) -> float:
        return float(self._fitted.learned["alpha"])

    @property
    def confidence_(self) -> str:
        return str(self._fitted.learned["confidence"])

    def _begin(self, job: Job) -> Training:
        objective = Objective(self.confidence, self.alpha, self.regularization, self.nonnegative)
        return ImplicitAlternation(job, self.rank, objective, self.solver == "cholesky")
