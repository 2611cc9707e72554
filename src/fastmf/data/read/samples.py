"""What the first cells of a column say about its role."""

import re
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastmf.data.read.cells import MISSING, NUMBER

EARLIEST_TIMESTAMP = 3e8  # 1979, in seconds.
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ]\w{1,9}[-/. ]\d{2,4}|\w{3,9} \d\d?, \d{4})([T, ].*)?"
)
_TRUTHS = {"true": "1", "false": "0"}
_LIST = re.compile(r"\[.*,.*\]|\d+([ ,|]+\d+){2,}")


class Sample:
    """Judges by the majority, so that one bad cell is reported later as that, with its line."""

    def __init__(self, cells: list[str]) -> None:
        self.cells = [_TRUTHS.get(cell.lower(), cell) for cell in cells if cell not in MISSING]

    @cached_property
    def holds_dates(self) -> bool:
        first = self.cells[:20]
        return 2 * sum(_DATE.fullmatch(cell) is not None for cell in first) > len(first)

    @cached_property
    def numbers(self) -> NDArray[np.float64]:
        """Roughly, for a separator of thousands is taken for the point."""
        written = [cell.replace(",", ".").replace("−", "-") for cell in self.cells if NUMBER.fullmatch(cell)]
        return np.array([cell for cell in written if cell.count(".") < 2], np.float64)

    @property
    def holds_text(self) -> bool:
        first = self.cells[:50]
        n_words = sum(not NUMBER.fullmatch(cell) for cell in first)
        return self.holds_dates or 2 * n_words > len(first)

    @property
    def starts_with_digits(self) -> bool:
        return all(cell[:1].isdigit() for cell in self.cells)

    @property
    def is_whole(self) -> bool:
        return bool((self.numbers == np.trunc(self.numbers)).all())

    @property
    def is_distinct(self) -> bool:
        return len(set(self.cells)) == len(self.cells)

    @property
    def holds_times(self) -> bool:
        if self.holds_text or len(self.numbers) == 0:
            return self.holds_dates
        return bool(
            self.numbers.min() >= EARLIEST_TIMESTAMP and (self.is_whole or np.ptp(self.numbers) > 1000)
        )

    @property
    def may_hold_ids(self) -> bool:
        return not self.holds_dates and (self.holds_text or self.is_whole)

    @property
    def may_hold_ratings(self) -> bool:
        return not self.holds_text and bool(np.abs(self.numbers).max(initial=0) <= 10)

    @property
    def holds_lists(self) -> bool:
        return 2 * sum(_LIST.fullmatch(cell) is not None for cell in self.cells[:20]) > len(self.cells[:20])

    def holds_counts(self, top_of_scale: float) -> bool:
        """Whole and long-tailed, beyond what a scale of ratings reaches. A few typos make no tail."""
        positive = self.numbers[self.numbers > 0]
        if len(positive) < 10 or not self.is_whole or np.mean(self.numbers < 0) > 0.1:
            return False
        median, high, largest = np.quantile(positive, [0.5, 0.9, 1])
        has_tail = median == 1 or (high >= 2 * median and largest >= 4 * median)
        n_beyond = len(np.unique(positive[positive > top_of_scale]))
        return bool(has_tail and (n_beyond > 2 or high > top_of_scale) and largest != 100)

    def likely_gap(self) -> int | None:
        """A 0 or -1 below the other ratings that stands out as "not rated" does."""
        values, counts = np.unique(self.numbers, return_counts=True)
        if len(values) < 4 or len(self.numbers) < 50 or values[0] not in (0, -1):
            return None
        stands_out = counts[0] > 3 * counts[1] or (values[0] == -1 and values[1] >= 1)
        return int(values[0]) if stands_out else None
