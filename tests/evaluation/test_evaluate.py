import numpy as np
import pytest

import fastmf
from fastmf.backends.top import Hits
from fastmf.fitted.seen import Seen
from fastmf.selection.metrics import per_user_metrics
from tests.samples import clicks, planted, split


def test_ranking_metrics_match_a_case_worked_by_hand():
    # User 0 wants {1, 3} and gets 1, 2, 3. User 1 wants {0, 1, 2, 4} and gets 5, 4. User 2 gets none.
    relevant = Seen(np.array([0, 2, 6, 7]), np.int32([1, 3, 0, 1, 2, 4, 9]))
    hits = Hits(
        np.int32([0, 0, 0, 1, 1, 2]), np.int32([1, 2, 3, 5, 4, 1]), None, np.int32([1, 2, 3, 1, 2, 1])
    )
    second = 1 / np.log2(3)
    expected = {
        "precision": [2 / 3, 1 / 3, 0],
        "recall": [1, 1 / 4, 0],
        "ndcg": [1.5 / (1 + second), second / (1.5 + second), 0],
        "map": [(1 + 2 / 3) / 2, (1 / 2) / 3, 0],
        "hit_rate": [1, 1, 0],
    }
    for name, values in per_user_metrics(hits, np.int32([0, 1, 2]), relevant, 3).items():
        np.testing.assert_allclose(values, expected[name])


def test_rating_errors_include_unknown_ids_and_use_weights(rating_method):
    train, test = split(planted())
    test["user"][:20] += 1000
    weight = np.random.default_rng(0).random(len(test["user"]))
    model = rating_method().fit(train)
    errors = model.predict(test["user"], test["item"]) - test["rating"]
    results = fastmf.evaluate(model, test | {"weight": weight})
    assert results["rmse"] == pytest.approx(np.average(errors**2, weights=weight) ** 0.5)
    assert results["mae"] == pytest.approx(np.average(np.abs(errors), weights=weight))
    assert results["rmse"] < 0.9 < results["baseline_rmse"] < test["rating"].std()


def test_rankings_are_those_of_recommend_with_unknown_items_missed_and_seen_ones_ignored():
    train, test = split(clicks())
    model = fastmf.ImplicitALS(8).fit(train)
    test["item"][:30] += 1000
    test["user"][-30:] += 1000
    wanted = {user: set(test["item"][test["user"] == user]) for user in np.unique(test["user"])}
    lists = {user: set(model.recommend([user], 5)["item"].to_pylist()) for user in wanted}
    results = fastmf.evaluate(model, {name: np.r_[test[name], train[name][::7]] for name in test}, k=5)
    assert results["recall@5"] == pytest.approx(
        np.mean([len(lists[u] & wanted[u]) / len(wanted[u]) for u in wanted])
    )
    assert results["coverage@5"] == len(set().union(*lists.values())) / 120
    assert results["ndcg@5"] > 3 * results["baseline_ndcg@5"]
    assert "rmse" not in results


def test_metrics_can_be_chosen_and_bad_ones_are_named():
    train, test = split(planted())
    model = fastmf.ALS().fit(train)
    assert list(fastmf.evaluate(model, test, metrics=["mae", "ndcg@3"], baseline=False)) == ["mae", "ndcg@3"]
    assert "ndcg@10" not in fastmf.evaluate(model, train)
    with pytest.raises(ValueError, match="nothing to rank"):
        fastmf.evaluate(model, train, metrics="ndcg")
    with pytest.raises(ValueError, match="auc"):
        fastmf.evaluate(model, test, metrics="auc")
    with pytest.raises(ValueError, match="takes no @k"):
        fastmf.evaluate(model, test, metrics="rmse@5")
