"""One more dimension, which tells the items with entries from those without.

Users choose what they rate. Whoever has so far picked items that were better than expected
will likely do so among new items too. With rⱼ an item's (vector, bias) less what was expected of it, from any
features, a user with n entries gets, for an item without any,

    (u, 1)·Σⱼ rⱼ / (n + pooling)

which is their mean residual, shrunk by empirical Bayes: pooling = variance within users / between users.
"""

import numpy as np

from fastmf.backends.base import USERS, Backend
from fastmf.backends.dense import Doubles, Floats, padded
from fastmf.fitted.factors import Side


def item_residuals(vectors: Floats, biases: Floats, features: Floats | None, slopes: Floats | None) -> Floats:
    residuals = np.column_stack([vectors, biases])
    if features is not None and slopes is not None:
        residuals -= slopes[0] + features[:, : len(slopes) - 1] @ slopes[1:]
    return padded(residuals)


def summed_residuals(user_vectors: Floats, sums: Floats) -> Doubles:
    """(u, 1)·Σⱼ rⱼ"""
    rank = user_vectors.shape[1]
    return np.einsum("ij,ij->i", user_vectors, sums[:, :rank], dtype=np.float64) + sums[:, rank]


def estimate(users: Side, items: Side, residuals: Floats, backend: Backend) -> tuple[Doubles, float] | None:
    """Each user's effect, and the pooling. None if the users differ no more than chance would make them."""
    totals = summed_residuals(users.vectors, backend.add_neighbors(USERS, residuals))
    count = backend.summary.count
    mean = totals.sum() / count

    typical = users.vectors[backend.typical_rows[USERS]]
    typical = np.column_stack([typical, np.ones(len(typical))])
    spread = residuals[:, : typical.shape[1]] * np.sqrt(items.counts / count)[:, None]
    within = (spread.T @ spread * (typical.T @ typical)).sum() / len(typical) - mean**2
    deviations = (totals - users.counts * mean) ** 2 / users.counts.clip(1)
    between = (deviations.sum() - np.count_nonzero(users.counts) * within) / count
    chance = 5 * (2 * np.count_nonzero(users.counts)) ** 0.5 / count  # five standard errors
    if not between > max(chance, 1e-3) * within > 0:
        return None
    pooling = float(within / between)
    return totals / (users.counts + pooling), pooling
