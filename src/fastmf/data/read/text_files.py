"""Delimited text and JSON Lines. Arrow parses them; Python's readers see the head and explain faults."""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fastmf.data.arrays import Text, contiguous, to_arrow
from fastmf.data.read.cells import tidied
from fastmf.data.read.dialect import UNIT_SEPARATOR, HeaderTest, Row, find_dialect, records, single_delimited
from fastmf.data.read.lines import SAY_ENCODING, Lines, occurrences
from fastmf.data.read.sources import SAMPLE_ROWS, Chunk, Loaders, Source

if TYPE_CHECKING:
    import pyarrow as pa

NO_QUOTES = "if quotes are part of the text, turn quoting off with quotes=False"


class _LinesFile(Source):
    def __init__(self, lines: Lines) -> None:
        self._lines, self.label, self.expected_rows = lines, lines.label, lines.expected_rows

    @property
    def notes(self) -> Sequence[str]:
        return self._lines.notes

    def _fault(self, line: int, cause: str) -> ValueError:
        return ValueError(f"{self.label}, line {line}: {cause}")


class TextFile(_LinesFile):
    def __init__(
        self, lines: Lines, is_header: HeaderTest, quotes: bool | None, delimiters: Sequence[str]
    ) -> None:
        super().__init__(lines)
        try:
            dialect = find_dialect(lines.head, is_header, delimiters, quotes is not False)
        except (ValueError, csv.Error) as error:
            raise ValueError(f"{self.label}: {error}") from None
        self.names, self.has_header, self.delimiter = dialect.names, dialect.has_header, dialect.delimiter
        self._lines_before = dialect.lines_before
        self._quoted, self._trusts_quotes = quotes is not False and self.delimiter != "::", quotes is True
        self._separator = UNIT_SEPARATOR if self.delimiter == "::" else self.delimiter
        body = b"".join(lines.head.splitlines(keepends=True)[self._lines_before :])
        rows = self._rows(single_delimited(body, self.delimiter, self._quoted), self._lines_before + 1)
        self._first_rows = [fields for _, fields in islice(rows, SAMPLE_ROWS)]

    def sample(self, position: int) -> list[str]:
        return [row[position].strip() for row in self._first_rows]

    def loaders(self, positions: Sequence[int]) -> Loaders:
        for block, line, n_lines in self._lines.numbered_blocks(self._lines_before, self._quoted):
            yield partial(self._load, block, line, n_lines, positions)

    def _load(self, block: bytes, line: int, n_lines: int, positions: Sequence[int]) -> Chunk:
        block = single_delimited(block, self.delimiter, self._quoted)
        quoted = self._quoted and b'"' in block
        try:
            cells = self._parsed(block, positions, quoted)
        except ValueError as error:
            # A line of nothing but padding is blank, however many fields it has.
            emptied = re.sub(rb"(?m)^[ \t%b]+(?=\r?$)" % self._separator.encode(), b"", block)
            if emptied != block:
                return self._load(emptied, line, n_lines, positions)
            list(self._rows(block, line))
            self._check_encoding(block, line)
            raise ValueError(f"{self.label}, after line {line}: {error}") from None
        if quoted:
            self._check_quotes(block, line, n_lines, positions, cells)
        if not _filled_rows(cells[:1]).all():  # Spreadsheets write a blank row as ",,".
            valid = block.decode(errors="replace").encode()
            filled = _filled_rows(self._parsed(valid, range(len(self.names)), quoted))
            cells = [column.filter(to_arrow(filled)) for column in cells]

        def where(row: int) -> str:
            first_line, _ = next(islice(self._rows(block, line), row, None))
            return f"{self.label}, line {first_line}"

        return Chunk(cells, where)

    def _parsed(self, block: bytes, positions: Sequence[int], quoted: bool) -> list["pa.Array"]:
        import pyarrow as pa
        from pyarrow import csv as arrow_csv

        names = [str(at) for at in range(len(self.names))]
        wanted = [names[at] for at in positions]
        as_text = dict.fromkeys(wanted, pa.large_string())
        table = arrow_csv.read_csv(
            pa.BufferReader(block or b"\n"),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
            arrow_csv.ParseOptions(
                delimiter=self._separator, quote_char=quoted and '"', newlines_in_values=quoted
            ),
            arrow_csv.ConvertOptions(
                check_utf8=not block.isascii(), column_types=as_text, include_columns=wanted
            ),
        )
        return [tidied(contiguous(column)) for column in table.columns]

    def _rows(self, block: bytes, line: int, strays: bool = False) -> Iterator[tuple[int, Row]]:
        """Each row that is not blank, with its line. With `strays`, every line is known to be a whole row."""
        lines, start = block.splitlines(keepends=True), 0
        try:
            for _, end, fields in records(block, self._separator, self._quoted, strict=strays):
                written = b"".join(lines[start:end])
                if end - start > 1 or "\n" in "".join(fields[-1:]):
                    list(records(written, self._separator, quoted=True, strict=True))
                    if strays:
                        raise csv.Error
                if "".join(fields).strip(" \t\xa0\ufeff"):
                    if len(fields) != len(self.names):
                        cause = f"expected {len(self.names)} fields, found {len(fields)}"
                        hint = f"; {NO_QUOTES}" if self._quoted and b'"' in written else ""
                        raise self._fault(line + start, f"{cause}: the rows differ in length{hint}")
                    yield line + start, fields
                start = end
        except csv.Error:
            raise self._fault(
                line + start, f"a quote is not closed where its field ends; {NO_QUOTES}"
            ) from None

    def _check_quotes(
        self, block: bytes, line: int, n_lines: int, positions: Sequence[int], cells: list["pa.Array"]
    ) -> None:
        """To Arrow any quote that starts a field opens it, which may lose quotes or whole rows."""
        is_short, strays = len(cells[0]) < n_lines, False
        is_habit = occurrences('"', block) >= 2 * n_lines  # A writer that quotes in every row means it.
        if not (self._trusts_quotes or is_habit):
            with suppress(ValueError):
                strays = self._parsed(block, positions, quoted=False) != cells
        last_line = block[block.rfind(b"\n", 0, -1) + 1 :]
        if strays or is_short or last_line.count(b'"') % 2:
            list(self._rows(block, line, strays))

    def _check_encoding(self, block: bytes, line: int) -> None:
        try:
            block.decode()
        except UnicodeDecodeError as error:
            line += block.count(b"\n", 0, error.start)
            raise self._fault(line, f"the encoding is not UTF-8; {SAY_ENCODING}") from None


