"""How a text file is laid out: its delimiter, its header and any title above that."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from fastmf.data.read.cells import MISSING, NUMBER
from fastmf.data.read.columns import ROW_NUMBERS, USUAL_NAMES, is_usual_name, key_of

DELIMITERS = ("::", "\t", ";", ",", "|", " ")
UNIT_SEPARATOR = "\x1f"  # Stands in for "::", since parsers take a single character.

Row = list[str]
# Given the first row and those after it, says whether the first holds the names.
HeaderTest = Callable[[Row, list[Row]], bool]


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    names: list[str]
    has_header: bool
    lines_before: int  # Titles and the header.


def single_delimited(text: bytes, delimiter: str, quoted: bool) -> bytes:
    """The same lines with one character between fields."""
    if delimiter == "::":
        return text.replace(b"::", UNIT_SEPARATOR.encode())
    uneven = (b"  ", b"\t", b" \n", b" \r", b"\n ")
    if delimiter == " " and (text.startswith(b" ") or any(gap in text for gap in uneven)):
        fields = re.compile(rb'(?:"[^"]*"|\S)+').findall if quoted and b'"' in text else bytes.split
        return b"".join(b" ".join(fields(line)) + b"\n" for line in text.splitlines())
    if quoted and delimiter in ",;" and delimiter.encode() + b' "' in text[:1000]:
        return re.sub(rb'("[^"]*")|(?<=%b) +' % delimiter.encode(), rb"\1", text)
    return text


def records(
    text: bytes, separator: str, quoted: bool, strict: bool = False
) -> Iterator[tuple[int, int, Row]]:
    """For each row of single-delimited text: the lines before it, the lines up to its end, and its fields."""
    lines = io.StringIO(text.decode(errors="replace"), newline="")
    quotechar = '"' if quoted else None
    reader = csv.reader(lines, delimiter=separator, quotechar=quotechar, strict=strict)
    before = 0
    for row in reader:
        yield before, reader.line_num, row
        before = reader.line_num


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def _tops_numbers(first: Row, rest: list[Row]) -> bool:
    """Whether some column has a word in `first` and mostly numbers below."""
    for at, top in enumerate(first):
        if top not in MISSING and top.lower() not in ("nan", "inf", "-inf") and not is_number(top):
            cells = [row[at] for row in rest[:30] if at < len(row) and row[at] not in MISSING]
            if 2 * sum(map(is_number, cells)) > len(cells):
                return True
    return False


def heads_entries(first: Row, rest: list[Row]) -> bool:
    """In doubt the row is data: a header read as an entry loses nothing."""
    if len(first) > 4 and key_of(first[0]) in USUAL_NAMES["user"]:
        return True  # The other cells may be items' numbers.
    return not any(map(is_number, first)) and (any(map(is_usual_name, first)) or _tops_numbers(first, rest))


def heads_table(first: Row, rest: list[Row]) -> bool:
    numbers = [cell for cell in first if is_number(cell)]
    if not numbers or _tops_numbers(first, rest):
        return True
    # Columns numbered as pandas does, or years.
    start = int(numbers[0]) if numbers[0].isdecimal() and len(numbers[0]) < 5 else -1
    counting = len(numbers) > 2 and numbers == [str(start + step) for step in range(len(numbers))]
    return counting and (start == 0 or 1800 < start < 2200)


def heads_wide_table(first: Row, rest: list[Row]) -> bool:
    """The items' ids may be numbers too, but unlike a row of ratings they all differ."""
    names_users = is_usual_name(first[0]) or ROW_NUMBERS.fullmatch(key_of(first[0])) is not None
    are_ids = len(set(first)) == len(first) > 11 and all(cell.isalnum() for cell in first[1:])
    return names_users or are_ids or heads_table(first, rest)


def _is_plain_header(row: Row, width: int) -> bool:
    return len(row) == width and sum(map(is_usual_name, row)) >= 2 and not any(map(is_number, row))


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """The commonest number of fields below any one-field titles, and how many rows have it."""
    widths = Counter(map(len, rows[next((at for at, row in enumerate(rows) if len(row) > 1), 0) :]))
    width = max(widths, key=lambda width: (widths[width], width))
    return width, widths[width]


