"""Numbers and dates from text cells. Where a spelling has two meanings, the rest of the column decides."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import product
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import NDArray

from fastmf.data.arrays import Cells, Numbers, RowError, Text, is_text, nulls, plain, to_arrow, to_numpy
from fastmf.data.ids.arrays import integers_if_plain

if TYPE_CHECKING:
    import pyarrow as pa

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "<NA>", "\\N", "nan", "NaN", "NaT")
NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
# The start of what a spreadsheet would run. "-ab_1", "+4412" and "@ann" can call nothing.
FORMULA = r"(?s)'*(?:=|[-+@\t\r].*[^\w.@ -])"

Reading = Callable[["pa.Array"], Numbers]


class AmbiguousError(RowError):
    """A cell can be read in two ways, and nothing says which."""


def tidied(cells: "pa.Array") -> "pa.Array":
    """Without padding, and without the apostrophe that `write_table` puts before a formula."""
    data = Text.from_arrow(cells).data
    if not len(data) or (data.min() > ord("'") and data.max() < 128):
        return cells
    import pyarrow.compute as pc

    cells = pc.utf8_trim(cells, " \t\xa0\ufeff")  # Files joined end to end have byte-order marks inside.
    return pc.replace_substring_regex(cells, f"^'({FORMULA})", r"\1") if ord("'") in data else cells


def is_missing(cells: "pa.Array") -> NDArray[np.bool_]:
    import pyarrow.compute as pc

    marks = to_arrow(Text.from_strings(MISSING)).cast(cells.type)
    return to_numpy(pc.is_in(cells, value_set=marks)) | nulls(cells)


def matching(cells: "pa.Array", pattern: str) -> NDArray[np.bool_]:
    import pyarrow.compute as pc

    return to_numpy(pc.match_substring_regex(cells, pattern))


def _replaced(cells: "pa.Array", *rules: tuple[str, str]) -> "pa.Array":
    import pyarrow.compute as pc

    for pattern, replacement in rules:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _numbers_with(point: str, thousands: str) -> Reading:
    gap = f"[{thousands} '’\xa0\u202f]"
    whole = rf"([1-9]\d{{0,2}}({gap}\d{{3}})+|\d+)"
    pattern = (
        rf"(?i)^([-+−]?(({whole}([{point}]\d*)?|[{point}]\d+)(e[-+]?\d+)?|nan|inf|infinity)|true|false)$"
    )

    def read(cells: "pa.Array") -> Numbers:
        signed = _replaced(cells, (r"^\((.*)\)$|^([^-]*\d)-$", r"-\1\2"))  # Accounts write -2 as (2) or 2-.
        valid = matching(signed, pattern)
        if not valid.all():
            row = int(valid.argmin())
            raise RowError(row, f"{cells[row].as_py()!r} is not a number")
        rules = (gap + r"|^\+", ""), (",", "."), ("−", "-"), ("(?i)true", "1"), ("(?i)false", "0")
        return to_numpy(_replaced(signed, *rules).cast("float64"))

    return read


def _dates_with(day_and_month: str) -> Reading:
    days = (f"{day_and_month} %y", f"{day_and_month} %Y", "%Y %m %d", "%d %b %y", "%d %b %Y", "%b %d %Y")
    clocks = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p")

    def read(cells: "pa.Array") -> Numbers:
        import pyarrow.compute as pc

        spaced = _replaced(cells, (r"(\d)T(\d)", r"\1 \2"), ("[-./, ]+", " "))
        seconds, left = np.empty(len(cells), np.int64), np.arange(len(cells))
        for day, clock in product(days, clocks):
            times = pc.strptime(spaced.take(to_arrow(left)), day + clock, "s", error_is_null=True)
            found = ~nulls(times) & (to_numpy(times) > -3e10)  # %Y would take a day for the year 13.
            seconds[left[found]], left = to_numpy(times)[found], left[~found]
            if not len(left):
                break
        if day_and_month == "%m %d":  # Nobody puts the month first between full stops.
            left = np.union1d(left, np.flatnonzero(matching(cells, r"^\d\d?\.\d\d?\.")))
        if len(left):
            raise RowError(left[0], f"{cells[int(left[0])].as_py()!r} is not a date such as 2024-01-31 18:30")
        return seconds

    return read


_NUMBERS = _numbers_with(".", ","), _numbers_with(",", ".")
_DATES = _dates_with("%d %m"), _dates_with("%m %d")


def seconds_of(times: "pa.Array") -> Numbers:
    """Arrow timestamps or dates as seconds since 1970."""
    unit = getattr(times.type, "unit", "day" if times.type.bit_width == 32 else "ms")
    ticks = to_numpy(times).astype(np.int64, copy=False)
    if unit == "day":
        return ticks * 86_400
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[unit]
    seconds = ticks // per_second
    rest = ticks - seconds * per_second
    return seconds + rest / per_second if rest.any() else seconds


class Spelling:
    """How one file writes numbers and dates. `whole_column` gives its cells again, piece by piece."""

    def __init__(self, semicolons: bool, whole_column: Callable[[], Iterable["pa.Array"]] = tuple) -> None:
        self._semicolons, self._whole_column = semicolons, whole_column
        self._numbers, self._dates = list(_NUMBERS), list(_DATES)

    def numbers(self, cells: "pa.Array") -> Numbers:
        """Of cells none of which is missing."""
        if not (self._semicolons and matching(cells, r"\.").any()):
            with suppress(ValueError):
                return to_numpy(cells.cast("float64"))
        return self._settled(cells, self._numbers, "write numbers with no thousands separator, as 1234.50")

    def times(self, cells: "pa.Array") -> Numbers:
        import pyarrow as pa

        integers = integers_if_plain(Text.from_arrow(cells))
        if not isinstance(integers, Text):
            return integers
        if matching(cells[:1], r"^-?\d+([.,]\d+)?([eE]\+?\d+)?$").all():
            with suppress(RowError):
                return self.numbers(cells)
        with suppress(ValueError):
            return seconds_of(cells.cast(pa.timestamp("us")))
        with suppress(ValueError):
            zoned = _replaced(cells, (r" ?UTC$", "Z"), (r" ([-+]\d\d:?\d\d)$", r"\1"))
            return seconds_of(zoned.cast(pa.timestamp("ns", "UTC")))
        return self._settled(cells, self._dates, "write dates as 2024-01-31")

    def _settled(self, cells: "pa.Array", readings: list[Reading], advice: str) -> Numbers:
        """Strikes from `readings` those that the column contradicts."""
        results = _fitting(cells, readings)
        first, *others = results.values()
        if others and not np.array_equal(first, others[0], equal_nan=True):
            for piece in self._whole_column():
                with suppress(RowError):  # Reported when its turn comes.
                    _fitting(piece.filter(to_arrow(~is_missing(piece))), readings)
                if len(readings) == 1:
                    return results[readings[0]]
            row = int((first != others[0]).argmax())
            raise AmbiguousError(row, f"{cells[row].as_py()!r} can be read in two ways: {advice}")
        return first


def _fitting(cells: "pa.Array", readings: list[Reading]) -> dict[Reading, Numbers]:
    results, errors = {}, []
    encoded = cells.dictionary_encode()  # Ratings and dates repeat.
    codes = to_numpy(encoded.indices)
    for reading in list(readings):
        try:
            results[reading] = reading(encoded.dictionary)[codes]
        except RowError as error:
            errors.append(RowError(int((codes == error.row).argmax()), error.cause))
    if not results:
        raise max(errors, key=lambda error: error.row)
    if errors:
        readings[:] = results
    return results


def numbers_of(cells: Cells, spelling: Spelling, role: str) -> Numbers:
    """With NaN for a missing cell. Times that are dates become seconds."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        return cast(Numbers, cells)
    import pyarrow as pa

    try:
        cells = plain(to_arrow(cells))
    except (pa.ArrowException, OverflowError):  # Objects of mixed types.
        cells = to_arrow(Text.from_strings(map(str, cells)))
    # A mark for a gap is empty or has a letter, and most columns have neither.
    may_have_marks = is_text(cells) and _has_empty_cell_or_letter(Text.from_arrow(cells))
    missing = is_missing(cells) if may_have_marks else nulls(cells)
    if missing.any():
        rows, numbers = np.flatnonzero(~missing), np.full(len(cells), np.nan)
        try:
            numbers[rows] = numbers_of(cells.take(to_arrow(rows)), spelling, role)
        except RowError as error:
            raise type(error)(rows[error.row], error.cause) from None
        return numbers
    kind = cells.type
    if is_text(cells):
        return spelling.times(cells) if role == "time" else spelling.numbers(cells)
    if role == "time" and (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
        return seconds_of(cells)
    if pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return to_numpy(cells.cast("float64"))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return to_numpy(cells)
    raise TypeError(f"the {role}s must be numbers, not {kind}")


def _has_empty_cell_or_letter(text: Text) -> bool:
    return bool(text.data.max(initial=0) > ord("9") or text.empty().any())
