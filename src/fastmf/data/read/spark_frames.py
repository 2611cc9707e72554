"""A Spark DataFrame as entries, which its executors read with the checks that any table gets."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from fastmf.data.interactions import Interactions
from fastmf.data.read.collecting import collect
from fastmf.data.read.columns import ROLES, names_counts
from fastmf.data.read.entries import Entries
from fastmf.data.read.layout import ColumnLayout, ReadOptions
from fastmf.data.read.opening import choose_columns
from fastmf.data.read.sources import SAMPLE_ROWS, Chunk, Columns, Loaders, Source

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import DataFrame

PIECE_ROWS = 1 << 20


def is_spark(source: object) -> bool:
    kind = type(source)
    return kind is SparkEntries or (
        kind.__module__.startswith("pyspark.sql") and kind.__name__ == "DataFrame"
    )


def _selected(frame: "DataFrame", positions: Iterable[int]) -> "DataFrame":
    from fastmf.data.spark_cells import plainly_named

    return plainly_named(frame).select(*(f"c{at}" for at in positions))


class _Head(Source):
    """The first rows, fetched only if a column's meaning has to be judged from its cells."""

    def __init__(self, frame: "DataFrame") -> None:
        self.frame, self.names = frame, list(frame.columns)

    def loaders(self, positions: Sequence[int]) -> Loaders:
        import pyarrow as pa

        rows = _selected(self.frame, positions).take(SAMPLE_ROWS)
        columns = [pa.array([row[at] for row in rows]) for at in range(len(positions))]
        yield partial(Chunk, columns, partial(self._where, 0))


class _Unordered(Columns):
    """Rows that have no numbers, and so are known by their cells."""

    def _where(self, start: int, row: int) -> str:
        cells = (f"{name}={self.column(at)[start + row].as_py()!r}" for at, name in enumerate(self.names))
        return f"the row with {', '.join(cells)}"


def interactions_of(batches: list["pa.RecordBatch"], columns: dict[str, str]) -> Interactions:
    """From batches that have just these `columns`, by role."""
    import pyarrow as pa

    table = _Unordered(pa.Table.from_batches(batches).rename_columns(list(columns.values())))
    options = ReadOptions(value=False, weight=False, time=False)
    return collect([Entries(table, options.with_columns({role: at for at, role in enumerate(columns)}))], {})


def in_pieces(batches: Iterable["pa.RecordBatch"]) -> Iterator[list["pa.RecordBatch"]]:
    """Spark's small batches, gathered."""
    piece, n_rows = [], 0
    for batch in batches:
        piece.append(batch)
        n_rows += len(batch)
        if n_rows >= PIECE_ROWS:
            yield piece
            piece, n_rows = [], 0
    if n_rows:
        yield piece


@dataclass(frozen=True, eq=False, repr=False)
class SparkEntries:
    """What `fastmf.read` makes of a Spark DataFrame: the choice of columns. The rows stay where they are."""

    frame: "DataFrame"  # has the chosen columns, in the order of `columns`
    columns: dict[str, str]
    duplicates: str | None
    layout: ColumnLayout

    @classmethod
    def of(
        cls, source: "DataFrame", options: ReadOptions | None = None, like: ColumnLayout | None = None
    ) -> "SparkEntries":
        options = options or ReadOptions()
        if isinstance(source, cls):
            if options.given().keys() - {"duplicates"}:
                raise ValueError("the columns have been chosen already: name them when reading the DataFrame")
            return replace(source, duplicates=options.duplicates or source.duplicates)
        if source.isStreaming:
            raise TypeError("fastmf needs a batch DataFrame, not a streaming one")
        for name in options.given().keys() - {*ROLES, "duplicates", "missing"}:
            raise ValueError(f"{name}= does not apply to a Spark DataFrame")
        chosen = choose_columns(_Head(source), options, like or ColumnLayout(), {})
        frame = _selected(source, chosen.positions.values())
        if chosen.options.missing is not None and "value" in chosen.columns:
            frame = frame.filter(frame[2] != chosen.options.missing)
        return cls(frame, chosen.columns, chosen.options.duplicates, chosen.layout)

    @property
    def is_implicit(self) -> bool:
        """By the name of the value column alone."""
        return names_counts(self.columns.get("value"))

    def __repr__(self) -> str:
        return f"<SparkEntries: {', '.join(f'{role}={name!r}' for role, name in self.columns.items())}>"

    def only(self, *roles: str) -> "SparkEntries":
        kept = {role: name for role, name in self.columns.items() if role in roles}
        return replace(self, frame=_selected(self.frame, map(list(self.columns).index, kept)), columns=kept)

    def load(self) -> Interactions:
        """All entries, in the driver's memory."""
        import pyarrow as pa

        from fastmf.data.spark_cells import fetch_table

        table = fetch_table(self.frame)
        batches = table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]
        return replace(interactions_of(batches, self.columns), duplicates=self.duplicates, layout=self.layout)
