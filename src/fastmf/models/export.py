"""Ids and vectors for an inner-product index, such as faiss."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fastmf._system.files import replacing
from fastmf.backends.dense import Floats
from fastmf.data.arrays import to_arrow
from fastmf.fitted.factors import factors_of
from fastmf.fitted.lists import as_batch
from fastmf.models.base import Model, fitted_model_of

if TYPE_CHECKING:
    import pyarrow as pa


def export(model: Model, folder: str | os.PathLike[str] | None = None) -> tuple["pa.Table", "pa.Table"]:
    """The tables (user, vector, offset) and (item, vector), also written to `folder` if one is given.

    A pair's score is the inner product of its two vectors plus the user's offset. With biases a user's
    vector is (u, 1) and an item's (v, c). The offset μ + b stays outside, where it cannot cost the float32
    products their precision. Items that the model never recommends, for lack of any data, are left out.

    >>> import fastmf
    >>> model = fastmf.ALS(rank=2).fit({"user": [1, 1, 2], "item": [7, 9, 7], "rating": [5, 2, 4]})
    >>> users, items = fastmf.export(model)
    >>> items["item"].to_pylist(), items["vector"].type.list_size
    ([7, 9], 3)
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    fitted = fitted_model_of(model)
    factors = factors_of(fitted.scorer)
    if factors is None:
        raise TypeError(f"{type(model).__name__} has no vectors to export")
    everyone = np.arange(len(factors.users), dtype=np.int32)
    queries, offsets = factors.queries(everyone)
    offered = np.flatnonzero(factors.items.known)
    targets = factors.items.vectors[offered]
    if factors.biased:
        queries = np.column_stack([queries, np.ones(len(queries), np.float32)])
        targets = np.column_stack([targets, factors.items.biases[offered]])
    batches = (
        as_batch(user=fitted.catalog.user_index.take(everyone), vector=_lists(queries), offset=offsets),
        as_batch(item=fitted.catalog.item_index.take(offered), vector=_lists(targets)),
    )
    user_table, item_table = (pa.Table.from_batches([batch]) for batch in batches)
    if folder is not None:
        Path(folder).mkdir(exist_ok=True)
        # Vectors of different fits do not go together, so neither file appears until both are written.
        with (
            replacing(Path(folder, "users.parquet")) as first,
            replacing(Path(folder, "items.parquet")) as second,
        ):
            for table, draft in ((user_table, first), (item_table, second)):
                pq.write_table(table, draft, use_dictionary=False, compression="none")
    return user_table, item_table


def _lists(vectors: Floats) -> "pa.Array":
    import pyarrow as pa

    return pa.FixedSizeListArray.from_arrays(to_arrow(vectors.reshape(-1)), vectors.shape[1])
