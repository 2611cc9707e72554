"""A text file as blocks of whole lines in UTF-8, which threads can parse."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO

import numpy as np

from fastmf.data.read.layout import ReadOptions

BLOCK_BYTES = 1 << 21
HEAD_BYTES = 1 << 16
LONGEST_LINE = 1 << 26
NOT_ASCII = re.compile(rb"[^\0-\x7f][^\r\n]*")
SAY_ENCODING = "name its encoding with encoding="

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


def open_bytes(path: Path) -> IO[bytes]:
    return path.open("rb")


class Lines:
    """`size` is about how many bytes `opener` will give."""

    def __init__(self, label: str, opener: Opener, size: int, options: ReadOptions) -> None:
        self.label, self._open = label, opener
        self._encoding = options.encoding and codecs.lookup(options.encoding).name
        self.notes: list[str] = []
        self._candidates = ["utf-8", "utf-16", codecs.lookup(options.legacy_encoding or "cp1252").name]
        self.head = next(self.blocks(HEAD_BYTES), b"")
        if b"\0" in self.head:
            raise ValueError(
                f"{label}, line 1: this is no table, or not UTF-8 text; if it is text, {SAY_ENCODING}"
            )
        self.expected_rows = int(1.1 * size * self.head.count(b"\n") / max(len(self.head), 1))

    def _encoding_of(self, sample: bytes) -> str:
        from charset_normalizer import from_bytes

        sample += b" " * (len(sample) % 2)  # A line of UTF-16 may have been cut within a character.
        # Ids are no prose, so however odd the text looks, the first candidate that fits is taken.
        matches = from_bytes(sample, cp_isolation=self._candidates, threshold=1e9, preemptive_behaviour=False)
        fitting = {codecs.lookup(name).name for match in matches for name in match.could_be_from_charset}
        return next((name for name in self._candidates if name in fitting), "utf-8")

    def _pieces(self, size: int) -> Iterator[bytes]:
        """In UTF-8. The first line that is not ASCII settles the encoding."""
        decoder = None
        with self._open() as file:
            while piece := file.read(size):
                if self._encoding is None and not piece.isascii():
                    piece += file.readline(HEAD_BYTES)
                    self._encoding = self._encoding_of(next(NOT_ASCII.finditer(piece))[0])
                if self._encoding not in (None, "utf-8"):
                    decoder = decoder or codecs.getincrementaldecoder(str(self._encoding))()
                    self.notes[:] = [f"the text was read as {self._encoding}"]
                    try:
                        piece = decoder.decode(piece).encode()
                    except UnicodeError:
                        raise ValueError(
                            f"{self.label} is not {self._encoding} text: {SAY_ENCODING}"
                        ) from None
                yield piece

    def blocks(self, size: int, quoted: bool = True) -> Iterator[bytes]:
        """Each ends in a line feed, outside quotes if the text is `quoted`."""
        pieces = self._pieces(size)
        block = next(pieces, b"").removeprefix(codecs.BOM_UTF8)
        for piece in pieces:
            block = _with_line_feeds(block)
            end = _last_row_end(block) if quoted else block.rfind(b"\n") + 1
            if end:
                yield block[:end]
            elif len(block) > LONGEST_LINE:
                raise ValueError(f"{self.label} has a line of more than {LONGEST_LINE >> 20} MB")
            block = block[end:] + piece
        if block:
            yield _with_line_feeds(block).removesuffix(b"\n") + b"\n"

    def numbered_blocks(self, skipped: int, quoted: bool) -> Iterator[tuple[bytes, int, int]]:
        """Each block below the `skipped` lines, the number of its first line, and how many it has."""
        line = 1
        for block in self.blocks(BLOCK_BYTES, quoted):
            if line <= skipped:
                *above, block = re.split(rb"\r?\n|\r", block, maxsplit=skipped + 1 - line)
                line += len(above)
            n_lines = occurrences("\n", block)
            yield block, line, n_lines
            line += n_lines


def occurrences(character: str, text: bytes | memoryview) -> int:
    """Ten times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(character)))


def _with_line_feeds(block: bytes) -> bytes:
    """Old Macs end a line in a carriage return alone. One at the very end may yet get its line feed."""
    if b"\n" in block[:HEAD_BYTES]:
        return block
    return re.sub(rb"\r(?=[^\n])", b"\n", block)


def _last_row_end(block: bytes) -> int:
    end = block.rfind(b"\n") + 1
    if b'"' in block and occurrences('"', memoryview(block)[:end]) % 2:
        data = np.frombuffer(block, np.uint8)
        outside = np.flatnonzero((data == ord("\n")) & ~np.logical_xor.accumulate(data == ord('"')))
        if len(outside) and outside[-1] > len(block) // 2:  # Else the odd quote is a stray, as in 12" vinyl.
            return int(outside[-1]) + 1
    return end
