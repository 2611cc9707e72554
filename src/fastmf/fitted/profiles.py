"""What some users have had: their distinct items, the latest first."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastmf._kernels import links as kernels
from fastmf.backends.dense import Codes, Doubles, Longs, Mask
from fastmf.data.matrix import offsets_of, row_numbers
from fastmf.data.timeline import Timeline
from fastmf.fitted.seen import Seen


@dataclass(frozen=True, eq=False)
class Profiles:
    """A pair is a user and one of their items. User u's are offsets[u]:offsets[u + 1]."""

    events: Timeline
    offsets: Longs
    items: Codes  # of each pair
    latest: Longs  # the last event of each pair
    pairs: Longs  # of each event

    @classmethod
    def of(cls, events: Timeline, n_items: int) -> "Profiles":
        offsets = np.empty_like(events.offsets)
        latest, pairs = np.empty((2, len(events.items)), np.int64)
        slots = np.zeros(n_items, np.int32)
        kernels.distinct_items(events.offsets, events.items, offsets, latest, pairs, slots)
        latest = latest[: offsets[-1]]
        return cls(events, offsets, events.items[latest], latest, pairs)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def seen(self) -> Seen:
        """In no order."""
        return Seen(self.offsets, self.items)

    @cached_property
    def counts(self) -> Longs:
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def users(self) -> Codes:
        """The user of each pair."""
        return row_numbers(self.offsets)

    @cached_property
    def steps_back(self) -> Longs:
        """For each event, how many of its user's came after it."""
        return self._last_events - np.arange(len(self.pairs))

    @cached_property
    def visits_back(self) -> Longs:
        """For each event, how many of its user's visits came after it. A visit's events share their time."""
        times = self.events.times
        if times is None:
            return np.zeros(len(self.pairs), np.int64)
        visits = offsets_of((times[1:] != times[:-1]).view(np.uint8))
        return visits[self._last_events] - visits[: len(times)]

    @cached_property
    def _last_events(self) -> Longs:
        return np.repeat(self.events.offsets[1:] - 1, self.events.counts)

    def per_pair(self, of_events: Doubles | Mask | None = None) -> Doubles:
        """The sum over each pair's events, or their number."""
        return np.bincount(self.pairs, of_events, len(self.items)).astype(np.float64, copy=False)

    def per_user(self, of_pairs: Doubles | Mask) -> Doubles:
        """The sum over each user's pairs."""
        return np.bincount(self.users, of_pairs, len(self)).astype(np.float64, copy=False)
