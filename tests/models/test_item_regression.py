import numpy as np
import pytest
import scipy.sparse as sp

import fastmf
from fastmf.models import item_regression
from tests.logs import shop_log
from tests.samples import real, take


def plain_weights(X, regularization, dropout):
    counts, per_user = X.sum(axis=0), X.sum(axis=1)
    weights = per_user**-item_regression.USER_DAMPING
    gram = X.T * (weights / np.average(weights, weights=per_user)) @ X
    B = np.zeros_like(gram)
    for j, b in enumerate(B.T):
        for i in np.argsort(-gram[j] * counts**-item_regression.PARTNER_DAMPING, kind="stable"):
            if i != j:
                b[i] = max(gram[i, j] - gram[i] @ b, 0) / (gram[i, i] * (1 + dropout) + regularization)
    return B * (counts[:, None] / counts) ** item_regression.NOVELTY


def test_scores_are_those_of_one_plain_sweep_of_coordinate_descent():
    X = (np.random.default_rng(0).random((300, 25)) < np.linspace(0.1, 0.6, 25)).astype(float)
    X[:, -1] = 1
    model = fastmf.ItemRegression(regularization=3, dropout=0.5).fit(sp.csr_matrix(X))
    users, items = np.indices(X.shape).reshape(2, -1)
    scores = model.predict(users, items).reshape(X.shape)
    np.testing.assert_allclose(scores.clip(0), X @ plain_weights(X, 3, 0.5), atol=1e-5)


def test_an_item_that_everyone_has_leads_to_a_bounded_number():
    users = np.arange(3000)
    model = fastmf.ItemRegression(5).fit({"user": np.r_[users, users], "item": np.r_[users + 1, 0 * users]})
    assert len(model.similar_items([0], n=3000)) == 15


@pytest.mark.parametrize("share", [0.02, 0.1])
def test_a_thin_log_ranks_no_worse_than_popularity_and_says_why(share):
    train, test = ({"user": part["user"], "item": part["item"]} for part in real("movielens"))
    thin = take(train, np.random.default_rng(0).random(len(train["user"])) < share)
    with pytest.warns(fastmf.DataWarning, match="so thin"):
        results = fastmf.evaluate(fastmf.ItemRegression().fit(thin), test)
    assert results["ndcg@10"] > 0.99 * results["baseline_ndcg@10"]


def test_it_beats_popularity():
    train, test = fastmf.read(shop_log()).split(0.2)
    result = fastmf.evaluate(fastmf.ItemRegression().fit(train), test)
    assert result["ndcg@10"] > 4 * result["baseline_ndcg@10"]


@pytest.mark.parametrize("name", ["neighbors", "regularization", "dropout"])
def test_a_bad_parameter_is_named(name):
    with pytest.raises(ValueError, match=name):
        fastmf.ItemRegression(**{name: -1}).fit(shop_log(20))


def test_a_new_item_is_reached_from_its_look_alikes(tmp_path):
    def shelves(items):
        return {"item": items, "shelf": [f"shelf {item // 100}" for item in items]}

    log = shop_log()
    model = fastmf.ItemRegression().fit(log, item_features=shelves(np.r_[0:1200:2, 301]))
    model.fold_in(item_features=shelves(np.array([701]))).save(tmp_path / "model")
    model = fastmf.load(tmp_path / "model")
    for basket, expected in (([300, 304], 301), ([700, 704], 701)):
        assert model.recommend_for(basket, n=1, allow=[301, 701])["item"].to_pylist() == [expected]
    old = log.user[:50], log.item[50:100]
    np.testing.assert_array_equal(model.predict(*old), fastmf.ItemRegression().fit(log).predict(*old))


@pytest.mark.parametrize("name", ["validation", "user_features"])
def test_an_argument_that_it_cannot_use_is_refused(name):
    given = {
        "validation": shop_log(20, seed=1),
        "user_features": {"user": [0, 2], "age": [30, 40]},
    }
    with pytest.raises(ValueError, match=name):
        fastmf.ItemRegression().fit(shop_log(20), **{name: given[name]})


def test_a_store_gives_the_model_that_its_file_gives(tmp_path):
    shop_log(200).to_parquet(tmp_path / "log.parquet")
    fastmf.prepare(tmp_path / "log.parquet", tmp_path / "store")
    for method in (fastmf.ItemRegression(), fastmf.Recommender(4)):
        from_file, from_store = (method.fit(tmp_path / name).recommend() for name in ("log.parquet", "store"))
        assert from_store.equals(from_file)


def test_both_models_can_be_tuned():
    log = shop_log(200, 120)
    assert fastmf.tune(fastmf.ItemRegression(), log, cv=2, neighbors=[1, 30]).best_params == {"neighbors": 30}
    tuning = fastmf.tune(fastmf.Recommender(4), log, cv=2, task=["next"])
    assert tuning.best_model.task_ == "next"
