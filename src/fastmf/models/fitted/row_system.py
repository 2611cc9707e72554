"""Solving new rows against a fitted model, through the row solver that fitted it."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from fastmf.backends.dense import LINE, Doubles, Floats, zeros
from fastmf.backends.equations import CG, CHOLESKY, Embedding, Equations, solve_rows
from fastmf.backends.top import Codes
from fastmf.data.matrix import Rows
from fastmf.models.fitted.units import Units
from fastmf.scoring.factors import Side


@dataclass(frozen=True, eq=False)
class NewRows:
    """Rows of one side to solve: the `own` side's rows `codes`, with -1 for an anonymous one.

    Their column c is the `other` side's row neighbors[c].
    """

    side: int
    rows: Rows
    own: Side
    codes: Codes
    other: Side
    neighbors: Codes
    origin: float
    n_threads: int

    @property
    def features(self) -> Floats:
        return self.own.extras["features"][self.codes] * (self.codes >= 0)[:, None]


@dataclass(frozen=True, eq=False)
class RowSystem:
    """A method's equations for `NewRows`, with the neighbours as training saw them."""

    equations: Equations
    fixed: Embedding
    units: Units
    extras: dict[str, Floats] = field(default_factory=dict)  # for the rows' `Side`

    def as_trained(self, own: Side, codes: Codes) -> Embedding:
        """These rows of the model as the equations' unknowns."""
        return self.units.entering(own, codes, self.fixed.biases is not None)

    def as_fitted(self, own: Embedding, rank: int) -> tuple[Floats, Floats]:
        """The reverse of `as_trained`."""
        return self.units.leaving(own, rank)

    def anchored(self, own: Side, codes: Codes, shares: NDArray[np.floating]) -> "RowSystem":
        """With each row's prior mean moved by its share of the way to where the row is now.

        Together with entries that say what the model already predicts, that stands in for the real entries.
        """
        diagonal, pull = self.equations.written_out(len(codes))
        pull += shares[:, None] * (diagonal * self.as_trained(own, codes).joined() - pull)
        return replace(
            self, equations=replace(self.equations, pull=(pull, np.eye(pull.shape[1], dtype=np.float32)))
        )

    def solution(self, new: NewRows) -> Embedding:
        """The exact solution, in training units."""
        n_rows, equations = len(new.rows), self.equations
        own = Embedding(
            zeros(n_rows, self.fixed.vectors.shape[1]), None if self.fixed.biases is None else zeros(n_rows)
        )
        exact = replace(equations, solver=CHOLESKY) if equations.solver is CG else equations
        if not np.isfinite(solve_rows(new.rows, exact, own, self.fixed, None, new.n_threads)):
            raise ValueError("the values or the weights given are too extreme for 32-bit floats")
        return own

    def solved(self, new: NewRows) -> tuple[Floats, Floats]:
        """The rows' vectors and biases, as the model holds them."""
        return self.as_fitted(self.solution(new), new.other.vectors.shape[1])

    def contributions(self, new: NewRows, column: int, nonnegative: bool) -> Doubles:
        """What each entry of the only row adds to its score for `column`.

        The row is x = A⁻¹(pull + Σⱼ tⱼ vⱼ), so entry j adds tⱼ vⱼᵀA⁻¹v to the score x·v.
        """
        design = Embedding(
            self.fixed.vectors, None if self.fixed.biases is None else zeros(len(new.neighbors)) + 1
        )
        everyone = design.joined().astype(np.float64)
        weights, targets = self.equations.entry_terms(new.rows, self.fixed.biases)
        neighbors = everyone[new.rows.indices]
        matrix = neighbors.T * weights @ neighbors + np.diag(self.equations.written_out(1)[0][0])
        if self.equations.coupling is not None:
            matrix[:-LINE, :-LINE] += self.equations.coupling
        free = np.ones(len(matrix), bool)
        if nonnegative:  # Coordinates held at zero take no part.
            free[:-LINE] = self.solution(new).vectors[0] > 0
        # Where the matrix is singular the jitter decides, but the entries do not see those directions.
        matrix[np.diag_indices_from(matrix)] += 1e-11 * matrix.diagonal().mean() + 1e-30
        influence = np.linalg.solve(matrix[free][:, free], everyone[column, free])
        return self.units.scale * targets * (neighbors[:, free] @ influence)
