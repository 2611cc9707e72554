"""Items that the fit knows only by their descriptions."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import fastmf
from fastmf.fitted.reranker import likeness
from fastmf.fitted.seen import Seen
from tests.logs import shop_log

LOG = shop_log(chain=0)
HOME = LOG.groupby("user").item.first() // 100
IDS = np.arange(0, 1200, 2)
ITEMS = pd.DataFrame({"item": IDS, "text": [f"Fine kind{at // 100} in shade{at % 6}, x{at}" for at in IDS]})
NEW = IDS[IDS % 100 % 14 == 2]
TRAIN = LOG[~LOG.item.isin(NEW)]


@cache
def fitted(timed=True):
    return fastmf.Recommender(16).fit(TRAIN if timed else TRAIN[["user", "item"]], item_features=ITEMS)


def share_at_home(lists):
    lists = lists.to_pandas()
    return np.mean(lists.item // 100 == HOME[lists.user].to_numpy())


@pytest.mark.parametrize("timed", [True, False])
def test_new_items_are_ranked_by_their_words_and_enter_the_lists(timed):
    model = fitted(timed)
    assert share_at_home(model.recommend(n=3, allow=NEW)) > 0.95
    lists = model.recommend(n=40)
    assert np.isin(lists["item"], NEW).mean() > 0.02
    np.testing.assert_allclose(model.predict(lists["user"], lists["item"]), lists["score"], atol=1e-4)


@pytest.mark.parametrize("method", [fastmf.ImplicitALS, fastmf.Recommender])
def test_an_item_that_is_folded_in_is_found_by_its_words(method, tmp_path):
    method(16).fit(TRAIN, item_features=ITEMS).save(tmp_path / "m")
    later = {"item": [301, 701], "text": ["Fine KIND3, unheard of", "kind7"]}
    model = fastmf.load(tmp_path / "m").fold_in(item_features=later)
    assert share_at_home(model.recommend(HOME.index[HOME.isin([3, 7])], 1, allow=[301, 701])) > 0.95


def test_a_log_too_small_to_teach_still_orders_new_items_by_their_words():
    log = {"user": [1, 1, 2, 2], "item": [1, 2, 3, 4]}
    texts = ["green tea", "black tea", "rye bread", "white bread", "mint tea", "spelt bread"]
    model = fastmf.Recommender(2).fit(log, item_features={"item": range(1, 7), "text": texts})
    assert model.recommend([1, 2], 1, allow=[5, 6])["item"].to_pylist() == [5, 6]


def test_a_new_item_is_explained_by_its_look_alikes():
    reasons = fitted().explain(HOME.index[HOME == 3][0], 302, n=3).to_pandas()
    assert (reasons.signal == "alike").all()
    assert (reasons.item // 100 == 3).all()


def test_links_follow_their_formula(monkeypatch):
    monkeypatch.setattr(likeness, "SOURCES", 60)
    rng = np.random.default_rng(0)
    has, popularity = rng.random((60, 25)) < 0.15, rng.integers(3, size=60).astype(np.float32)
    terms = Seen.of_pairs(*np.array(np.nonzero(has), np.int32), 60)
    links = likeness.Likeness.blank(60).with_terms(np.arange(60, dtype=np.int32), terms, popularity).links

    vectors = has * (1 + np.log(61 / (1 + has.sum(axis=0))))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    squares = (vectors @ vectors.T) ** 2 * (popularity > 0)[:, None] * (1 - np.eye(60))
    found = np.array([links.leading_to(item) for item in range(60)]).T
    np.testing.assert_allclose(found, squares / (likeness.SHRINKAGE + squares.sum(axis=0)), rtol=5e-3)


def test_features_that_say_nothing_still_give_lists():
    model = fastmf.Recommender(8).fit(TRAIN[:500], item_features={"item": IDS, "same": [1] * len(IDS)})
    assert np.isfinite(model.recommend([0])["score"]).sum() == 10
