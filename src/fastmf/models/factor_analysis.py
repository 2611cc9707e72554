"""Factor analysis of standardized columns with gaps (NaN), by expectation maximization.

A row is mean + W z + noise, with z standard normal and a noise variance ψ for each column, so its covariance
is Σ = W Wᵀ + diag(ψ). The estimate of Σ is shrunk as if ν more rows had been seen, in which each column holds
only what the others cannot explain of it. That is an inverse-Wishart prior with its scale learned.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastmf.backends.dense import Doubles, padded, zeros
from fastmf.backends.equations import CHOLESKY, Embedding, Equations, solve_rows, with_bias
from fastmf.data.matrix import Rows, offsets_of

PRIOR_ROWS = 2  # ν, per column
MIN_NOISE = 1e-5  # Less would be lost in the row solver's float32.
MAX_STEPS = 100
TOLERANCE = 0.03  # Settled when the estimates move by this share of what cannot be explained.
FIRST_ROWS = 3000  # A longer table is first fitted on this many rows.


@dataclass(frozen=True, eq=False)
class Gaussian:
    mean: Doubles  # (columns,)
    loadings: Doubles  # W, (columns, rank)
    noise: Doubles  # ψ, (columns,)

    def explained(self, centered: Doubles, known: NDArray[np.bool_], n_threads: int) -> Doubles:
        """W z for each row's z that minimizes Σⱼ (xⱼ − wⱼ·z)² / ψⱼ + ‖z‖² over its known cells."""
        root, (n_columns, rank) = self.noise**0.5, self.loadings.shape
        indices = np.broadcast_to(np.arange(n_columns, dtype=np.int32), known.shape)[known]
        values = (centered / root).astype(np.float32)[known]
        rows = Rows(offsets_of(known.sum(axis=1)), indices, values, None, n_columns)
        other = Embedding(padded(self.loadings / root[:, None]))
        own = Embedding(zeros(len(rows), other.vectors.shape[1]))
        solve_rows(rows, Equations(with_bias(np.ones(rank), 0), solver=CHOLESKY), own, other, None, n_threads)
        return own.vectors[:, :rank] @ self.loadings.T

    def expected(self, table: Doubles, n_threads: int) -> Doubles:
        """The mean of each gap given the rest of its row, in the order of `table[np.isnan(table)]`."""
        table = table[np.isnan(table).any(axis=1)]
        gaps = np.isnan(table)
        return (self.explained(table - self.mean, ~gaps, n_threads) + self.mean)[gaps]

    def unexplained(self) -> Doubles:
        """Each column's variance given all the others: 1 / diag(Σ⁻¹), by Woodbury's identity."""
        scaled = self.loadings / self.noise[:, None] ** 0.5
        inverse = np.linalg.inv(scaled.T @ scaled + np.eye(scaled.shape[1]))
        return self.noise / (1 - (scaled @ inverse * scaled).sum(axis=1))


