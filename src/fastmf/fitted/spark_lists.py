"""Lists and predictions as Spark DataFrames, which the executors compute from a copy of the model."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from fastmf._system.threads import thread_count
from fastmf.backends.base import ITEMS, USERS
from fastmf.backends.dense import Doubles, Longs
from fastmf.backends.spark import pieces_of
from fastmf.backends.spark_blocks import Share
from fastmf.backends.spark_cluster import Cluster
from fastmf.data.arrays import to_arrow
from fastmf.data.ids.encoding import Encoder
from fastmf.data.ids.index import Ids
from fastmf.data.interactions import Interactions
from fastmf.data.read.entries import ids_of
from fastmf.data.read.layout import ReadOptions
from fastmf.data.read.reading import read_timed_pairs
from fastmf.data.read.spark_frames import SparkEntries
from fastmf.data.spark_cells import Batches, Cells, groups, plainly_named
from fastmf.fitted.arguments import IdList
from fastmf.fitted.catalog import Catalog
from fastmf.fitted.fitted_model import FittedModel
from fastmf.fitted.lists import Lists, as_table
from fastmf.fitted.rules import Rules

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

BLOCK_USERS = 100_000
# Spark has no unsigned integers, and Spark 3.5 takes no large strings.
SPARK_TYPES = {pa.uint64(): pa.decimal128(20, 0), pa.large_string(): pa.string()}

Labelled = tuple[str, Share]  # with what the entries are, such as "seen"
Predict = Callable[..., Doubles | tuple[Doubles, Doubles]]  # a model's method


@dataclass(frozen=True, eq=False)
class UserBlocks:
    """Runs of users, each of which meets its users' rows of some DataFrames in one task."""

    users: Ids
    cuts: Longs

    @classmethod
    def of(cls, users: Ids, cluster: Cluster) -> UserBlocks:
        n_blocks = cluster.block_count(len(users) / BLOCK_USERS)
        return cls(users, np.linspace(0, len(users), n_blocks + 1).astype(np.int64))

    def __len__(self) -> int:
        return len(self.cuts) - 1

    def ids(self, block: int) -> Ids:
        return self.users.subset(np.arange(self.cuts[block], self.cuts[block + 1]))

    def deal(self, label: str, pieces: Cells[Interactions], items: Ids, cluster: Cluster) -> Cells[Labelled]:
        """The rows that concern these users and `items`, under their blocks."""
        parcel = cluster.send((self, items))

        def deal(partition: Iterator[Interactions]) -> Iterator[tuple[int, Labelled]]:
            blocks, items = parcel.open()
            for piece in partition:
                for block, share in Share.of(piece, blocks.users, items).dealt(blocks.cuts):
                    yield block, (label, share)

        return pieces.map(deal)

    def gathered(self, block: int, label: str, dealt: list[Labelled], like: Interactions) -> Interactions:
        """The reverse of `deal`, for one block. `like` has the items, and says what the values mean."""
        shares = [share for its_label, share in dealt if its_label == label]
        rows = Share.joined(shares or [Share.empty()])
        codes = replace(like, user_index=self.ids(block), user_codes=rows.rows, item_codes=rows.columns)
        return replace(codes, values=rows.values, weights=rows.weights, times=rows.times)


def seen_entries(seen: DataFrame, model: FittedModel) -> SparkEntries:
    """A row without a value is no entry, and only a history has an order."""
    roles = ["user", "item", "value", "time"] if model.scorer.READS_HISTORIES else ["user", "item", "value"]
    return SparkEntries.of(seen, like=model.catalog.layout).only(*roles)


def no_entries(source: SparkEntries, users: Ids, items: Ids) -> Interactions:
    """It stands for `source` until a block's rows have been gathered."""
    none = Share.empty()
    empty = Interactions(users, items, none.rows, none.columns, none.values)
    return replace(empty, columns=source.columns, is_implicit=source.is_implicit)


def check_id_types(source: SparkEntries, catalog: Catalog) -> None:
    """At once, and not when a lazy result is computed."""
    for user, item in source.only("user", "item").frame.dropna().take(1):
        catalog.locate(USERS, [user])
        catalog.locate(ITEMS, [item])


