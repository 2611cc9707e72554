"""What `ItemRegression` and `Recommender` must both do."""

import pickle

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import fastmf
from fastmf.fitted.fitted_model import KIND
from fastmf.fitted.tensor_file import read_tensors, write_tensors
from tests.logs import shop_log

LOG = shop_log(again=0.1)
METHODS = {"items": fastmf.ItemRegression, "recommender": lambda **given: fastmf.Recommender(16, **given)}


@pytest.fixture(
    scope="module", params=[(name, timed) for name in METHODS for timed in (True, False)], ids=str
)
def case(request):
    name, timed = request.param
    log = LOG if timed else LOG[["user", "item"]]
    return METHODS[name], log, METHODS[name](n_threads=1).fit(log)


@pytest.fixture
def model(case):
    return case[2]


def test_any_number_of_threads_and_any_batch_give_the_same_bits(case):
    method, log, model = case
    lists = method(n_threads=3).fit(log).recommend()
    assert lists.equals(model.recommend())
    assert model.recommend([200]).equals(lists.slice(1000, 10))


@pytest.mark.parametrize("exclude_seen", [True, False])
def test_a_list_has_the_scores_that_predict_gives(model, exclude_seen):
    lists = model.recommend(np.arange(0, 200, 2), exclude_seen=exclude_seen).to_pandas()
    np.testing.assert_array_equal(model.predict(lists.user, lists.item), lists.score)
    assert lists.merge(LOG).empty == exclude_seen


def test_a_list_of_everything_is_the_catalog_in_the_order_of_its_scores(model):
    unseen = np.setdiff1d(model.item_ids_, LOG.item[LOG.user == 4])
    listed = model.recommend([4], n=10**6)["item"].to_numpy()
    np.testing.assert_array_equal(listed, unseen[np.argsort(-model.predict([4], unseen), kind="stable")])


@pytest.mark.parametrize("n_allowed", [0, 3, 40, 400])
def test_lists_stay_full_under_rules(model, n_allowed):
    allowed = np.random.default_rng(0).permutation(model.item_ids_)[:n_allowed]
    lists = model.recommend([0, 2, -5], n=20, allow=allowed, deny=allowed[:1]).to_pandas()
    for user in (0, 2, -5):
        possible = set(allowed[1:]) - set(LOG.item[LOG.user == user])
        listed = set(lists.item[lists.user == user])
        assert listed <= possible
        assert len(listed) == min(20, len(possible))


def test_a_basket_leads_to_its_own_group(model):
    assert (model.recommend_for([100, 102, 106], n=5)["item"].to_numpy() // 100 == 1).all()
    assert (model.similar_items([104], n=5)["neighbor"].to_numpy() // 100 == 1).all()


def test_an_unknown_item_scores_below_a_list(model):
    assert model.predict([0, 0], [-1, -3]).max() < model.recommend([0])["score"][-1].as_py()


def test_folded_in_events_change_the_list_and_what_is_popular(case):
    _, log, model = case
    visitors = pd.DataFrame({"user": np.arange(1, 601, 2), "item": 598, "time": 10**6})
    newcomer = pd.DataFrame({"user": -1, "item": [1, 300, 302, 306], "time": 10**6})
    before = model.recommend([0])
    grown = model.fold_in(pd.concat([visitors, newcomer])[log.columns])
    assert grown.recommend([-9], n=1)["item"].to_pylist() == [598]
    assert np.median(grown.recommend([-1], n=5)["item"].to_numpy() // 100) == 3
    assert len(set(grown.recommend([0])["item"].to_pylist()) & set(before["item"].to_pylist())) >= 7
    assert model.recommend([0]).equals(before)


def test_an_explanation_names_the_users_items(case):
    _, log, model = case
    item = model.recommend([0], n=1)["item"][0].as_py()
    parts = model.explain(0, item, log, n=1000).to_pandas()
    assert set(parts.item.dropna()) <= set(log.item[log.user == 0])
    unknown = model.predict([0], [-1])[0] if "signal" in parts else 0
    assert parts.contribution.sum() == pytest.approx(model.predict([0], [item])[0] - unknown, abs=1e-3)


def test_a_file_and_a_pickle_give_the_same_lists(model, tmp_path):
    model.save(tmp_path / "model")
    lists = model.recommend(exclude_seen=False)
    assert fastmf.load(tmp_path / "model").recommend(exclude_seen=False).equals(lists)
    assert pickle.loads(pickle.dumps(model)).recommend(exclude_seen=False).equals(lists)


def test_a_file_without_histories_needs_them_given(case, tmp_path):
    _, log, model = case
    model.save(tmp_path / "model", seen=False)
    assert not [name for name in load_file(tmp_path / "model") if "seen" in name or "timeline" in name]
    loaded = fastmf.load(tmp_path / "model")
    with pytest.raises(ValueError, match="seen="):
        loaded.recommend([0])
    assert (
        len(loaded.recommend(seen=log).join(model.recommend(), ["user", "item"], join_type="left semi"))
        > 9000
    )
    assert (loaded.recommend_for([2, 4], n=5)["item"].to_numpy() < 100).all()


def test_a_file_with_any_array_cut_short_or_any_index_out_of_range_is_refused(model, tmp_path):
    model.save(tmp_path / "model")
    description, tensors, _ = read_tensors(tmp_path / "model", KIND)
    for name, array in tensors.items():
        if name.startswith("scorer"):
            damaged = [array[:-1], array[..., :-1]]
            if name.endswith(("targets", "offsets")):
                damaged += [array + 10**6, -1 - array]
            for other in damaged:
                write_tensors(tmp_path / "damaged", KIND, description, tensors | {name: other.copy()})
                with pytest.raises(ValueError, match="damaged"):
                    fastmf.load(tmp_path / "damaged")


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize(
    ("users", "items"),
    [([0], [0]), ([0, 0], [0, 0]), ([0, 1, 2], [0, 1, 2]), ([0, 0, 0], [0, 1, 2]), ([0, 1, 2], [0, 0, 0])],
)
def test_the_smallest_logs_give_finite_lists(method, timed, users, items):
    log = {"user": users, "item": items} | ({"time": np.arange(len(users))} if timed else {})
    model = method().fit(log)
    lists = model.recommend([0, 9], exclude_seen=False)
    assert len(lists) == 2 * len(set(items))
    assert np.isfinite(lists["score"]).all()
    assert len(model.recommend([])) == len(model.predict([], [])) == 0
