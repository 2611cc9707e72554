"""What a log says of each item by itself: how popular it is, when it was, and whether people return to it."""

from dataclasses import dataclass, replace

import numpy as np

from fastmf.backends.dense import Doubles, Floats, Longs
from fastmf.data.matrix import row_ranges
from fastmf.data.timeline import Timeline
from fastmf.fitted.growth import Growth
from fastmf.fitted.profiles import Profiles
from fastmf.fitted.records import require_shape

TREND_AGES = (0.002, 0.015, 0.1)  # at which an event counts 1/e
PERIODS = 24  # of equally many events
CLOCK_SAMPLE = 1 << 18


@dataclass(frozen=True, eq=False)
class Clock:
    """A time's age is the share of the log's events that came later.

    So the unit of time does not matter, nor do stray dates, nor a pause before the newest events.
    """

    times: Doubles  # ascending
    ages: Doubles

    @classmethod
    def of(cls, times: Doubles) -> "Clock":
        sample = np.sort(times[:: 1 + len(times) // CLOCK_SAMPLE])
        later = np.geomspace(1, len(sample), 256).astype(int)  # finest near the end
        knots = np.unique(np.append(sample[-later], [sample[0], times.max()]))
        return cls(knots, 1 - np.searchsorted(sample, knots, "right") / len(sample))

    def age(self, times: Doubles) -> Doubles:
        return np.interp(times, self.times, self.ages)

    def check(self) -> None:
        require_shape(self.times, len(self.ages))
        require_shape(self.ages, len(self.times))
        if self.ages.min() < 0 or self.ages.max() > 1 or (np.diff(self.times) <= 0).any():
            raise ValueError("the clock is out of order")


def period_of(ages: Doubles | Floats) -> Longs:
    """0 is the latest."""
    return np.minimum(ages * PERIODS, PERIODS - 1).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Trends:
    """A user counts once for an item, at their last event with it. The last axis is the items'."""

    clock: Clock
    recent: Floats  # for each of TREND_AGES: Σ exp(−age / that)
    by_period: Floats
    oldest: Floats  # the age of the first event
    returns: Floats  # the users who came back for it on another visit

    def count(self, profiles: Profiles) -> None:
        """Add these users' events."""
        assert profiles.events.times is not None
        event_ages = self.clock.age(profiles.events.times).astype(np.float32)
        ages, items = event_ages[profiles.latest], profiles.items
        for counts, scale in zip(self.recent, TREND_AGES, strict=True):
            np.add.at(counts, items, np.exp(-np.minimum(ages / scale, 50)))
        np.add.at(self.by_period.ravel(), period_of(ages) * len(self.oldest) + items, np.float32(1))
        np.maximum.at(self.oldest, profiles.events.items, event_ages)
        times = profiles.events.times
        returned = profiles.per_pair(times < times[profiles.latest][profiles.pairs]) > 0
        np.add.at(self.returns, items[returned], np.float32(1))


@dataclass(frozen=True, eq=False)
class ItemStatistics:
    users: Floats  # how many have had the item
    activity: Floats  # Σ over them of log(their number of items)
    trends: Trends | None  # if the events have times

    @classmethod
    def of(cls, events: Timeline, n_items: int) -> "ItemStatistics":
        def blank(*leading: int) -> Floats:
            return np.zeros((*leading, n_items), np.float32)

        trends = None
        if events.times is not None:
            trends = Trends(Clock.of(events.times), blank(len(TREND_AGES)), blank(PERIODS), blank(), blank())
        users, activity = np.zeros((2, n_items))
        for start, stop in row_ranges(events.offsets, 1 << 20):
            profiles = Profiles.of(events.take(np.arange(start, stop, dtype=np.int32)), n_items)
            users += np.bincount(profiles.items, minlength=n_items)
            activity += np.bincount(profiles.items, np.log(profiles.counts.clip(1))[profiles.users], n_items)
            if trends is not None:
                trends.count(profiles)
        return cls(users.astype(np.float32), activity.astype(np.float32), trends)

    def grown(self, growth: Growth) -> "ItemStatistics":
        def spread(array: Floats) -> Floats:
            return np.ascontiguousarray(growth.spread(array.T).T)

        trends = self.trends
        if trends is not None:
            arrays = trends.recent, trends.by_period, trends.oldest, trends.returns
            trends = Trends(trends.clock, *map(spread, arrays))
        return replace(self, users=spread(self.users), activity=spread(self.activity), trends=trends)

    def check(self, n_items: int) -> None:
        shaped: list[tuple[Floats, tuple[int, ...]]] = [(self.users, ()), (self.activity, ())]
        if self.trends is not None:
            self.trends.clock.check()
            shaped += [(self.trends.oldest, ()), (self.trends.returns, ())]
            shaped += [(self.trends.recent, (len(TREND_AGES),)), (self.trends.by_period, (PERIODS,))]
        for array, leading in shaped:
            require_shape(array, *leading, n_items)
            if array.min() < 0 or array.max() > 1e12:
                raise ValueError("a count is out of range")
