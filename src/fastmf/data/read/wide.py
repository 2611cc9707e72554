"""A users × items table as a log, with one row for each cell."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fastmf.data.arrays import Text, is_text, plain, to_arrow
from fastmf.data.ids.arrays import integers_if_plain
from fastmf.data.read.column_types import TOTALS
from fastmf.data.read.columns import USUAL_NAMES, key_of, position_of
from fastmf.data.read.layout import ReadOptions
from fastmf.data.read.roles import ROW_LABELS
from fastmf.data.read.samples import Sample
from fastmf.data.read.sources import Chunk, Loaders, Source

if TYPE_CHECKING:
    import pandas as pd


class WideTable(Source):
    """The items are the columns' names or, without a header, their numbers from 0."""

    def __init__(self, table: Source, options: ReadOptions) -> None:
        for role in options.columns.keys() - {"user"}:
            raise ValueError(f"{role}= names a column, but in a wide table each column is an item")
        self._table, self.names = table, ["user", "item", "value"]
        self.label, self.delimiter, self.expected_rows = table.label, table.delimiter, table.expected_rows
        self._user, first_item = _user_column(table, options)
        self._columns = [at for at in range(first_item, len(table.names)) if at != self._user]
        self._columns = [at for at in self._columns if not ROW_LABELS.fullmatch(key_of(table.names[at]))]
        if not self._columns:
            raise ValueError("a wide table needs a column for each item")
        for name in filter(TOTALS.fullmatch, table.names):
            raise ValueError(f"the column {name!r} is no item: remove it")
        names = Text.from_strings(table.names[at] for at in self._columns)
        self._items = integers_if_plain(names) if table.has_header else np.arange(len(names))

    @property
    def notes(self) -> Sequence[str]:
        return self._table.notes

    def sample(self, position: int) -> list[str]:
        return [cell for at in self._columns[:20] for cell in self._table.sample(at)] if position == 2 else []

    def loaders(self, positions: Sequence[int]) -> Loaders:
        if self._user is not None:
            for load in self._table.loaders([self._user, *self._columns]):
                yield partial(self._melted, load, positions)
            return
        start = 0
        for load in self._table.loaders(self._columns):  # Numbering the rows takes them in turn.
            chunk = load()
            stop = start + len(chunk.columns[0])
            numbered = partial(Chunk, [np.arange(start, stop), *chunk.columns], chunk.where)
            yield partial(self._melted, numbered, positions)
            start = stop

    def _melted(self, load: Callable[[], Chunk], positions: Sequence[int]) -> Chunk:
        import pyarrow as pa

        chunk = load()
        users, *columns = (plain(to_arrow(cells)) for cells in chunk.columns)
        if len(users) and TOTALS.fullmatch(str(users[-1])):
            raise ValueError(
                f"{chunk.where(len(users) - 1)}: the row {str(users[-1])!r} is no user: remove it"
            )
        kind = "large_string" if any(map(is_text, columns)) else "float64"
        values = pa.concat_arrays([cells.cast(kind) for cells in columns])
        rows, items = np.divmod(np.arange(len(values)), len(columns))
        melted = [
            users.take(to_arrow(rows)),
            to_arrow(self._items).take(to_arrow(items)),
            values.take(to_arrow(items * len(users) + rows)),
        ]
        return Chunk([melted[at] for at in positions], lambda cell: chunk.where(cell // len(columns)))


def _user_column(table: Source, options: ReadOptions) -> tuple[int | None, int]:
    """The users' column, or None if they are the rows' numbers; and the first column that may be an item."""
    if "user" in options.columns:
        return position_of(options.user, table.names, "user"), 0
    if not table.has_header and _tallies_ratings(table, options.missing):
        return None, 1
    if options.declines("user") or not (table.has_header or table.label):
        return None, 0
    keys = [key_of(name) for name in table.names]
    for at, key in enumerate(keys):
        if key in USUAL_NAMES["user"]:
            return at, 0
    first = Sample(table.sample(0))
    if ROW_LABELS.fullmatch(keys[0]) or first.holds_text or (first.is_distinct and len(first.cells) > 11):
        return 0, 0
    raise ValueError("is the first column the users? Say so with user=0, or number the rows with user=''")


def _tallies_ratings(table: Source, missing: float | None) -> bool:
    """Whether the first column says how many ratings its row has, as in Jester's files."""
    columns = (table.sample(at)[:20] for at in range(len(table.names)))
    rows = [Sample(list(row)).numbers for row in zip(*columns, strict=True)]
    return len(rows) > 2 and all(len(row) and row[0] == np.count_nonzero(row[1:] != missing) for row in rows)


def with_index(frame: "pd.DataFrame", options: ReadOptions) -> object:
    """In pandas the users of a wide table are its index, unless that has no name and a column holds them."""
    if not hasattr(frame, "rename_axis") or frame.ndim != 2 or frame.empty:
        return frame
    frame = frame.set_axis(frame.columns.get_level_values(-1), axis=1)  # Pivoting may add a level above.
    if options.user is not None or frame.index.nlevels > 1:
        return frame
    names_users = key_of(str(frame.columns[0])) in (*USUAL_NAMES["user"], "id", "unnamed0")
    if frame.index.name is None and (names_users or Sample(list(map(str, frame.iloc[:50, 0]))).holds_text):
        return frame
    return frame.rename_axis("user")
