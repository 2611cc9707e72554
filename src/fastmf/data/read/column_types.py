"""A text file's cells as typed columns."""

import re
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fastmf.data.arrays import Numbers, RowError, Text, is_text, nulls, plain, to_arrow, to_numpy
from fastmf.data.ids.arrays import integers_if_plain
from fastmf.data.read.cells import AmbiguousError, Spelling, is_missing, matching

if TYPE_CHECKING:
    import pyarrow as pa

TOTALS = re.compile(r"(?i)((grand )?totals?|sums?):?")
# Numbers, also as amounts and accounts show them.
_NUMBER_LIKE = r"^[-+(]?[$€£]? ?-?(\d+|\d{1,3}([., ]\d{3})+)([.,]\d+)?(e[-+]?\d+)? ?[%€)-]?$"


def typed_columns(
    columns: list["pa.Array"], names: list[str], as_text: set[int], semicolons: bool
) -> list["pa.Array"]:
    spelling = Spelling(semicolons)
    typed: dict[int, pa.Array] = {}
    for last_try in (False, True):  # What 1,234 means may be settled by a later column.
        for at in sorted(set(range(len(columns))) - typed.keys()):
            cells = plain(columns[at])
            try:
                numbers = None if at in as_text else _numbers(cells, spelling)
            except RowError as error:
                if last_try or not isinstance(error, AmbiguousError):
                    raise RowError(error.row, f"{error.cause} (column {names[at]!r})") from None
            else:
                typed[at] = _with_nulls(cells, Text.from_arrow(cells).empty()) if numbers is None else numbers
    result = [typed[at] for at in range(len(columns))]
    _refuse_totals(result)
    return result


def _numbers(cells: "pa.Array", spelling: Spelling) -> "pa.Array | None":
    """None for a column of text. A word among numbers is an error, lest they be taken for categories."""
    missing = is_missing(cells)
    present = cells.filter(to_arrow(~missing)) if missing.any() else cells
    text = Text.from_arrow(present)
    numbers: Numbers | Text = integers_if_plain(text) if len(present) else np.empty(0)
    if isinstance(numbers, Text):
        # A float would not give back digits that are zero-padded, or too many.
        if not (text.data == ord(".")).any() and matching(present, r"^(0\d+|\d{17,})$").any():
            return None
        sample = present.take(to_arrow(np.arange(0, len(present), len(present) // 1000 + 1)))
        if not matching(sample, r"(?i)\d|^(true|false|nan|-?inf)$").mean() > 0.5:
            return None
        try:
            numbers = spelling.numbers(present)
        except RowError as error:
            if isinstance(error, AmbiguousError) or matching(sample, _NUMBER_LIKE).mean() > 0.75:
                raise type(error)(np.flatnonzero(~missing)[error.row], error.cause) from None
            return None
    filled = np.zeros(len(cells), numbers.dtype)
    filled[~missing] = numbers
    return _with_nulls(to_arrow(filled), missing)


def _with_nulls(array: "pa.Array", missing: NDArray[np.bool_]) -> "pa.Array":
    import pyarrow as pa
    import pyarrow.compute as pc

    return pc.if_else(to_arrow(missing), pa.nulls(len(array), array.type), array) if missing.any() else array


def _refuse_totals(columns: list["pa.Array"]) -> None:
    last = len(columns[0]) - 1
    if last > 1 and any(is_text(column) and TOTALS.fullmatch(str(column[last])) for column in columns):
        for column in (column for column in columns if not is_text(column)):
            numbers = np.where(nulls(column), 0.0, to_numpy(column))
            if numbers[last] and np.isclose(numbers[:last].sum(), numbers[last], rtol=1e-3, atol=0):
                raise RowError(last, "this row holds the totals of those above it: remove it")
