"""Events that reach a model by other ways than a table: `fold_in`, `seen=` and stores."""

import pandas as pd
import pytest

import fastmf
from tests.logs import shop_log

LOG = shop_log(400, 240, again=0.3)
LOG["time"] += 1_700_000_000
both_methods = pytest.mark.parametrize("method", [fastmf.Recommender, fastmf.ItemRegression])


def rush(time):
    return {"user": range(9000, 9200), "item": [6] * 200, "time": [time] * 200}


def without_histories(model, folder):
    model.save(folder / "model", seen=False)
    return fastmf.load(folder / "model")


@both_methods
@pytest.mark.parametrize(
    ("ticks", "time"), [(1000, "2023-11-27"), (1, 1_701_043_200_000), (10**9, 1_701_043_200)]
)
def test_times_may_come_in_another_unit_than_the_fits(method, ticks, time):
    model = method().fit(LOG.assign(time=LOG.time * ticks))
    folded = model.fold_in(rush(time))
    assert folded.recommend([-1])["item"][0].as_py() == 6
    assert folded.recommend().equals(model.fold_in(rush(1_701_043_200 * ticks)).recommend())


@both_methods
def test_times_on_another_scale_are_refused(method):
    with pytest.raises(ValueError, match="different scales"):
        method().fit(LOG).fold_in(rush(20231127))


def test_a_model_without_histories_offers_repeats_when_it_is_given_the_log(tmp_path):
    past, future = fastmf.read(LOG).split(0.1, by="time")
    model = fastmf.Recommender().fit(past)
    whole = fastmf.evaluate(model, future, exclude_seen=False)["ndcg@10"]
    bare = without_histories(model, tmp_path)
    assert fastmf.evaluate(bare, future, exclude_seen=False, seen=past)["ndcg@10"] > 0.97 * whole


def test_a_store_tells_the_same_histories_as_its_log(tmp_path):
    bare = without_histories(fastmf.Recommender().fit(LOG), tmp_path)
    fastmf.prepare(LOG, tmp_path / "store")
    assert bare.recommend(seen=tmp_path / "store").equals(bare.recommend(seen=LOG))


@both_methods
def test_a_fit_from_a_store_gives_the_lists_of_one_from_memory(method, tmp_path):
    from_store = method().fit(fastmf.prepare(LOG, tmp_path))
    assert from_store.recommend().equals(method().fit(LOG).recommend())


def test_a_whole_history_may_end_in_a_return(tmp_path):
    orders = LOG.drop_duplicates(["user", "item"]).assign(quantity=1)
    bare = without_histories(fastmf.ImplicitALS(8).fit(orders), tmp_path)
    history = orders[orders.user == 0]
    folded = bare.fold_in(pd.concat([history, history[:1].assign(quantity=-1)]))
    assert (folded.user_factors_[0] != bare.user_factors_[0]).any()
