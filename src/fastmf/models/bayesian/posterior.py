"""What variational Bayes believes about one side, apart from the rows' means.

A row's variances depend on its entries almost only through their total weight. So they are kept for a few
levels of weight and interpolated, and a row's sum over its neighbours' variances needs no pass over them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmf.backends.dense import LINE, Doubles, Floats, zeros
from fastmf.backends.equations import Equations, with_bias

N_LEVELS = LINE


def weight_levels(totals: Doubles, unit: float) -> Doubles:
    """Total weights from 0 to well past the largest, evenly spaced on a log scale."""
    return unit * (np.geomspace(1, 2 * totals.max() / unit + 2, N_LEVELS) - 1)


@dataclass(eq=False)
class Posterior:
    """In training units, over the coordinates of x = (vector, bias)."""

    STATE = ("prior_variances", "variances")

    levels: Doubles  # (N_LEVELS,)
    prior_variances: Doubles  # (rank + 1,)
    variances: Doubles  # (N_LEVELS, rank + 1)

    def blend(self, totals: Any) -> Floats:
        """For each row, the weights on the levels that give its variances, which fall like 1 / total."""
        at, knots = (-1 / (weights + self.levels[1]) for weights in (totals, self.levels))
        position = np.interp(at, knots, np.arange(N_LEVELS))
        below = position.astype(np.intp).clip(max=N_LEVELS - 2)
        blend, rows = zeros(len(totals), N_LEVELS), np.arange(len(totals))
        blend[rows, below], blend[rows, below + 1] = 1 - (position - below), position - below
        return blend

    def update(self, precision_per_weight: Doubles) -> None:
        """A row's precision is the prior's, plus this much for each unit of its entries' weight."""
        self.variances = 1 / (1 / self.prior_variances + self.levels[:, None] * precision_per_weight)

    def equations(
        self, other: "Posterior", noise: Doubles, neighbor_levels: Floats, features: Floats, slopes: Doubles
    ) -> Equations:
        """The prior pulls a row to features @ slopes, and its neighbours' variances add to the ridge."""
        ridge = noise / self.prior_variances
        pull = slopes * ridge
        return Equations(
            with_bias(ridge[:-1], ridge[-1]),
            extra_diagonal=(neighbor_levels, with_bias(other.variances[:, :-1], 0)),
            pull=(features, with_bias(pull[:, :-1], pull[:, -1])),
        )


def bordered(matrix: Doubles, corner: float) -> Doubles:
    """A matrix over vectors extended to (vector, bias)."""
    out = np.zeros(np.add(matrix.shape, 1))
    out[:-1, :-1], out[-1, -1] = matrix, corner
    return out


def noise_per_coordinate(noise: float, caution: float, rank: int) -> Doubles:
    return noise * np.r_[np.full(rank, caution), 1]
