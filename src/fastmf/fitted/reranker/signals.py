"""The evidence that links users to items, and the candidates that it proposes."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from fastmf.backends.base import ITEMS
from fastmf.backends.dense import Codes, Floats, Mask, padded, padded_width
from fastmf.backends.top import Candidates, Exclusions
from fastmf.data.timeline import Timeline
from fastmf.fitted.factors import some_rows
from fastmf.fitted.links import CandidateSearch, Links, Pool, Reach, follow
from fastmf.fitted.reranker.item_statistics import ItemStatistics
from fastmf.fitted.reranker.likeness import Likeness
from fastmf.fitted.reranker.queries import ALL, LAST, LAST_1, LAST_4, LAST_8, RARE, Queries, lengths_of
from fastmf.fitted.scorer import Context, Eligible, Update
from fastmf.fitted.solvable import SolvableFactors

CANDIDATES = 256  # new items per user, or twice the length of the list
OWN_CANDIDATES = 128  # and so many more for repeats
# Of the candidates. The links propose the rest.
FACTOR_SHARE, POPULAR_SHARE, COLD_SHARE = 3 / 32, 3 / 16, 1 / 16
SHORTLIST = 4096  # popular items that the factors search. The long tail is reached as well by links.


class Channel(NamedTuple):
    """One way to follow a table of links. Each table has two."""

    signal: str
    memory: int  # the row of `Queries.weights`
    vote: float  # its say in the choice of candidates


TOGETHER, FOLLOWS, ALIKE = "together", "follows", "alike"
TIMELESS_CHANNELS = (Channel(TOGETHER, ALL, 1), Channel(TOGETHER, RARE, 0))
TIMED_CHANNELS = (
    *(Channel(TOGETHER, ALL, 1), Channel(TOGETHER, LAST_4, 1)),
    *(Channel(FOLLOWS, LAST_1, 0.5), Channel(FOLLOWS, LAST_8, 0.5)),
    *(Channel(FOLLOWS, LAST_1, 0.5), Channel(FOLLOWS, LAST, 0)),
)


class Sources(NamedTuple):
    """Where candidates come from, for one set of eligible items."""

    eligible: Mask
    pool: Pool
    shortlists: list[tuple[Candidates, float]]  # each with its share of the candidates


@dataclass(frozen=True, eq=False)
class Signals:
    factors: SolvableFactors
    tables: list[Links]  # the item regression; with times also what comes soon after an item, and what next
    statistics: ItemStatistics
    likeness: Likeness | None = None  # if the items have features

    def __reduce__(self) -> tuple[type["Signals"], tuple[object, ...]]:
        """A pickle leaves out whatever was cached."""
        return Signals, (self.factors, self.tables, self.statistics, self.likeness)

    @property
    def timed(self) -> bool:
        return self.statistics.trends is not None

    @property
    def channels(self) -> tuple[Channel, ...]:
        of_events = TIMED_CHANNELS if self.timed else TIMELESS_CHANNELS
        if self.likeness is None:
            return of_events
        return (*of_events, Channel(ALIKE, ALL, 0.5), Channel(ALIKE, LAST_8 if self.timed else RARE, 0))

    @property
    def all_tables(self) -> list[Links]:
        """One for each two of the `channels`."""
        return self.tables if self.likeness is None else [*self.tables, self.likeness.links]

    @cached_property
    def popularity(self) -> Floats:
        """Lately, if there are times. It is above zero."""
        trends = self.statistics.trends
        if trends is None:
            return self.statistics.users + 0.3
        return np.sqrt((trends.recent[1] + 0.3) * (trends.recent[2] + 0.3))

    @cached_property
    def item_lengths(self) -> Floats:
        """Of their factors, with a last one of zero for an unknown item."""
        return np.append(lengths_of(self.factors.items.vectors), np.float32(0))

    @cached_property
    def item_directions(self) -> Floats:
        """Padded, with a last row of zeros for an unknown item."""
        vectors = self.factors.items.vectors
        directions = padded(vectors, len(vectors) + 1, padded_width(self.factors.rank))
        directions /= np.maximum(self.item_lengths, 1e-12)[:, None]
        return directions

    def queries(self, events: Timeline, vectors: Floats) -> Queries:
        return Queries.of(events, vectors, self.statistics, self.item_directions)

    def reach(self, queries: Queries, search: CandidateSearch) -> Reach:
        weights = queries.weights[[channel.memory for channel in self.channels]]
        votes = np.array([channel.vote for channel in self.channels], np.float32)
        return follow(self.all_tables, queries.profiles.seen, weights, votes, search)

    def search(
        self, queries: Queries, n: int, sources: Sources, excluded: Exclusions, own: Floats | None
    ) -> CandidateSearch:
        """For lists of `n`. `own` says how promising each of the users' own items is, if those may return."""
        n_eligible = len(sources.pool.reserve)
        n_new = max(CANDIDATES, 2 * n)
        if n_eligible <= n_new:
            everything = np.full((len(queries), padded_width(max(n_eligible, 1))), -1, np.int32)
            return CandidateSearch(everything, excluded, sources.pool, n_eligible)

        n_own = 0 if own is None else max(OWN_CANDIDATES, n)
        given = np.full((len(queries), padded_width(n_new + n_own)), -1, np.int32)
        if own is not None:
            _propose_own(queries, own, sources.eligible, given[:, -n_own:])
        direction = queries.directions[0]
        if self.timed:
            direction = direction + (queries.directions[2] + queries.directions[3]) / 2
        first = 0
        for shortlist, share in sources.shortlists:
            hits = shortlist.top(direction, int(share * n_new), excluded, 1)
            given[hits.queries, first + hits.ranks - 1] = hits.labels
            first += int(share * n_new)
        return CandidateSearch(given, excluded, sources.pool, int(POPULAR_SHARE * n_new))

    @cached_property
    def _sources(self) -> WeakKeyDictionary[Eligible, Sources]:
        return WeakKeyDictionary()

    def sources(self, eligible: Eligible) -> Sources:
        if eligible not in self._sources:
            pool = Pool.of(eligible.mask, self.popularity, 0.6 if self.timed else 0)
            is_cold = self.statistics.users[pool.reserve] == 0  # known by their features alone
            cold_share = 4 * COLD_SHARE if is_cold.all() else COLD_SHARE
            groups = (pool.reserve[~is_cold], FACTOR_SHARE), (pool.reserve[is_cold], cold_share)
            shortlists = [(self._shortlist(items), share) for items, share in groups if len(items)]
            self._sources[eligible] = Sources(eligible.mask, pool, shortlists)
        return self._sources[eligible]

    def _shortlist(self, items: Codes) -> Candidates:
        vectors = self.factors.items.vectors
        listed = np.zeros(len(vectors), bool)
        listed[items[:SHORTLIST]] = True
        return Candidates(vectors, np.zeros(len(vectors), np.float32), listed, some_rows(vectors), 1)

    def folded_in(self, update: Update, context: Context) -> "Signals":
        """The links that come from events stay as they are."""
        factors = self.factors.fold_in(update, context)
        item_growth, described = update.growth[ITEMS], update.features[ITEMS]
        if update.histories is not None and update.seen is not None:
            everyone = np.arange(len(factors.users), dtype=np.int32)
            statistics = ItemStatistics.of(context.past(everyone), len(factors.items))
        else:
            statistics = self.statistics.grown(item_growth)
        likeness = None if self.likeness is None else self.likeness.grown(item_growth)
        if likeness is not None and described is not None:
            likeness = likeness.with_terms(described.codes, described.terms(), statistics.users)
        return Signals(factors, [table.grown(item_growth) for table in self.tables], statistics, likeness)

    def check(self, shape: tuple[int, int]) -> None:
        self.factors.check(shape)
        self.statistics.check(shape[ITEMS])
        if 2 * len(self.all_tables) != len(self.channels):
            raise ValueError("the links do not go with the kind of data")
        for table in self.tables:
            table.check(shape[ITEMS])
        if self.likeness is not None:
            self.likeness.check(shape[ITEMS])


def _propose_own(queries: Queries, promise: Floats, eligible: Mask, out: Codes) -> None:
    """Write each user's most promising eligible items to their row."""
    profiles = queries.profiles
    pairs = np.flatnonzero(eligible[profiles.items])
    pairs = pairs[np.lexsort((-promise[pairs], profiles.users[pairs]))]
    users = profiles.users[pairs]
    ranks = np.arange(len(pairs)) - np.searchsorted(users, users)
    fits = ranks < out.shape[1]
    out[users[fits], ranks[fits]] = profiles.items[pairs[fits]]
