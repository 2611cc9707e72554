from collections import Counter
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastmf
from tests.fitted.test_scorer import Together
from tests.samples import clicks, planted

DATA = planted(40, 30, 0.3)
RNG = np.random.default_rng(0)
PAIRS = pd.DataFrame({"user": RNG.integers(-2, 35, 400), "item": RNG.integers(33, size=400)})
USERS = [3, -1, 39, 3, 7]  # The model does not know -1, and no pair names 39.
FORMS = {
    "frame": PAIRS,
    "arrow": pa.Table.from_pandas(PAIRS),
    "columns": PAIRS.to_dict("list"),
    "mapping": PAIRS.groupby("user")["item"].apply(list).to_dict() | {38: []},
    "array": PAIRS.to_numpy(),
    "tuples": list(PAIRS.itertuples(index=False, name=None)),
    "interactions": fastmf.read(PAIRS),
}


def expected(model, keeps, n):
    """By brute force, from each user's whole list."""
    listed = set(PAIRS.itertuples(index=False, name=None))
    rows = []
    for user in USERS:
        whole = model.recommend([user], n=30).to_pylist()
        rows += [row for row in whole if ((user, row["item"]) in listed) == keeps][:n]
    return rows


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rule", ["allow", "deny"])
def test_a_rule_for_each_user_agrees_with_brute_force(method, rule, form):
    model = method(4, epochs=3).fit(DATA)
    found, wanted = model.recommend(USERS, 4, **{rule: FORMS[form]}), expected(model, rule == "allow", 4)
    assert found.select(["user", "item"]).to_pylist() == [
        {"user": row["user"], "item": row["item"]} for row in wanted
    ]
    np.testing.assert_allclose(found["score"], [row["score"] for row in wanted], rtol=1e-4, atol=1e-5)


def test_users_who_are_named_like_columns_are_users():
    model = fastmf.ImplicitALS(2).fit({"user": ["user", "item", "x", "x"], "item": [1, 1, 2, 3]})
    found = model.recommend(["user", "item"], deny={"user": [2], "item": [3]})
    assert found["item"].to_pylist() == [3, 2]


def test_an_empty_mapping_allows_nothing_and_denies_nothing():
    model = fastmf.ALS(2).fit(DATA)
    assert len(model.recommend(allow={})) == 0
    assert model.recommend(deny={}).equals(model.recommend())


def test_no_argument_is_ignored():
    model = fastmf.ALS(2).fit(DATA)
    with pytest.raises(ValueError, match="exclude_seen=False"):
        model.recommend(seen=PAIRS, exclude_seen=False)
    with pytest.raises(TypeError, match="deny must be a list of items"):
        model.recommend_for([1], deny={3: [2]})


LOG = clicks(30, 40, n_groups=4)
SEEN = set(zip(LOG["user"].tolist(), LOG["item"].tolist(), strict=True))
USER_IDS, ITEM_IDS = st.integers(-1, 30), st.integers(-1, 41)
GROUPS = st.lists(st.sampled_from(["a", "a", "a", "b", "c", None]), min_size=39, max_size=39)
SEEDED = settings(max_examples=60, deadline=None, derandomize=True)
MAKERS = {
    "factors": lambda: fastmf.ImplicitALS(8, epochs=3, regularization=1, alpha=2),
    "toy": Together,
    "items": fastmf.ItemRegression,
    "reranker": fastmf.Recommender,
}


def rules_about(ids):
    per_user = st.dictionaries(USER_IDS, st.lists(ITEM_IDS, max_size=30), max_size=30)
    return st.none() | st.lists(ids, max_size=40) | per_user


@cache
def fitted(name):
    return MAKERS[name]().fit(LOG)


def passes(user, item, listed, allow, deny, exclude_seen):
    def names(rule):
        return item in rule.get(user, ()) if isinstance(rule, dict) else listed in rule

    if exclude_seen and (user, item) in SEEN:
        return False
    return (allow is None or names(allow)) and not (deny is not None and names(deny))


def thinned(items, groups, per_group):
    taken = Counter()
    for item in items:
        group = groups and groups.get(item)
        taken[group] += 1
        if group is None or taken[group] <= per_group:
            yield item


@pytest.mark.parametrize("name", MAKERS)
@SEEDED
@given(
    users=st.lists(USER_IDS, max_size=8),
    n=st.integers(1, 12),
    allow=rules_about(ITEM_IDS),
    deny=rules_about(ITEM_IDS),
    exclude_seen=st.booleans(),
    labels=st.none() | GROUPS,
    per_group=st.integers(1, 3),
)
def test_any_rules_together_agree_with_brute_force(
    name, users, n, allow, deny, exclude_seen, labels, per_group
):
    model = fitted(name)
    groups = labels and dict(enumerate(["a", *labels]))
    wanted = []
    for user in users:
        whole = model.recommend([user], 40, exclude_seen=False)["item"].to_pylist()
        passing = [item for item in whole if passes(user, item, item, allow, deny, exclude_seen)]
        best = list(thinned(passing, groups, per_group))[:n]
        wanted += [{"user": user, "item": item, "rank": rank} for rank, item in enumerate(best, 1)]
    capped = {"groups": groups, "per_group": per_group} if groups else {}
    found = model.recommend(users, n, allow=allow, deny=deny, exclude_seen=exclude_seen, **capped)
    assert found.drop_columns("score").to_pylist() == wanted


