import os
import signal

import numpy as np
import pyarrow as pa
import pytest

import fastmf
from fastmf.backends import spark as spark_backend
from fastmf.backends.spark import SparkBackend
from fastmf.data.read.spark_frames import SparkEntries


def assert_same(model, expected):
    assert (model.user_index, model.item_index) == (expected.user_index, expected.item_index)
    for side in ("user", "item"):
        for name in (f"{side}_factors_", f"{side}_biases_"):
            np.testing.assert_allclose(getattr(model, name), getattr(expected, name), atol=2e-3)
    for name in expected.history_[0].keys() - {"seconds"}:
        assert [r[name] for r in model.history_] == pytest.approx(
            [r[name] for r in expected.history_], rel=1e-5
        )


def n_cached(spark):
    return spark.sparkContext._jsc.getPersistentRDDs().size()


def test_als_chooses_and_learns_what_it_does_on_one_machine(spark, frame, table, tmp_path):
    model, alone = (fastmf.ALS(rank=4, epochs=2).fit(data) for data in (frame, table))
    assert_same(model, alone)
    assert model.regularization_ == pytest.approx(alone.regularization_)
    assert n_cached(spark) == 0
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(fastmf.load(tmp_path / "model").predict(table), model.predict(table))
    with pytest.raises(ValueError, match="seen="):
        model.recommend()


def test_bayesian_als_takes_weights_and_features(spark, table):
    table = table.append_column("sample_weight", [np.random.default_rng(0).uniform(0, 2, len(table))])
    features = {"movie": [f"é{code}" for code in range(65)], "year": np.arange(65.0)}
    fits = (
        fastmf.BayesianALS(6, epochs=3).fit(data, item_features=features)
        for data in (spark.createDataFrame(table), table)
    )
    assert_same(*fits)


def test_implicit_als_adds_repeats_up_and_validates_without_seen_items(spark, table):
    table, held = pa.concat_tables([table[:25_000], table[:500]]), table[25_000:]
    given = {"rank": 4, "epochs": 2, "alpha": 2.0, "regularization": 20.0, "confidence": "linear"}
    model = fastmf.ImplicitALS(**given).fit(
        spark.createDataFrame(table), validation=spark.createDataFrame(held)
    )
    assert_same(model, fastmf.ImplicitALS(**given).fit(table, validation=held))


def test_named_columns_times_and_long_decimal_ids_give_one_machines_matrix(spark):
    rows = spark.range(600, numPartitions=3).selectExpr(
        "CAST(id % 7 AS DECIMAL(30, 0)) + IF(id = 599, 1000000000000000000000000BD, 0) AS `who.is`",
        "IF(id = 3, NULL, 1000000 + id / 1024) AS `how good`",
        "timestamp_seconds(id * 7 % 601) AS `a``b`",
        "CAST(id % 5 AS SHORT) AS what",
    )
    named = {"user": "who.is", "item": "what", "value": "how good", "time": "a`b"}
    backend = SparkBackend(fastmf.read(rows, **named), "last", 1)
    matrix, expected = backend.sample(1000, 0), fastmf.read(rows.toArrow(), **named).to_matrix("last", 1)
    backend.close()
    assert (matrix.users, matrix.items, matrix.origin) == (expected.users, expected.items, expected.origin)
    for name in ("offsets", "indices", "values"):
        np.testing.assert_array_equal(getattr(matrix.by_user, name), getattr(expected.by_user, name))


@pytest.mark.parametrize(
    ("method", "rows", "error", "message"),
    [
        ("ALS", "(1, 2, 3d), (4, 5, double('nan'))", ValueError, "user=4, item=5.*not finite"),
        ("ALS", "(1, 2, 3), (NULL, 5, 1)", ValueError, "the user id is empty"),
        ("ALS", "(1, 2, 3), (1, 2, 4)", ValueError, "user 1 and item 2 .* no order"),
        ("ALS", "(1, 2, double(NULL))", ValueError, "nothing to fit"),
        ("ALS", "(date'2020-01-01', 2, 3)", TypeError, "integers or all text"),
        ("ImplicitALS", "(1, 2, 3), (4, 5, -1)", ValueError, "user 4 and item 5 .* negative"),
        ("SGD", "(1, 2, double('nan'))", ValueError, "one machine"),
    ],
)
def test_bad_data_is_refused_with_a_plain_error(spark, method, rows, error, message):
    with pytest.raises(error, match=message):
        getattr(fastmf, method)().fit(spark.sql(f"SELECT * FROM VALUES {rows} AS t(user, item, rating)"))
    assert n_cached(spark) == 0


def test_columns_are_chosen_as_for_any_frame(spark):
    times = spark.range(5).selectExpr("id AS a", "id AS b", "1700000000 + id AS c")
    with pytest.raises(ValueError, match="looks like timestamps"):
        fastmf.read(times)
    with pytest.raises(ValueError, match="no user column 'd'"):
        fastmf.read(times, user="d")
    assert fastmf.read(times, time="c").columns == {"user": "a", "item": "b", "time": "c"}


def test_a_checkpoint_resumes_on_other_blocks(frame, table, tmp_path, monkeypatch):
    def model():
        return fastmf.ALS(rank=4, epochs=2, regularization=5.0)

    model().fit(frame, checkpoint=tmp_path, callback=lambda record: True)
    monkeypatch.setattr(spark_backend, "BLOCK_ENTRIES", 10_000)
    assert_same(model().fit(frame, checkpoint=tmp_path), model().fit(table))


def test_rows_that_change_when_computed_again_are_refused(spark, tmp_path):
    def changing(batches):
        for batch in batches:
            yield batch.append_column("rating", pa.array(np.random.default_rng().random(len(batch))))

    pairs = spark.range(50, numPartitions=1).selectExpr("id % 7 AS user", "id AS item")
    backend = SparkBackend(
        SparkEntries.of(pairs.mapInArrow(changing, "user long, item long, rating double")), "last", 1
    )
    before = backend.fingerprint()
    assert backend.fingerprint() == before
    backend._blocks[0].unpersist(blocking=True)
    backend._blocks[0]._jrdd.rdd().cleanShuffleDependencies(True)
    with pytest.raises(ValueError, match="other rows"):
        backend.fingerprint()
    backend.close()


@pytest.mark.skipif(not os.path.exists("/proc"), reason="finds the executor through /proc")
def test_a_fit_survives_the_death_of_an_executor(spark, frame, table):
    def executor(_):
        with open(f"/proc/{os.getppid()}/stat") as stat:  # A worker's parent is the executor's Python daemon.
            return int(stat.read().rpartition(")")[2].split()[1])

    def kill(record):
        if record["epoch"] == 1:
            os.kill(backend._blocks[0].map(executor).collect()[0], signal.SIGKILL)

    given = {"rank": 4, "epochs": 3, "regularization": 5.0}
    backend = SparkBackend(SparkEntries.of(frame), "last", 1)
    assert_same(fastmf.ALS(**given).fit(backend, callback=kill), fastmf.ALS(**given).fit(table))
