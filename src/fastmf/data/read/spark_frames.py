"""A Spark DataFrame as entries, which its executors read with the checks that any table gets."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from fastmf.data.interactions import Interactions
from fastmf.data.read.collecting import collect
from fastmf.data.read.columns import ROLES
from fastmf.data.read.entries import Entries
from fastmf.data.read.sources import Chunk, Columns, Source

if TYPE_CHECKING:
    import pyarrow as pa

PIECE_ROWS = 1 << 21


def is_spark(source: Any) -> bool:
    kind = type(source)
    return kind is SparkEntries or (
        kind.__module__.startswith("pyspark.sql") and kind.__name__ == "DataFrame"
    )


def _selected(frame: Any, positions: Iterable[int]) -> Any:
    """These columns, under names that Spark cannot take for expressions."""
    return frame.toDF(*(f"c{at}" for at in range(len(frame.columns)))).select(*(f"c{at}" for at in positions))


class _Head(Source):
    """The first rows, fetched only if a column's meaning has to be judged from its cells."""

    def __init__(self, frame: Any) -> None:
        self.frame, self.names = frame, list(frame.columns)

    def loaders(self, positions: Sequence[int], types: str = "") -> Iterator[Callable[[], Chunk]]:
        import pyarrow as pa

        rows = _selected(self.frame, positions).take(1000)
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
    given = dict.fromkeys(ROLES, False) | {role: at for at, role in enumerate(columns)}
    return collect([Entries(table, given, {})], None, {})


def in_pieces(batches: Iterable["pa.RecordBatch"]) -> Iterator[list["pa.RecordBatch"]]:
    """Spark's small batches, gathered."""
    piece, n_rows = [], 0
    for batch in batches:
        piece.append(batch)
        if (n_rows := n_rows + len(batch)) >= PIECE_ROWS:
            yield piece
            piece, n_rows = [], 0
    if n_rows:
        yield piece


@dataclass(frozen=True, eq=False, repr=False)
class SparkEntries:
    """What `fastmf.read` makes of a Spark DataFrame: the choice of columns. The rows stay where they are."""

    frame: Any  # has the chosen columns, in the order of `columns`
    columns: dict[str, str]
    duplicates: str | None

    @classmethod
    def of(
        cls, source: Any, given: dict[str, Any] | None = None, duplicates: str | None = None
    ) -> "SparkEntries":
        if isinstance(source, cls):
            if any(column is not None for column in (given or {}).values()):
                raise ValueError("the columns have been chosen already: name them when reading the DataFrame")
            return cls(source.frame, source.columns, duplicates or source.duplicates)
        if ".connect." in type(source).__module__ or source.isStreaming:
            raise TypeError("fastmf needs a batch DataFrame of a classic Spark session, not of Spark Connect")
        chosen = Entries(_Head(source), given or {}, {})
        return cls(_selected(source, chosen.positions.values()), chosen.columns, duplicates)

    def __repr__(self) -> str:
        return f"<SparkEntries: {', '.join(f'{role}={name!r}' for role, name in self.columns.items())}>"

    def only(self, *roles: str) -> "SparkEntries":
        kept = {role: name for role, name in self.columns.items() if role in roles}
        return replace(self, frame=_selected(self.frame, map(list(self.columns).index, kept)), columns=kept)

    def load(self) -> Interactions:
        """All entries, in the driver's memory."""
        import pyarrow as pa

        table = self.frame.toArrow()
        batches = table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]
        return replace(interactions_of(batches, self.columns), duplicates=self.duplicates)
