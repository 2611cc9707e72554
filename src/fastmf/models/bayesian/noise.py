"""The noise of a rating: noiseᵢⱼ = noise × levelᵢ × levelⱼ, with heavy tails beyond a cutoff.

A row's level has a scaled inverse χ² prior with mean 1, whose degrees of freedom ν are learned. Given n
entries whose squared errors add up to E, and the typical row's noise s,

    level = (ν + E / s) / (ν + n + 1)

is about the posterior median. The row's own prior scales with its level, so the level cancels from its own
equations. It only says how much the row's entries count for its neighbours.
"""

import math

import numpy as np

from fastmf.backends.dense import Doubles, Floats, Longs

DEGREES = 2.0 ** np.arange(2, 10)  # the candidates for ν. The last stands for rows that are all alike.
MAX_WEIGHT = 2  # Ratings that hardly vary are easy to predict, but say no more about an item for that.


def cutoff_for(values: Doubles) -> float:
    """The error beyond which an entry counts less, given some ascending values. 0 if nearly all are equal.

    On a rating scale no error is that large, so that predictions stay means.
    """
    if len(values) == 0:
        return 0.0
    low, first_decile, last_decile, high = values[
        (np.array([0.01, 0.1, 0.9, 0.99]) * len(values)).astype(int)
    ]
    return float(max(high - low, 2 * (last_decile - first_decile)))


def noise_levels(errors: Doubles, counts: Longs) -> tuple[Floats, float]:
    """The rows' levels, and the typical row's noise, in which a huge row has no more say than a long one."""

    def typical_noise(degrees: float, errors: Doubles, counts: Longs) -> float:
        return float((errors / (counts + degrees)).sum() / (counts / (counts + degrees)).sum())

    some = np.flatnonzero(counts)
    some = some[:: 1 + len(some) // 1024]
    lengths, repeats = np.unique(counts[some], return_counts=True)

    def evidence(degrees: float) -> float:
        """The rows' mean log likelihood, but for a constant."""
        prior = degrees * typical_noise(degrees, errors[some], counts[some])
        gammas = np.average([math.lgamma((degrees + n) / 2) for n in lengths.tolist()], weights=repeats)
        misfit = np.mean((degrees + counts[some]) / 2 * np.log(prior + errors[some]))
        return float(gammas - math.lgamma(degrees / 2) + degrees / 2 * np.log(prior) - misfit)

    degrees = max(DEGREES, key=evidence)
    if degrees == DEGREES[-1]:
        return np.ones(len(counts), np.float32), float(errors.sum() / counts.sum())
    noise = typical_noise(degrees, errors, counts)
    return ((degrees + errors / noise) / (degrees + counts + 1)).astype(np.float32), noise


def weights_of(levels: Floats) -> Floats:
    """How much the rows' entries count for their neighbours."""
    return np.minimum(1 / levels, np.float32(MAX_WEIGHT))
