"""The objective that ALS and SGD share. With r̂ᵢⱼ = μ + bᵢ + cⱼ + uᵢ·vⱼ, it is

Σ wᵢⱼ (rᵢⱼ − r̂ᵢⱼ)² + λ(Σ nᵢ‖uᵢ‖² + Σ nⱼ‖vⱼ‖²) + λ_b(‖b‖² + ‖c‖²)

where a row whose entries weigh t in all has n = (t / typical)^exponent. SGD charges λ at every entry, so its
n is t.
"""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from fastmf._system.checks import check_choice
from fastmf.backends.base import Backend
from fastmf.backends.dense import Doubles, Floats, Longs
from fastmf.backends.equations import Equations, with_bias
from fastmf.fitted.fitted_model import Parameters
from fastmf.fitted.records import require_positive
from fastmf.fitted.row_system import NewRows, RowSystem
from fastmf.fitted.solvable import SolvableFactors
from fastmf.fitted.units import Units
from fastmf.models.factorization import NumberOrAuto, given, row_solver
from fastmf.selection.baseline import BIAS_ENTRIES
from fastmf.selection.training import Training


class PenaltyParameters(Protocol):
    rank: int
    regularization: NumberOrAuto
    bias_regularization: NumberOrAuto
    biases: bool
    nonnegative: bool
    verbose: bool | None


def check_penalty(model: PenaltyParameters) -> None:
    given("regularization", model.regularization)
    given("bias_regularization", model.bias_regularization)
    check_choice("biases", model.biases, (False, True))
    check_choice("nonnegative", model.nonnegative, (False, True))


def typical_total(backend: Backend) -> float:
    """The geometric mean of the total weights of an entry's user and item, over all entries."""
    totals = np.concatenate(backend.totals)
    totals = totals[totals > 0]
    return float(np.exp(np.average(np.log(totals), weights=totals)))


@dataclass(frozen=True)
class Penalty:
    regularization: float  # λ, in the data's units
    bias_regularization: float  # λ_b
    nonnegative: bool
    exponent: float = 0.0
    typical: float = 1.0

    @classmethod
    def of(cls, model: PenaltyParameters, backend: Backend, exponent: float, typical: float) -> "Penalty":
        """An "auto" λ is 0 here, and left to `search_regularization`."""
        for_vectors = given("regularization", model.regularization) or 0.0
        for_biases = given("bias_regularization", model.bias_regularization)
        if for_biases is None:
            for_biases = BIAS_ENTRIES * backend.summary.mean_weight
        return cls(for_vectors, for_biases, bool(model.nonnegative), exponent, typical)

    def chosen(self) -> Parameters:
        return {"regularization": self.regularization, "bias_regularization": self.bias_regularization}

    def multiples(self, totals: Longs | Doubles) -> Floats | None:
        """n for rows of these total weights, or None if it is always 1."""
        if self.exponent == 0:
            return None
        return (totals / self.typical).astype(np.float32) ** self.exponent

    def equations(self, rank: int, units: Units, origin: float, multiples: Floats | None) -> Equations:
        ridge = np.full(rank, self.regularization / units.scale)
        if multiples is not None:
            by_row = multiples[:, None], with_bias([ridge], 0)
            equations = Equations(with_bias(0 * ridge, self.bias_regularization), extra_diagonal=by_row)
        else:
            equations = Equations(with_bias(ridge, self.bias_regularization))
        return units.reading(equations, origin)

    def of_side(self, training: Training, side: int, multiples: Floats | None) -> float:
        """In training units."""
        backend, own = training.backend, training.sides[side]
        squares = backend.squares(own, multiples)
        ridge = self.regularization / training.units.scale
        return float(ridge * squares.sum() + self.bias_regularization * backend.bias_squares(own))


@dataclass(frozen=True, eq=False, kw_only=True)
class PenalizedFactors(SolvableFactors):
    """What `ALS` and `SGD` learn."""

    penalty: Penalty
    scale: float

    @classmethod
    def of(cls, training: Training, penalty: Penalty, final: bool) -> "PenalizedFactors":
        factors = training.with_baseline(training.factors(training.fetched(final), training.units))
        return cls(**vars(factors), penalty=penalty, scale=training.units.scale)

    def row_system(self, new: NewRows) -> RowSystem:
        rows, units = new.rows, Units(self.mean, self.scale)
        totals = rows.counts.astype(np.float64)
        if rows.weights is not None:
            running = np.append(0, rows.weights.cumsum(dtype=np.float64))
            totals = np.diff(running[rows.offsets])
        equations = self.penalty.equations(self.rank, units, new.origin, self.penalty.multiples(totals))
        equations = replace(equations, solver=row_solver(True, self.penalty.nonnegative))
        return RowSystem(equations, units.entering(new.other, new.neighbors, self.biased), units)

    def check(self, shape: tuple[int, int]) -> None:
        super().check(shape)
        require_positive(self.scale, self.penalty.typical)
        require_positive(self.penalty.exponent, 1 - self.penalty.exponent, or_zero=True)
        require_positive(self.penalty.regularization, self.penalty.bias_regularization, or_zero=True)
