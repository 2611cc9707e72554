"""Python objects of any size in a Spark DataFrame, by the calls that every Spark and Spark Connect have.

An object is pickled and cut into small rows, so that no row, Arrow batch or job's result grows with it.
A ValueError or TypeError, which means a fault in the data, travels on as an object and is raised by whoever
reads it. Raised in a task, it would be tried again and reach the user wrapped in a Java stack trace.
"""

from __future__ import annotations

import math
import pickle
import re
import secrets
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from operator import attrgetter
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import xxhash

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

T = TypeVar("T")
U = TypeVar("U")
Batches = Iterator[pa.RecordBatch]

SCHEMA = "key int, place long, digest long, n_parts int, content binary"
PART_BYTES = 1 << 14  # Spark 3.5 puts 10,000 rows in an Arrow batch, whatever their size.
MARKED_PARTS = 16  # A fetch is planned from the place of every so-manyth part.
FETCH_BYTES = 1 << 27  # for one job, which Spark's default heap of 1 GB must hold a few times over

CHANGED = (
    "the DataFrame gave other rows when Spark computed it again: write it out, and fit on what is read back"
)


class Part(NamedTuple):
    key: int
    place: int  # rises through the partitions, and within each
    digest: int  # of the object
    n_parts: int
    content: bytes


@dataclass(frozen=True)
class Cell(Generic[T]):
    key: int
    place: int
    content: T


