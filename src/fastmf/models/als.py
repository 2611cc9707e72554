"""Alternating least squares for ratings."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastmf._system.checks import check_choice
from fastmf._system.progress import progress
from fastmf.backends.base import ITEMS, SIDES, USERS, Backend
from fastmf.models.fitted.units import Units
from fastmf.models.penalized import SOLVERS, row_solver, starting_spread
from fastmf.models.ratings import Objective, PenalizedRatings
from fastmf.models.training.base import Job, Training, require_room
from fastmf.models.training.rotation import balanced_basis
from fastmf.models.training.search import MIN_ENTRIES, follow_path, holding_out


class Alternation(Training):
    def __init__(self, job: Job, rank: int, biased: bool, objective: Objective, exact: bool) -> None:
        job.backend.totals  # noqa: B018  Finding them takes memory, which the factors can then reuse.
        super().__init__(job.backend, rank, biased, job.seed, starting_spread(rank, objective.nonnegative))
        self.objective, self.exact = objective, exact
        self.start_alternating(job.init, objective.nonnegative)

    def solve(self, side: int) -> float:
        backend = self.backend
        equations = self.objective.equations(self.rank, self.units, backend.origin, backend.totals[side])
        solver = row_solver(
            self.exact, self.objective.nonnegative, overshoot=side == ITEMS and bool(self.losses)
        )
        return backend.solve(side, replace(equations, solver=solver), self.sides[side], self.sides[1 - side])

    def balance(self, floor: float = 0) -> None:
        """Take the basis with the least penalty, which plain alternation is slow to find."""
        grams = [self.gram(side) for side in SIDES]
        for side, matrix in enumerate(balanced_basis(grams, self.objective.nonnegative, floor)):
            self.transform(side, matrix)

    def epoch(self) -> float:
        if self.losses and not self.objective.per_entry:
            self.balance()
        elif self.warm and not self.losses:
            self.solve(USERS)  # New users first learn from the items carried over.
        self.solve(ITEMS)
        return self.units.scale**2 * (self.solve(USERS) + self.objective.penalty(self, ITEMS))

    def learned(self) -> dict[str, Any]:
        return super().learned() | vars(self.objective)


def noise_level(backend: Backend, per_entry: bool) -> float:
    """About the λ, in training units, above which no dimension survives in pure noise.

    That is the largest singular value of noise in the known entries' places.
    """
    summary = backend.summary
    if per_entry:
        return float(sum((np.count_nonzero(counts) / summary.count) ** 0.5 for counts in backend.counts))
    busy = (np.linalg.norm(totals) ** 2 / summary.weight for totals in backend.totals)  # of an entry's row
    return float(sum((weight * summary.mean_weight) ** 0.5 for weight in busy))


def search_regularization(
    job: Job, model: PenalizedRatings, objective: Objective
) -> tuple[Objective, Alternation | None]:
    """The objective whose λ predicts held-out entries best and, if that saw all users, its training."""
    backend, count = job.backend, job.backend.summary.count
    level = noise_level(backend, objective.per_entry) * Units.of(backend, model.biases).scale
    if backend.summary.weighed < MIN_ENTRIES:
        return replace(objective, regularization=level / 8), None
    whole = count <= 20_000_000
    with (
        holding_out(backend, count if whole else 10_000_000, 200_000, False, job.seed) as (inner, holdout),
        progress("choosing regularization", None, " steps", model.verbose) as advance,
    ):
        # `init` may have learned the held-out entries by heart.
        training = Alternation(Job(inner, job.seed, None), model.rank, model.biases, objective, exact=False)
        holdout = replace(holdout, values=training.units.standardized(holdout.values))

        def error(regularization: float) -> float:
            training.objective = replace(objective, regularization=regularization)
            if training.losses:
                training.balance(floor=3e-4 * (inner.shape[USERS] * inner.shape[ITEMS]) ** 0.5)
            losses = [training.step(), training.step()]
            while len(losses) < 12 and losses[-2] > 1.02 * losses[-1]:
                losses.append(training.step())
            advance(1, f"λ {regularization:.3g}")
            return holdout.measure(training.view())[1]

        start = noise_level(inner, objective.per_entry) * training.units.scale
        chosen = follow_path(error, 0.6 * start, 0.6, 20, margin=1e-3)
        # The best λ follows the noise level from the sample to the whole: fully if it is charged per entry.
        # Otherwise it lies between that and the noise-to-prior ratio, which does not change with size.
        chosen *= (level / start) ** (1 if objective.per_entry else 0.5)
    return replace(objective, regularization=chosen), training if whole else None


@dataclass(eq=False, repr=False, kw_only=True)
class ALS(PenalizedRatings):
    """Alternating least squares. With r̂ᵢⱼ = μ + bᵢ + cⱼ + uᵢ·vⱼ it minimizes, over the known entries,

        Σ wᵢⱼ (rᵢⱼ − r̂ᵢⱼ)² + λ(‖U‖² + ‖V‖²) + λ_b(‖b‖² + ‖c‖²)

    `regularization` is λ, in the data's units; "auto" chooses it on an inner holdout.
    `bias_regularization` is λ_b; "auto" is 4 times the mean weight. `biases=False` drops μ, b and c.
    `solver` is "cg", a few conjugate-gradient steps per row, or "cholesky", which is exact.
    `nonnegative=True` constrains U and V. `epochs=None` runs until the loss settles.

    >>> import fastmf
    >>> ratings = {"user": ["ann", "ann", "bo"], "item": [17, 42, 17], "rating": [5, 2, 4]}
    >>> fastmf.ALS(rank=2).fit(ratings).predict(["bo"], [42]).shape
    (1,)
    """

    solver: str = "cg"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("solver", self.solver, SOLVERS)

    def _begin(self, job: Job) -> Training:
        require_room(job.backend, self.rank)
        objective, searched = Objective.of(self, job.backend, per_entry=False), None
        if self.regularization == "auto":
            objective, searched = search_regularization(job, self, objective)
        if searched is not None and job.init is None:
            searched.move_to(job.backend)
            searched.objective, searched.exact = objective, self.solver == "cholesky"
            return searched
        del searched
        return Alternation(job, self.rank, self.biases, objective, self.solver == "cholesky")
