"""Lists that hold at most so many items of one group, and are full all the same."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fastmf.backends.dense import Codes, Indices, Mask, slices
from fastmf.backends.top import MAX_HITS, Hits
from fastmf.fitted.scorer import Request

# The lists of some queries, given their positions and a request for just those.
Search = Callable[[Codes, Request], Hits]
DEEPER = 8  # A list that fell short is searched again, so many times as deep.


@dataclass(frozen=True, eq=False)
class Groups:
    numbers: Codes  # of each item's group; -1 for an item in none, which is not limited
    per_group: int

    def capacity(self, eligible: Mask) -> int:
        """The length of the longest list that these items can make."""
        sizes = np.bincount(self.numbers[eligible] + 1, minlength=1)
        return int(sizes[0] + sizes[1:].clip(max=self.per_group).sum())

    def top(self, search: Search, asked: Codes, request: Request) -> Hits:
        """What is left of each query's whole ranking if an item is passed over once its group is full."""
        n_eligible = int(np.count_nonzero(request.eligible.mask))
        full = min(request.n, self.capacity(request.eligible.mask))
        short = asked
        depth = min(2 * request.n, max(n_eligible, 1))
        parts = []
        while len(short):
            still_short = []
            for run in slices(len(short), max(MAX_HITS // depth, 1)):
                queries = short[run]
                ranked = search(queries, replace(request.of(queries), n=depth))
                kept = self._thinned(ranked, request.n)
                is_full = np.bincount(kept.queries, minlength=len(queries)) >= full
                ran_out = np.bincount(ranked.queries, minlength=len(queries)) < depth
                done = is_full | ran_out | (depth >= n_eligible)
                kept = _first(kept, np.flatnonzero(done[kept.queries]), request.n)
                parts.append(kept._replace(queries=queries[kept.queries]))
                still_short.append(queries[~done])
            short = np.concatenate(still_short)
            depth = min(DEEPER * depth, n_eligible)
        return in_turn(parts, request.n)

    def _thinned(self, hits: Hits, n: int) -> Hits:
        groups = self.numbers[hits.labels]
        keys = hits.queries.astype(np.int64) << 32 | groups + 1
        order = np.argsort(keys, kind="stable")
        is_kept = groups < 0
        is_kept[order] |= _places(keys[order]) <= self.per_group
        return _first(hits, np.flatnonzero(is_kept), n)


def in_turn(parts: list[Hits], n: int) -> Hits:
    """Each query's hits from the first part, then those from the second, and so on up to `n`."""
    hits = Hits(*map(np.concatenate, zip(*parts, strict=True)))
    return _first(hits, np.argsort(hits.queries, kind="stable"), n)


def _first(hits: Hits, rows: Indices, n: int) -> Hits:
    """Each query's first `n` of these rows, ranked anew."""
    ranks = _places(hits.queries[rows])
    rows = rows[ranks <= n]
    return Hits(hits.queries[rows], hits.labels[rows], hits.scores[rows], ranks[ranks <= n])


def _places(keys: Indices) -> Codes:
    """1, 2, 3, ... within each run of equal keys."""
    positions = np.arange(len(keys), dtype=np.int32)
    is_first = np.diff(keys, prepend=-1) != 0
    return positions + 1 - np.maximum.accumulate(positions * is_first)
