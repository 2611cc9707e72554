"""The lists that need no model, and that a model must therefore beat."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastmf.backends.dense import Codes, Doubles, Floats
from fastmf.backends.top import Candidates, Hits
from fastmf.fitted.records import require_shape
from fastmf.fitted.scorer import Context, Request, Scorer
from fastmf.fitted.seen import Seen


@dataclass(frozen=True, eq=False)
class Popularity(Scorer):
    """One score for each item, the same for everyone."""

    item_scores: Floats

    @classmethod
    def of(cls, counts: Codes) -> "Popularity":
        return cls(counts.astype(np.float32))

    def scores(self, users: Codes, items: Codes, context: Context) -> Doubles:
        return np.where(items >= 0, self.item_scores[items], 0).astype(np.float64)

    def top(self, users: Codes, request: Request, context: Context) -> Hits:
        no_vectors = np.zeros((len(self.item_scores), 1), np.float32)
        eligible = request.eligible.mask
        candidates = Candidates(no_vectors, self.item_scores, eligible, no_vectors[:1], context.n_threads)
        queries = np.zeros((len(users), 1), np.float32)
        return candidates.top(queries, request.n, request.excluded, context.n_threads)

    def batch_size(self, side: int, n: int, n_threads: int) -> int:
        return Candidates.batch_size(len(self.item_scores), 1, n, n_threads)

    def check(self, shape: tuple[int, int]) -> None:
        require_shape(self.item_scores, shape[1])


@dataclass(frozen=True, eq=False)
class BoughtBefore(Popularity):
    """score = how often the user has had the item + its popularity, scaled to less than 1"""

    READS_HISTORIES: ClassVar[bool] = True

    def scores(self, users: Codes, items: Codes, context: Context) -> Doubles:
        distinct, rows = np.unique(users, return_inverse=True)
        past = context.past(distinct)
        events = np.sort(past.users.astype(np.int64) << 32 | past.items)
        pairs = rows.astype(np.int64) << 32 | items
        times_had = np.searchsorted(events, pairs, "right") - np.searchsorted(events, pairs)
        return times_had + super().scores(users, items, context) / (1 + self.item_scores.max())

    def top(self, users: Codes, request: Request, context: Context) -> Hits:
        past = context.past(users)
        popular = super().top(users, request, context)
        own = Seen.of_pairs(past.users, past.items, len(users))
        listed = own.union(Seen.of_pairs(popular.queries, popular.labels, len(users)))
        return self.best_among(users, listed, request, context)
