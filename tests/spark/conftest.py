"""These tests start two executor processes on the loopback interface.

With FASTMF_TEST_CONNECT=1 they reach them through Spark Connect. Those marked `essential` touch every call
that fastmf makes of Spark, and CI runs them on each kind of session.
"""

import sys
import warnings
from contextlib import chdir

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.spark.helpers import IS_CONNECT, SETTINGS, require_spark


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    """Where Spark looks for a relative path: its working folder when it started."""
    return tmp_path_factory.mktemp("working")


@pytest.fixture(scope="package")
def spark(tmp_path_factory, folder):
    builder = require_spark().SparkSession.builder.config(map=SETTINGS)
    builder = builder.config("spark.local.dir", str(tmp_path_factory.mktemp("spark")))
    cluster = "local-cluster[2,1,1024]"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        with chdir(folder), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Failed to set")  # Its server has the settings already.
            session = (builder.remote(cluster) if IS_CONNECT else builder.master(cluster)).getOrCreate()
        assert (".connect." in type(session).__module__) == IS_CONNECT
        yield session
        session.stop()


@pytest.fixture(scope="package")
def on_spark(spark, tmp_path_factory):
    """Makes a DataFrame of an Arrow table, in two partitions that keep its order."""

    def make(table):
        folder = tmp_path_factory.mktemp("table")
        half = len(table) // 2
        frames = []
        for name, part in (("first", table[:half]), ("second", table[half:])):
            pq.write_table(part, folder / name)
            frames.append(spark.read.parquet(str(folder / name)))
        return frames[0].union(frames[1])

    return make


@pytest.fixture(scope="package")
def table():
    """Integer users and text items, in no order."""
    rng = np.random.default_rng(0)
    user, item = np.divmod(rng.choice(2500 * 60, 30_000, replace=False), 60)
    scores = rng.normal(size=(2500, 3)) @ rng.normal(size=(3, 60))
    rating = (8 + scores[user, item] + rng.normal(0, 0.3, len(user))).round().clip(0)
    return pa.table({"userId": user * 10**10 - 5, "movie": [f"é{code}" for code in item], "rating": rating})


@pytest.fixture(scope="package")
def frame(on_spark, table):
    return on_spark(table).repartition(3)
