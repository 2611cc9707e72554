"""A model without factors, to show what any scorer gets for free."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest

import fastmf
from fastmf.backends.dense import Floats
from fastmf.fitted.records import require_shape
from fastmf.fitted.scorer import Scorer
from fastmf.fitted.seen import Seen
from fastmf.models.base import Model
from tests.samples import clicks, split


@dataclass(frozen=True, eq=False)
class TogetherScorer(Scorer):
    """An item scores by how often it occurs with the user's own."""

    table: Floats  # users × items

    def scores(self, users, items, context):
        return np.where((users >= 0) & (items >= 0), self.table[users, items], 0.0)

    def top(self, users, request, context):
        queries, items = np.indices((len(users), self.table.shape[1]), np.int32).reshape(2, -1)
        return self.best_among(users, Seen.of_pairs(queries, items, len(users)), request, context)

    def check(self, shape):
        require_shape(self.table, *shape)


@dataclass(eq=False, repr=False)
class Together(Model):
    IMPLICIT: ClassVar[bool] = True

    def _learn(self, job, loop):
        rows, clicked = job.backend.seen(), np.zeros(job.backend.shape, np.float32)
        clicked[np.repeat(np.arange(len(rows)), rows.counts), rows.indices] = 1
        return TogetherScorer(clicked @ clicked.T @ clicked)


LOG = {"user": ["ann", "ann", "bo", "bo", "bo", "cy", "cy"], "item": [1, 2, 1, 2, 3, 2, 4]}


def test_it_recommends_unseen_items_by_id():
    found = Together().fit(LOG).recommend(["ann"]).to_pydict()
    assert found == {"user": ["ann", "ann"], "item": [3, 4], "score": [2, 1], "rank": [1, 2]}


@pytest.mark.parametrize(
    ("rule", "expected"),
    [({"deny": [3]}, [4]), ({"allow": {"ann": [4, 1]}}, [4]), ({"exclude_seen": False}, [2, 1, 3, 4])],
)
def test_it_follows_the_filters(rule, expected):
    assert Together().fit(LOG).recommend(["ann"], **rule)["item"].to_pylist() == expected


def test_it_is_evaluated_beside_the_baseline():
    train, test = split(clicks())
    results = fastmf.evaluate(Together().fit(train), test)
    assert results["ndcg@10"] > 3 * results["baseline_ndcg@10"]


def test_it_is_saved_and_loaded(tmp_path):
    model = Together().fit(LOG)
    model.save(tmp_path / "model")
    assert fastmf.load(tmp_path / "model").recommend().equals(model.recommend())


def test_what_it_lacks_is_a_clear_error():
    with pytest.raises(TypeError, match="this kind of model has no neighbours"):
        Together().fit(LOG).similar_items([1])
