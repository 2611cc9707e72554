"""Expectation maximization for a Gaussian model of standardized columns with gaps (NaN).

The covariance is shrunk as if ν more rows had been seen, in which each column holds only what the others
cannot explain of it. That is an inverse-Wishart prior with its scale learned.
"""

from collections.abc import Callable

import numpy as np

from fastmf.backends.dense import Doubles
from fastmf.models.factor_analysis import FactorAnalysis, Gaussian
from fastmf.models.full_covariance import FullAnalysis, FullGaussian

MAX_STEPS = 100
TOLERANCE = 0.03  # Settled when the estimates move by this share of what cannot be explained.
FIRST_ROWS = 3000  # A longer table is first fitted on this many rows.


def settle(analysis: FactorAnalysis | FullAnalysis, table: Doubles, advance: Callable[..., None]) -> None:
    (n_rows, n_columns), gaps = table.shape, np.isnan(table)
    cells = np.flatnonzero(gaps)
    columns = cells % n_columns
    n_gaps = np.bincount(columns, minlength=n_columns)
    # A column moves only by the share of its cells that is known, so its moves count for that much more.
    inertia = n_rows / np.maximum(n_rows - n_gaps, 1)

    analysis.begin(gaps)
    filled, run, trend = table.copy(), 0, np.ones(n_columns)
    estimates = ahead = analysis.expect(table)
    for _ in range(MAX_STEPS):
        filled.ravel()[cells], unexplained = ahead, analysis.unexplained
        analysis.maximize(filled, trend)
        move = analysis.expect(table) - estimates
        estimates = estimates + move
        # Nesterov's momentum, for the estimates and their variances, dropped whenever it has led uphill.
        run = run + 1 if (estimates - ahead) @ move > 0 else 1
        momentum, growth = (run - 1) / (run + 2), np.log(analysis.unexplained / unexplained)
        ahead, trend = estimates + momentum * move, np.exp(momentum * growth * n_gaps / n_rows)
        advance(1)
        moved = np.bincount(columns, move**2, n_columns) / np.maximum(n_gaps, 1)
        if inertia**2 @ (moved / (analysis.unexplained + 1e-3) + 0.1 * growth**2) < n_columns * TOLERANCE**2:
            break


def analyze(
    table: Doubles, rank: int, seed: int | None, n_threads: int, advance: Callable[..., None]
) -> Gaussian | FullGaussian:
    """The model of a (rows, columns) table, with at most `rank` factors."""
    rng, (n_rows, n_columns) = np.random.default_rng(seed), table.shape
    rank = min(rank, n_rows)
    full = rank >= n_columns - 1
    analysis = FullAnalysis(n_columns, n_threads) if full else FactorAnalysis(n_columns, rank, rng, n_threads)
    if n_rows > 2 * FIRST_ROWS:
        settle(analysis, table[rng.choice(n_rows, FIRST_ROWS, replace=False)], advance)
    settle(analysis, table, advance)
    return analysis.model
