"""Which entries to hold out. All rows of a repeated pair fall on the same side."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastmf._system.threads import thread_count
from fastmf.data.compressing import Grouped
from fastmf.data.matrix import offsets_of

if TYPE_CHECKING:
    from fastmf.data.interactions import Interactions


class Pairs:
    """The distinct (user, item) pairs of some interactions, in the order of their first rows."""

    def __init__(self, data: "Interactions") -> None:
        self._data = data
        self._of_entry: Any = slice(None)  # Each entry's pair, as an index; without repeats, itself.
        self._first_entries: NDArray[np.bool_] | slice = slice(None)
        grouped = Grouped.of(data.user_codes, data.item_codes, data.shape, thread_count(None))
        starts = ~grouped.repeats()
        self._size = int(np.count_nonzero(starts))
        if self._size < len(data):
            firsts = grouped.positions[starts]
            self._first_entries = is_first = np.zeros(len(data), bool)
            is_first[firsts] = True
            self._of_entry = np.empty(len(data), np.int64)
            self._of_entry[grouped.positions] = (np.cumsum(is_first) - 1)[firsts][np.cumsum(starts) - 1]

    def at_random(self, fraction: float, rng: np.random.Generator) -> NDArray[np.bool_]:
        return (rng.random(self._size) < fraction)[self._of_entry]

    def of_each_user(self, fraction: float, rng: np.random.Generator) -> NDArray[np.bool_]:
        """Shares are rounded up or down at random, and every user keeps at least one pair."""
        users, n_users = self._data.user_codes[self._first_entries], self._data.shape[0]
        lots = rng.integers(2**24 - 1, size=self._size, dtype=np.int32)
        shuffled = Grouped.of(users, lots, (n_users, 2**24 - 1), thread_count(None))
        counts = np.diff(shuffled.offsets)
        shares = np.minimum(fraction * counts + rng.random(n_users), np.maximum(counts - 1, 0)).astype(
            np.int64
        )
        starts = np.repeat(shuffled.offsets[:-1] - offsets_of(shares)[:-1], shares)
        held = np.zeros(self._size, bool)
        held[shuffled.positions[starts + np.arange(len(starts))]] = True
        return held[self._of_entry]

    def latest(self, fraction: float) -> NDArray[np.bool_]:
        """A pair counts from its first time, so nothing held out is older than a kept pair's first row."""
        times = self._data.times
        if times is None:
            raise ValueError('by="time" needs a time column: name one with time=')
        if np.isnan(times).any():
            raise ValueError(f'by="time" needs every time, but row {np.isnan(times).argmax()} has none')
        if self._size < len(times):
            times, entry_times = times[self._first_entries], times
            np.minimum.at(times, self._of_entry, entry_times)
        n_kept = min(self._size - round(fraction * self._size), self._size - 1)
        cut = np.partition(times, n_kept)[n_kept]
        held = times > cut
        held[np.flatnonzero(times == cut)[n_kept - np.count_nonzero(times < cut) :]] = (
            True  # Ties: row order.
        )
        return held[self._of_entry]

    def folds(self, k: int, rng: np.random.Generator) -> NDArray[np.int32]:
        if k > self._size:
            raise ValueError(f"{self._size} distinct pairs cannot be cut into {k} folds")
        folds = np.resize(np.arange(k, dtype=np.int32), self._size)
        rng.shuffle(folds)
        return folds[self._of_entry]
