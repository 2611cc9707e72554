"""Tables that describe users or items: a column of ids, and others beside it."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from fastmf.data.arrays import RowError, plain
from fastmf.data.ids.arrays import IdArray
from fastmf.data.ids.index import Ids
from fastmf.data.read.columns import ROW_NUMBERS, USUAL_NAMES, key_of
from fastmf.data.read.dialect import Row, heads_table
from fastmf.data.read.entries import ids_of
from fastmf.data.read.files import open_file, paths_in
from fastmf.data.read.layout import ReadOptions
from fastmf.data.read.sources import Source
from fastmf.data.read.spark_frames import is_spark
from fastmf.data.read.sparse_matrices import is_sparse
from fastmf.data.read.tables import as_table, whole_table

if TYPE_CHECKING:
    import pyarrow as pa


def is_file(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


@contextmanager
def faults_of(argument: str, source: object) -> Iterator[None]:
    """Errors say which argument they are about."""
    try:
        yield
    except RowError as error:
        raise ValueError(f"{argument}, row {error.row + is_file(source)}: {error.cause}") from None
    except TypeError as error:
        raise TypeError(f"{argument}: {error}") from None
    except ValueError as error:
        raise ValueError(f"{argument}: {error}") from None


def read_id_table(
    source: object, role: str, known: Ids, stays_text: Callable[[str], bool]
) -> tuple[IdArray, str, "pa.Table"]:
    """Each row's id, the name of that column, and the other columns.

    A file's ids get the type of the `known` ones. `stays_text` says by name which of a text file's columns
    are not to be taken for numbers.
    """
    from_file = is_file(source)
    table = _file_table(source, role, known, stays_text) if from_file else _frame_table(source)
    at = _id_position(table.column_names, role)
    ids = ids_of(plain(table.column(at)), role, known.kind if from_file else None, from_file)
    others = [
        position
        for position, name in enumerate(table.column_names)
        if position != at and not ROW_NUMBERS.fullmatch(key_of(name))
    ]
    return ids, table.column_names[at], table.select(others)


def open_id_file(path: object, role: str, known: Ids) -> Source:
    def is_header(first: Row, rest: list[Row]) -> bool:
        # A row of nothing but text may be a header, unless it starts with one of the ids.
        starts_with_id = known.kind == "text" and known.locate(first[:1], role)[0] >= 0
        return heads_table(first, rest) and not starts_with_id

    source = open_file(paths_in(path)[0], is_header, ReadOptions())
    if not isinstance(source, Source):
        raise ValueError(f"{path} holds a matrix without ids: give (ids, matrix)")
    return source


def _id_position(names: list[str], role: str) -> int:
    """The first column named like an id, or else the first that does not number the rows."""
    keys = list(map(key_of, names))
    if not keys:
        raise ValueError("the table has no columns")
    named = [at for at, key in enumerate(keys) if key == "id" or key in USUAL_NAMES[role]]
    others = [at for at, key in enumerate(keys) if not ROW_NUMBERS.fullmatch(key)]
    return [*named, *others, 0][0]


def _file_table(path: object, role: str, known: Ids, stays_text: Callable[[str], bool]) -> "pa.Table":
    source = open_id_file(path, role, known)
    if not source.delimiter:
        return whole_table(source, set())
    as_text = {at for at, name in enumerate(source.names) if stays_text(name)}
    return whole_table(source, as_text | {_id_position(source.names, role)})


def _frame_table(frame: object) -> "pa.Table":
    import pyarrow as pa

    if is_sparse(frame) or isinstance(frame, np.ndarray):
        raise TypeError("a matrix does not say whose its rows are: give (ids, matrix)")
    if isinstance(frame, Mapping):  # NumPy would take lists of equal length for a matrix.
        nested = [
            name for name, cells in frame.items() if isinstance(cells, list) and list in map(type, cells)
        ]
        frame = {**frame, **{name: pa.array(frame[name], from_pandas=True) for name in nested}}
    if is_spark(frame):
        from fastmf.data.spark_cells import fetch_table

        return fetch_table(frame)
    return as_table(frame)
