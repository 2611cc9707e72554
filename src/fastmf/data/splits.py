"""Which entries to hold out."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fastmf._kernels import splitting
from fastmf._system.threads import thread_count
from fastmf.data.arrays import Numbers
from fastmf.data.compressing import Grouped, pairs_ascend
from fastmf.data.matrix import key_counts

if TYPE_CHECKING:
    from fastmf.data.interactions import Interactions


def latest_rows(times: Numbers, fraction: float) -> NDArray[np.bool_]:
    """Among equal times, the later rows are held."""
    if len(times) == 0:
        return np.empty(0, bool)
    n_held = max(round(fraction * len(times)), 1)
    cut = np.partition(times, -n_held)[-n_held]
    held = times >= cut
    surplus = np.count_nonzero(held) - n_held
    held[np.flatnonzero(times == cut)[:surplus]] = False
    return held


def ticks_per_second(times: Numbers) -> int:
    """Times since 1970 that as seconds would be past the year 5000 are in a finer unit."""
    latest = float(np.nanmax(times, initial=0))
    return 1000 ** sum(latest > limit for limit in (1e11, 1e14, 1e17))


def rows_from(times: Numbers, at: object) -> NDArray[np.bool_]:
    """`at` is a number in the times' own unit, or a date, in UTC unless it has a zone."""
    if isinstance(at, int | float | np.number):
        held = times >= at
    else:
        try:
            moment = datetime.fromisoformat(str(at))
        except ValueError:
            raise ValueError(f"at must be a number or a date such as '2024-01-31', not {at!r}") from None
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        held = times >= seconds * ticks_per_second(times)
    if held.all() or not held.any():
        raise ValueError(f"at={at!r} leaves no rows {'before' if held.all() else 'after'} the cut")
    return held


def last_events(users: NDArray[np.int32], times: Numbers, events: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Of each user who has more than one. Among equal times, the last row."""
    rows = np.flatnonzero(events)
    users, times = users[rows], times[rows]
    counts = np.bincount(users)
    latest = np.full(len(counts), times.min(initial=0))
    np.maximum.at(latest, users, times)
    is_latest = times == latest[users]
    last_rows = np.zeros(len(counts), np.intp)
    np.maximum.at(last_rows, users[is_latest], rows[is_latest])
    held = np.zeros(len(events), bool)
    held[last_rows[counts > 1]] = True
    return held


class Pairs:
    """The distinct (user, item) pairs, in the order of their first rows. A pair is never parted."""

    def __init__(self, data: "Interactions") -> None:
        self._data = data
        self._of_entry: NDArray[np.int64] | slice = slice(
            None
        )  # Each entry's pair, as an index; without repeats, itself.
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
        return (rng.random(self._size) < fraction)[self._of_entry]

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

    def folds(self, k: int, rng: np.random.Generator) -> NDArray[np.int32]:
        if k > self._size:
            raise ValueError(f"{self._size} distinct pairs cannot be cut into {k} folds")
        folds = np.resize(np.arange(k, dtype=np.int32), self._size)
        rng.shuffle(folds)
        return folds[self._of_entry]
