"""Alternating least squares for ratings. With r̂ᵢⱼ = μ + bᵢ + cⱼ + uᵢ·vⱼ it minimizes

Σ wᵢⱼ (rᵢⱼ − r̂ᵢⱼ)² + λ(‖U‖² + ‖V‖²) + λ_b(‖b‖² + ‖c‖²)

With one side fixed, each row of the other is a ridge regression. An epoch solves the items, then the users.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fastmf._system.checks import check_choice
from fastmf._system.progress import progress
from fastmf.backends.base import ITEMS, SIDES, USERS, Backend
from fastmf.fitted.fitted_model import Parameters
from fastmf.fitted.units import Units
from fastmf.models.factorization import SOLVERS, Factorization, NumberOrAuto, row_solver, starting_spread
from fastmf.models.penalty import PenalizedFactors, Penalty, PenaltyParameters, check_penalty
from fastmf.models.rotation import balanced_basis
from fastmf.selection.loop import Loop
from fastmf.selection.search import MIN_ENTRIES, follow_path, holding_out
from fastmf.selection.training import Job, Training, require_room
from fastmf.selection.warm_path import PathTraining


@dataclass(eq=False, repr=False, kw_only=True)
class ALS(Factorization):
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

    regularization: NumberOrAuto = "auto"
    nonnegative: bool = False
    biases: bool = True
    bias_regularization: NumberOrAuto = "auto"
    solver: Literal["cg", "cholesky"] = "cg"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_penalty(self)
        check_choice("solver", self.solver, SOLVERS)

    def _begin(self, job: Job) -> "Alternation":
        require_room(job.backend, self.rank)
        penalty = Penalty.of(self, job.backend, per_entry=False)
        exact = self.solver == "cholesky"
        if self.regularization == "auto":
            penalty, searched = search_regularization(job, self, penalty)
            if searched is not None and job.init is None:
                searched.move_to(job.backend)
                searched.penalty, searched.exact = penalty, exact
                return searched
            del searched
        return Alternation(job, self.rank, self.biases, penalty, exact)

    @property
    def regularization_(self) -> float:
        return self._factors_as(PenalizedFactors).penalty.regularization

    @property
    def bias_regularization_(self) -> float:
        return self._factors_as(PenalizedFactors).penalty.bias_regularization


class Alternation(PathTraining):
    def __init__(self, job: Job, rank: int, biased: bool, penalty: Penalty, exact: bool) -> None:
        job.backend.totals  # noqa: B018  Finding them takes memory, which the factors can then reuse.
        super().__init__(job, rank, biased, starting_spread(rank, penalty.nonnegative))
        self.penalty, self.exact = penalty, exact
        self.start_alternating(job.init, penalty.nonnegative)

    def epoch(self) -> float:
        if self.losses and not self.penalty.per_entry:
            self.balance()
        elif self.warm and not self.losses:
            self.solve(USERS)  # New users first learn from the items carried over.
        self.solve(ITEMS)
        error_and_user_penalty = self.solve(USERS)
        return self.units.scale**2 * (error_and_user_penalty + self.penalty.of_side(self, ITEMS))

    def solve(self, side: int) -> float:
        backend = self.backend
        equations = self.penalty.equations(self.rank, self.units, backend.origin, backend.totals[side])
        overshoot = side == ITEMS and bool(self.losses)
        misfit = self.losses[-1] / (self.units.scale**2 * backend.summary.weight) if self.losses else 1.0
        solver = row_solver(self.exact, self.penalty.nonnegative, overshoot, misfit)
        return backend.solve(side, replace(equations, solver=solver), self.sides[side], self.sides[1 - side])

    def balance(self, floor: float = 0) -> None:
        """Take the basis with the least penalty, which plain alternation is slow to find."""
        grams = [self.gram(side) for side in SIDES]
        for side, matrix in enumerate(balanced_basis(grams, self.penalty.nonnegative, floor)):
            self.transform(side, matrix)

    def revive(self) -> None:
        # Together the weak dimensions then move a prediction by a small share of the ratings' spread.
        self.balance(floor=0.03 * math.prod(self.backend.shape) ** 0.5 / self.rank)

    @property
    def regularization(self) -> float:
        return self.penalty.regularization

    def chosen(self) -> Parameters:
        return self.penalty.chosen()

    def result(self, final: bool) -> PenalizedFactors:
        return PenalizedFactors.of(self, self.penalty, final)


def noise_level(backend: Backend, per_entry: bool) -> float:
    """About the λ, in training units, above which no dimension survives in pure noise.

    That is the largest singular value of noise in the known entries' places.
    """
    summary, level = backend.summary, 0.0
    for counts, totals in zip(backend.counts, backend.totals, strict=True):
        if per_entry:
            level += (np.count_nonzero(counts) / summary.count) ** 0.5
        else:
            weight_of_an_entrys_row = float(np.linalg.norm(totals)) ** 2 / summary.weight
            level += (weight_of_an_entrys_row * summary.mean_weight) ** 0.5
    return float(level)


def has_slowed(training: Training, losses: list[float]) -> bool:
    return len(losses) > 1 and losses[-2] <= 1.02 * losses[-1]


def search_regularization(
    job: Job, model: PenaltyParameters, penalty: Penalty
) -> tuple[Penalty, Alternation | None]:
    """The penalty whose λ predicts held-out entries best and, if that saw all users, its training."""
    backend, count = job.backend, job.backend.summary.count
    level = noise_level(backend, penalty.per_entry) * Units.of(backend, model.biases).scale
    if backend.summary.weighed < MIN_ENTRIES:
        return replace(penalty, regularization=level / 8), None
    whole = count <= min(20_000_000, backend.fetch_limit)
    n_sampled = count if whole else int(min(10_000_000, backend.fetch_limit))
    with (
        holding_out(backend, n_sampled, 200_000, False, job.seed) as (inner, holdout),
        progress("choosing regularization", None, " steps", model.verbose) as advance,
    ):
        # Never from `init`, which may have learned the held-out entries by heart.
        training = Alternation(Job(inner, job.seed), model.rank, model.biases, penalty, exact=False)
        units = training.units
        holdout = replace(holdout, values=(holdout.values - units.mean) / units.scale)

        def error(regularization: float) -> float:
            training.penalty = replace(penalty, regularization=regularization)
            if training.losses:
                training.balance(floor=3e-4 * math.prod(inner.shape) ** 0.5)
            Loop().run(training, 12, until=has_slowed)
            advance(1, f"λ {regularization:.3g}")
            return holdout.measure(training.view())[1]

        start = noise_level(inner, penalty.per_entry) * units.scale
        chosen = follow_path(error, 0.6 * start, 0.6, 20, margin=1e-3)
        # The best λ follows the noise level from the sample to the whole: fully if it is charged per entry.
        # Otherwise it lies between that and the noise-to-prior ratio, which does not change with size.
        chosen *= (level / start) ** (1 if penalty.per_entry else 0.5)
    return replace(penalty, regularization=chosen), training if whole else None
