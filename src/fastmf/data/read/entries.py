"""From a table's columns to checked entries, a batch at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmf.data.arrays import Arrays, RowError, Text, is_text, nulls, plain, to_arrow, to_numpy
from fastmf.data.ids.arrays import IdArray, as_integers, as_text, integers_if_plain, normalized, taken
from fastmf.data.read.cells import AmbiguousError, Spelling, is_missing, seconds_of
from fastmf.data.read.columns import choose_columns
from fastmf.data.read.sources import Chunk, Source

LARGEST = float(np.finfo(np.float32).max)
EARLIEST_TIMESTAMP = 3e8  # 1979, in seconds.


@dataclass(frozen=True)
class Batch:
    ids: dict[str, IdArray]  # "user" and "item".
    places: Arrays  # For a categorical column `ids` has each one once, and this says which each row has.
    numbers: Arrays  # "value" and, if there are such columns, "weight" and "time".
    skipped: int

    def each(self, role: str) -> IdArray:
        """The id of every row."""
        return taken(self.ids[role], self.places[role]) if role in self.places else self.ids[role]


def checked(numbers: NDArray[Any], role: str) -> NDArray[Any]:
    """Values or weights that float32 can hold."""
    lowest = 0 if role == "weight" else -LARGEST
    if len(numbers) and not lowest <= float(numbers.min()) <= float(numbers.max()) <= LARGEST:
        wide = numbers.astype(np.float64)
        bad = wide[row := int(((wide >= lowest) & (wide <= LARGEST)).argmin())]
        cause = "not finite" if not np.isfinite(bad) else "too large" if abs(bad) > LARGEST else "negative"
        raise RowError(row, f"the {role} {bad:g} is {cause}")
    return numbers


def narrowed(numbers: NDArray[Any], role: str) -> NDArray[Any]:
    """In 32 bits if that is exact; weights always."""
    with np.errstate(over="ignore", invalid="ignore"):
        small = numbers.astype(np.int32 if role == "time" else np.float32)
    if role == "weight" or np.array_equal(small, numbers):
        return small
    return numbers.astype(np.int64 if role == "time" and numbers.dtype.kind in "iu" else np.float64)


def ids_of(cells: Any, role: str, kind: str | None, from_text: bool) -> IdArray:
    """Ids of this kind or, for None, of the kind that they have."""
    ids = normalized(cells, role)
    if isinstance(ids, Text) and (empty := ids.empty()).any():
        raise RowError(int(empty.argmax()), f"the {role} id is empty")
    if kind is not None:
        return as_text(ids) if kind == "text" else as_integers(ids, role)
    return integers_if_plain(ids) if from_text and isinstance(ids, Text) else ids


class Entries:
    """A source with its columns chosen. `kinds` says, for "user" and "item", what the ids must become."""

    def __init__(self, source: Source, given: dict[str, Any], kinds: dict[str, str]) -> None:
        self.source, self.kinds = source, kinds
        try:
            self.positions, self._guessed = choose_columns(source.names, given, source.has_header)
        except ValueError as error:
            raise ValueError(f"{source.label}: {error}" if source.label else str(error)) from None
        self._spellings = {
            role: Spelling(source.delimiter == ";", partial(self._whole_column, at))
            for role, at in self.positions.items()
        }
        if "time" in self._guessed and not self._looks_like_times("time"):
            del self.positions["time"]
        if "value" in self._guessed and self._looks_like_times("value"):
            name = source.names[self.positions["value"]]
            raise ValueError(
                f"{source.label or 'the data'}: column {name!r} looks like timestamps, not ratings. "
                f"Say which it is with time={name!r} or value={name!r}"
            )
        self.columns = {role: source.names[at] for role, at in self.positions.items()}

    def _whole_column(self, position: int) -> Iterator[Any]:
        return (plain(to_arrow(load().columns[0])) for load in self.source.loaders([position]))

    def _looks_like_times(self, role: str) -> bool:
        types = "f" if role == "value" else "i"
        cells = next(self.source.loaders([self.positions[role]], types))().columns[0][:1000]
        try:
            times, missing = self._numbers(cells, role, as_times=True)
        except (RowError, TypeError) as error:
            return isinstance(error, AmbiguousError)  # Dates such as 01/02/2024.
        times = times if missing is None else times[~missing]
        if len(times) == 0 or not times.min() >= EARLIEST_TIMESTAMP:
            return False
        return bool(np.ptp(times) > 1000 or (times == np.trunc(times)).all())

    def loaders(self) -> Iterator[Callable[[], Batch]]:
        """Functions that any thread may call for the next entries."""
        types = "".join("f" if role in ("value", "weight") else "i" for role in self.positions)
        return (
            partial(self._batch, load) for load in self.source.loaders(list(self.positions.values()), types)
        )

    def _batch(self, load: Callable[[], Chunk]) -> Batch:
        chunk = load()
        cells, n_rows = dict(zip(self.positions, chunk.columns, strict=True)), len(chunk.columns[0])
        ids: dict[str, IdArray] = {}
        places: Arrays = {}
        with chunk.locating_errors():
            for role in ("user", "item"):
                ids[role], at = self._ids(cells.pop(role), role)
                if at is not None:
                    places[role] = at
            numbers, kept = self._checked_numbers(cells)
            if self.source.delimiter and self.source.has_header and not numbers:
                self._refuse_second_header(ids["user"], ids["item"])
        if "value" not in numbers:
            numbers["value"] = np.ones(n_rows, np.float32)
        batch = Batch(ids, places, numbers, 0)
        if kept is None:
            return batch
        ids = {role: taken(batch.each(role), kept) for role in ids}
        return Batch(ids, {}, {role: array[kept] for role, array in numbers.items()}, n_rows - len(kept))

    def _ids(self, cells: Any, role: str) -> tuple[IdArray, NDArray[Any] | None]:
        """As `Batch` has them: the ids, and perhaps their places."""
        convert = partial(ids_of, role=role, kind=self.kinds.get(role), from_text=bool(self.source.delimiter))
        if hasattr(cells, "dictionary") and len(cells.dictionary) < len(cells) and not cells.null_count:
            places = to_numpy(cells.indices).astype(np.intp)
            used = np.zeros(len(cells.dictionary), bool)
            used[places] = True
            with suppress(RowError):  # Its row is found below.
                ids = convert(plain(cells.dictionary).filter(to_arrow(used)))
                return ids, places if used.all() else (np.cumsum(used) - 1).take(places)
        return convert(cells), None

    def _refuse_second_header(self, users: IdArray, items: IdArray) -> None:
        """As in files joined end to end. With no column of numbers to object, it would pass for an entry."""
        if isinstance(users, Text) and isinstance(items, Text):
            for row in users.rows_with(self.columns["user"]):
                if items[row] == self.columns["item"]:
                    raise RowError(
                        row, "this row repeats the header: remove it, or give the files one by one"
                    )

    def _checked_numbers(self, cells: dict[str, Any]) -> tuple[Arrays, NDArray[np.intp] | None]:
        """The columns by role; and the rows that have a value, unless all do."""
        numbers, kept = {}, None
        for role, column in cells.items():
            with self._naming(role):
                array, missing = self._numbers(column, role, as_times=role == "time")
                if missing is not None and role == "value":
                    kept = np.flatnonzero(~missing)
                elif missing is not None and role == "time":
                    array = np.where(missing, np.nan, array)
                elif missing is not None:
                    needed = np.flatnonzero(missing) if kept is None else kept[missing[kept]]
                    if len(needed):
                        raise RowError(needed[0], "the weight is empty")
                numbers[role] = array if role == "time" else checked(array, role)
        return numbers, kept

    @contextmanager
    def _naming(self, role: str) -> Iterator[None]:
        note = f"column {self.columns[role]!r}"
        if role in self._guessed or role == "time":
            note += f"; choose another with {role}=, or none with {role}=''"
        try:
            yield
        except RowError as error:
            raise RowError(error.row, f"{error.cause} ({note})") from None
        except TypeError as error:
            raise TypeError(f"{error} ({note})") from None

    def _numbers(
        self, cells: Any, role: str, as_times: bool
    ) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
        """The cells as numbers, 0 where they are missing; and which are missing, if any."""
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
            return cells, None
        import pyarrow as pa

        try:
            cells = plain(pa.array(cells, from_pandas=as_times) if isinstance(cells, np.ndarray) else cells)
        except (pa.ArrowException, OverflowError):  # Objects of mixed types.
            cells = to_arrow(Text.from_strings("" if cell is None else str(cell) for cell in cells))
        missing = is_missing(cells) if is_text(cells) else nulls(cells)
        if missing.any():
            rows = np.flatnonzero(~missing)
            try:
                present = self._numbers(cells.take(to_arrow(rows)), role, as_times)[0]
            except RowError as error:
                raise type(error)(rows[error.row], error.cause) from None
            numbers = np.zeros(len(cells), present.dtype)
            numbers[rows] = present
            return numbers, missing
        kind = cells.type
        if is_text(cells):
            return (self._spellings[role].times if as_times else self._spellings[role].numbers)(cells), None
        if as_times and (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
            return seconds_of(cells), None
        if pa.types.is_decimal(kind) or pa.types.is_null(kind):
            return to_numpy(cells.cast("float64")), None
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
            return to_numpy(cells), None
        raise TypeError(f"the {role}s must be numbers, not {kind}")
