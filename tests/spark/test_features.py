import numpy as np
import pyarrow as pa
import pytest

import fastmf
from tests.spark.helpers import ordered

USERS = pa.table({"user": np.arange(2510) * 10**10 - 5, "age": np.arange(2510) % 50})
ITEMS = pa.table(
    {"movie": [f"é{at}" for at in range(65)], "tags": [["all", "xyz"[at % 3]] for at in range(65)]}
)


@pytest.mark.parametrize(
    "model",
    [
        fastmf.BayesianALS(4, epochs=3),
        fastmf.ImplicitALS(4, epochs=2, alpha=2.0, regularization=20.0, confidence="linear"),
    ],
    ids=["BayesianALS", "ImplicitALS"],
)
def test_features_of_both_sides_give_one_machines_model_and_lists(on_spark, frame, table, model):
    features = {"user_features": USERS, "item_features": ITEMS}
    alone = type(model)(**model.get_params()).fit(table, **features)
    model.fit(frame, **{name: on_spark(one) for name, one in features.items()})
    assert (len(model.user_ids_), len(model.item_ids_)) == (2510, 65)
    np.testing.assert_allclose(model.user_factors_, alone.user_factors_, atol=2e-3)
    np.testing.assert_allclose(model.item_factors_, alone.item_factors_, atol=2e-3)

    with_and_without_entries = model.user_ids_[[0, -1]]
    lists = ordered(model.recommend(with_and_without_entries, 99, seen=frame))
    assert lists == model.recommend(with_and_without_entries, 99, seen=table).to_pydict()
    assert "é64" in lists["item"]