def lists_on_spark(model: FittedModel, users: IdList | None, n: int, rules: Rules, unknown: str) -> DataFrame:
    """`recommend`, lazily, where `rules.seen` is a Spark DataFrame or what `fastmf.read` made of one."""
    from pyspark.sql.pandas.types import from_arrow_schema

    catalog, source = model.catalog, seen_entries(rules.seen, model)
    asked = catalog.user_index
    if users is not None:
        encoder = Encoder()
        encoder.add(ids_of(users, "user", None, False))
        asked = encoder.finish()[0]
    catalog.locate(USERS, asked, unknown)

    # Trying no user here reports bad options at once, and gives the result's types.
    reads_seen = rules.exclude_seen or (model.scorer.READS_HISTORIES and catalog.timeline is None)
    check_id_types(source, catalog)
    like = no_entries(source, catalog.user_index, catalog.item_index)
    rules = replace(rules, seen=like if reads_seen else None)
    example = as_table(Lists(model, 1).for_users([], n, rules, unknown))
    types = dict(zip(example.column_names, example.schema.types, strict=True)) | {"user": asked.take([]).type}
    schema = pa.schema({name: SPARK_TYPES.get(kind, kind) for name, kind in types.items()})

    cluster = Cluster(source.frame.sparkSession)
    blocks = UserBlocks.of(asked, cluster)
    dealt: Cells[Labelled] = Cells.of(cluster.session.range(0, len(blocks), 1, 1), _one_for_each_block)
    if reads_seen:
        dealt = dealt.union(blocks.deal("seen", pieces_of(source, False), catalog.item_index, cluster))
    parcel = cluster.send(partial(_lists, model, blocks, n, rules, schema))
    by_block = dealt.by_key(len(blocks)).frame
    return by_block.mapInArrow(lambda batches: parcel.open()(batches), from_arrow_schema(schema))


def _one_for_each_block(numbers: Batches) -> Iterator[tuple[int, Labelled]]:
    """A block whose users have seen nothing must be answered too."""
    for batch in numbers:
        for block in batch.column(0).to_pylist():
            yield block, ("", Share.empty())


def _lists(
    model: FittedModel, blocks: UserBlocks, n: int, rules: Rules, schema: pa.Schema, batches: Batches
) -> Batches:
    dealt: list[Labelled]
    for block, dealt in groups(batches):
        its_rules = rules
        if isinstance(rules.seen, Interactions):
            its_rules = replace(rules, seen=blocks.gathered(block, "seen", dealt, rules.seen))
        users = blocks.users.take(np.arange(blocks.cuts[block], blocks.cuts[block + 1]))
        for batch in Lists(model, thread_count(None)).for_users(users, n, its_rules, "fallback"):
            yield batch.cast(schema)


def predictions_on_spark(
    pairs: DataFrame, catalog: Catalog, predict: Predict, names: list[str], timed: bool
) -> DataFrame:
    """The DataFrame, lazily, with a column of these `names` for each array that `predict` gives."""
    from pyspark.sql.types import DoubleType, StructField, StructType

    if isinstance(pairs, SparkEntries):
        source, frame = pairs, pairs.frame.toDF(*pairs.columns.values())
        positions = {role: at for at, role in enumerate(source.columns)}
    else:
        source = SparkEntries.of(pairs, ReadOptions(value=False, weight=False), catalog.layout)
        frame, positions = pairs, source.layout.positions
    for name in set(names) & set(map(str.lower, frame.columns)):
        raise ValueError(f"the DataFrame has a column {name!r} already: drop it or rename it")
    check_id_types(source, catalog)
    predict(catalog.user_index.take([0]), catalog.item_index.take([0]))  # It reports bad options at once.

    options = ReadOptions(positions["user"], positions["item"], time=timed and positions.get("time", False))
    parcel = Cluster(frame.sparkSession).send(partial(_predictions, predict, options, names))
    plain = plainly_named(frame)
    schema = StructType([*plain.schema, *(StructField(name, DoubleType()) for name in names)])
    return plain.mapInArrow(lambda batches: parcel.open()(batches), schema).toDF(*frame.columns, *names)


def _predictions(predict: Predict, options: ReadOptions, names: list[str], batches: Batches) -> Batches:
    for batch in batches:
        users, items, times = read_timed_pairs(batch, options)
        for name, column in zip(names, np.atleast_2d(predict(users, items, times=times)), strict=True):
            batch = batch.append_column(name, to_arrow(column))
        yield batch
