"""The split that trains the ranking function: a part of the log, and what some users did beyond it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastmf.backends.dense import Codes, Longs, Mask
from fastmf.data.matrix import Rows, offsets_of, row_ranges
from fastmf.data.timeline import Timeline
from fastmf.fitted.seen import Seen

TASKS = ("future", "next", "missing")
QUERIES = 24_000  # users
ENOUGH_QUERIES = 6000
MOST_SPLITS = 3
SMALL_LOG = 1_500_000  # events, in all the splits together
LATEST_SHARE, RANDOM_SHARE = 0.1, 0.2  # of the events, which are held out
BASKET_SHARE = 0.1  # of the queries show only a few events, so that the function also meets short histories
LARGEST_BASKET = 4
CART_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class InnerSplit:
    """All but `kept` have a row for each query: a user whose list is to hold some targets."""

    kept: Timeline  # the events that the signals may be fitted on
    users: Codes
    had: Seen
    histories: Timeline  # what is shown of that
    targets: Seen
    is_basket: Mask

    @property
    def has_repeats(self) -> bool:
        return bool(self.had.has(self.targets.users, self.targets.items).any())


def task_for(task: str, events: Timeline) -> str:
    """The task that the events can teach in the place of this one."""
    if task == "missing":
        return task
    if events.times is None:
        if task != "auto":
            raise ValueError(f'task="{task}" needs times, and the data has none: use task="missing"')
        return "missing"
    if task == "next":
        return task
    return "future" if events.times.min() < events.times.max() else "missing"


def inner_splits(events: Timeline, task: str, rng: np.random.Generator, unmet: Mask) -> Iterator[InnerSplit]:
    """One, or a few where that is cheap and the queries are scarce, each further back in time.

    The `unmet` items can only be targets, as if they were new.
    """
    hold_out = {"future": _latest_tenth, "next": _last_events, "missing": _random_events}[task]
    n_queries = 0
    for _ in range(np.clip(SMALL_LOG // len(events.items), 1, MOST_SPLITS)):
        kept, users, held = hold_out(events, rng)
        yield _split(events, kept, users, held, rng, unmet)
        n_queries += len(users)
        if n_queries >= ENOUGH_QUERIES:
            return
        if task != "missing":
            events = events.where(kept)
        if task_for(task, events) != task:
            return


def _split(
    events: Timeline, kept: Mask, users: Codes, held: Mask, rng: np.random.Generator, unmet: Mask
) -> InnerSplit:
    theirs = events.take(users)
    targets = Seen.of_pairs(theirs.users[held], theirs.items[held], len(users))
    histories = theirs.where(~held)
    had = Seen.of_pairs(histories.users, histories.items, len(users))
    inner = events.where(kept & ~unmet[events.items])
    histories = histories.where(~unmet[histories.items])

    is_basket = rng.random(len(users)) < BASKET_SHARE
    n_shown = np.where(is_basket, rng.integers(1, LARGEST_BASKET + 1, len(users)), histories.counts)
    shown = _places(histories, rng, by_time=True) >= (histories.counts - n_shown)[histories.users]
    return InnerSplit(inner, users, had, histories.where(shown), targets, is_basket)


# Each of these gives the events that are kept, the queries, and which of the queries' events are targets.


def _latest_tenth(events: Timeline, rng: np.random.Generator) -> tuple[Mask, Codes, Mask]:
    """A user who first came in that tenth shows their events up to a random one.

    A cart has no earlier and later part. Where nearly all users are carts, each shows most of its items.
    """
    assert events.times is not None
    cut = np.quantile(events.times[:: 1 + len(events.times) // 1_000_000], 1 - LATEST_SHARE, method="lower")
    kept = events.times <= cut
    if kept.all():
        kept = events.times < cut
    n_kept = np.diff(offsets_of(kept.view(np.uint8))[events.offsets])
    users = _some((n_kept < events.counts) & (events.counts > 1), rng)
    theirs = events.take(users)
    n_at_first = rng.integers(1, theirs.counts)
    is_cart = events.times[events.offsets[users]] == events.times[events.offsets[users + 1] - 1]
    if np.count_nonzero(is_cart) > 0.9 * len(users):
        n_at_first = np.round(CART_SHARE * theirs.counts).astype(np.int64)
    n_shown = np.where(n_kept[users] > 0, n_kept[users], n_at_first)
    return kept, users, _places(theirs, rng, by_time=True) >= n_shown[theirs.users]


def _last_events(events: Timeline, rng: np.random.Generator) -> tuple[Mask, Codes, Mask]:
    users = _some(events.counts > 1, rng)
    kept = np.ones(len(events.items), bool)
    kept[events.offsets[users + 1] - 1] = False
    return kept, users, ~kept[_positions(events, users)]


def _random_events(events: Timeline, rng: np.random.Generator) -> tuple[Mask, Codes, Mask]:
    users = _some(events.counts > 1, rng)
    theirs = events.take(users)
    n_held = np.maximum(np.round(RANDOM_SHARE * theirs.counts), 1)
    held = _places(theirs, rng, by_time=False) < n_held[theirs.users]
    kept = np.ones(len(events.items), bool)
    kept[_positions(events, users)] = ~held
    return kept, users, held


def _some(suitable: Mask, rng: np.random.Generator) -> Codes:
    return np.sort(rng.permutation(np.flatnonzero(suitable))[:QUERIES]).astype(np.int32)


def _positions(events: Timeline, users: Codes) -> Longs:
    """Of these users' events."""
    counts = events.counts[users]
    return np.repeat(events.offsets[users] - offsets_of(counts)[:-1], counts) + np.arange(counts.sum())


def _places(events: Timeline, rng: np.random.Generator, by_time: bool) -> Longs:
    """Each event's place among its user's. Equal times, as in a cart, come in a random order."""
    begins_run = np.diff(events.users, prepend=-1) > 0
    if by_time and events.times is not None:
        begins_run[1:] |= events.times[1:] != events.times[:-1]
    order = np.argsort(begins_run.cumsum() << 32 | rng.permutation(len(begins_run)))
    places = np.empty(len(order), np.int64)
    places[order] = np.arange(len(order)) - events.offsets[events.users]
    return places


def entries_of(kept: Timeline, events: Timeline, rows: Rows) -> Rows:
    """Those of `rows` that have events in `kept`, each with the share of its value that those make up."""
    shares = np.ones(len(rows.indices), np.float32)
    changed = np.flatnonzero(kept.counts < events.counts).astype(np.int32)
    for start, stop in row_ranges(offsets_of(events.counts[changed]), 1 << 20):
        users = changed[start:stop]
        entries = Timeline(rows.offsets, rows.indices)
        theirs = entries.take(users)
        keys = theirs.users.astype(np.int64) << 32 | theirs.items
        part, whole = (_events_per_key(timeline.take(users), keys) for timeline in (kept, events))
        shares[_positions(entries, users)] = part / np.maximum(whole, 1)
    left = shares > 0
    offsets = offsets_of(left.view(np.uint8))[rows.offsets]
    weights = None if rows.weights is None else rows.weights[left]
    return Rows(offsets, rows.indices[left], (rows.values * shares)[left], weights, rows.n_columns)


def _events_per_key(events: Timeline, keys: Longs) -> Longs:
    places = np.searchsorted(keys, events.users.astype(np.int64) << 32 | events.items)
    return np.bincount(places, minlength=len(keys))