def _merit(delimiter: str, rows: list[Row]) -> tuple[bool, bool, bool, float, int]:
    """Greater for a likelier delimiter."""
    width, count = _usual_width(rows)
    share = count / len(rows)
    is_named = share > 0.3 and any(_is_plain_header(row, width) for row in rows[:30])
    # Spaces also occur within fields, so they count only when nothing else will do; "::" never does.
    return is_named, share > 0.5 and delimiter == "::", share > 0.5 and delimiter != " ", share, width


def _may_divide(delimiter: str, rows: list[Row]) -> bool:
    if delimiter == " " and len(rows[0]) == 1 and not any(is_number(cell) for row in rows for cell in row):
        return False  # A list of names.
    return _usual_width(rows)[0] > 1 and sum(len(row) > 1 for row in rows) > 0.3 * len(rows)


def _filled_records(head: bytes, delimiter: str, quoted: bool) -> list[tuple[int, int, Row]]:
    separator = UNIT_SEPARATOR if delimiter == "::" else delimiter
    lines = records(single_delimited(head, delimiter, quoted), separator, quoted and delimiter != "::")
    stripped = ((before, end, list(map(str.strip, row))) for before, end, row in islice(lines, 200))
    return [line for line in stripped if any(line[2])]


def find_dialect(head: bytes, is_header: HeaderTest, delimiters: Sequence[str], quoted: bool) -> Dialect:
    """From the first whole lines of a file. One that no delimiter suits has one column."""
    present = [delimiter for delimiter in delimiters if delimiter == "," or delimiter.encode() in head]
    parsed = {delimiter: _filled_records(head, delimiter, quoted) for delimiter in present}
    if not all(parsed.values()):
        raise ValueError("the file is empty")
    tables = {delimiter: [row for _, _, row in lines] for delimiter, lines in parsed.items()}
    dividing = [delimiter for delimiter in present if _may_divide(delimiter, tables[delimiter])]
    delimiter = max(dividing, key=lambda one: _merit(one, tables[one]), default=",")
    befores, ends, rows = map(list, zip(*parsed[delimiter], strict=True))
    width = _usual_width(rows)[0]
    numbered = [row[0] for row in rows[1:4]] == ["1", "2", "3"]
    if len(rows[0]) == width - 1 and numbered and _is_plain_header(rows[0], width - 1):
        rows[0] = ["", *rows[0]]  # R leaves its row numbers without a heading.
    top, has_header = _find_top(rows, width, heads_entries if delimiter == "::" else is_header)
    names = rows[top] if has_header else [f"column{at}" for at in range(width)]
    return Dialect(delimiter, names, has_header, ends[top] if has_header else befores[top])


def _find_top(rows: list[Row], width: int, is_header: HeaderTest) -> tuple[int, bool]:
    """The first row below any titles, and whether it is a header. Nothing that may be data is passed over."""
    for top, row in enumerate(rows[:30]):
        if _is_plain_header(row, width) and not any(
            _is_plain_header(r, width) for r in rows[top + 1 : top + 2]
        ):
            return top, True
        if len(row) == width and sum(map(is_number, row)) > 1:
            break
    top = 0
    while top + 1 < len(rows) and _may_be_title(rows[top], width):
        top += 1
    if len(rows[top]) == width and is_header(rows[top], rows[top + 1 :]):
        return top, True
    if all(row[0].startswith(("#", "%")) or _is_sentence(row) for row in rows[:top]):
        return top, False
    return 0, len(rows[0]) == width and is_header(rows[0], rows[1:])


def _is_sentence(row: Row) -> bool:
    return row[0][:1].isalpha() and " " in row[0] and not any(row[1:])


def _may_be_title(row: Row, width: int) -> bool:
    odd = len(row) != width or (width > 1 and not any(row[1:]))
    return row[0] in ("#", "%") or (odd and not is_number(row[0]) and any(row[:1]))
