"""Hu, Koren and Volinsky's objective, over all pairs:

    Σ cᵢⱼ (pᵢⱼ − uᵢ·vⱼ)² + λ(‖U‖² + ‖V‖²)

An interaction has p = 1 and c = 1 + alpha × weight × f(value) × dᵢ × dⱼ; any other pair has p = 0 and c = 1.
An item with n entries has d ∝ n^−damping and a user d ∝ n^(−damping / 2), each 1 on average over the entries.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastmf.backends.base import USERS
from fastmf.backends.dense import Doubles, Floats, Indices, padded, padded_width
from fastmf.backends.equations import Equations, with_bias
from fastmf.fitted.records import require_positive
from fastmf.fitted.row_system import NewRows, RowSystem
from fastmf.fitted.solvable import SolvableFactors
from fastmf.fitted.units import Units
from fastmf.models.factorization import row_solver

CONFIDENCES = ("binary", "log", "linear")
# Of a row's penalty, the share that pulls it to its features' prediction. With all of it, a dimension that
# lay wholly within the features would escape the penalty, and even noise would grow such dimensions.
SHARE = 0.5
# As a share of the largest entry. A rotated Gram matrix is diagonal only to about this, so with λ near 0
# a dimension that the data leaves empty would grow without bound.
LEAST_DIAGONAL = 1e-4


@dataclass(frozen=True)
class Objective:
    confidence: str  # the name of f
    alpha: float
    regularization: float  # λ
    nonnegative: bool
    damping: float = 0.0

    def equations(self, gram: Doubles, diagonal_only: bool) -> Equations:
        """The rows' equations, given the other side's Gram matrix, which is the sum over all pairs."""
        diagonal = self.regularization + gram.diagonal().clip(0)
        coupling = None
        if diagonal_only:
            diagonal = diagonal.clip(LEAST_DIAGONAL * diagonal.max())
        else:
            width = padded_width(len(gram))
            coupling = padded(gram - np.diag(gram.diagonal()), width, width)
        return Equations(with_bias(diagonal, 0), self.confidence, gain=self.alpha, coupling=coupling)

    def damped(self, side: int, counts: Indices, mean: float = 1.0) -> Floats:
        """d for rows with these counts, given the `mean_damping` of their side."""
        exponent = self.damping / 2 if side == USERS else self.damping
        return (np.maximum(counts, 1) ** -exponent / mean).astype(np.float32)

    def mean_damping(self, side: int, counts: Indices) -> float:
        return float(np.average(self.damped(side, counts), weights=counts))

    def pull(self, features: Floats, slopes: Floats | Doubles) -> tuple[Floats, Floats]:
        """(1 − s)‖x‖² + s‖x − mean‖² = ‖x‖² − 2 s mean·x + ..., with mean = features @ slopes."""
        return features, with_bias(SHARE * self.regularization * slopes, 0)


@dataclass(frozen=True, eq=False, kw_only=True)
class ImplicitFactors(SolvableFactors):
    """What `ImplicitALS` learns."""

    objective: Objective
    mean_dampings: tuple[float, float] = (1.0, 1.0)

    @cached_property
    def _equations(self) -> dict[int, Equations]:
        return {}

    def row_system(self, new: NewRows) -> RowSystem:
        objective = self.objective
        if new.side not in self._equations:
            equations = objective.equations(new.other.gram, diagonal_only=False)
            self._equations[new.side] = replace(equations, solver=row_solver(True, objective.nonnegative))
        equations = self._equations[new.side]
        if objective.damping:
            own = objective.damped(new.side, new.rows.counts, self.mean_dampings[new.side])
            others = objective.damped(
                1 - new.side, new.other.counts[new.neighbors], self.mean_dampings[1 - new.side]
            )
            equations = replace(equations, row_weights=own, neighbor_weights=others)
        features, slopes = new.features, self.cold_slopes[new.side]
        if features is not None and slopes is not None and features.size:
            equations = replace(equations, pull=objective.pull(features, slopes[1:, :-1]))
        return RowSystem(equations, Units().entering(new.other, new.neighbors, biased=False), Units())

    def check(self, shape: tuple[int, int]) -> None:
        super().check(shape)
        objective = self.objective
        require_positive(objective.alpha, objective.regularization, 1 - objective.damping, or_zero=True)
        require_positive(*self.mean_dampings)
        if objective.confidence not in CONFIDENCES:
            raise ValueError(f"the confidence {objective.confidence!r} is unknown")
