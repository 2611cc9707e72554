"""The ways in: files, frames, arrays and sparse matrices."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from fastmf._system.warning import warn
from fastmf.data.arrays import Arrays, Numbers, contiguous, to_arrow, to_numpy
from fastmf.data.ids.arrays import joined
from fastmf.data.ids.index import Ids
from fastmf.data.interactions import Interactions
from fastmf.data.parallel import in_parallel
from fastmf.data.read.collecting import collect
from fastmf.data.read.columns import Column, is_usual_name
from fastmf.data.read.dialect import Row
from fastmf.data.read.entries import Entries, ids_of
from fastmf.data.read.files import open_file, paths_in
from fastmf.data.read.layout import ColumnLayout, ReadOptions
from fastmf.data.read.opening import open_entries
from fastmf.data.read.sources import Columns, Source
from fastmf.data.read.spark_frames import SparkEntries, is_spark
from fastmf.data.read.sparse_matrices import can_borrow, from_sparse, is_sparse, refuse_transposed
from fastmf.data.store.store import Store, is_store

if TYPE_CHECKING:
    import pyarrow as pa

_ONLY_IDS = ReadOptions(value=False, weight=False, time=False)


class Like(Protocol):
    """A fitted model, or interactions."""

    @property
    def user_index(self) -> Ids: ...
    @property
    def item_index(self) -> Ids: ...


def read(
    source: object,
    *,
    user: Column = None,
    item: Column = None,
    value: Column = None,
    weight: Column = None,
    time: Column = None,
    duplicates: str | None = None,
    encoding: str | None = None,
    quotes: bool | None = None,
    wide: bool | None = None,
    missing: float | None = None,
    like: Like | None = None,
) -> Any:
    """Read ratings, clicks or plays as `Interactions`. The folder of a store gives a `Store`.
    A Spark DataFrame gives `SparkEntries`, whose rows stay on the cluster.

    `source` is a path or a list of paths (delimited text, JSON Lines, a workbook, Parquet, Delta Lake, Matrix
    Market, .npz), a pandas, Polars or Arrow frame, a dict of columns, a SciPy sparse matrix, or an (n, 2) or
    (n, 3) array of user, item, value.

    A column is given by name or by position from 0; False or "" says that there is none. The others are found
    by their names, types and values. `duplicates` is "last", "first", "sum", "mean", "max" or "error"; by
    default ratings keep the latest and counts add up. `quotes=False` takes quotes as text. `wide=True` reads
    a users × items table. `missing` is a value that means none, such as 0. `like` is a fitted model or other
    interactions, whose columns, options and id types are then used.

    >>> import fastmf
    >>> fastmf.read({"userId": [1, 1, 2], "movieId": [7, 9, 7], "rating": [4.0, 3.5, 5.0]})
    <Interactions: 3 entries, 2 users, 2 items (user='userId', item='movieId', value='rating')>
    """
    options = ReadOptions(user, item, value, weight, time, duplicates, encoding, quotes, wide, missing)
    return _read(source, options, like, _kinds(like), borrow=False)


def as_interactions(
    data: object, y: object = None, like: Like | None = None, *, borrow: bool = False
) -> Interactions:
    """The arguments of `fit`, in memory. `like` gives its columns; its id types go to files only.

    With `borrow` the result may look into the caller's numbers, in their own type, and so save 4 to 8 bytes
    per entry. It is for results that are dropped before the caller could change them.
    """
    if y is None:
        result = _read(data, ReadOptions(), like, _kinds(like) if paths_in(data) else {}, borrow)
        if isinstance(result, Store | SparkEntries):
            return result.load()
        return result if isinstance(data, Interactions) else _warning_of_skipped(result)
    if isinstance(data, Interactions | Store) or paths_in(data) or is_sparse(data) or is_spark(data):
        raise ValueError(
            f"y goes with an array or a frame of pairs; a {type(data).__name__} has its own values"
        )
    (pairs,) = open_entries(data, _ONLY_IDS, _layout(like), {})
    assert isinstance(pairs.source, Columns)
    options = pairs.layout.options.with_columns({"value": None, "weight": None, "time": None})
    layout = replace(pairs.layout, options=options)
    pairs.source.append("y", y)
    entries = Entries(pairs.source, _ONLY_IDS.with_columns({**pairs.positions, "value": layout.width}))
    result = collect([entries], _borrowed(entries) if borrow else {})
    return _warning_of_skipped(replace(result, layout=layout))


def as_events(data: object, like: Like) -> Interactions:
    """As `as_interactions`, but a store gives each of its events and not only each pair."""
    if isinstance(data, Store) or is_store(data):
        return (data if isinstance(data, Store) else Store(data)).events()
    return as_interactions(data, like=like)


def _warning_of_skipped(data: Interactions) -> Interactions:
    """Whoever passes a table straight to a model never sees its summary."""
    if data.skipped:
        warn("; ".join(note for note in data.notes if note.endswith("skipped")))
    return data


def read_timed_pairs(
    source: object, options: ReadOptions | None = None, like: Like | None = None
) -> tuple["pa.Array", "pa.Array", Numbers | None]:
    """The user, the item and, if there is one, the time of every row, in order."""
    options = options or ReadOptions()
    kinds = _kinds(like) if paths_in(source) else {}
    if _has_own_columns(source) or options.wide:
        whole = _read(source, options, like, kinds, borrow=True)
    elif is_spark(source):
        whole = SparkEntries.of(source, replace(options, value=False, weight=False), _layout(like))
    else:
        parts = open_entries(source, replace(options, value=False, weight=False), _layout(like), kinds)
        if isinstance(parts, list):
            return _pairs_of(parts)
        whole = as_interactions(parts, like=like)
    data = as_interactions(whole.only("user", "item", "time") if isinstance(whole, SparkEntries) else whole)
    return data.user_index.take(data.user_codes), data.item_index.take(data.item_codes), data.times


def read_times(times: ArrayLike) -> Numbers:
    """One time or a list of them, as a time column is read."""
    column = times if np.ndim(times) else np.reshape(times, 1)
    ids = np.zeros(np.size(column), np.int32)
    found = read_timed_pairs({"user": ids, "item": ids, "time": column})[2]
    assert found is not None
    return found


def _has_own_columns(source: object) -> bool:
    return isinstance(source, Interactions | Store | SparkEntries) or is_store(source)


def _pairs_of(parts: list[Entries]) -> tuple["pa.Array", "pa.Array", Numbers | None]:
    batches = list(in_parallel(load for part in parts for load in part.loaders(skipping=False)))
    users = joined([batch.ids["user"] for batch in batches])
    items = joined([batch.ids["item"] for batch in batches])
    if not all("time" in part.columns for part in parts):
        return users, items, None
    return users, items, np.concatenate([batch.numbers["time"] for batch in batches])


def read_pairs(source: object, *, like: Like | None = None, **options: Any) -> tuple["pa.Array", "pa.Array"]:
    """The user and the item of every row, in order. `options` are those of `read`."""
    untimed = options if _has_own_columns(source) or options.get("wide") else options | {"time": False}
    users, items, _ = read_timed_pairs(source, ReadOptions(**untimed), like)
    return users, items


def read_ids(path: str | os.PathLike[str], kind: str | None = None) -> "pa.Array":
    """A file of one id per line, as "integer" or "text". A header must be a usual name, such as `user_id`."""

    def is_header(first: Row, rest: list[Row]) -> bool:
        return is_usual_name(first[0]) or first[0].lower() == "id"

    if Path(path).is_file() and Path(path).stat().st_size == 0:
        return to_arrow(np.empty(0, np.int64))
    source = open_file(Path(path), is_header, ReadOptions(), [","])
    if not isinstance(source, Source) or any(any(source.sample(at)) for at in range(1, len(source.names))):
        raise ValueError(f"{path} must have one column, of ids")
    pieces = []
    for chunk in (load() for load in source.loaders([0])):
        with chunk.locating_errors():
            pieces.append(ids_of(chunk.columns[0], "listed", kind, bool(source.delimiter)))
    return joined(pieces)


def _read(
    source: object, options: ReadOptions, like: Like | None, kinds: dict[str, str], borrow: bool
) -> Interactions | Store | SparkEntries:
    if is_spark(source):
        return SparkEntries.of(source, options, _layout(like))
    if is_store(source):
        source = Store(source)
    if not isinstance(source, Interactions | Store):
        source = open_entries(source, options, _layout(like), kinds)
    if isinstance(source, list):
        return collect(source, _borrowed(source[0]) if borrow else {})
    for name in options.given().keys() - {"duplicates"}:
        raise ValueError(
            f"{name}= is for reading a table, but a {type(source).__name__} has no columns to choose from"
        )
    if isinstance(source, Store):
        source.check_rule(options.duplicates)
        return source
    if isinstance(source, Interactions):
        return source if options.duplicates is None else replace(source, duplicates=options.duplicates)
    if like is not None:
        refuse_transposed(source, like.user_index, like.item_index)
    return from_sparse(source, options.duplicates, borrow)


def _kinds(like: Like | None) -> dict[str, str]:
    if like is None:
        return {}
    if not hasattr(like, "user_index"):
        raise TypeError(f"like must be a fitted model or Interactions, not {like!r}")
    return {"user": like.user_index.kind, "item": like.item_index.kind}


def _layout(like: Like | None) -> ColumnLayout:
    return getattr(like, "layout", None) or ColumnLayout()


def _borrowed(entries: Entries) -> Arrays:
    """The columns of numbers that can stay where they are."""
    columns: Arrays = {}
    if not isinstance(entries.source, Columns):
        return columns
    for role in entries.positions.keys() - {"user", "item"}:
        column = entries.source.column(entries.positions[role])
        if not isinstance(column, np.ndarray):
            is_whole = getattr(column, "num_chunks", 1) == 1 and not column.null_count
            if is_whole and str(column.type) in ("int32", "int64", "float", "double"):
                column = to_numpy(contiguous(column))
        if can_borrow(column, role):
            columns[role] = column
    return columns
