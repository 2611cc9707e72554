"""What test_cluster.py submits: a fit, during which the host that holds the first block of users dies."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
from pyspark.sql import SparkSession

import fastmf
from fastmf.backends.spark import SparkBackend
from fastmf.data.spark_cells import fetch_table

folder = Path(sys.argv[1]).resolve()
spark = SparkSession.builder.getOrCreate()
# There is no shared storage, so the rows are computed. The factors are too large to travel with a task.
rows = spark.range(0, 60_000, 1, 4).selectExpr(
    "concat('u', id % 10007) AS user", "id % 101 AS item", "pmod(hash(id % 7, id % 101), 5) + 1 AS rating"
)
backend = SparkBackend(fastmf.read(rows), False, False, 1)
holders = []


def host(_):
    """A worker's folder is named after its host, and holds its copy of the environment."""
    import fastmf

    return Path(fastmf.__file__).resolve().relative_to(folder).parts[0]


def after_epoch(record):
    holders.append(next(backend._blocks[0].each(host).fetch(0)))
    if record["epoch"] == 1:
        for pid in subprocess.check_output(["ip", "netns", "pids", holders[0]]).split():
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)


given = {"rank": 32, "epochs": 3, "regularization": 5.0}
model = fastmf.ALS(**given).fit(backend, callback=after_epoch)
alone = fastmf.ALS(**given).fit(fetch_table(rows))
np.testing.assert_allclose(model.user_factors_, alone.user_factors_, atol=2e-3)
assert model.recommend(n=2, seen=rows).count() == 2 * 10007
print("the block was on", *holders)
spark.stop()
