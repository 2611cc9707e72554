"""Tables that are read piece by piece, and the one for columns in memory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastmf.data.arrays import Cells, RowError, contiguous, plain, to_arrow

if TYPE_CHECKING:
    import pyarrow as pa

CHUNK_ROWS = 1 << 17
SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Chunk:
    columns: list[Cells]
    where: Callable[[int], str]  # A row's place in the source, for messages.

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        try:
            yield
        except RowError as error:
            raise ValueError(f"{self.where(error.row)}: {error.cause}") from None

    def take(self, rows: NDArray[np.intp]) -> "Chunk":
        def taken(cells: Cells) -> Cells:
            return cells[rows] if isinstance(cells, np.ndarray) else plain(cells).take(to_arrow(rows))

        return Chunk(list(map(taken, self.columns)), lambda row: self.where(int(rows[row])))


Loaders = Iterator[Callable[[], Chunk]]


class Source:
    names: list[str]
    has_header = True
    label = ""  # The path of a file.
    delimiter = ""  # Of a text file, whose cells have no types.
    expected_rows = 0

    @property
    def notes(self) -> Sequence[str]:
        """What the summary should say about the reading."""
        return ()

    def loaders(self, positions: Sequence[int]) -> Loaders:
        """Functions that any thread may call for the next rows of these columns. There is at least one."""
        raise NotImplementedError

    def sample(self, position: int) -> list[str]:
        """The first cells of a column, as text."""
        cells = next(self.loaders([position]))().columns[0][:SAMPLE_ROWS]
        if not isinstance(cells, np.ndarray):
            cells = plain(cells)
            is_time = str(cells.type).startswith("timestamp")  # Python's own have no nanoseconds.
            cells = cells.cast("date32", safe=False) if is_time else cells
            return list(map(str, cells.to_pylist()))
        return list(map(str, cells if cells.dtype.kind == "M" else cells.tolist()))

    def _where(self, start: int, row: int) -> str:
        return f"{self.label}, row {start + row + 1}" if self.label else f"row {start + row}"


def _library_of(thing: object) -> str:
    return type(thing).__module__.partition(".")[0]


class Columns(Source):
    """A frame, a mapping of names to columns, or rows in an array or a list."""

    def __init__(self, table: Any, label: str = "") -> None:
        self.label = label
        library = _library_of(table)
        if isinstance(table, np.ndarray) and table.dtype.names:
            table = {name: table[name] for name in table.dtype.names}
        if library == "pandas" and table.ndim == 2:
            if any(name is not None and name not in table.columns for name in table.index.names):
                table = table.reset_index(allow_duplicates=True)
            names, columns = table.columns, [column for _, column in table.items()]
            self.has_header = list(names) != list(range(len(names)))
        elif library == "polars" and hasattr(table, "lazy"):
            table = table.lazy().collect()
            names, columns = table.columns, table.get_columns()
        elif isinstance(table, Mapping):
            names, columns = list(table), list(table.values())
        elif isinstance(table, np.ndarray | list | tuple):
            columns = _columns_of_rows(table)
            names, self.has_header = [f"column{at}" for at in range(len(columns))], False
        elif hasattr(table, "__arrow_c_stream__") and library not in ("pandas", "polars"):
            import pyarrow as pa

            table = pa.RecordBatchReader.from_stream(table).read_all()
            names, columns = table.column_names, table.columns
        else:
            raise TypeError(
                f"expected a path, a frame, an array or a sparse matrix, not {type(table).__name__}"
            )
        self.names, self._columns = list(map(str, names)), columns
        lengths = set(map(len, columns))
        if len(lengths) > 1:
            raise ValueError(f"the columns differ in length: {sorted(lengths)}")
        self.expected_rows = max(lengths, default=0)

    def append(self, name: str, column: Any) -> None:
        if len(column) != self.expected_rows:
            raise ValueError(f"{name} has {len(column)} values for {self.expected_rows} rows")
        self.names.append(name)
        self._columns.append(column)

    def column(self, position: int) -> "Cells | pa.ChunkedArray":
        import pyarrow as pa

        column = self._columns[position]
        library = _library_of(column)
        if library == "polars":
            # `to_arrow` would join all chunks and copy all text at once, on one thread.
            as_it_lies = str(column.dtype).startswith(("String", "Int", "UInt", "Float"))
            column = pa.chunked_array(column) if as_it_lies else column.to_arrow()
        elif (
            library == "pandas"
            and not isinstance(column.dtype, np.dtype)
            and "Sparse" not in str(column.dtype)
        ):
            column = pa.array(column)
        elif isinstance(column, np.ma.MaskedArray):
            column = np.array(column.tolist(), object)
        elif library != "pyarrow":
            column = np.array(column, object) if isinstance(column, list | tuple) else np.asarray(column)
            column = column[:, 0] if column.shape[1:] == (1,) else column
            if column.ndim != 1:
                raise ValueError(f"{self.names[position]!r} must be one column, not of shape {column.shape}")
        self._columns[position] = column
        return column

    def loaders(self, positions: Sequence[int]) -> Loaders:
        columns = [self.column(position) for position in positions]
        step = chunk_rows(len(columns))

        def load(start: int) -> Chunk:
            arrays = [contiguous(column[start : start + step]) for column in columns]
            return Chunk(arrays, partial(self._where, start))

        return (partial(load, start) for start in range(0, max(self.expected_rows, 1), step))


def chunk_rows(n_columns: int) -> int:
    return max(CHUNK_ROWS // (1 + n_columns // 32), 1)


def _columns_of_rows(rows: NDArray[np.generic] | Sequence[object]) -> list[Cells]:
    if not isinstance(rows, np.ndarray):
        rows = np.array(rows, object) if len(rows) else np.empty((0, 2), np.int64)
    if rows.ndim != 2:
        raise ValueError(f"expected rows of equal length, not an array of shape {rows.shape}")
    return list(np.asarray(rows).T)
