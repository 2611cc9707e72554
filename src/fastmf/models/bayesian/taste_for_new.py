"""One more dimension, which only items without entries have.

Users choose what they rate. Whoever has so far picked items that were better than their features promised
will likely do so among new items too. A user's coordinate is that mean surprise, shrunk by empirical Bayes.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fastmf.backends.base import ITEMS, USERS, Backend
from fastmf.backends.dense import Doubles, Floats, padded
from fastmf.backends.equations import add_neighbors
from fastmf.backends.top import Codes
from fastmf.models.fitted.row_system import NewRows
from fastmf.models.fitted.side_features import cold_slopes
from fastmf.models.fitted.state import Fitted
from fastmf.scoring.factors import ROLES, Factors, Side
from fastmf.scoring.ranking import Batches, Ranker

# How many entries without any surprise are added to each user's. 0: the model has no such dimension.
POOLING = "pooling"


def has_taste(fitted: Fitted) -> bool:
    return bool(fitted.learned.get(POOLING))


def without_last_dimension(side: Side) -> Side:
    return replace(side, vectors=side.vectors[:, :-1])


def without_taste(fitted: Fitted) -> Factors:
    """The factors as they were trained."""
    if not has_taste(fitted):
        return fitted.factors
    users, items = map(without_last_dimension, fitted.factors.sides)
    return replace(fitted.factors, sides=(users, items))


class TasteRanker(Ranker):
    """Finds neighbours without that dimension: having no entries does not make items alike."""

    def __init__(self, fitted: Fitted, n_threads: int) -> None:
        super().__init__(fitted.factors, n_threads)
        self._trained = Ranker(without_taste(fitted), n_threads)

    def neighbors(self, side: int, codes: Codes, n: int) -> Batches:
        return self._trained.neighbors(side, codes, n)


def _surprises(vectors: Floats, biases: Floats, features: Floats, slopes: Floats) -> Floats:
    """The items' (vector, bias) less what their features predict."""
    return padded(np.c_[vectors, biases] - slopes[0] - features[:, : len(slopes) - 1] @ slopes[1:])


def _totals(users: Floats, sums: Floats) -> Doubles:
    """(vector, 1) · the sum of the surprises"""
    rank = users.shape[1]
    return np.einsum("ij,ij->i", users, sums[:, :rank], dtype=np.float64) + sums[:, rank]


def with_taste(fitted: Fitted, backend: Backend, item_features: Floats) -> Fitted:
    """With the further dimension, unless the users differ no more than chance would make them."""
    (users, items), slopes = fitted.factors.sides, cold_slopes(fitted, ITEMS)["rows"]
    surprises = _surprises(items.vectors, items.biases, item_features, slopes)
    totals, count = _totals(users.vectors, backend.add_neighbors(USERS, surprises)), backend.summary.count

    typical = np.c_[users.vectors[backend.typical_rows[USERS]], np.ones(len(backend.typical_rows[USERS]))]
    spread = surprises[:, : typical.shape[1]] * np.sqrt(items.counts / count)[:, None]
    within = (spread.T @ spread * (typical.T @ typical)).sum() / len(typical) - (totals.sum() / count) ** 2
    deviations = (totals - users.counts * totals.sum() / count) ** 2 / users.counts.clip(1)
    between = (deviations.sum() - np.count_nonzero(users.counts) * within) / count
    if not between > 1e-3 * within > 0:
        return fitted

    pooling, size = float(within / between), 0.5 * fitted.learned["scale"] ** 0.5
    columns = totals / (users.counts + pooling) / size, np.zeros(len(items.ids))
    first, second = (
        replace(own, vectors=np.c_[own.vectors, column.astype(np.float32)])
        for own, column in zip((users, items), columns, strict=True)
    )
    learned: dict[str, Any] = fitted.learned | {POOLING: pooling}
    for role, coordinate in zip(ROLES, (0, size), strict=True):
        if (name := f"{role}.features.cold.rows") in learned:
            learned[name] = np.insert(learned[name], -1, 0, axis=1)
            learned[name][0, -2] = coordinate
    return Fitted(replace(fitted.factors, sides=(first, second)), learned)


def last_coordinates(fitted: Fitted, new: NewRows, vectors: Floats) -> Doubles:
    """For rows just solved to these `vectors`. Items have entries then, so theirs are 0."""
    if new.side == ITEMS:
        return np.zeros(len(vectors))
    items, slopes = new.other, cold_slopes(fitted, ITEMS)["rows"]
    rows = (
        items.vectors[new.neighbors, :-1],
        items.biases[new.neighbors],
        items.extras["features"][new.neighbors],
    )
    sums = add_neighbors(new.rows, _surprises(*rows, np.delete(slopes, -2, axis=1)), False, new.n_threads)
    coordinates: Doubles = (
        _totals(vectors, sums) / (new.rows.counts + fitted.learned[POOLING]) / slopes[0, -2]
    )
    return coordinates
