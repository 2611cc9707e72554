import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fastmf
from tests.samples import planted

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
