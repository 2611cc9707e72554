import numpy as np
import pyarrow as pa
import pytest

import fastmf
from tests.samples import planted, take

DATA = planted(60, 40)
NAMED = DATA | {"user": np.char.add("u", DATA["user"].astype(str))}


def all_scores(model):
    products = model.user_factors_.astype(np.float64) @ model.item_factors_.T
    return model.global_mean_ + model.user_biases_[:, None] + model.item_biases_ + products


def items_of(table):
    return table["item"].to_pylist()


@pytest.fixture
def model(method):
    return method(5).fit(DATA)


@pytest.mark.parametrize("rank", [3, 16, 37])
def test_predictions_follow_from_the_public_factors(isa, method, rank):
    model = method(rank).fit(DATA)
    users, items = np.divmod(np.arange(60 * 40), 40)
    expected = all_scores(model).ravel()
    if method is not fastmf.ImplicitALS:
        expected = expected.clip(DATA["rating"].min(), DATA["rating"].max())
    np.testing.assert_allclose(model.predict(users, items), expected, atol=1e-5)
    np.testing.assert_array_equal(model.predict(np.c_[users, items]), model.predict(users, items))


def test_an_unknown_id_is_predicted_from_what_is_known_and_never_wraps(rating_method):
    model = rating_method(5).fit(DATA)
    expected = model.global_mean_ + np.array([model.item_biases_[3], model.user_biases_[2], 0, 0])
    np.testing.assert_allclose(model.predict([-1, 2, 60, 10**12], [3, 40, -1, 10**12]), expected, rtol=1e-6)
    with pytest.raises(ValueError, match="does not know the item 40"):
        model.predict([2, 2], [3, 40], unknown="error")


def test_without_biases_an_unknown_id_gets_the_mean():
    model = fastmf.ALS(3, biases=False).fit(DATA)
    assert model.predict([999], [0]) == pytest.approx(DATA["rating"].mean())


def test_ids_of_another_type_are_an_error(model):
    for ask in (
        lambda: model.predict(["17"], [1]),
        lambda: model.recommend(["17"]),
        lambda: model.recommend([1], deny=["3"]),
    ):
        with pytest.raises(TypeError, match=r"text.*integer"):
            ask()
    with pytest.raises(ValueError, match="do not make pairs"):
        model.predict([1, 2, 3], [1, 2])


@pytest.mark.parametrize("n", [1, 7, 1000])
def test_recommendations_are_the_best_unseen_items_in_the_order_asked(model, n):
    scores, asked = all_scores(model), [7, 3, 59, 3]
    scores[DATA["user"], DATA["item"]] = -np.inf
    best = [
        [i for i in np.argsort(-scores[user], kind="stable")[:n] if scores[user, i] > -np.inf]
        for user in asked
    ]
    table = model.recommend(asked, n).to_pydict()
    assert table["user"] == [user for user, items in zip(asked, best, strict=True) for _ in items]
    assert table["item"] == [item for items in best for item in items]
    assert table["rank"] == [place + 1 for items in best for place in range(len(items))]
    np.testing.assert_allclose(table["score"], scores[table["user"], table["item"]], atol=1e-5)


def test_batches_add_up_to_the_table_for_everyone(monkeypatch):
    model = fastmf.ALS(5).fit(NAMED)
    table = model.recommend(n=3)
    monkeypatch.setattr("fastmf.backends.top.Candidates.batch_size", lambda *_: 16)
    batches = list(model.iter_recommend(n=3))
    assert len(batches) == 4
    assert pa.Table.from_batches(batches).equals(table)
    assert table["user"].to_pylist()[::3] == list(model.user_ids_)
    assert model.recommend([]).column_names == ["user", "item", "score", "rank"]


def test_allow_and_deny_lists(model):
    everything = items_of(model.recommend([4], 40, exclude_seen=False))
    assert len(everything) == 40
    table = model.recommend([4], 40, exclude_seen=False, allow=[*range(10), 999], deny=[0, 1, -1])
    assert items_of(table) == [item for item in everything if 2 <= item < 10]
    assert len(model.recommend([4], allow=[])) == 0


def test_an_unknown_user_gets_the_overall_best_items(model):
    overall = all_scores(model).mean(axis=0) if model.IMPLICIT else model.item_biases_
    table = model.recommend([999], 5)
    assert items_of(table) == list(np.argsort(-overall, kind="stable")[:5])
    assert set(table["user"].to_pylist()) == {999}
    with pytest.raises(ValueError, match="does not know the user 999"):
        model.recommend([999], unknown="error")


def test_more_seen_items_can_be_given_also_for_unknown_users(model):
    known, stranger = (items_of(model.recommend([user], 3)) for user in (4, 999))
    seen = {"user": [4, 999, 4], "item": [known[0], stranger[0], 777]}
    assert items_of(model.recommend([4, 999], 2, seen=seen)) == known[1:] + stranger[1:]


def test_a_model_without_who_saw_what_must_be_told(model, tmp_path):
    model.save(tmp_path / "m", seen=False)
    loaded = fastmf.load(tmp_path / "m")
    with pytest.raises(ValueError, match="seen="):
        loaded.recommend([1])
    assert loaded.recommend(seen=DATA).equals(model.recommend())


@pytest.mark.parametrize("side", ["item", "user"])
def test_neighbors_are_the_nearest_others_by_cosine(side):
    model = fastmf.ALS(5, regularization=1).fit(DATA)
    vectors = getattr(model, f"{side}_factors_").astype(np.float64)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = vectors[9] @ vectors.T
    table = getattr(model, f"similar_{side}s")([9], 4)
    assert table.column_names == [side, "neighbor", "score", "rank"]
    assert table["neighbor"].to_pylist() == list(np.argsort(-cosines)[1:5])
    np.testing.assert_allclose(table["score"], np.sort(cosines)[::-1][1:5], atol=1e-5)
    with pytest.raises(ValueError, match=f"does not know the {side} 999"):
        getattr(model, f"similar_{side}s")([999])


def test_with_one_dimension_left_neighbors_come_from_who_rated_what():
    data = planted(3000, 300, 0.3, rank=1)
    model = fastmf.BayesianALS(1).fit(take(data, data["user"] % 3 == data["item"] % 3))
    assert all(neighbor % 3 == 1 for neighbor in model.similar_items([1], 3)["neighbor"].to_pylist())
