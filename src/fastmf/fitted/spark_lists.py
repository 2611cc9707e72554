"""Recommendations as a Spark DataFrame: each block of users meets what it has seen, on an executor."""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastmf._system.threads import thread_count
from fastmf.backends.base import USERS
from fastmf.backends.spark import MAX_BLOCKS, block_count
from fastmf.backends.spark_blocks import as_cells, dealt
from fastmf.data.arrays import to_arrow
from fastmf.data.ids.encoding import Encoder
from fastmf.data.ids.index import Ids
from fastmf.data.interactions import Interactions
from fastmf.data.read.entries import ids_of
from fastmf.data.read.spark_frames import SparkEntries, in_pieces, interactions_of
from fastmf.fitted.arguments import IdList
from fastmf.fitted.fitted_model import FittedModel
from fastmf.fitted.lists import Lists, as_table
from fastmf.fitted.rules import Rules

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

PARTITION_USERS = 100_000
BLOCKS_PER_PARTITION = 8  # Spark deals blocks out by their hashes, which evens out only over several.


@dataclass(frozen=True, eq=False)
class _Request:
    model: FittedModel
    users: Ids
    cuts: NDArray[np.int64]
    columns: dict[str, str]
    n: int
    rules: Rules
    schema: pa.Schema

    def deal(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """The pairs that concern these users and the model's items, by block."""
        for piece in in_pieces(batches):
            data = interactions_of(piece, self.columns)
            rows = self.users.locate(data.user_index, "user")[data.user_codes]
            columns = self.model.catalog.item_index.locate(data.item_index, "item")[data.item_codes]
            known = (rows >= 0) & (columns >= 0)
            shares = [share for _, share in dealt({"row": rows[known], "column": columns[known]}, self.cuts)]
            yield pa.RecordBatch.from_arrays(
                [to_arrow(np.arange(len(shares))), as_cells(shares)], ["block", "pairs"]
            )

    def answer(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        shares: dict[int, list[bytes]] = defaultdict(list)
        for batch in batches:
            for block, cell in zip(*batch.to_pydict().values(), strict=True):
                shares[block] += [cell] if cell else []
        for block in sorted(shares):
            users = self.users.subset(np.arange(*self.cuts[block : block + 2]))
            pairs, none = [pickle.loads(cell) for cell in shares.pop(block)], np.empty(0, np.int32)
            rows, columns = (
                np.concatenate([none, *(part[name] for part in pairs)]) for name in ("row", "column")
            )
            seen = Interactions(
                users, self.model.catalog.item_index, rows, columns, np.ones(len(rows), np.float32)
            )
            rules = replace(self.rules, seen=seen if self.rules.exclude_seen else None)
            lists = Lists(self.model, thread_count(None))  # An executor has its own threads.
            ids = users.take(np.arange(len(users)))
            for batch in lists.for_users(ids, self.n, rules, "fallback"):
                yield batch.cast(self.schema)


def lists_on_spark(
    model: FittedModel, users: IdList | None, n: int, rules: Rules, unknown: str
) -> "DataFrame":
    """`recommend`, lazily, where `rules.seen` is a Spark DataFrame or what `fastmf.read` made of one."""
    from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

    catalog = model.catalog
    source = SparkEntries.of(rules.seen, like=catalog.layout).only(
        "user", "item", "value"
    )  # No value, no entry.
    session, frame = source.frame.sparkSession, source.frame
    asked = catalog.user_index
    if users is not None:
        encoder = Encoder()
        encoder.add(ids_of(users, "user", None, False))
        asked = encoder.finish()[0]
    catalog.locate(USERS, asked, unknown)

    # Trying one row here reports bad options and ids of the wrong type at once, and gives the result's types.
    pair = {"user": catalog.user_index.take([0]), "item": catalog.item_index.take([0])}
    for user, item, *_ in frame.take(1):
        catalog.locate(USERS, [user])
        pair = {"user": [user], "item": [item]}
    rules = replace(
        rules, seen=pair if rules.exclude_seen else None
    )  # Otherwise the frame only names the session.
    example = as_table(Lists(model, 1).for_users([], n, rules, unknown))
    unsigned = pa.decimal128(20, 0)  # Spark has no unsigned integers.
    types = dict(zip(example.column_names, example.schema.types, strict=True)) | {"user": asked.take([]).type}
    fields = {name: unsigned if kind == pa.uint64() else kind for name, kind in types.items()}
    schema = from_arrow_schema(pa.schema(fields))

    n_partitions = block_count(session.sparkContext, len(asked) / PARTITION_USERS)
    n_blocks = min(n_partitions * BLOCKS_PER_PARTITION, MAX_BLOCKS)
    cuts = np.unique(np.linspace(0, len(asked), n_blocks + 1).astype(np.int64))
    request = _Request(model, asked, cuts, source.columns, n, rules, to_arrow_schema(schema))
    sent = session.sparkContext.broadcast(request)
    shares = session.range(len(cuts) - 1, numPartitions=1).selectExpr(
        "id AS block", "CAST(NULL AS BINARY) AS pairs"
    )
    if rules.exclude_seen:
        shares = shares.union(frame.mapInArrow(lambda batches: sent.value.deal(batches), shares.schema))
    return shares.repartition(n_partitions, "block").mapInArrow(
        lambda batches: sent.value.answer(batches), schema
    )
