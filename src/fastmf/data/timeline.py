"""Each user's events in the order of time, repeats included."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fastmf._kernels import sorted_rows, sparse
from fastmf._system.threads import thread_count
from fastmf.data.compressing import Grouped
from fastmf.data.matrix import Rows, offsets_of, row_numbers
from fastmf.data.splits import ticks_per_second

if TYPE_CHECKING:
    from fastmf.data.interactions import Interactions

RECENT = 0.03  # of a log's span
SAMPLED_TIMES = 100_000


@dataclass(frozen=True, eq=False)
class Timeline:
    """User u's events are items[offsets[u]:offsets[u + 1]], oldest first.

    Equal times keep the order of their rows, and a missing time counts as the earliest.
    """

    offsets: NDArray[np.int64]
    items: NDArray[np.int32]
    times: NDArray[np.float64] | None = None

    @classmethod
    def of(cls, data: "Interactions", are_counts: bool = False) -> "Timeline":
        """With `are_counts`, a row whose value is not above 0 is no event."""
        if are_counts and data.values.min(initial=1) <= 0:
            data = data.take(data.values > 0)
        return cls.of_events(data.user_codes, data.item_codes, data.times, data.shape[0])

    @classmethod
    def of_events(
        cls,
        users: NDArray[np.int32],
        items: NDArray[np.int32],
        times: NDArray[np.number] | None,
        n_users: int,
    ) -> "Timeline":
        moments = np.zeros(len(users), np.int32)
        if times is not None:
            times = times.astype(np.float64)
            missing = np.isnan(times)
            times[missing] = 0 if missing.all() else times[~missing].min()
            moments[:] = np.unique(times, return_inverse=True)[1]
        shape = n_users, int(moments.max(initial=0)) + 1
        grouped = Grouped.of(users, moments, shape, thread_count(None))
        order = grouped.positions
        return cls(grouped.offsets, items[order], None if times is None else times[order])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def counts(self) -> NDArray[np.int64]:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def users(self) -> NDArray[np.int32]:
        """The user of each event."""
        return row_numbers(self.offsets)

    def take(self, users: NDArray[np.int32]) -> "Timeline":
        """A copy in which users[u] is user u. User -1 has no events."""
        starts = self.offsets[users]
        offsets = offsets_of(np.maximum(self.offsets[users + 1] - starts, 0))
        items = np.empty(offsets[-1], np.int32)
        sparse.copy_rows(self.items, starts, offsets, items)
        if self.times is None:
            return Timeline(offsets, items)
        times = np.empty(offsets[-1], np.float64)
        sparse.copy_rows(self.times.view(np.int32), 2 * starts, 2 * offsets, times.view(np.int32))
        return Timeline(offsets, items, times)

    def where(self, kept: NDArray[np.bool_]) -> "Timeline":
        """The events for which `kept` is true."""
        offsets = offsets_of(kept.view(np.uint8))[self.offsets]
        return Timeline(offsets, self.items[kept], None if self.times is None else self.times[kept])

    def in_seconds(self) -> "Timeline":
        """If the times count from 1970. A model keeps them so, whatever the unit of each later batch."""
        if self.times is None or (ticks := ticks_per_second(self.times)) == 1:
            return self
        return Timeline(self.offsets, self.items, self.times / ticks)

    def within(self, pairs: Rows) -> "Timeline":
        """Without the events whose pair is no entry, as when a purchase was returned."""
        found = np.empty(len(self.items), np.uint8)
        sorted_rows.contains(pairs.offsets, pairs.indices, self.users, self.items, found)
        return self if found.all() else self.where(found.view(bool))

    def with_events(
        self, users: NDArray[np.int32], events: "Timeline", replaced: NDArray[np.bool_]
    ) -> "Timeline":
        """With row r of `events` merged into the row of users[r] or, where `replaced`, in its place."""
        if self.times is not None and events.times is not None:
            _require_one_clock(self.times, events.times)
        earlier = self.take(np.where(replaced, np.int32(-1), users))
        events = events.where(~earlier._has(events))
        times = None
        if self.times is not None and earlier.times is not None:
            latest = np.full(len(events.items), self.times.max(initial=0))  # for events without times
            times = np.concatenate([earlier.times, latest if events.times is None else events.times])
        rows = np.concatenate([earlier.users, events.users])
        items = np.concatenate([earlier.items, events.items])
        return self._with_rows(users, Timeline.of_events(rows, items, times, len(users)))

    def _has(self, events: "Timeline") -> NDArray[np.bool_]:
        """Which of these are here already: with the same user, item and, if both have any, time."""
        own: list[NDArray[np.number]] = [self.users, self.items]
        others: list[NDArray[np.number]] = [events.users, events.items]
        if self.times is not None and events.times is not None:
            own.append(self.times)
            others.append(events.times)
        return np.isin(np.rec.fromarrays(others), np.rec.fromarrays(own))

    def _with_rows(self, users: NDArray[np.int32], merged: "Timeline") -> "Timeline":
        """The `merged` rows go after all others, and are then taken in the place of these users'."""
        offsets = np.concatenate([self.offsets, self.offsets[-1] + merged.offsets[1:]])
        times = None if self.times is None or merged.times is None else np.append(self.times, merged.times)
        both = Timeline(offsets, np.concatenate([self.items, merged.items]), times)
        sources = np.arange(len(self), dtype=np.int32)
        sources[users] = len(self) + np.arange(len(users))
        return both.take(sources)


def _require_one_clock(times: NDArray[np.float64], new_times: NDArray[np.float64]) -> None:
    """Dates written as 20240601 and the positions of events are both far smaller than seconds since 1970."""
    if len(times) and len(new_times):
        earlier, later = sorted([times.max(), new_times.max()])
        if later > 1e8 and later > 20 * earlier:
            raise ValueError(
                f"the new times end at {new_times.max():.10g} and the model's at {times.max():.10g}, so they "
                "are on different scales: give them as they were in the fit"
            )


def recent_counts(
    items: NDArray[np.int32],
    times: NDArray[np.number],
    n_items: int,
    sample: NDArray[np.number] | None = None,
) -> NDArray[np.float32]:
    """How popular each item is lately: its events, each counting exp(−age / (RECENT × the log's span)).

    If the events are a part of the log, give a `sample` of all its times.
    """
    if sample is None:
        sample = times[:: 1 + len(times) // SAMPLED_TIMES]
    sample = sample[~np.isnan(sample)].astype(np.float64)
    counts = np.zeros(n_items)
    if len(sample):
        # A few stray times must not set the scale.
        start, end = np.quantile(sample, [0.05, 0.9999])
        for run in range(0, len(times), 1 << 20):
            ages = (end - times[run : run + (1 << 20)]).clip(0) / (RECENT * (end - start) or 1)
            counts += np.bincount(items[run : run + (1 << 20)], np.nan_to_num(np.exp(-ages)), n_items)
    return counts.astype(np.float32)
