"""General tables: features, regression data and results."""

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from fastmf._system.files import replacing
from fastmf.data.arrays import Text, is_text, plain, to_arrow
from fastmf.data.matrix import offsets_of
from fastmf.data.parallel import in_parallel
from fastmf.data.read.cells import FORMULA
from fastmf.data.read.column_types import typed_columns
from fastmf.data.read.columns import position_of
from fastmf.data.read.dialect import heads_table
from fastmf.data.read.files import open_file
from fastmf.data.read.layout import ReadOptions
from fastmf.data.read.sources import CHUNK_ROWS, Chunk, Columns, Source

if TYPE_CHECKING:
    import pyarrow as pa


def read_table(
    path: str | os.PathLike[str], *, text_columns: Sequence[str | int] = (), header: bool | None = None
) -> "pa.Table":
    """A text file's columns become integers, floats or text, with null for an empty cell.

    `text_columns` (names or positions) stay text, as does a column of codes such as `007`. In a
    column that is mostly numbers, any other cell is an error naming its line.
    Without a header, which `header` can settle, the names are column0, column1 and so on.
    """
    is_header = heads_table if header is None else lambda first, rest: header
    source = open_file(Path(path).expanduser(), is_header, ReadOptions())
    if not isinstance(source, Source):
        raise ValueError(f"{path} holds a sparse matrix, not a table")
    return whole_table(source, {position_of(name, source.names, "text") for name in text_columns})


def whole_table(source: Source, as_text: set[int]) -> "pa.Table":
    import pyarrow as pa

    chunks = list(in_parallel(source.loaders(range(len(source.names)))))
    columns = [
        pa.chunked_array(list(map(plain, pieces)))
        for pieces in zip(*(chunk.columns for chunk in chunks), strict=True)
    ]
    if not source.delimiter:
        columns = [
            column.cast("large_string") if at in as_text else column for at, column in enumerate(columns)
        ]
        return pa.Table.from_arrays(columns, source.names)

    def where(row: int) -> str:
        starts = offsets_of(np.array([len(chunk.columns[0]) for chunk in chunks]))
        at = int(np.searchsorted(starts, row, "right")) - 1
        return chunks[at].where(row - int(starts[at]))

    with Chunk(columns, where).locating_errors():
        columns = typed_columns(columns, source.names, as_text, source.delimiter == ";")
    # A delimiter at the end of every line is no column.
    kept = [at for at, name in enumerate(source.names) if name or columns[at].null_count < len(columns[at])]
    return pa.Table.from_arrays(columns, source.names).select(kept)


def as_table(frame: object) -> "pa.Table":
    """A pandas, Polars or Arrow frame, or a dict of columns. An unnamed pandas index is left out."""
    import pyarrow as pa

    if isinstance(frame, pa.Table):
        return frame
    source, arrays = Columns(frame), []
    for at, name in enumerate(source.names):
        try:
            array = to_arrow(source.column(at))
            arrays.append(plain(array) if is_text(array) else array)
        except pa.ArrowException as error:
            raise TypeError(f"column {name!r} must hold one type: {error}") from None
    return pa.Table.from_arrays(arrays, source.names)


def names_parquet(path: str | os.PathLike[str] | None) -> bool:
    return Path(path or "").name.lower().endswith((".parquet", ".pq"))


def write_table(
    rows: "pa.Table | pa.RecordBatch | Iterable[pa.Table | pa.RecordBatch]",
    path: str | os.PathLike[str] | None = None,
) -> None:
    """Write a table, or a stream of at least one, as the name says: .parquet, .tsv or CSV, perhaps with .gz.

    Without a path, CSV goes to standard output. A file appears only once it is complete.
    """
    import pyarrow as pa

    tables = iter([rows] if isinstance(rows, pa.Table | pa.RecordBatch) else rows)
    first = next(tables, None)
    if first is None:
        raise ValueError("there is nothing to write")
    tables = chain([first], tables)
    if path is None or path == "-":
        sys.stdout.flush()
        _write_text(first.schema.names, tables, sys.stdout.buffer, ",", False)
        sys.stdout.buffer.flush()
        return
    name = Path(path).name.lower()
    with ExitStack() as stack:
        is_device = Path(path).is_char_device() or Path(path).is_fifo()
        file = stack.enter_context(open(path if is_device else stack.enter_context(replacing(path)), "wb"))
        if names_parquet(path):
            import pyarrow.parquet as pq

            writer = stack.enter_context(pq.ParquetWriter(file, first.schema))
            for table in tables:
                writer.write(table)
        else:
            delimiter = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
            _write_text(first.schema.names, tables, file, delimiter, name.endswith(".gz"))


def _write_text(
    names: list[str], tables: Iterable["pa.Table"], file: IO[bytes], delimiter: str, packed: bool
) -> None:
    import gzip

    def lines(columns: list["pa.Array"]) -> bytes | memoryview:
        text = _lines(columns, delimiter)
        return gzip.compress(text, compresslevel=1, mtime=0) if packed else text  # Members may be chained.

    file.write(lines([to_arrow(Text.from_strings([name])) for name in names]))
    step = CHUNK_ROWS // 2
    pieces = (table.slice(start, step) for table in tables for start in range(0, len(table), step))
    jobs = (partial(lines, piece.columns) for piece in pieces)
    for text in in_parallel(jobs):
        file.write(text)


def _lines(columns: list["pa.Array"], delimiter: str) -> memoryview:
    """Arrow's own writer quotes all text or none; this quotes the cells that need it."""
    import pyarrow.compute as pc

    between, newline, nothing = to_arrow(Text.from_strings([delimiter, "\n", ""]))
    cells = [_as_cells(plain(column)) for column in columns]
    cells[-1] = pc.binary_join_element_wise(cells[-1], nothing, newline, null_handling="replace")
    text = Text.from_arrow(pc.binary_join_element_wise(*cells, between, null_handling="replace"))
    return text.data[text.offsets[0] : text.offsets[-1]].data


def _as_cells(column: "pa.Array") -> "pa.Array":
    import pyarrow.compute as pc

    cells = column.cast("large_string")
    if is_text(column):
        text = Text.from_arrow(cells)
        data = text.data[text.offsets[0] : text.offsets[-1]]
        firsts = text.data[text.offsets[:-1][~text.empty()]]
        if np.isin(firsts, list(b"'=+-@\t\r")).any():
            cells = pc.replace_substring_regex(cells, f"^({FORMULA})", r"'\1")
        # Semicolons and tabs are quoted too, since some spreadsheets split on them.
        if any((data == special).any() for special in b'",;\t\r\n'):
            cells = pc.replace_substring(cells, '"', '""')
            cells = pc.replace_substring_regex(cells, '(?s)^(.*[",;\t\r\n].*)$', r'"\1"')
    return cells
