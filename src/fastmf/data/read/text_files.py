"""Delimited text in UTF-8, cut into blocks of whole lines that threads parse."""

import codecs
import csv
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from fastmf._kernels import plain_rows
from fastmf.data.arrays import Text, plain, to_arrow
from fastmf.data.read.cells import tidied
from fastmf.data.read.dialect import (
    DELIMITERS,
    UNIT_SEPARATOR,
    HeaderTest,
    find_layout,
    records,
    single_delimited,
)
from fastmf.data.read.sources import Chunk, Source

BLOCK_BYTES = 1 << 21
HEAD_BYTES = 1 << 16
LONGEST_LINE = 1 << 26


class TextFile(Source):
    def __init__(
        self,
        label: str,
        opener: Callable[[], IO[bytes]],
        size: int,
        is_header: HeaderTest,
        delimiters: tuple[str, ...] = DELIMITERS,
    ) -> None:
        self.label, self._open = label, opener
        head = next(self._blocks(HEAD_BYTES), b"")
        if b"\0" in head:
            raise ValueError(f"{label}, line 1: this is not UTF-8 text; save it as UTF-8 CSV or as Parquet")
        try:
            self._layout = layout = find_layout(head, is_header, delimiters)
        except (ValueError, csv.Error) as error:
            raise ValueError(f"{label}: {error}") from None
        self.names, self.has_header, self.delimiter = layout.names, layout.has_header, layout.delimiter
        self.sample = layout.sample
        self.expected_rows = int(1.1 * size * head.count(b"\n") / len(head))

    def _blocks(self, size: int) -> Iterator[bytes]:
        """Each ends in a line feed, outside quotes."""
        with self._open() as file:
            rest = file.read(3).removeprefix(codecs.BOM_UTF8)
            while more := file.read(size):
                block = rest + more
                if b"\n" not in block[:HEAD_BYTES] and b"\r" in block[:-1]:
                    block = block[:-1].replace(b"\r\n", b"\n").replace(b"\r", b"\n") + block[-1:]
                end = _last_row_end(block) if len(more) == size else 0
                if end:
                    yield block[:end]
                rest = block[end:]
                if len(rest) > LONGEST_LINE:
                    raise ValueError(f"{self.label} has a line of more than {LONGEST_LINE >> 20} MB")
            if rest:
                yield rest if rest.endswith(b"\n") else rest + b"\n"

    def loaders(self, positions: Sequence[int], types: str = "") -> Iterator[Callable[[], Chunk]]:
        line = 1
        for block in self._blocks(BLOCK_BYTES):
            start = 0
            while line <= self._layout.lines_before and start < len(block):
                start, line = _next_line(block, start), line + 1
            block = block[start:]
            n_lines = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            yield partial(self._load, block, line, n_lines, positions, types)
            line += n_lines

    def _load(self, block: bytes, line: int, n_lines: int, positions: Sequence[int], types: str) -> Chunk:
        if types and (columns := self._plain_columns(block, n_lines, positions, types)):
            return Chunk(columns, lambda row: f"{self.label}, line {line + row}")
        block, separator = single_delimited(block, self.delimiter)
        try:
            cells = self._cells(block, separator, positions)
        except ValueError as error:
            # A line of nothing but padding is blank, however many fields it has.
            emptied = re.sub(rb"(?m)^[ \t%b]+(?=\r?$)" % separator.encode(), b"", block)
            if emptied != block:
                return self._load(emptied, line, n_lines, positions, "")
            self._check_rows(block, separator, line)
            self._check_encoding(block, line)
            raise ValueError(f"{self.label}, after line {line}: {error}") from None
        last_line = block[block.rfind(b"\n", 0, -1) + 1 :]
        if (len(cells[0]) < n_lines and b'"' in block) or last_line.count(b'"') % 2:
            self._check_rows(block, separator, line)  # An open quote may have swallowed rows or a line end.
        filled = _filled_rows(cells)
        if not filled.all():  # Spreadsheets write a blank row as ",,". One that holds anything at all stays.
            valid = block.decode(errors="replace").encode()
            filled = _filled_rows(self._cells(valid, separator, range(len(self.names))))
            cells = [column.filter(to_arrow(filled)) for column in cells]

        def where(row: int) -> str:
            starts = [
                before for before, _, fields in records(block, separator) if len(fields) == len(self.names)
            ]
            return f"{self.label}, line {line + starts[np.flatnonzero(filled)[row]]}"

        return Chunk(cells, where)

    def _plain_columns(self, block: bytes, n_lines: int, positions: Sequence[int], types: str) -> list[Any]:
        """Empty unless the rows are plain. A column that has not the type asked for is given as text."""
        found, targets = bytearray(b"-" * len(self.names)), np.zeros(len(self.names), np.int64)
        for target, at in enumerate(positions):
            found[at], targets[at] = ord(types[target]), target
        block += bytes(8)
        out = np.empty((len(types), n_lines + 1), np.int64)
        out[:, 0] = 0
        data = np.empty((len(types), len(block)), np.uint8)
        delimiter, doubled = ord(self.delimiter[0]), self.delimiter == "::"
        while (misfit := plain_rows.parse(block, delimiter, doubled, found, targets, out, data)) >= 0:
            if found[misfit] in b"t-":
                return []
            found[misfit] = ord("t")
        return [
            to_arrow(Text(row, text[: row[-1]])) if found[at] == ord("t") else row[1:].view(f"{kind}8")
            for at, kind, row, text in zip(positions, types, out, data, strict=True)
        ]

    def _cells(self, block: bytes, separator: str, positions: Sequence[int]) -> list[Any]:
        import pyarrow as pa
        from pyarrow import csv as arrow_csv

        names = [str(at) for at in range(len(self.names))]
        wanted = [names[at] for at in positions]
        quote = separator != UNIT_SEPARATOR and b'"' in block and '"'
        as_text = dict.fromkeys(wanted, pa.large_string())
        table = arrow_csv.read_csv(
            pa.BufferReader(block or b"\n"),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
            arrow_csv.ParseOptions(delimiter=separator, quote_char=quote, newlines_in_values=bool(quote)),
            arrow_csv.ConvertOptions(column_types=as_text, include_columns=wanted),
        )
        return [tidied(plain(column)) for column in table.columns]

    def _check_rows(self, block: bytes, separator: str, line: int) -> None:
        lines, start = block.splitlines(keepends=True), 0
        try:
            for _, end, fields in records(block, separator):
                if end - start > 1 or "\n" in "".join(fields[-1:]):
                    list(records(b"".join(lines[start:end]), separator, strict=True))
                if len(fields) != len(self.names) and "".join(fields).strip():
                    cause = f"expected {len(self.names)} fields, found {len(fields)}"
                    raise ValueError(f"{self.label}, line {line + start}: {cause}")
                start = end
        except csv.Error:
            raise ValueError(f"{self.label}, line {line + start}: a quote is not closed") from None

    def _check_encoding(self, block: bytes, line: int) -> None:
        try:
            block.decode()
        except UnicodeDecodeError as error:
            line += block.count(b"\n", 0, error.start)
            raise ValueError(
                f"{self.label}, line {line}: the encoding is not UTF-8; save it as UTF-8"
            ) from None


def _filled_rows(columns: list[Any]) -> NDArray[np.bool_]:
    return ~np.logical_and.reduce([Text.from_arrow(column).empty() for column in columns])


def _next_line(block: bytes, start: int) -> int:
    end = block.index(b"\n", start)
    lone_return = block.find(b"\r", start, max(end - 1, start))
    return (end if lone_return < 0 else lone_return) + 1


def _last_row_end(block: bytes) -> int:
    end = block.rfind(b"\n") + 1
    if b'"' in block and block.count(b'"', 0, end) % 2:
        data = np.frombuffer(block, np.uint8)
        outside = np.flatnonzero((data == ord("\n")) & ~np.logical_xor.accumulate(data == ord('"')))
        if len(outside) and outside[-1] > len(block) // 2:  # Else the odd quote is a stray, as in 12" vinyl.
            return int(outside[-1]) + 1
    return end
