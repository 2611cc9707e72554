"""Stochastic gradient descent for ratings."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmf._system.checks import check_number
from fastmf.backends.base import SIDES, Backend
from fastmf.backends.cpu import CpuBackend
from fastmf.backends.dense import zeros
from fastmf.backends.grid import Grid
from fastmf.data.read.spark_frames import is_spark
from fastmf.models.als import search_regularization
from fastmf.models.penalized import starting_spread
from fastmf.models.ratings import Objective, PenalizedRatings
from fastmf.models.training.base import Job, Training, require_room

BIAS, ENERGY, BIAS_SHRINK = range(3)  # columns of a row's state in the kernel
SLOWING = 0.02  # A row's step has halved once it has met squared errors of 3 / SLOWING.
BIAS_SHARE = 0.25  # of the vectors' step


class Descent(Training):
    STATE = (*Training.STATE, "states")
    TOLERANCE = 5e-4

    def __init__(self, job: Job, model: "SGD", objective: Objective, backend: CpuBackend) -> None:
        low, high = starting_spread(model.rank, objective.nonnegative)
        super().__init__(backend, model.rank, model.biases, job.seed, (low / 3, high / 3))
        self.objective, self.rate, self.seed = objective, float(model.learning_rate), job.seed
        if job.init is not None:
            self.warm_start(job.init.factors, objective.nonnegative)
        self.states = [zeros(n, 4) for n in backend.shape]
        for state, own, totals in zip(self.states, self.sides, backend.totals, strict=True):
            # Rows carried over are near their optimum, so they start with the steps of a fit well under way.
            state[:, ENERGY] = 1 + self.warm * 5 * SLOWING * totals / backend.summary.mean_weight
            state[:, BIAS_SHRINK] = objective.bias_regularization / np.where(totals > 0, totals, np.inf)
            if own.biases is not None:
                state[:, BIAS] = own.biases
        self.grid = Grid(backend, seed=job.seed, **self.units.reading(backend.origin))

    def epoch(self) -> float:
        summary = self.backend.summary
        error = self.grid.descend(
            [own.vectors for own in self.sides],
            self.states,
            np.random.default_rng([self.seed, len(self.losses)]),
            rate=self.rate,
            bias_share=BIAS_SHARE * self.biased,
            slowing=SLOWING,
            shrink=self.objective.regularization / self.units.scale,
            nonnegative=self.objective.nonnegative,
        )
        # A constant prediction has a mean squared error of 1 in these units.
        if not error / summary.weighed < (100 if self.warm and not self.losses else 2):
            unlike = ", or init was fitted to very different ratings" * self.warm
            raise ValueError(f"SGD diverged: learning_rate={self.rate:g} is too large for this data{unlike}")
        for own, state in zip(self.sides, self.states, strict=True):
            if own.biases is not None:
                own.biases[:] = state[:, BIAS]
        penalty = sum(self.objective.penalty(self, side) for side in SIDES)
        return self.units.scale**2 * (error * summary.mean_weight + penalty)

    def finish(self) -> None:
        del self.grid

    def learned(self) -> dict[str, Any]:
        return super().learned() | vars(self.objective)


@dataclass(eq=False, repr=False, kw_only=True)
class SGD(PenalizedRatings):
    """`ALS`'s model by stochastic gradient descent, with a step that adapts to each user and item.

    As is usual for SGD, λ is charged at every entry:

        Σ wᵢⱼ [(rᵢⱼ − r̂ᵢⱼ)² + λ(‖uᵢ‖² + ‖vⱼ‖²)] + λ_b(‖b‖² + ‖c‖²)

    So a row with n entries bears what `ALS` would call a λ of n × `regularization`, and good values are
    smaller by about that factor. `learning_rate` is the first step, for ratings scaled to a spread of 1.
    The other parameters are `ALS`'s.

    >>> import fastmf
    >>> ratings = {"user": ["ann", "ann", "bo"], "item": [17, 42, 17], "rating": [5, 2, 4]}
    >>> fastmf.SGD(rank=2).fit(ratings).predict(["bo"], [42]).shape
    (1,)
    """

    learning_rate: float = 0.15

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("learning_rate", self.learning_rate, positive=True)

    def _backend(self, data: Any, y: Any = None) -> Backend:
        if is_spark(data):
            raise ValueError("SGD runs on one machine only: on Spark use ALS or BayesianALS")
        return super()._backend(data, y)

    def _begin(self, job: Job) -> Training:
        require_room(job.backend, self.rank)
        assert isinstance(job.backend, CpuBackend)
        objective = Objective.of(self, job.backend, per_entry=True)
        if self.regularization == "auto":
            objective = search_regularization(job, self, objective)[0]
        return Descent(job, self, objective, job.backend)
