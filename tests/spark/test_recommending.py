import numpy as np
import pyarrow as pa
import pytest

import fastmf
from fastmf.data.spark_cells import fetch_table
from tests.spark.helpers import assert_nothing_is_kept, ordered


@pytest.fixture(scope="module")
def model(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model"
    fastmf.ALS(rank=4, epochs=3, regularization=5.0).fit(table[:20_000]).save(path, seen=False)
    return fastmf.load(path)


@pytest.mark.essential
def test_every_user_gets_one_machines_list_without_what_the_frame_shows(on_spark, model, table):
    seen = table.filter(pa.array(table["userId"].to_numpy() > 10**13))  # Some blocks have seen nothing.
    result = model.recommend(n=5, seen=on_spark(seen).repartition(3))
    assert result.columns == ["user", "item", "score", "rank"]
    lists = ordered(result)
    assert lists == ordered(model.recommend(n=5, seen=seen))
    assert len(lists["user"]) == 5 * len(model.user_ids_)
    pairs = set(zip(seen["userId"].to_pylist(), seen["movie"].to_pylist(), strict=True))
    assert not pairs & set(zip(lists["user"], lists["item"], strict=True))


def test_chosen_users_strangers_named_columns_and_options_work(on_spark, model):
    seen, users = {"b": ["é1", "é2", "new", "é4"], "a": [7, -5, -5, -5], "rating": [1, 2, 3, None]}, [7, -5]
    entries = fastmf.read(on_spark(pa.table(seen)), user="a", item="b")
    lists = ordered(model.recommend(users, 99, seen=entries, deny=["é3"]))
    assert lists == ordered(
        model.recommend(users, 99, seen=fastmf.read(seen, user="a", item="b"), deny=["é3"])
    )
    assert len(lists["user"]) == 2 * 58


def test_the_executors_keep_rules_that_only_the_driver_could_read(on_spark, model, table, tmp_path):
    best = model.recommend(n=2, seen=table)
    (tmp_path / "opt-outs").write_text(best.select(["user", "item"]).to_pandas().to_csv(index=False), "utf-8")
    groups = {item: item[-1] for item in model.item_ids_}
    rules = {"deny": tmp_path / "opt-outs", "groups": groups, "per_group": 1}
    lazy, wanted = (model.recommend(n=5, seen=seen, **rules) for seen in (on_spark(table), table))
    (tmp_path / "opt-outs").unlink()
    assert ordered(lazy) == ordered(wanted)


def test_ids_beyond_sparks_integers_come_back_as_decimals(spark):
    users = np.array([1, 2**64 - 1], np.uint64)
    model = fastmf.ImplicitALS(rank=2).fit({"user": users, "item": [1, 2]})
    lists = ordered(model.recommend(seen=spark.sql("SELECT 1 AS user, 1 AS item")))
    assert (lists["user"], lists["item"]) == (users.tolist(), [2, 1])


def test_no_users_or_nothing_seen_is_no_special_case(frame, model):
    assert model.recommend([], seen=frame).count() == 0
    assert model.recommend([-5], 3, seen=frame.limit(0)).count() == 3


@pytest.mark.essential
def test_a_frame_comes_back_with_its_predictions(on_spark, model, table):
    held = table[-100:].add_column(0, "note.s", [[["a"]] * 100])
    result = fetch_table(model.predict(on_spark(held)))
    assert result.to_pydict() == held.append_column("prediction", [model.predict(held)]).to_pydict()


def test_named_columns_unknown_ids_and_deviations_can_be_predicted(on_spark, table):
    model = fastmf.BayesianALS(rank=2, epochs=2).fit(table)
    pairs = {"b": ["é1", "new", "é2"], "a": [-5, -5, 7]}
    entries = fastmf.read(on_spark(pa.table(pairs)), user="a", item="b")
    means, deviations = model.predict(pairs["a"], pairs["b"], return_std=True)
    result = fetch_table(model.predict(entries, return_std=True)).to_pydict()
    assert result == pairs | {"prediction": means.tolist(), "std": deviations.tolist()}


@pytest.mark.essential
def test_the_executors_measure_what_one_machine_does(spark, on_spark, model, table, monkeypatch):
    monkeypatch.setattr("fastmf.data.read.spark_frames.SparkEntries.load", None)
    strangers = pa.table({"userId": [1, 1, -5], "movie": ["é1", "new", "new"], "rating": [1.0, 2, 3]})
    held, seen = pa.concat_tables([table[20_000:], strangers]), table[:21_000]
    held = held.append_column("sample_weight", [np.arange(len(held)) % 3])
    found = fastmf.evaluate(model, on_spark(held), seen=on_spark(seen))
    assert found == pytest.approx(fastmf.evaluate(model, held, seen=seen))
    assert {"rmse", "baseline_mae", "coverage@10", "baseline_ndcg@10"} < found.keys()
    assert_nothing_is_kept(spark)


def test_a_block_with_nothing_to_rank_does_not_stop_the_others(on_spark):
    model = fastmf.ImplicitALS(rank=2).fit({"user": [1, 2, 2], "item": [7, 8, 9]})
    held = pa.table({"user": [1, 2], "item": [8, 9]})
    assert fastmf.evaluate(model, on_spark(held)) == fastmf.evaluate(model, held)
    with pytest.raises(ValueError, match="nothing to rank"):
        fastmf.evaluate(model, on_spark(held[1:]))
    with pytest.raises(ValueError, match="knows none"):
        fastmf.evaluate(model, on_spark(pa.table({"user": [5], "item": [5]})))


def test_mistakes_are_reported_before_any_job(spark, frame, model):
    with pytest.raises(TypeError, match="user ids given are text"):
        model.recommend(seen=spark.sql("SELECT '5' AS user, 'é1' AS item"))
    with pytest.raises(ValueError, match="n must be"):
        model.recommend(n=0, seen=frame)
    with pytest.raises(ValueError, match="'prediction' already"):
        model.predict(model.predict(frame))
