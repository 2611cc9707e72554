"""The split that trains the ranking function: a part of the log, and what some users did beyond it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastmf.backends.dense import Codes, Longs, Mask
from fastmf.data.matrix import Rows, offsets_of, row_ranges
from fastmf.data.timeline import Timeline
from fastmf.fitted.seen import Seen
from fastmf.selection.signatures import Keys, scrambled, signatures, uniform

TASKS = ("future", "next", "missing")
QUERIES = 24_000  # users
ENOUGH_QUERIES = 6000
MOST_SPLITS = 3
SMALL_LOG = 1_500_000  # events, in all the splits together
LATEST_SHARE, RANDOM_SHARE = 0.1, 0.2  # of the events, which are held out
BASKET_SHARE = 0.1  # of the queries show only a few events, so that the function also meets short histories
LARGEST_BASKET = 4
CART_SHARE = 0.7
MIN_HASHES = 8  # Many, since users who are much alike are what the signal `similar users` lives on.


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


@dataclass(frozen=True, eq=False)
class Draws:
    """The random choices of one split. They go by signatures, so a user's copies are treated alike."""

    user_keys: Keys
    item_keys: Keys

    def some(self, suitable: Mask) -> Codes:
        """The queries."""
        users = np.flatnonzero(suitable)
        order = np.argsort(uniform(self.user_keys[users], 1), kind="stable")
        return np.sort(users[order[:QUERIES]]).astype(np.int32)

    def are_baskets(self, users: Codes) -> Mask:
        return uniform(self.user_keys[users], 2) < BASKET_SHARE

    def lengths(self, users: Codes, most: Longs | int) -> Longs:
        """From 1 to `most`."""
        return 1 + (uniform(self.user_keys[users], 3) * most).astype(np.int64)

    def places(self, users: Codes, events: Timeline, by_time: bool) -> Longs:
        """Of these users' events, each among its user's. Equal times, as in a cart, come in random order."""
        rows = events.users
        begins_run = np.diff(rows, prepend=-1) > 0
        if by_time and events.times is not None:
            begins_run[1:] |= events.times[1:] != events.times[:-1]
        within_run = scrambled(self.user_keys[users][rows] ^ scrambled(self.item_keys[events.items]))
        order = np.argsort(begins_run.cumsum() << 32 | within_run, kind="stable")
        places = np.empty(len(order), np.int64)
        places[order] = np.arange(len(order)) - events.offsets[rows]
        return places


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


def inner_splits(events: Timeline, task: str, seed: int, unmet: Mask) -> Iterator[InnerSplit]:
    """One, or a few where that is cheap and the queries are scarce, each further back in time.

    The `unmet` items can only be targets, as if they were new.
    """
    hold_out = {"future": _latest_tenth, "next": _last_events, "missing": _random_events}[task]
    n_queries = 0
    for number in range(np.clip(SMALL_LOG // len(events.items), 1, MOST_SPLITS)):
        shape = len(events), len(unmet)
        draws = Draws(*signatures(events.users, events.items, shape, MIN_HASHES, MOST_SPLITS * seed + number))
        kept, users, held = hold_out(events, draws)
        yield _split(events, kept, users, held, draws, unmet)
        n_queries += len(users)
        if n_queries >= ENOUGH_QUERIES:
            return
        if task != "missing":
            events = events.where(kept)
        if task_for(task, events) != task:
            return


def _split(events: Timeline, kept: Mask, users: Codes, held: Mask, draws: Draws, unmet: Mask) -> InnerSplit:
    theirs = events.take(users)
    targets = Seen.of_pairs(theirs.users[held], theirs.items[held], len(users))
    histories = theirs.where(~held)
    had = Seen.of_pairs(histories.users, histories.items, len(users))
    inner = events.where(kept & ~unmet[events.items])
    histories = histories.where(~unmet[histories.items])

    is_basket = draws.are_baskets(users)
    n_shown = np.where(is_basket, draws.lengths(users, LARGEST_BASKET), histories.counts)
    shown = draws.places(users, histories, by_time=True) >= (histories.counts - n_shown)[histories.users]
    return InnerSplit(inner, users, had, histories.where(shown), targets, is_basket)


# Each of these gives the events that are kept, the queries, and which of the queries' events are targets.


def _latest_tenth(events: Timeline, draws: Draws) -> tuple[Mask, Codes, Mask]:
    """A user who first came in that tenth shows their events up to a random one.

    A cart has no earlier and later part. Where nearly all users are carts, each shows most of its items.
    """
    assert events.times is not None
    cut = np.quantile(events.times[:: 1 + len(events.times) // 1_000_000], 1 - LATEST_SHARE, method="lower")
    kept = events.times <= cut
    if kept.all():
        kept = events.times < cut
    n_kept = np.diff(offsets_of(kept.view(np.uint8))[events.offsets])
    users = draws.some((n_kept < events.counts) & (events.counts > 1))
    theirs = events.take(users)
    n_at_first = draws.lengths(users, theirs.counts - 1)
    is_cart = events.times[events.offsets[users]] == events.times[events.offsets[users + 1] - 1]
    if np.count_nonzero(is_cart) > 0.9 * len(users):
        n_at_first = np.round(CART_SHARE * theirs.counts).astype(np.int64)
    n_shown = np.where(n_kept[users] > 0, n_kept[users], n_at_first)
    return kept, users, draws.places(users, theirs, by_time=True) >= n_shown[theirs.users]


def _last_events(events: Timeline, draws: Draws) -> tuple[Mask, Codes, Mask]:
    users = draws.some(events.counts > 1)
    kept = np.ones(len(events.items), bool)
    kept[events.offsets[users + 1] - 1] = False
    return kept, users, ~kept[_positions(events, users)]


def _random_events(events: Timeline, draws: Draws) -> tuple[Mask, Codes, Mask]:
    users = draws.some(events.counts > 1)
    theirs = events.take(users)
    n_held = np.maximum(np.round(RANDOM_SHARE * theirs.counts), 1)
    held = draws.places(users, theirs, by_time=False) < n_held[theirs.users]
    kept = np.ones(len(events.items), bool)
    kept[_positions(events, users)] = ~held
    return kept, users, held


def _positions(events: Timeline, users: Codes) -> Longs:
    """Of these users' events."""
    counts = events.counts[users]
    return np.repeat(events.offsets[users] - offsets_of(counts)[:-1], counts) + np.arange(counts.sum())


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
