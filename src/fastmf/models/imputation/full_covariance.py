"""A Gaussian with as many factors as it can use, which is any covariance: its steps are exact and cheap."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastmf._kernels.float64 import simd
from fastmf._system.threads import parts_for
from fastmf.backends.dense import STEP_WORK, Doubles, slices
from fastmf.data.matrix import offsets_of
from fastmf.models.imputation.factor_analysis import MIN_NOISE, prior_rows

CELL_OPERATIONS = 400  # What a gap costs for each column, in the time of a matrix product's operations.


@dataclass(frozen=True, eq=False)
class FullGaussian:
    mean: Doubles  # (columns,)
    matrices: Doubles  # Σ⁻¹ and Σ, (2, columns, columns)

    @property
    def rank(self) -> int:
        return max(1, len(self.mean) - 1)

    def conditioned(
        self, table: Doubles, offsets: NDArray[np.int64], n_threads: int
    ) -> tuple[Doubles, Doubles]:
        """What `expected` gives, and the sums of `condition_rows`. `offsets` counts earlier rows' gaps."""
        n = len(self.mean)
        estimates, inverses = np.empty(offsets[-1]), np.zeros((2, n, n))
        for run in slices(len(table), max(64, STEP_WORK // n**3)):
            bounds = offsets[run.start : run.stop + 1]
            parts = parts_for(CELL_OPERATIONS * n * (bounds[-1] - bounds[0]), min(len(bounds) // 32, 16))
            shares = np.zeros((parts, 2, n, n))
            scratch = np.empty((min(parts, n_threads), simd.condition_scratch_size(n)))
            simd.condition_rows(table[run], bounds, self.mean, self.matrices, estimates, shares, scratch)
            inverses += shares.sum(axis=0)
        return estimates, inverses

    def expected(self, table: Doubles, n_threads: int) -> Doubles:
        """The mean of each gap given the rest of its row, in the order of `table[np.isnan(table)]`."""
        return self.conditioned(table, offsets_of(np.isnan(table).sum(axis=1)), n_threads)[0]


class FullAnalysis:
    """A fit in progress."""

    def __init__(self, n_columns: int, n_threads: int) -> None:
        self.model = FullGaussian(np.zeros(n_columns), np.array([np.eye(n_columns)] * 2))
        self.unexplained, self.n_threads = np.full(n_columns, 0.5), n_threads

    def begin(self, gaps: NDArray[np.bool_]) -> None:
        counts = gaps.sum(axis=1)
        self.offsets, self.mostly_gaps = offsets_of(counts), np.count_nonzero(2 * counts > gaps.shape[1])

    def expect(self, table: Doubles) -> Doubles:
        """The gaps' means. The sum of their covariances is kept as `uncertainty`."""
        estimates, (self.uncertainty, by_known) = self.model.conditioned(table, self.offsets, self.n_threads)
        if self.mostly_gaps:
            covariance = self.model.matrices[1]
            self.uncertainty += self.mostly_gaps * covariance - covariance @ by_known @ covariance
        return estimates

    def maximize(self, filled: Doubles, trend: Doubles) -> None:
        """Σ is the scatter of the filled rows, their uncertainty times `trend`, and the prior."""
        (n_rows, n_columns), mean, root = filled.shape, np.einsum("ij->j", filled) / len(filled), trend**0.5
        # The columns are standardized, so the mean is small and little cancels.
        scatter = filled.T @ filled - n_rows * mean * mean[:, None] + self.uncertainty * root * root[:, None]
        seen = n_rows + prior_rows(n_columns)
        scatter.flat[:: n_columns + 1] += np.maximum(
            prior_rows(n_columns) * self.unexplained, seen * MIN_NOISE
        )
        covariance = (scatter + scatter.T) / (2 * seen)
        self.model = FullGaussian(mean, np.array([np.linalg.inv(covariance), covariance]))
        self.unexplained = 1 / self.model.matrices[0].diagonal()
