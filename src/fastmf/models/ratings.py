"""The objective that ALS and SGD share, and its parameters."""

from dataclasses import dataclass, replace

import numpy as np

from fastmf._system.checks import check_choice
from fastmf.backends.base import Backend
from fastmf.backends.dense import Doubles
from fastmf.backends.equations import Equations, with_bias
from fastmf.models.fitted.row_system import NewRows, RowSystem
from fastmf.models.fitted.units import Units
from fastmf.models.penalized import Penalized, given, row_solver
from fastmf.models.training.base import Training
from fastmf.models.training.baseline import BIAS_ENTRIES


@dataclass(frozen=True)
class Objective:
    """The penalties, λ in the data's units. With `per_entry` a row's λ counts once per unit of weight."""

    regularization: float
    bias_regularization: float
    per_entry: bool
    nonnegative: bool

    @classmethod
    def of(cls, model: "PenalizedRatings", backend: Backend, per_entry: bool) -> "Objective":
        for_biases = given("bias_regularization", model.bias_regularization)
        if for_biases is None:
            for_biases = BIAS_ENTRIES * backend.summary.mean_weight
        return cls(
            given("regularization", model.regularization) or 0.0,
            for_biases,
            per_entry,
            bool(model.nonnegative),
        )

    def equations(self, rank: int, units: Units, origin: float, totals: Doubles) -> Equations:
        ridge = np.full(rank, self.regularization / units.scale)
        return Equations(
            with_bias(ridge * (not self.per_entry), self.bias_regularization),
            extra_diagonal=(totals.astype(np.float32)[:, None], with_bias([ridge], 0))
            if self.per_entry
            else None,
            **units.reading(origin),
        )

    def penalty(self, training: Training, side: int) -> float:
        own = training.sides[side]
        squares = np.einsum("ij,ij->i", own.vectors, own.vectors)
        total = squares @ training.backend.totals[side] if self.per_entry else squares.sum(dtype=np.float64)
        biases = 0 if own.biases is None else np.square(own.biases).sum(dtype=np.float64)
        return float(self.regularization / training.units.scale * total + self.bias_regularization * biases)


@dataclass(eq=False, repr=False, kw_only=True)
class PenalizedRatings(Penalized):
    biases: bool = True
    bias_regularization: float | str = "auto"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        given("bias_regularization", self.bias_regularization)
        check_choice("biases", self.biases, (False, True))

    def _check_learned(self) -> None:
        super()._check_learned()
        self._check_numbers("bias_regularization")
        check_choice("per_entry", self._fitted.learned["per_entry"], (False, True))

    @property
    def bias_regularization_(self) -> float:
        """The λ_b that was given or chosen."""
        return float(self._fitted.learned["bias_regularization"])

    def _row_system(self, new: NewRows) -> RowSystem:
        objective, rows = self._learned_as(Objective), new.rows
        units = Units(self.global_mean_, self._fitted.learned["scale"])
        totals = rows.counts.astype(np.float64)
        if rows.weights is not None:
            totals = np.diff(np.r_[0, rows.weights.cumsum(dtype=np.float64)][rows.offsets])
        equations = objective.equations(self.rank_, units, new.origin, totals)
        fixed = units.entering(new.other, new.neighbors, self._factors.biased)
        return RowSystem(replace(equations, solver=row_solver(True, objective.nonnegative)), fixed, units)