@pytest.mark.parametrize("name", MAKERS)
@SEEDED
@given(
    items=st.lists(st.integers(0, 39), max_size=8),
    n=st.integers(1, 12),
    allow=rules_about(USER_IDS),
    deny=rules_about(USER_IDS),
    exclude_seen=st.booleans(),
)
def test_an_audience_agrees_with_brute_force(name, items, n, allow, deny, exclude_seen):
    model = fitted(name)
    wanted = []
    for item in items:
        scores = model.predict(range(30), [item])
        ranking = np.argsort(-scores, kind="stable").tolist()
        best = [user for user in ranking if passes(user, item, user, allow, deny, exclude_seen)][:n]
        wanted += [
            (item, user, pytest.approx(scores[user], abs=1e-5), at + 1) for at, user in enumerate(best)
        ]
    found = model.recommend_users(items, n, allow=allow, deny=deny, exclude_seen=exclude_seen)
    assert found.column_names == ["item", "user", "score", "rank"]
    assert [tuple(row.values()) for row in found.to_pylist()] == wanted


def test_an_audience_has_the_scores_of_the_lists(rating_method):
    model = rating_method(4, epochs=3).fit(DATA)
    both = (
        model.recommend_users(n=40).to_pandas().merge(model.recommend(n=30).to_pandas(), on=["user", "item"])
    )
    assert len(both) == 40 * 30 - len(DATA["user"])
    np.testing.assert_allclose(both.score_x, both.score_y, atol=1e-4)


@SEEDED
@given(
    items=st.lists(st.integers(0, 39), max_size=8),
    allow=st.none() | st.lists(ITEM_IDS),
    deny=st.none() | st.lists(ITEM_IDS),
    min_users=st.none() | st.integers(0, 7),
)
def test_neighbours_under_rules_agree_with_brute_force(items, allow, deny, min_users):
    model, counts = fitted("factors"), np.bincount(LOG["item"])
    wanted = []
    for item in items:
        whole = model.similar_items([item], 40, min_users=0)["neighbor"].to_pylist()
        passing = [other for other in whole if passes(None, other, other, allow, deny, False)]
        if min_users is None:
            passing.sort(key=lambda other: (counts[other] < 5, counts[other] < 2))
        wanted += [other for other in passing if counts[other] >= (min_users or 0)][:6]
    found = model.similar_items(items, 6, allow=allow, deny=deny, min_users=min_users)
    assert found["neighbor"].to_pylist() == wanted


def test_items_that_one_person_touched_do_not_top_the_neighbours():
    log = clicks()
    fan, rare = log["user"][log["item"] == 0][0], np.arange(1000, 1030)
    log = {"user": np.r_[log["user"], np.full(30, fan)], "item": np.r_[log["item"], rare]}
    model = fastmf.ImplicitALS(8).fit(log)
    assert model.similar_items([1000], min_users=1)["neighbor"][0].as_py() in rare
    assert np.max(model.similar_items()["neighbor"]) < 1000


def test_a_baskets_list_is_limited_by_group():
    model = fitted("factors")
    groups = pd.DataFrame({"sku": range(40), "price": 1.5, "group": np.arange(40) % 4})
    whole = model.recommend_for([0, 4], n=40)["item"].to_pylist()
    found = model.recommend_for([0, 4], n=6, groups=groups, per_group=2)["item"].to_pylist()
    assert found == list(thinned(whole, {item: item % 4 for item in whole}, 2))[:6]


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("Toy Story\nThe Piano\n", ["Up Close"]),
        ("7\nToy Story\nA b c\n", ["The Piano", "Up Close"]),
        ("item\n", ["The Piano", "Toy Story", "Up Close"]),
        ("item\nToy Story\n", ["The Piano", "Up Close"]),
        ("", ["The Piano", "Toy Story", "Up Close"]),
        ("user,item\n", ["The Piano", "Toy Story", "Up Close"]),
        ("item,user\nToy Story,cy\nThe Piano,ann\n", ["The Piano", "Up Close"]),
        ("cy\tToy Story\nann\tThe Piano\n", ["The Piano", "Up Close"]),
    ],
)
def test_a_file_holds_items_or_pairs(tmp_path, text, left):
    model = Together().fit({"user": ["ann", "ann", "bo"], "item": ["Toy Story", "The Piano", "Up Close"]})
    (tmp_path / "rule").write_text(text)
    for path in (tmp_path / "rule", str(tmp_path / "rule")):
        assert model.recommend(["cy"], deny=path)["item"].to_pylist() == left
    with pytest.raises(FileNotFoundError):
        model.recommend(deny="absent.csv")


def test_a_frame_of_one_column_is_a_list():
    model = fitted("toy")
    assert model.recommend(allow=pd.DataFrame({"sku": [3, 4]})) == model.recommend(allow=[3, 4])


def test_a_dict_of_one_column_is_a_list_and_an_empty_array_is_no_items():
    model = Together().fit({"user": ["ann", "ann", "bo"], "item": ["a", "b", "c"]})
    assert model.recommend(["bo"], deny={"item": ["a"]})["item"].to_pylist() == ["b"]
    assert model.recommend(deny={"bo": np.array([], int)}) == model.recommend()


def test_pairs_without_a_known_item_are_not_passed_over_in_silence():
    with pytest.warns(fastmf.DataWarning, match="user 3 and item 500"):
        fitted("toy").recommend(deny=[(3, 500), (4, 600)])


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"groups": {1: "a"}}, "per_group must be given"),
        ({"per_group": 2}, "must go with groups"),
        ({"groups": {1: "a"}, "per_group": 0}, "per_group must"),
        ({"groups": {500: "a"}, "per_group": 1}, "none for any item that the model knows"),
        ({"groups": {"item": [1, 1], "group": ["a", "b"]}, "per_group": 1}, "item 1 is in more than one"),
        ({"groups": {"item": [1], "brand": ["a"], "kind": ["b"]}, "per_group": 1}, "name one 'group'"),
    ],
)
def test_unusable_groups_are_refused(rules, message):
    with pytest.raises(ValueError, match=message):
        fitted("toy").recommend(**rules)
