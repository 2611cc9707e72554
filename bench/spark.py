"""fastmf beside MLlib's ALS, in one Spark session on this machine: python -m bench.spark --help"""

import os
import sys
import time
import warnings
from functools import partial

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import fastmf
from bench import datasets, scores
from bench.harness import show
from fastmf.backends.spark_cluster import Cluster

SOURCES = {
    "tiny": partial(datasets.load, "tiny"),
    "1m": lambda: datasets.Ratings(*datasets.synthetic(6040, 3706, draws=1_250_000)),
    "10m": partial(datasets.load, "10m"),
}
# The best λ for MLlib's objective on both matrices, of 0.03, 0.045, 0.06, 0.08 and 0.11.
MLLIB_REGULARIZATION = 0.06


def session(master, connect, memory):
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {"connect.grpc.binding.address": "127.0.0.1"}
    settings |= {"ui.enabled": "false", "ui.showConsoleProgress": "false", "log.level": "ERROR"}
    builder = SparkSession.builder.config(
        map={f"spark.{name}": value for name, value in (settings | memory).items()}
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Failed to set")  # Spark Connect's server has the settings already.
        return (builder.remote(master) if connect else builder.master(master)).getOrCreate()


class Contest:
    """Every fit starts from the same Parquet file, and its time ends when the factors have been computed."""

    def __init__(self, spark, name):
        self.train, self.test = datasets.split(SOURCES[name]())
        table = pa.table(self.train._asdict())
        path = datasets.cached(
            f"{name}-train.parquet", partial(pq.write_table, table, row_group_size=1 << 16)
        )
        self.table, self.frame = table, spark.read.parquet(str(path))

    def error(self, predicted):
        return scores.rmse(predicted, self.train, self.test)

    def mllib(self, rank, epochs):
        from pyspark.ml.recommendation import ALS

        cores = Cluster(self.frame.sparkSession).n_cores  # as many blocks as fastmf makes
        peer = ALS(rank=rank, maxIter=epochs, regParam=MLLIB_REGULARIZATION, ratingCol="value", seed=0)
        began = time.perf_counter()
        model = peer.setNumBlocks(cores).fit(self.frame)
        seconds, sides = time.perf_counter() - began, []
        for factors, asked in ((model.userFactors, self.test.user), (model.itemFactors, self.test.item)):
            table = factors.toArrow()
            vectors = np.full((max(asked.max(), table["id"].to_numpy().max()) + 1, rank), np.nan, np.float32)
            vectors[table["id"].to_numpy()] = np.stack(table["features"].to_numpy())
            sides.append(vectors[asked])
        predicted = np.nan_to_num(np.einsum("ij,ij->i", *sides), nan=self.train.value.mean())
        return {"seconds": seconds, "epochs": epochs} | self.error(predicted)

    def fastmf(self, model, target=None):
        """With a `target`, just the epochs that reach that test error on one machine."""
        if target is not None:
            reached = lambda record: record["validation_rmse"] <= target  # noqa: E731
            model.fit(self.table, validation=self.test._asdict(), callback=reached)
            model.epochs = len(model.history_)
        alone = self.error(model.fit(self.table).predict(self.test.user, self.test.item))["rmse"]
        began = time.perf_counter()
        model.fit(self.frame)
        result = {"seconds": time.perf_counter() - began, "epochs": len(model.history_)}
        result |= self.error(model.predict(self.test.user, self.test.item))
        return result | {"rmse ÷ one machine's": f"{result['rmse'] / alone:.6f}"}


def many_users(spark, n_users, rank, epochs):
    """Each user has a UUID and three ratings."""
    digits = f"md5(CAST(id % {n_users} AS STRING))"
    parts = [
        f"substr({digits}, {start}, {length})"
        for start, length in ((1, 8), (9, 4), (13, 4), (17, 4), (21, 12))
    ]
    frame = spark.range(3 * n_users).selectExpr(
        f"concat_ws('-', {', '.join(parts)}) AS user",
        f"pmod(hash(id), 5000) + 5000 * (id DIV {n_users}) AS item",
        "pmod(hash(id, 1), 5) + 1 AS rating",
    )
    began = time.perf_counter()
    model = fastmf.ALS(rank, epochs=epochs, regularization=5.0).fit(frame)
    seconds = time.perf_counter() - began
    return {"seconds": seconds, "epochs": len(model.history_), "users": len(model.user_index)}


@click.command(context_settings={"show_default": True})
@click.option("--data", default="10m", type=click.Choice(SOURCES))
@click.option("--rank", default=32)
@click.option("--epochs", default=10, help="MLlib's; 10 is its default.")
@click.option("--master", default="local-cluster[2,1,4096]")
@click.option("--target", type=float, help="A test error to reach, in place of running MLlib.")
@click.option("--mllib-only", is_flag=True)
@click.option("--connect", is_flag=True, help="Go through Spark Connect.")
@click.option("--uuids", type=int, help="Instead, fit so many users with UUIDs under Spark's default limits.")
def main(data, rank, epochs, master, target, mllib_only, connect, uuids):
    """Time whole fits, after both libraries have warmed the session up on a tiny matrix."""
    if uuids:
        with session(master, connect, {}) as spark:
            show(f"{uuids:,} users, rank {rank}, {master}", {"ALS": many_users(spark, uuids, rank, epochs)})
        return
    with session(master, connect, {"driver.memory": "4g", "executor.memory": "4g"}) as spark:
        tiny, contest, rows = Contest(spark, "tiny"), Contest(spark, data), {}
        tiny.frame = tiny.frame.repartition(2 * Cluster(spark).n_cores)  # for every executor
        if target is None:
            tiny.mllib(rank, 2)
            rows["MLlib"] = contest.mllib(rank, epochs)
            target = rows["MLlib"]["rmse"]
        if not mllib_only:
            tiny.fastmf(fastmf.BayesianALS(rank, epochs=2))
            rows["fastmf BayesianALS, to that error"] = contest.fastmf(fastmf.BayesianALS(rank), target)
            rows["ALS(), whole fit"] = contest.fastmf(fastmf.ALS(rank))
            rows["BayesianALS(), whole fit"] = contest.fastmf(fastmf.BayesianALS(rank))
    show(f"{data}, rank {rank}, {master}", rows)


if __name__ == "__main__":
    main()
