"""Solving new rows against a fitted model, through the row solver that fitted it."""

from dataclasses import dataclass, replace

import numpy as np

from fastmf.backends.dense import LINE, Codes, Doubles, Floats, zeros
from fastmf.backends.equations import CG, CHOLESKY, NONNEGATIVE, Embedding, Equations, solve_rows, with_bias
from fastmf.data.matrix import Rows
from fastmf.fitted.factors import Factors, Side
from fastmf.fitted.units import Units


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

    @classmethod
    def of(
        cls, factors: Factors, side: int, codes: Codes, rows: Rows, origin: float, n_threads: int
    ) -> "NewRows":
        """The rows over just the columns that they use, so that only those need converting."""
        if len(rows) == 1:  # A live request must not take time in proportion to the catalog.
            neighbors = rows.indices
            columns = np.arange(len(neighbors), dtype=np.int32)
        else:
            used = np.zeros(rows.n_columns, bool)
            used[rows.indices] = True
            neighbors = np.flatnonzero(used).astype(np.int32)
            columns = (np.cumsum(used, dtype=np.int32) - 1)[rows.indices]
        narrow = Rows(rows.offsets, columns, rows.values, rows.weights, len(neighbors))
        own, other = factors.sides[side], factors.sides[1 - side]
        return cls(side, narrow, own, codes, other, neighbors, origin, n_threads)

    @property
    def features(self) -> Floats | None:
        """The rows' side features, if the model has any; zeros for an anonymous row."""
        if self.own.features is None:
            return None
        return self.own.features[self.codes] * (self.codes >= 0)[:, None]


@dataclass(frozen=True, eq=False)
class RowSystem:
    """A method's equations for `NewRows`, with the neighbours as training saw them."""

    equations: Equations
    fixed: Embedding
    units: Units

    def as_trained(self, own: Side, codes: Codes) -> Embedding:
        """These rows of the model as the equations' unknowns."""
        return self.units.entering(own, codes, self.fixed.biases is not None)

    def as_fitted(self, own: Embedding, rank: int) -> tuple[Floats, Floats]:
        """The reverse of `as_trained`."""
        return self.units.leaving(own, rank)

    def anchored(self, own: Side, codes: Codes, shares: Doubles) -> "RowSystem":
        """With each row's prior mean moved by its share of the way to where the row is now.

        Together with entries that say what the model already predicts, that stands in for the real entries.
        """
        diagonal, pull = self.equations.written_out(len(codes))
        pull += shares[:, None] * (diagonal * self.as_trained(own, codes).joined() - pull)
        identity = np.eye(pull.shape[1], dtype=np.float32)
        return replace(self, equations=replace(self.equations, pull=(pull, identity)))

    def solution(self, new: NewRows) -> Embedding:
        """The exact solution, in training units."""
        n_rows, equations = len(new.rows), self.equations
        biases = None if self.fixed.biases is None else zeros(n_rows)
        own = Embedding(zeros(n_rows, self.fixed.vectors.shape[1]), biases)
        exact = replace(equations, solver=CHOLESKY) if equations.solver is CG else equations
        objective = solve_rows(new.rows, exact, own, self.fixed, None, new.n_threads)
        largest = np.abs(new.rows.values).max(initial=0) * np.float64(equations.gain)
        if not np.isfinite(objective) or (largest > 1e19 and equations.cutoff < np.inf):
            raise ValueError("the values or the weights given are too extreme for 32-bit floats")
        return own

    def solved(self, new: NewRows) -> tuple[Floats, Floats]:
        """The rows' vectors and biases, as the model holds them."""
        return self.as_fitted(self.solution(new), new.other.vectors.shape[1])

    def write_solution(self, new: NewRows) -> None:
        own, codes = new.own, new.codes
        own.vectors[codes], own.biases[codes] = self.solved(new)
        own.counts[codes] = new.rows.counts
        own.known[codes] = True

    def contributions(self, new: NewRows, column: int) -> Doubles:
        """What each entry of the only row adds to its score for `column`.

        The row is x = A⁻¹(pull + Σⱼ tⱼ vⱼ), so entry j adds tⱼ vⱼᵀA⁻¹v to the score x·v.
        """
        equations = self.equations
        columns = with_bias(self.fixed.vectors, self.fixed.biases is not None).astype(np.float64)
        neighbors = columns[new.rows.indices]
        weights, targets = equations.entry_terms(new.rows, self.fixed.biases)
        diagonal = equations.written_out(1)[0][0]
        matrix = neighbors.T * weights @ neighbors + np.diag(diagonal)
        if equations.coupling is not None:
            matrix[:-LINE, :-LINE] += equations.coupling
        free = np.ones(len(matrix), bool)
        if equations.solver.method == NONNEGATIVE.method:  # Coordinates held at zero take no part.
            free[:-LINE] = self.solution(new).vectors[0] > 0
        # Where the matrix is singular the jitter decides, but the entries do not see those directions.
        matrix[np.diag_indices_from(matrix)] += 1e-11 * matrix.diagonal().mean() + 1e-30
        influence = np.linalg.solve(matrix[free][:, free], columns[column, free])
        return self.units.scale * targets * (neighbors[:, free] @ influence)
