"""These tests start a cluster of two executor processes on the loopback interface."""

import os
import shutil
import sys
from contextlib import chdir

import numpy as np
import pyarrow as pa
import pytest


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    """Where Spark looks for a relative path: its working folder when it started."""
    return tmp_path_factory.mktemp("working")


@pytest.fixture(scope="package")
def spark(tmp_path_factory, folder):
    sql = pytest.importorskip("pyspark.sql", reason="needs pyspark, from the spark extra")
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("Spark needs Java 17 or later")
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.default.parallelism": "2",
        "spark.locality.wait": "0",
        "spark.local.dir": str(tmp_path_factory.mktemp("spark")),
        # Short-lived JVMs start sooner without the optimizing compiler.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        with chdir(folder):
            session = (
                sql.SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
            )
        with session:
            yield session


@pytest.fixture(scope="package")
def table():
    """Integer users and text items, in no order."""
    rng = np.random.default_rng(0)
    user, item = np.divmod(rng.choice(2500 * 60, 30_000, replace=False), 60)
    scores = rng.normal(size=(2500, 3)) @ rng.normal(size=(3, 60))
    rating = (8 + scores[user, item] + rng.normal(0, 0.3, len(user))).round().clip(0)
    return pa.table({"userId": user * 10**10 - 5, "movie": [f"é{code}" for code in item], "rating": rating})


@pytest.fixture(scope="package")
def frame(spark, table):
    return spark.createDataFrame(table).repartition(3)
