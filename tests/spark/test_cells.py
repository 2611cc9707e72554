import numpy as np
import pyarrow as pa
import pytest

from fastmf.backends import spark_cluster
from fastmf.backends.spark_cluster import Cluster
from fastmf.data.spark_cells import Cells, fetch_table
from tests.spark.helpers import assert_nothing_is_kept

pytestmark = pytest.mark.essential


def test_objects_beyond_the_result_size_limit_come_whole_and_in_order(spark):
    def noise(batches):
        for batch in batches:
            for number in batch.column(0).to_pylist():
                yield 0, np.random.default_rng(number // 2).bytes(700_000 * number)

    fetched = list(Cells.of(spark.range(0, 4, 1, 2), noise).fetch())
    assert fetched == [np.random.default_rng(number // 2).bytes(700_000 * number) for number in range(4)]
    assert_nothing_is_kept(spark)


def test_each_key_gets_a_partition_of_its_own_and_its_objects_in_order(spark):
    def deal(batches):
        return ((number % 7, number) for batch in batches for number in batch.column(0).to_pylist())

    def describe(key, numbers):
        from pyspark import TaskContext

        yield 0, (TaskContext.get().partitionId(), key, numbers)

    found = list(Cells.of(spark.range(0, 70, 1, 3), deal).grouped(7, describe).fetch(0))
    assert found == [(key, key, list(range(key, 70, 7))) for key in range(7)]


def test_an_empty_frame_keeps_its_columns(spark):
    assert fetch_table(spark.range(0)).schema.types == [pa.int64()]


def test_large_arrays_arrive_aligned_and_are_sent_once(spark, monkeypatch):
    monkeypatch.setattr(spark_cluster, "CONNECT_INLINE_BYTES", 1000)
    monkeypatch.setattr(spark_cluster, "BROADCAST_BYTES", 300_000)
    arrays = [np.arange(200_001, dtype=np.float32), np.arange(5, dtype=np.int8), np.empty(0)]
    with Cluster(spark) as cluster:
        parcel = cluster.send(arrays, lasting=False)
        assert cluster.send(arrays[0].copy(), lasting=False).buffers[0] is parcel.buffers[0]

        def look(batches):
            for array in parcel.open():
                yield 0, (array.sum(), len(array) and array.ctypes.data % 64)

        assert list(Cells.of(spark.range(0, 1, 1, 1), look).fetch(0)) == [(one.sum(), 0) for one in arrays]


def test_another_version_on_the_executors_is_refused_before_any_work(spark, monkeypatch):
    monkeypatch.setattr("fastmf.__version__", "0.0.1")
    with pytest.raises(RuntimeError, match=r"this is fastmf 0\.0\.1, but an executor has fastmf"):
        Cluster(spark)
