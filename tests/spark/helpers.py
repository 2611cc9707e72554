import os
import shutil

import numpy as np
import pyarrow as pa
import pytest

from fastmf.data.spark_cells import fetch_table

IS_CONNECT = os.environ.get("FASTMF_TEST_CONNECT") == "1"
SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
    "spark.default.parallelism": "2",
    "spark.locality.wait": "0",
    "spark.driver.maxResultSize": "1m",  # So that small data meets this ceiling.
    "spark.connect.grpc.binding.address": "127.0.0.1",
    # Short-lived JVMs start sooner without the optimizing compiler.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
}


def require_spark():
    sql = pytest.importorskip("pyspark.sql", reason="needs pyspark, from the spark extra")
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("Spark needs Java 17 or later")
    return sql


def ordered(lists):
    table = lists if isinstance(lists, pa.Table) else fetch_table(lists)
    return table.sort_by([("user", "ascending"), ("rank", "ascending")]).to_pydict()


def assert_same(model, expected):
    assert (model.user_index, model.item_index) == (expected.user_index, expected.item_index)
    for side in ("user", "item"):
        for name in (f"{side}_factors_", f"{side}_biases_"):
            np.testing.assert_allclose(getattr(model, name), getattr(expected, name), atol=2e-3)
    for name in expected.history_[0].keys() - {"seconds"}:
        found, wanted = ([record[name] for record in one.history_] for one in (model, expected))
        assert found == pytest.approx(wanted, rel=1e-5)


def assert_nothing_is_kept(spark):
    assert spark.sql("SHOW VIEWS").collect() == []
    assert IS_CONNECT or spark.sparkContext._jsc.getPersistentRDDs().size() == 0
