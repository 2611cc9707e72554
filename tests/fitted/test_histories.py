"""What the models that score by each user's events make of more, or of the same again."""

import numpy as np
import pandas as pd
import pytest

import fastmf
from tests.logs import shop_log

LOG = shop_log(60, 48)
OWN = LOG[LOG.user == 2]


@pytest.fixture(scope="module")
def model():
    return fastmf.ItemRegression().fit(LOG)


def events(model, user=2):
    catalog = model._fitted.catalog
    return catalog.past(catalog.locate(0, [user])).items.tolist()


@pytest.mark.parametrize("columns", [["user", "item", "time"], ["user", "item"]], ids=["timed", "untimed"])
def test_a_whole_history_given_again_changes_nothing(model, columns):
    assert events(model.fold_in(OWN[columns])) == events(model)


def test_replace_spares_a_user_who_only_describes_a_new_item(model):
    assert len(events(model.fold_in({"user": [2], "item": [901], "time": [10**6]}, replace=True))) == 15
    assert len(events(model.fold_in(OWN[:1], replace=True))) == 1


def test_what_is_popular_lately_follows_folded_events(model):
    rush = pd.DataFrame({"user": np.arange(1000, 1100), "item": 901, "time": 10**6})
    results = fastmf.evaluate(model.fold_in(rush), {"user": [2], "item": [901]}, k=1)
    assert results["baseline_recent_recall@1"] == 1


def test_histories_given_as_seen_are_netted_as_in_the_fit(tmp_path):
    first = OWN[OWN.item == OWN.item.iloc[0]]
    log = pd.concat([LOG.assign(quantity=1), first.assign(quantity=-1)])
    model = fastmf.ItemRegression().fit(log)
    model.save(tmp_path / "model", seen=False)
    again = fastmf.load(tmp_path / "model").recommend([2], seen=log, exclude_seen=False)
    assert again.equals(model.recommend([2], exclude_seen=False))


def test_an_infinite_time_is_refused():
    with pytest.raises(ValueError, match="time is not finite"):
        fastmf.ItemRegression().fit(LOG.assign(time=np.r_[np.inf, LOG.time[1:]]))


def test_evaluate_leaves_out_what_an_unknown_user_has_seen(model):
    first, second = model.recommend([999], n=2)["item"].to_pylist()
    seen = {"user": [999], "item": [first]}
    assert fastmf.evaluate(model, {"user": [999], "item": [second]}, k=1, seen=seen)["hit_rate@1"] == 1
