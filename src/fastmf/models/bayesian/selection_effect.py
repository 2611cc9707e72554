"""One more dimension, in which only items without entries are not 0.

Users choose what they rate. Whoever has so far picked items that were better than their features promised
will likely do so among new items too. With rⱼ an item's (vector, bias) less what its features predict, a user
with n entries gets, for an item without any,

    (u, 1)·Σⱼ rⱼ / (n + pooling)

which is their mean residual, shrunk by empirical Bayes: pooling = variance within users / between users.
"""

import numpy as np

from fastmf.backends.base import USERS, Backend
from fastmf.backends.dense import Doubles, Floats, padded
from fastmf.fitted.factors import Side


def item_residuals(vectors: Floats, biases: Floats, features: Floats, slopes: Floats) -> Floats:
    predicted = features[:, : len(slopes) - 1] @ slopes[1:]
    return padded(np.column_stack([vectors, biases]) - slopes[0] - predicted)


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
    if not between > 1e-3 * within > 0:
        return None
    pooling = float(within / between)
    return totals / (users.counts + pooling), pooling