class Analysis:
    """A fit in progress."""

    def __init__(self, shape: tuple[int, int], rank: int, rng: np.random.Generator, n_threads: int) -> None:
        n_rows, n_columns = shape
        self.rng, self.n_threads = rng, n_threads
        self.model = Gaussian(np.zeros(n_columns), np.zeros((n_columns, 1)), np.ones(n_columns))
        self.unexplained = np.full(n_columns, 0.5)
        # The model's directions and one more, whose strength is taken for the noise level.
        self.basis = rng.standard_normal((n_columns, min(rank + 1, n_columns, n_rows + 1)))

    def maximize(self, filled: Doubles, errors: Doubles, n_gaps: Doubles) -> None:
        """Fit the model to the scatter of the filled rows, their `errors`, their noise and the prior."""
        (n_rows, n_columns), mean = filled.shape, filled.mean(axis=0)
        prior_rows = PRIOR_ROWS * (n_columns + 1)
        diagonal = prior_rows * self.unexplained + n_gaps * self.model.noise
        scaled = np.concatenate([filled - mean, errors])
        scaled /= diagonal**0.5
        totals = diagonal * (1 + np.einsum("ij,ij->j", scaled, scaled))

        if self.basis.shape[1] < n_columns:  # one step of subspace iteration, from the last directions
            span = np.linalg.qr(scaled.T @ (scaled @ self.basis))[0]
            scaled = scaled @ span
            strengths, rotation = np.linalg.eigh(scaled.T @ scaled)
            self.basis = span @ rotation[:, ::-1]
            # Directions under half of what pure noise reaches (Marchenko and Pastur) are dropped.
            level = 0.5 * (n_rows**0.5 + n_columns**0.5) ** 2 / (n_rows + prior_rows)
        else:
            strengths, rotation = np.linalg.eigh(scaled.T @ scaled)
            self.basis, level = rotation[:, ::-1], 0
        rank = max(1, np.count_nonzero(strengths[1:] > level))
        excess = strengths[::-1][:rank] - strengths[0]
        loadings = self.basis[:, :rank] * np.sqrt(np.outer(diagonal / (n_rows + prior_rows), excess))
        noise = totals / (n_rows + prior_rows) - np.square(loadings).sum(axis=1)
        self.model = Gaussian(mean, loadings, noise.clip(MIN_NOISE))
        self.unexplained = self.model.unexplained()

    def errors(self, draws: Doubles, gaps: NDArray[np.bool_]) -> Doubles:
        """How far W z is missed in the `gaps` of rows drawn from the model.

        Their scatter stands for the covariances of the filled cells, which would cost an inverse per row.
        """
        model = self.model
        # Drawn through the basis, the rows do not jump when directions swap or change sign.
        signal = draws[0] @ self.basis[:, : model.loadings.shape[1]] @ model.loadings.T
        return (signal - model.explained(signal + draws[1] * model.noise**0.5, ~gaps, self.n_threads)) * gaps

    def settle(self, table: Doubles, advance: Callable[..., None]) -> None:
        gaps = np.isnan(table)
        (n_rows, n_columns), n_gaps, columns = table.shape, gaps.sum(axis=0), np.nonzero(gaps)[1]
        gappy = self.rng.permutation(np.flatnonzero(gaps.any(axis=1)))
        n_draws = min(max(len(gappy), 50_000 // n_columns), 2000) if len(gappy) else 0
        drawn_gaps = gaps[np.resize(gappy, n_draws)]
        draws = self.rng.standard_normal((2, n_draws, n_columns))
        # A column moves only by the share of its cells that is known, so its moves count for that much more.
        inertia = n_rows / np.maximum(n_rows - n_gaps, 1)

        filled, run, trend = table.copy(), 0, np.ones(n_columns)
        estimates = ahead = self.model.expected(table, self.n_threads)
        for _ in range(MAX_STEPS):
            filled[gaps], unexplained = ahead, self.unexplained
            errors = self.errors(draws, drawn_gaps) * (trend * len(gappy) / max(n_draws, 1)) ** 0.5
            self.maximize(filled, errors, trend * n_gaps)
            move = self.model.expected(table, self.n_threads) - estimates
            estimates = estimates + move
            # Nesterov's momentum, for the estimates and their variances, dropped whenever it has led uphill.
            run = run + 1 if (estimates - ahead) @ move > 0 else 1
            momentum, growth = (run - 1) / (run + 2), np.log(self.unexplained / unexplained)
            ahead, trend = estimates + momentum * move, np.exp(momentum * growth * n_gaps / n_rows)
            advance(1)
            moved = np.bincount(columns, move**2, n_columns) / np.maximum(n_gaps, 1)
            change = inertia**2 * (moved / (self.unexplained + 1e-3) + 0.1 * growth**2)
            if change.mean() < TOLERANCE**2:
                break


def analyze(
    table: Doubles, rank: int, seed: int | None, n_threads: int, advance: Callable[..., None]
) -> Gaussian:
    """The model of a (rows, columns) table, with at most `rank` factors."""
    rng = np.random.default_rng(seed)
    analysis = Analysis((len(table), table.shape[1]), rank, rng, n_threads)
    if len(table) > 2 * FIRST_ROWS:
        analysis.settle(table[rng.choice(len(table), FIRST_ROWS, replace=False)], advance)
    analysis.settle(table, advance)
    return analysis.model
