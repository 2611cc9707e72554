"""The scorer of `ItemRegression`: score(u, j) = Σ B[i, j] over the items i that u has had."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np

from fastmf.backends.base import ITEMS
from fastmf.backends.dense import Codes, Doubles, Floats
from fastmf.backends.top import Exclusions, Hits
from fastmf.data.matrix import offsets_of
from fastmf.data.timeline import Timeline, recent_counts
from fastmf.fitted.batches import lists_in_batches, scores_in_batches
from fastmf.fitted.links import FIRST_CHANNEL, CandidateSearch, Links, Pool, best_candidates, follow
from fastmf.fitted.profiles import Profiles
from fastmf.fitted.records import require_shape
from fastmf.fitted.reranker.likeness import Likeness
from fastmf.fitted.scorer import Context, Eligible, Explanation, Histories, Request, Scorer, Update

LIKENESS_WEIGHT = 0.1  # A look-alike says far less than an item that was had together with this one.


def popularity_in(events: Timeline, n_items: int) -> Floats:
    """Lately, if the events have times."""
    if events.times is None:
        return np.bincount(events.items, minlength=n_items).astype(np.float32)
    return recent_counts(events.items, events.times, n_items)


@dataclass(frozen=True, eq=False)
class ItemWeights(Scorer):
    """An item that none of the user's leads to scores −1 / (1 + its popularity): below all that they do."""

    READS_HISTORIES: ClassVar[bool] = True

    links: Links
    popularity: Floats
    likeness: Likeness | None = None  # if the items have features
    fitted_counts: Floats | None = None  # then also each item's users in the fit

    @cached_property
    def _table(self) -> Links:
        """An item that the fit did not meet is reached from its look-alikes."""
        if self.likeness is None or self.fitted_counts is None:
            return self.links
        alike = self.likeness.links
        to_new = self.fitted_counts[alike.targets] == 0
        places = self.links.offsets[alike.sources[to_new]]
        return Links(
            self.links.offsets + offsets_of(to_new.view(np.uint8))[alike.offsets],
            np.insert(self.links.targets, places, alike.targets[to_new]),
            np.insert(self.links.weights, places, LIKENESS_WEIGHT * alike.weights[to_new]),
        )

    def scores(self, users: Codes, items: Codes, context: Context) -> Doubles:
        def score(owners: Codes, candidates: Codes) -> Floats:
            search = CandidateSearch(candidates, Exclusions.none(len(owners)))
            return self._scored(context.past(owners), search)[1]

        return scores_in_batches(score, users, items, context.n_threads)

    def top(self, users: Codes, request: Request, context: Context) -> Hits:
        return self._top(context.past(users), request, context.n_threads)

    def top_for(self, histories: Histories, request: Request, context: Context) -> Hits:
        return self._top(Timeline(histories.rows.offsets, histories.rows.indices), request, context.n_threads)

    def neighbors(self, side: int, codes: Codes, request: Request, context: Context) -> Hits:
        """An item's neighbours are the items that it leads to."""
        if side != ITEMS:
            raise self.lacks("similar users")
        one_each = Timeline(np.arange(len(codes) + 1, dtype=np.int64), codes)
        hits = self._top(one_each, request, context.n_threads)
        linked = hits.scores > 0
        return Hits(hits.queries[linked], hits.labels[linked], hits.scores[linked], hits.ranks[linked])

    def _top(self, events: Timeline, request: Request, n_threads: int) -> Hits:
        pool = self._pool(request.eligible)
        width = max(1, min(request.n, len(pool.reserve)))

        def top(run: slice) -> Hits:
            rows = np.arange(run.start, run.stop, dtype=np.int32)
            search = CandidateSearch(
                np.full((len(rows), width), -1, np.int32), request.excluded.of(run), pool
            )
            return best_candidates(*self._scored(events.take(rows), search), width)

        return lists_in_batches(top, len(events), max(width, 64), n_threads)

    def _scored(self, events: Timeline, search: CandidateSearch) -> tuple[Codes, Floats]:
        profiles = Profiles.of(events, len(self.popularity))
        weights = FIRST_CHANNEL[:, None].repeat(len(profiles.items), axis=1)
        reach = follow([self._table], profiles.seen, weights, FIRST_CHANNEL, search)
        sums = reach.sums[0]
        return reach.candidates, np.where(sums > 0, sums, self._unreached[reach.candidates])

    @cached_property
    def _unreached(self) -> Floats:
        """With a last one for an unknown item."""
        return -np.reciprocal(1 + np.append(self.popularity, np.float32(0)))

    @cached_property
    def _pools(self) -> WeakKeyDictionary[Eligible, Pool]:
        return WeakKeyDictionary()

    def _pool(self, eligible: Eligible) -> Pool:
        if eligible not in self._pools:
            self._pools[eligible] = Pool.of(eligible.mask, self._unreached[:-1], 0)
        return self._pools[eligible]

    def explain(self, history: Histories, item: int, context: Context) -> Explanation:
        rows = history.rows
        contributions = self._table.leading_to(item)[rows.indices].astype(np.float64)
        return Explanation(rows.indices, history.values, contributions)

    def fold_in(self, update: Update, context: Context) -> Self:
        """The histories are the catalog's to keep. The links stay as they are."""
        user_growth, item_growth = update.growth
        popularity = item_growth.spread(self.popularity)
        if update.histories is not None and update.seen is not None:
            everyone = np.arange(user_growth.n_old + user_growth.n_new, dtype=np.int32)
            popularity = popularity_in(context.past(everyone), len(popularity))
        grown = replace(self, links=self.links.grown(item_growth), popularity=popularity)
        if self.likeness is None or self.fitted_counts is None:
            return grown
        likeness, counts = self.likeness.grown(item_growth), item_growth.spread(self.fitted_counts)
        described = update.features[ITEMS]
        if described is not None:
            likeness = likeness.with_terms(described.codes, described.terms(), counts)
        return replace(grown, likeness=likeness, fitted_counts=counts)

    def check(self, shape: tuple[int, int]) -> None:
        self.links.check(shape[ITEMS])
        require_shape(self.popularity, shape[ITEMS])
        require_shape(self.fitted_counts, shape[ITEMS])
        if self.likeness is not None:
            self.likeness.check(shape[ITEMS])
        if self.popularity.min() < 0:
            raise ValueError("a popularity is negative")
