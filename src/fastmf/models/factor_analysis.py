"""Factor analysis: a Gaussian with fewer factors than its columns could use.

A row is mean + W z + noise, with z standard normal and a noise variance ψ for each column, so its covariance
is Σ = W Wᵀ + diag(ψ).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastmf.backends.dense import Doubles, padded, zeros
from fastmf.backends.equations import CHOLESKY, Embedding, Equations, solve_rows, with_bias
from fastmf.data.matrix import Rows, offsets_of

MIN_NOISE = 1e-5  # Less would be lost in the row solver's float32.


def prior_rows(n_columns: int) -> int:
    """ν, the weight of the prior."""
    return 2 * (n_columns + 1)


@dataclass(frozen=True, eq=False)
class Gaussian:
    mean: Doubles  # (columns,)
    loadings: Doubles  # W, (columns, rank)
    noise: Doubles  # ψ, (columns,)

    @property
    def rank(self) -> int:
        return self.loadings.shape[1]

    def explained(self, centered: Doubles, known: NDArray[np.bool_], n_threads: int) -> Doubles:
        """W z for each row's z that minimizes Σⱼ (xⱼ − wⱼ·z)² / ψⱼ + ‖z‖² over its known cells."""
        root, (n_columns, rank) = self.noise**0.5, self.loadings.shape
        cells = np.flatnonzero(known)
        values = np.divide(centered, root, dtype=np.float32).take(cells)
        indices = np.tile(np.arange(n_columns, dtype=np.int32), len(known)).take(cells)
        rows = Rows(offsets_of(known.sum(axis=1)), indices, values, None, n_columns)
        other = Embedding(padded(self.loadings / root[:, None]))
        own = Embedding(zeros(len(rows), other.vectors.shape[1]))
        solve_rows(rows, Equations(with_bias(np.ones(rank), 0), solver=CHOLESKY), own, other, None, n_threads)
        return own.vectors[:, :rank] @ self.loadings.T

    def expected(self, table: Doubles, n_threads: int) -> Doubles:
        """The mean of each gap given the rest of its row, in the order of `table[np.isnan(table)]`."""
        table = table[np.isnan(table).any(axis=1)]
        gaps = np.isnan(table)
        return (self.explained(table - self.mean, ~gaps, n_threads) + self.mean).take(np.flatnonzero(gaps))

    def unexplained(self) -> Doubles:
        """Each column's variance given all the others: 1 / diag(Σ⁻¹), by Woodbury's identity."""
        scaled = self.loadings / self.noise[:, None] ** 0.5
        inverse = np.linalg.inv(scaled.T @ scaled + np.eye(scaled.shape[1]))
        return self.noise / (1 - (scaled @ inverse * scaled).sum(axis=1))


class FactorAnalysis:
    """A fit in progress."""

    def __init__(self, n_columns: int, rank: int, rng: np.random.Generator, n_threads: int) -> None:
        self.rng, self.n_threads = rng, n_threads
        self.model = Gaussian(np.zeros(n_columns), np.zeros((n_columns, 1)), np.ones(n_columns))
        self.unexplained = np.full(n_columns, 0.5)
        # The model's directions and one more, whose strength is taken for the noise level.
        self.basis = rng.standard_normal((n_columns, rank + 1))

    def begin(self, gaps: NDArray[np.bool_]) -> None:
        """Draw the rows for `_errors`, and give them gaps like the table's."""
        n_columns, gappy = gaps.shape[1], self.rng.permutation(np.flatnonzero(gaps.any(axis=1)))
        n_draws = min(max(len(gappy), 50_000 // n_columns), 2000) if len(gappy) else 0
        self.n_gaps, self.rows_per_draw = gaps.sum(axis=0), len(gappy) / max(n_draws, 1)
        self.drawn_gaps = gaps[np.resize(gappy, n_draws)]
        self.draws = self.rng.standard_normal((2, n_draws, n_columns))

    def expect(self, table: Doubles) -> Doubles:
        return self.model.expected(table, self.n_threads)

    def _errors(self) -> Doubles:
        """How far W z is missed in the gaps of rows drawn from the model.

        Their scatter stands for the covariances of the filled cells, which would cost an inverse per row.
        """
        model, gaps = self.model, self.drawn_gaps
        # Drawn through the basis, the rows do not jump when directions swap or change sign.
        signal = self.draws[0] @ self.basis[:, : model.rank] @ model.loadings.T
        return (
            signal - model.explained(signal + self.draws[1] * model.noise**0.5, ~gaps, self.n_threads)
        ) * gaps

    def maximize(self, filled: Doubles, trend: Doubles) -> None:
        """Fit the model to the scatter of the filled rows, their uncertainty times `trend`, and the prior."""
        (n_rows, n_columns), mean = filled.shape, filled.mean(axis=0)
        seen = n_rows + prior_rows(n_columns)
        diagonal = prior_rows(n_columns) * self.unexplained + trend * self.n_gaps * self.model.noise
        scaled = np.empty((n_rows + len(self.drawn_gaps), n_columns))
        np.subtract(filled, mean, out=scaled[:n_rows])
        np.multiply(self._errors(), (trend * self.rows_per_draw) ** 0.5, out=scaled[n_rows:])
        scaled *= diagonal**-0.5
        totals = diagonal * (1 + np.einsum("ij,ij->j", scaled, scaled))

        # One step of subspace iteration, from the last directions.
        span = np.linalg.qr(scaled.T @ (scaled @ self.basis))[0]
        scaled = scaled @ span
        strengths, rotation = np.linalg.eigh(scaled.T @ scaled)
        self.basis = span @ rotation[:, ::-1]
        # Directions under half of what pure noise reaches (Marchenko and Pastur) are dropped.
        rank = max(1, np.count_nonzero(strengths[1:] > 0.5 * (n_rows**0.5 + n_columns**0.5) ** 2 / seen))
        excess = strengths[::-1][:rank] - strengths[0]
        loadings = self.basis[:, :rank] * np.sqrt(np.outer(diagonal / seen, excess))
        noise = totals / seen - np.square(loadings).sum(axis=1)
        self.model = Gaussian(mean, loadings, noise.clip(MIN_NOISE))
        self.unexplained = self.model.unexplained()