def _filled_rows(columns: list["pa.Array"]) -> NDArray[np.bool_]:
    return ~np.logical_and.reduce([Text.from_arrow(column).empty() for column in columns])


class JsonLines(_LinesFile):
    """The columns are the fields that the first objects have, but for nested ones."""

    def __init__(self, lines: Lines) -> None:
        super().__init__(lines)
        self._first_cells: dict[str, list[object]] = {}
        for _, fields in islice(self._objects(lines.head, 1), SAMPLE_ROWS):
            for name, cell in fields.items():
                if not isinstance(cell, dict | list):
                    self._first_cells.setdefault(name, []).append(cell)
        self.names = list(self._first_cells)

    def sample(self, position: int) -> list[str]:
        return list(map(str, self._first_cells[self.names[position]]))

    def _objects(self, block: bytes, first_line: int) -> Iterator[tuple[int, dict[str, object]]]:
        for line, text in enumerate(block.splitlines(), first_line):
            try:
                if text.strip():
                    yield line, {**json.loads(text)}
            except (ValueError, TypeError, RecursionError):
                raise self._fault(
                    line, "this is not JSON Lines, which has one JSON object to a line"
                ) from None

    def _type_of(self, name: str) -> str:
        """A rating of 4 may be followed by one of 4.5, so only ids too long for a float are integers."""
        cells = [cell for cell in self._first_cells[name] if cell is not None]
        if not cells or isinstance(cells[0], str):
            return "large_string"
        if isinstance(cells[0], bool):
            return "bool"
        return "int64" if any(isinstance(cell, int) and abs(cell) > 1e14 for cell in cells) else "float64"

    def loaders(self, positions: Sequence[int]) -> Loaders:
        import pyarrow as pa
        from pyarrow import json as arrow_json

        schema = pa.schema([(self.names[at], self._type_of(self.names[at])) for at in positions])
        options = arrow_json.ParseOptions(schema, unexpected_field_behavior="ignore")

        def load(block: bytes, line: int) -> Chunk:
            def where(row: int) -> str:
                return f"{self.label}, line {next(islice(self._objects(block, line), row, None))[0]}"

            reading = arrow_json.ReadOptions(use_threads=False, block_size=len(block) + 1)
            try:
                table = arrow_json.read_json(pa.BufferReader(block), reading, options)
            except pa.ArrowException:  # A fault, a NaN or a field that changes its type.
                objects = [fields for _, fields in self._objects(block, line)]
                return Chunk([cells_named(name, objects) for name in schema.names], where)
            return Chunk(list(map(contiguous, table.columns)), where)

        return (partial(load, block, line) for block, line, _ in self._lines.numbered_blocks(0, quoted=False))


def cells_named(name: str, objects: list[dict[str, object]]) -> NDArray[np.object_]:
    return np.fromiter((fields.get(name) for fields in objects), object, len(objects))
