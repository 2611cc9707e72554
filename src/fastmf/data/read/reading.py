"""The ways in: files, frames, arrays and sparse matrices."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fastmf._system.checks import check_choice
from fastmf.data.arrays import to_arrow, to_numpy
from fastmf.data.compressing import DUPLICATES
from fastmf.data.ids.arrays import joined
from fastmf.data.interactions import Interactions
from fastmf.data.parallel import in_parallel
from fastmf.data.read.collecting import collect
from fastmf.data.read.columns import is_usual_name
from fastmf.data.read.dialect import Row, heads_entries, is_number
from fastmf.data.read.entries import Entries, ids_of
from fastmf.data.read.files import open_file, paths_in
from fastmf.data.read.sources import Columns, Source
from fastmf.data.read.spark_frames import SparkEntries, is_spark
from fastmf.data.read.sparse_matrices import can_borrow, from_sparse, is_sparse
from fastmf.data.store.store import Store, is_store

if TYPE_CHECKING:
    import pyarrow as pa

Column = str | int | bool | None
_NUMERIC = ("int", "float", "double", "timestamp")
_ONLY_IDS = {"value": False, "weight": False, "time": False}


def read(
    source: Any,
    *,
    user: Column = None,
    item: Column = None,
    value: Column = None,
    weight: Column = None,
    time: Column = None,
    duplicates: str | None = None,
    like: Any = None,
) -> Any:
    """Read ratings, clicks or plays as `Interactions`. The folder of a store gives a `Store`.
    A Spark DataFrame gives `SparkEntries`, whose rows stay on the cluster.

    `source` is a path or a list of paths (delimited text, Parquet, Matrix Market, .npz), a pandas, Polars or
    Arrow frame, a dict of columns, a SciPy sparse matrix, or an (n, 2) or (n, 3) array of user, item, value.

    A column is given by name or by position from 0. One not given is found by its usual names, else by
    position; False or "" says that there is none. `duplicates` is "last", "first", "sum", "mean", "max" or
    "error"; by default rating models keep the latest and `ImplicitALS` adds up. `like` is a fitted model or
    other interactions, whose id types are then used.

    >>> import fastmf
    >>> fastmf.read({"userId": [1, 1, 2], "movieId": [7, 9, 7], "rating": [4.0, 3.5, 5.0]})
    <Interactions: 3 entries, 2 users, 2 items (user='userId', item='movieId', value='rating')>
    """
    given = {"user": user, "item": item, "value": value, "weight": weight, "time": time}
    return _read(source, given, duplicates, _kinds(like), borrow=False)


def as_interactions(data: Any, y: Any = None, like: Any = None, *, borrow: bool = False) -> Interactions:
    """The arguments of `fit`, in memory. `like` gives its id types to files only; others have their own.

    With `borrow` the result may look into the caller's numbers, in their own type and unit, and so save
    4 to 8 bytes per entry. It is for results that are dropped after `to_matrix`.
    """
    if y is None:
        kinds = _kinds(like) if is_store(data) or paths_in(data) else {}
        result = _read(data, {}, None, kinds, borrow)
        return result.load() if isinstance(result, Store | SparkEntries) else result
    if isinstance(data, Interactions | Store | str | os.PathLike) or is_sparse(data) or is_spark(data):
        raise ValueError(
            f"y goes with an array or a frame of pairs; a {type(data).__name__} has its own values"
        )
    (source,) = open_sources(data, {})
    pairs = Entries(source, _ONLY_IDS, {}).positions
    source.append("y", y)
    entries = Entries(source, {**pairs, "value": len(source.names) - 1}, {})
    return collect([entries], None, _borrowed(entries) if borrow else {})


def read_pairs(
    source: Any, *, user: Column = None, item: Column = None, like: Any = None
) -> tuple["pa.Array", "pa.Array"]:
    """The user and the item of every row, in order. `like` gives its id types to files."""
    given = {"user": user, "item": item}
    if is_spark(source):
        unchosen = {} if isinstance(source, SparkEntries) else _ONLY_IDS
        source = SparkEntries.of(source, given | unchosen).only("user", "item")
    if isinstance(source, Interactions | Store | SparkEntries) or is_store(source):
        opened = [source]
    elif not is_sparse((opened := open_sources(source, given))[0]):
        kinds = _kinds(like) if opened[0].label else {}
        parts = [Entries(part, given | _ONLY_IDS, kinds) for part in opened]
        batches = list(in_parallel(load for part in parts for load in part.loaders()))
        return joined([b.each("user") for b in batches]), joined([b.each("item") for b in batches])
    data = as_interactions(opened[0])
    return data.user_index.take(data.user_codes), data.item_index.take(data.item_codes)


def read_ids(path: str | os.PathLike[str], kind: str | None = None) -> "pa.Array":
    """A file of one id per line, as "integer" or "text". A header must be a usual name, such as `user_id`."""

    def is_header(first: Row, rest: list[Row]) -> bool:
        return is_usual_name(first[0]) or first[0].lower() == "id"

    if Path(path).is_file() and Path(path).stat().st_size == 0:
        return to_arrow(np.empty(0, np.int64))
    source = open_file(Path(path), is_header, (",",))
    if not isinstance(source, Source) or len(source.names) != 1:
        raise ValueError(f"{path} must have one column, of ids")
    pieces = []
    for chunk in (load() for load in source.loaders([0])):
        with chunk.locating_errors():
            pieces.append(ids_of(chunk.columns[0], "listed", kind, bool(source.delimiter)))
    return joined(pieces)


def open_sources(source: Any, given: dict[str, Any]) -> list[Any]:
    """Tables, or one sparse matrix."""
    if is_sparse(source):
        return [source]
    if not (paths := paths_in(source)):
        table = Columns(source)
        if (
            isinstance(source, np.ndarray)
            and not table.has_header
            and len(table.names) > 4
            and given.get("user") is None
        ):
            raise ValueError(
                f"an array must have the columns user, item and value, not shape {source.shape}; "
                "give a users × items matrix as a SciPy sparse matrix"
            )
        return [table]
    names = {
        name.lower() for name in given.values() if isinstance(name, str) and name and not is_number(name)
    }

    def is_header(first: Row, rest: list[Row]) -> bool:
        return bool(names & {cell.lower() for cell in first}) or heads_entries(first, rest)

    opened = [open_file(path, is_header) for path in paths]
    if len(opened) > 1 and any(map(is_sparse, opened)):
        raise ValueError("a sparse matrix cannot be read together with other files")
    return opened


def _read(
    source: Any, given: dict[str, Any], duplicates: str | None, kinds: dict[str, str], borrow: bool
) -> Any:
    if duplicates is not None:
        check_choice("duplicates", duplicates, DUPLICATES)
    if is_spark(source):
        return SparkEntries.of(source, given, duplicates)
    if is_store(source):
        source = Store(source)
    opened: list[Any] = [source] if isinstance(source, Interactions | Store) else open_sources(source, given)
    if isinstance(first := opened[0], Source):
        parts = [Entries(part, given, kinds) for part in opened]
        return collect(parts, duplicates, _borrowed(parts[0]) if borrow and not first.label else {})
    named = [role for role, column in given.items() if column is not None]
    if named:
        raise ValueError(f"{named[0]}= names a column, but a {type(first).__name__} has none to choose from")
    if isinstance(first, Store):
        first.check_rule(duplicates)
        return first
    if isinstance(first, Interactions):
        return first if duplicates is None else replace(first, duplicates=duplicates)
    return from_sparse(first, duplicates, borrow)


def _kinds(like: Any) -> dict[str, str]:
    if like is None:
        return {}
    if not hasattr(like, "user_index"):
        raise TypeError(f"like must be a fitted model or Interactions, not {like!r}")
    return {"user": like.user_index.kind, "item": like.item_index.kind}


def _borrowed(entries: Entries) -> dict[str, Any]:
    """The number columns that can stay where they are. A null would drop a row, so then none can."""
    assert isinstance(entries.source, Columns)
    columns = {}
    for role in entries.positions.keys() - {"user", "item"}:
        column = entries.source.column(entries.positions[role])
        if getattr(column, "num_chunks", 0) == 1:
            column = column.chunk(0)
        if isinstance(column, np.ndarray):
            columns[role] = column.view(np.int64) if column.dtype.kind == "M" else column
        elif hasattr(column, "buffers") and str(column.type).startswith(_NUMERIC) and not column.null_count:
            columns[role] = to_numpy(column)
    if "value" in entries.positions and ("value" not in columns or columns["value"].dtype.kind not in "biuf"):
        return {}
    return {role: column for role, column in columns.items() if can_borrow(column, role)}
