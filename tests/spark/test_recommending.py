import numpy as np
import pyarrow as pa
import pytest

import fastmf


def ordered(table):
    return table.sort_by([("user", "ascending"), ("rank", "ascending")]).to_pydict()


@pytest.fixture(scope="module")
def model(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model"
    fastmf.ALS(rank=4, epochs=3, regularization=5.0).fit(table[:20_000]).save(path, seen=False)
    return fastmf.load(path)


def test_every_user_gets_one_machines_list_without_what_the_frame_shows(spark, model, table):
    seen = table.filter(pa.array(table["userId"].to_numpy() > 10**13))  # Some blocks have seen nothing.
    result = model.recommend(n=5, seen=spark.createDataFrame(seen).repartition(3))
    assert result.columns == ["user", "item", "score", "rank"]
    lists = ordered(result.toArrow())
    assert lists == ordered(model.recommend(n=5, seen=seen))
    assert len(lists["user"]) == 5 * len(model.user_ids_)
    pairs = set(zip(seen["userId"].to_pylist(), seen["movie"].to_pylist(), strict=True))
    assert not pairs & set(zip(lists["user"], lists["item"], strict=True))


def test_chosen_users_strangers_named_columns_and_options_work(spark, model):
    seen, users = {"b": ["é1", "é2", "new", "é4"], "a": [7, -5, -5, -5], "rating": [1, 2, 3, None]}, [7, -5]
    on_spark = fastmf.read(spark.createDataFrame(pa.table(seen)), user="a", item="b")
    lists = ordered(model.recommend(users, 99, seen=on_spark, deny=["é3"]).toArrow())
    assert lists == ordered(
        model.recommend(users, 99, seen=fastmf.read(seen, user="a", item="b"), deny=["é3"])
    )
    assert len(lists["user"]) == 2 * 58


def test_ids_beyond_sparks_integers_come_back_as_decimals(spark):
    users = np.array([1, 2**64 - 1], np.uint64)
    model = fastmf.ImplicitALS(rank=2).fit({"user": users, "item": [1, 2]})
    lists = ordered(model.recommend(seen=spark.sql("SELECT 1 AS user, 1 AS item")).toArrow())
    assert (lists["user"], lists["item"]) == (users.tolist(), [2, 1])


def test_no_users_or_nothing_seen_is_no_special_case(frame, model):
    assert model.recommend([], seen=frame).count() == 0
    assert model.recommend([-5], 3, seen=frame.limit(0)).count() == 3


def test_a_frame_can_be_predicted_and_evaluated_on_the_driver(spark, model, table):
    held = table[-100:]
    frame = spark.createDataFrame(held)
    np.testing.assert_array_equal(model.predict(frame), model.predict(held))
    assert fastmf.evaluate(model, frame, seen=fastmf.read(frame.limit(9))) == fastmf.evaluate(
        model, held, seen=held[:9]
    )


def test_mistakes_are_reported_before_any_job(spark, frame, model):
    with pytest.raises(TypeError, match="user ids given are text"):
        model.recommend(seen=spark.sql("SELECT '5' AS user, 'é1' AS item"))
    with pytest.raises(ValueError, match="n must be"):
        model.recommend(n=0, seen=frame)
