"""Recommendations as a Spark DataFrame: each block of users meets what it has seen, on an executor."""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastmf.backends.base import USERS
from fastmf.backends.spark import MAX_BLOCKS, block_count
from fastmf.backends.spark_blocks import as_cells, dealt
from fastmf.data.arrays import to_arrow
from fastmf.data.ids.encoding import Encoder
from fastmf.data.ids.index import Ids
from fastmf.data.interactions import Interactions
from fastmf.data.read.entries import ids_of
from fastmf.data.read.spark_frames import SparkEntries, in_pieces, interactions_of

PARTITION_USERS = 100_000
BLOCKS_PER_PARTITION = 8  # Spark deals blocks out by their hashes, which evens out only over several.


@dataclass(frozen=True, eq=False)
class _Request:
    model: Any
    users: Ids
    cuts: NDArray[np.int64]
    columns: dict[str, str]
    options: dict[str, Any]
    schema: pa.Schema

    def deal(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """The pairs that concern these users and the model's items, by block."""
        for piece in in_pieces(batches):
            data = interactions_of(piece, self.columns)
            rows = self.users.locate(data.user_index, "user")[data.user_codes]
            columns = self.model.item_index.locate(data.item_index, "item")[data.item_codes]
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
            seen = Interactions(users, self.model.item_index, rows, columns, np.ones(len(rows), np.float32))
            for batch in self.model.iter_recommend(
                users.take(np.arange(len(users))), seen=seen, **self.options
            ):
                yield batch.cast(self.schema)


def recommend_on_spark(model: Any, users: Any, seen: Any, **options: Any) -> Any:
    """`model.recommend`, lazily, where `seen` is a Spark DataFrame or what `fastmf.read` made of one."""
    from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

    source = SparkEntries.of(seen).only("user", "item", "value")  # A row without a value is no entry.
    session, frame = source.frame.sparkSession, source.frame
    asked = model.user_index
    if users is not None:
        encoder = Encoder()
        encoder.add(ids_of(users, "user", None, False))
        asked = encoder.finish()[0]
        model._factors.locate(USERS, asked, options.get("unknown", "fallback"))

    # Trying one row here reports bad options and ids of the wrong type at once, and gives the result's types.
    pairs = [{"user": [row[0]], "item": [row[1]]} for row in frame.take(1)]
    example = model.recommend([], seen=pairs[0] if pairs else None, **options | {"exclude_seen": bool(pairs)})
    for pair in pairs:
        model.user_index.locate(pair["user"], "user")
    unsigned = pa.decimal128(20, 0)  # Spark has no unsigned integers.
    types = dict(zip(example.column_names, example.schema.types, strict=True)) | {"user": asked.take([]).type}
    fields = {name: unsigned if kind == pa.uint64() else kind for name, kind in types.items()}
    schema = from_arrow_schema(pa.schema(fields))

    n_partitions = block_count(session.sparkContext, len(asked) / PARTITION_USERS)
    n_blocks = min(n_partitions * BLOCKS_PER_PARTITION, MAX_BLOCKS)
    cuts = np.unique(np.linspace(0, len(asked), n_blocks + 1).astype(np.int64))
    model = copy(model).set_params(n_threads=None, verbose=False)  # An executor has its own threads.
    request = _Request(model, asked, cuts, source.columns, options, to_arrow_schema(schema))
    sent = session.sparkContext.broadcast(request)
    shares = session.range(len(cuts) - 1, numPartitions=1).selectExpr(
        "id AS block", "CAST(NULL AS BINARY) AS pairs"
    )
    if options.get("exclude_seen", True):
        shares = shares.union(frame.mapInArrow(lambda batches: sent.value.deal(batches), shares.schema))
    return shares.repartition(n_partitions, "block").mapInArrow(
        lambda batches: sent.value.answer(batches), schema
    )
