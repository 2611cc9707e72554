"""ALS and SGD in plain float64 NumPy: the tests' oracle and the benchmark's baseline.

Both minimize Σ wᵢⱼ (rᵢⱼ − μ − bᵢ − cⱼ − uᵢ·vⱼ)² + λ(‖U‖² + ‖V‖²) + λ_b(‖b‖² + ‖c‖²) over the known entries.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np


class Factors(NamedTuple):
    users: np.ndarray
    items: np.ndarray
    mean: float
    user_biases: np.ndarray
    item_biases: np.ndarray

    @classmethod
    def of(cls, model):
        """Those of a fitted fastmf model, in the order of its ids."""
        names = ("user_factors_", "item_factors_", "global_mean_", "user_biases_", "item_biases_")
        return cls(*(getattr(model, name) for name in names))

    def predict(self, user, item):
        """Unclipped scores, a block at a time so that the gathered rows stay in cache."""
        scores = np.float64(self.mean) + self.user_biases[user] + self.item_biases[item]
        for start in range(0, len(user), 4096):
            block = slice(start, start + 4096)
            rows = self.users[user[block]], self.items[item[block]]
            scores[block] += np.einsum("ij,ij->i", *rows, dtype=np.float64)
        return scores


def _squares(*arrays):
    return sum(np.square(array, dtype=np.float64).sum() for array in arrays)


def loss(factors, user, item, value, regularization, bias_regularization=0.0, weight=1.0):
    return float(
        np.sum(weight * (value - factors.predict(user, item)) ** 2)
        + regularization * _squares(factors.users, factors.items)
        + bias_regularization * _squares(factors.user_biases, factors.item_biases)
    )


def implicit_loss(users, items, user, item, confidence, regularization):
    """Σ c (p − u·v)² + λ(‖U‖² + ‖V‖²) over all pairs: p = 1 on those given, c = 1 and p = 0 elsewhere."""
    users, items = np.asarray(users, np.float64), np.asarray(items, np.float64)
    scores = Factors(users, items, 0.0, np.zeros(len(users)), np.zeros(len(items))).predict(user, item)
    as_if_all_zero = np.sum((users.T @ users) * (items.T @ items))
    correction = np.sum(confidence * (1 - scores) ** 2 - scores**2)
    return float(as_if_all_zero + correction + regularization * _squares(users, items))


def half_epoch(indptr, indices, target, fixed, penalty, weight=None):
    """For each CSR row, x = (VᵀWV + diag(penalty))⁻¹ VᵀW target, with V its columns' rows of `fixed`.

    `penalty` is a number or one per column of `fixed`. Empty rows get zeros.
    """
    fixed = np.asarray(fixed, np.float64)
    ridge = np.eye(fixed.shape[1]) * penalty
    solved = np.zeros((len(indptr) - 1, fixed.shape[1]))
    for row, (start, stop) in enumerate(pairwise(indptr)):
        if start < stop:
            V = fixed[indices[start:stop]]
            VtW = V.T if weight is None else V.T * weight[start:stop]
            solved[row] = np.linalg.solve(VtW @ V + ridge, VtW @ target[start:stop])
    return solved


def _start(user, item, mean, rank, shape, rng):
    shape = shape or (user.max() + 1, item.max() + 1)
    vectors = [rng.normal(0, 0.1 / np.sqrt(rank), (count, rank)) for count in shape]
    return Factors(*vectors, float(mean), *map(np.zeros, shape))


def als(
    user, item, value, rank, regularization, bias_regularization=0.0, *, weight=None, biases=True, shape=None
):
    """Yield the same `Factors`, updated, after each epoch, without end. Users are solved last."""
    mean = np.average(np.float64(value), weights=weight) if biases else 0.0
    factors = _start(user, item, mean, rank, shape, np.random.default_rng(0))
    users, items = (factors.users, factors.user_biases), (factors.items, factors.item_biases)
    penalty = [regularization] * rank + [bias_regularization] * biases

    def by_row(row, column, count):
        order = np.argsort(row, kind="stable")
        indptr = np.r_[0, np.bincount(row, minlength=count).cumsum()]
        return indptr, column[order], np.float64(value[order]), None if weight is None else weight[order]

    halves = [
        (items, users, by_row(item, user, len(factors.items))),
        (users, items, by_row(user, item, len(factors.users))),
    ]
    while True:
        for (vectors, own_biases), (fixed, fixed_biases), (indptr, indices, rating, weights) in halves:
            # A row's bias is the coefficient of one more column, of ones.
            design = np.c_[fixed, np.ones((len(fixed), int(biases)))]
            target = rating - mean - fixed_biases[indices]
            solved = half_epoch(indptr, indices, target, design, penalty, weights)
            vectors[:] = solved[:, :rank]
            if biases:
                own_biases[:] = solved[:, rank]
        yield factors


def sgd(
    user, item, value, rank, regularization, bias_regularization=0.0, *, learning_rate=0.05, decay=0.8,
    batch=1024, shape=None,
):  # fmt: skip
    """Yield the same `Factors`, updated, after each shuffled pass in mini-batches, without end."""
    rng = np.random.default_rng(0)
    factors = _start(user, item, value.mean(dtype=np.float64), rank, shape, rng)
    U, V, mean, b, c = factors
    # Each entry bears an equal share of its row's penalty.
    user_share, item_share = (1 / np.bincount(rows).clip(1) for rows in (user, item))
    columns = np.arange(rank)

    def descend(vectors, biases, rows, own, other, error, share):
        step = learning_rate * (error[:, None] * other - regularization * share[:, None] * own)
        # A row may repeat in a batch, so its steps are added; `add.at` is fast only in one dimension.
        np.add.at(vectors.ravel(), (np.int64(rows)[:, None] * rank + columns).ravel(), step.ravel())
        np.add.at(biases, rows, learning_rate * (error - bias_regularization * share * biases[rows]))

    while True:
        order = rng.permutation(len(value))
        for entries in np.split(order, range(batch, len(order), batch)):
            i, j = user[entries], item[entries]
            u, v = U[i], V[j]
            error = value[entries] - mean - b[i] - c[j] - np.einsum("ij,ij->i", u, v)
            descend(U, b, i, u, v, error, user_share[i])
            descend(V, c, j, v, u, error, item_share[j])
        learning_rate *= decay
        yield factors
