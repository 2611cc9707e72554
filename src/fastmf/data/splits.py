"""Which entries to hold out. All rows of a repeated pair fall on the same side."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastmf._kernels import splitting
from fastmf._system.threads import thread_count
from fastmf.data.compressing import Grouped, pairs_ascend
from fastmf.data.matrix import key_counts

if TYPE_CHECKING:
    from fastmf.data.interactions import Interactions


def separated(array: NDArray[Any], held: NDArray[np.bool_]) -> tuple[NDArray[Any], NDArray[Any]]:
    """array[~held] and array[held], in one pass."""
    n_held, bits = np.count_nonzero(held), f"i{array.itemsize}"
    rest, chosen = np.empty(len(held) - n_held + 1, array.dtype), np.empty(n_held + 1, array.dtype)
    splitting.separate(array.view(bits), held.view(np.uint8), rest.view(bits), chosen.view(bits))
    return rest[:-1], chosen[:-1]


class Pairs:
    """The distinct (user, item) pairs of some interactions, in the order of their first rows."""

    def __init__(self, data: "Interactions") -> None:
        self._data = data
        self._of_entry: Any = slice(None)  # Each entry's pair, as an index; without repeats, itself.
        self._first_entries: NDArray[np.bool_] | slice = slice(None)
        self._size = len(data)
        if pairs_ascend(data.user_codes, data.item_codes):
            return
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
        sizes = np.diff(np.r_[: self._size : 1 << 16, self._size])  # In pieces, the draws stay in cache.
        return np.concatenate([rng.random(size) < fraction for size in (0, *sizes)])[self._of_entry]

    def of_each_user(self, fraction: float, rng: np.random.Generator) -> NDArray[np.bool_]:
        """Shares are rounded up or down at random, and every user keeps at least one pair."""
        users, n_users = self._data.user_codes[self._first_entries], self._data.shape[0]
        counts = key_counts(users, n_users, thread_count(None))
        shares = np.minimum(fraction * counts + rng.random(n_users), np.maximum(counts - 1, 0))
        held = np.empty(self._size, bool)
        splitting.draw(
            users, rng.random(self._size, np.float32), counts, shares.astype(np.int64), held.view(np.uint8)
        )
        return held[self._of_entry]

    def latest(self, fraction: float) -> NDArray[np.bool_]:
        """A pair counts from its first time, so nothing held out is older than a kept pair's first row."""
        times = self._data.times
        if times is None:
            raise ValueError('by="time" needs a time column: name one with time=')
        if times.dtype.kind == "f" and np.isnan(times).any():
            raise ValueError(f'by="time" needs every time, but row {np.isnan(times).argmax()} has none')
        if self._size < len(times):
            times, entry_times = times[self._first_entries], times
            np.minimum.at(times, self._of_entry, entry_times)
        if self._size == 0:
            return np.empty(0, bool)
        n_held = max(round(fraction * self._size), 1)
        cut = np.partition(times, -n_held)[-n_held]
        held = times >= cut
        if surplus := np.count_nonzero(held) - n_held:  # Among equal times, the later rows are held.
            held[np.flatnonzero(times == cut)[:surplus]] = False
        return held[self._of_entry]

    def folds(self, k: int, rng: np.random.Generator) -> NDArray[np.int32]:
        if k > self._size:
            raise ValueError(f"{self._size} distinct pairs cannot be cut into {k} folds")
        folds = np.resize(np.arange(k, dtype=np.int32), self._size)
        rng.shuffle(folds)
        return folds[self._of_entry]