@dataclass(frozen=True, eq=False)
class Cells(Generic[T]):
    """Objects, each under an integer key. Like any DataFrame they are computed when needed."""

    frame: DataFrame

    @staticmethod
    def of(frame: DataFrame, work: Callable[[Batches], Iterable[tuple[int, U]]]) -> Cells[U]:
        """What `work` makes of each partition's rows, as pairs of key and object."""
        return Cells(frame.mapInArrow(lambda batches: _packed(work, batches), SCHEMA))

    def map(self, work: Callable[[Iterator[T]], Iterable[tuple[int, U]]]) -> Cells[U]:
        """What `work` makes of each partition's objects."""
        return Cells.of(self.frame, lambda batches: work(_objects(_parts(batches))))

    def each(self, work: Callable[[T], U]) -> Cells[U]:
        return self.map(lambda objects: ((0, work(one)) for one in objects))

    def union(self, other: Cells[T]) -> Cells[T]:
        return Cells(self.frame.union(other.frame))

    def under(self, key: int) -> Cells[T]:
        return Cells(self.frame.where(f"key = {key}"))

    def by_key(self, n_keys: int) -> Cells[T]:
        """Shuffled into a partition for each key."""
        from pyspark.sql.functions import expr

        # Spark deals rows out by hashes, so each key stands for a number that hashes to its partition.
        query = f"SELECT transform(sequence(0, {24 * n_keys}), number -> pmod(hash(number), {n_keys}))"
        numbers = np.unique(self.frame.sparkSession.sql(query).collect()[0][0], return_index=True)[1]
        listed = ", ".join(map(str, np.resize(numbers, n_keys)))
        return Cells(self.frame.repartition(n_keys, expr(f"array({listed})[key]")))

    def grouped(self, n_keys: int, work: Callable[[int, list[T]], Iterable[tuple[int, U]]]) -> Cells[U]:
        """What `work` makes of each key and its objects."""

        def each_group(batches: Batches) -> Iterator[tuple[int, U]]:
            objects: list[T]
            for key, objects in groups(batches):
                yield from work(key, objects)

        return Cells.of(self.by_key(n_keys).frame, each_group)

    @contextmanager
    def kept(self) -> Iterator[Cells[T]]:
        """Cached, and under a name: Spark Connect would otherwise send and resolve the plan for every job."""
        session, name = self.frame.sparkSession, f"fastmf_{secrets.token_hex(8)}"
        self.frame.createTempView(name)
        try:
            session.catalog.cacheTable(name)
            yield Cells(session.table(name))
        finally:
            with suppress(Exception):  # If the session has ended, it has freed everything.
                session.catalog.dropTempView(name)

    def fetch(self, n_bytes: float = math.inf) -> Iterator[T]:
        """The objects, in order, on the driver. Unless their `n_bytes` are few, by several jobs."""
        limit = fetch_limit(self.frame.sparkSession)
        if n_bytes <= limit:
            yield from _objects(_collected(self.frame))
            return
        with self.kept() as cells:
            marks = cells.frame.where(f"place % {MARKED_PARTS} = 0").select("place").collect()
            starts = sorted(mark.place for mark in marks)[:: limit // (MARKED_PARTS * PART_BYTES)]
            bounds = pairwise([*starts, 2**63 - 1])
            runs = (cells.frame.where(f"place >= {start} AND place < {stop}") for start, stop in bounds)
            yield from _objects(chain.from_iterable(map(_collected, runs)))


def groups(batches: Batches) -> Iterator[tuple[int, list[T]]]:
    """Each key of a partition with its objects, in the order that they had before the shuffle."""
    objects: dict[int, list[T]] = defaultdict(list)
    cells: Iterator[Cell[T]] = _cells(_parts(batches))
    for cell in sorted(cells, key=attrgetter("place")):
        objects[cell.key].append(cell.content)
    while objects:
        yield objects.popitem()


def fetch_limit(session: SparkSession) -> int:
    """The bytes to fetch in one job. Half of Spark's limit is left for what it adds to a result."""
    setting = session.conf.get("spark.driver.maxResultSize", "1g")
    number, unit = re.findall(r"(\d+)([kmgtp]?)", setting.lower())[0]
    allowed = int(number) * 1024 ** " kmgtp".index(unit or " ")
    if 0 < allowed < 2**20:
        raise ValueError(f"spark.driver.maxResultSize is {setting}, but fastmf needs at least 1m")
    return min(FETCH_BYTES, allowed // 2 or FETCH_BYTES)


def plainly_named(frame: DataFrame) -> DataFrame:
    """With the columns c0, c1, ..., which Spark cannot take for expressions."""
    return frame.toDF(*(f"c{at}" for at in range(len(frame.columns))))


def fetch_table(frame: DataFrame) -> pa.Table:
    """All of a DataFrame, on the driver."""
    from pyspark.sql.pandas.types import to_arrow_schema

    plain = plainly_named(frame)
    batches = list(Cells.of(plain, lambda batches: ((0, batch) for batch in batches)).fetch())
    table = pa.Table.from_batches(batches, None if batches else to_arrow_schema(plain.schema))
    return table.rename_columns(frame.columns)


def _packed(work: Callable[[Batches], Iterable[tuple[int, object]]], batches: Batches) -> Batches:
    from pyspark import TaskContext

    place = TaskContext.get().partitionId() << 40
    for key, content in _with_fault(partial(work, batches)):
        pickled = pickle.dumps(content, pickle.HIGHEST_PROTOCOL)
        digest = xxhash.xxh3_64_intdigest(pickled, seed=place) >> 1
        n_parts = math.ceil(len(pickled) / PART_BYTES)
        for first in range(0, n_parts, 256):
            numbers = range(first, min(first + 256, n_parts))
            columns = [
                pa.repeat(pa.scalar(key, pa.int32()), len(numbers)),
                pa.array([place + at for at in numbers], pa.int64()),
                pa.repeat(pa.scalar(digest, pa.int64()), len(numbers)),
                pa.repeat(pa.scalar(n_parts, pa.int32()), len(numbers)),
                pa.array([pickled[at * PART_BYTES : (at + 1) * PART_BYTES] for at in numbers], pa.binary()),
            ]
            yield pa.RecordBatch.from_arrays(columns, list(Part._fields))
        place += n_parts
    deque(batches, maxlen=0)  # Spark starts a new Python process after one that leaves input unread.


def _with_fault(work: Callable[[], Iterable[tuple[int, object]]]) -> Iterator[tuple[int, object]]:
    try:
        yield from work()
    except (ValueError, TypeError) as fault:
        yield 0, fault


def _parts(batches: Batches) -> Iterator[Part]:
    for batch in batches:
        for start in range(0, len(batch), 256):
            yield from map(Part, *batch.slice(start, 256).to_pydict().values())


def _collected(frame: DataFrame) -> list[Part]:
    return sorted((Part(*row) for row in frame.collect()), key=attrgetter("place"))


def _objects(parts: Iterable[Part]) -> Iterator[T]:
    cells: Iterator[Cell[T]] = _cells(parts)
    return (cell.content for cell in cells)


def _cells(parts: Iterable[Part]) -> Iterator[Cell[T]]:
    """Each object, once its last part has come."""
    begun: dict[int, list[Part]] = defaultdict(list)
    for part in parts:
        begun[part.digest].append(part)
        if len(begun[part.digest]) == part.n_parts:
            yield _joined(begun.pop(part.digest))
    if begun:
        raise ValueError(CHANGED)


def _joined(parts: list[Part]) -> Cell[T]:
    parts.sort(key=attrgetter("place"))
    content = pickle.loads(b"".join(part.content for part in parts))
    if isinstance(content, Exception):
        raise content
    return Cell(parts[0].key, parts[0].place, content)
