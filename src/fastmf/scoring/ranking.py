"""Recommendations and nearest neighbours from fitted factors."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastmf.backends.base import ITEMS
from fastmf.backends.dense import Doubles, Floats, slices
from fastmf.backends.top import Candidates, Codes, Exclusions, Hits
from fastmf.data.arrays import to_arrow
from fastmf.scoring.factors import Factors

if TYPE_CHECKING:
    import pyarrow as pa

Batches = Iterator[tuple[slice, Hits]]


def _some(vectors: Floats) -> Floats:
    return vectors[:: 1 + len(vectors) // 512]


class Ranker:
    """Keeps the layouts that ranking needs, made on first use."""

    def __init__(self, factors: Factors, n_threads: int) -> None:
        self.factors, self.n_threads = factors, n_threads
        self._directions: dict[int, tuple[Floats, Candidates]] = {}

    def candidates(self, allow: Any = None, deny: Any = None) -> Candidates:
        """The known items, or those of them that are in `allow` and not in `deny`."""
        if allow is None and deny is None:
            return self._all_items
        allowed = self.factors.items.known.copy()
        for ids, wanted in ((allow, True), (deny, False)):
            if ids is not None:
                listed = np.zeros(len(allowed) + 1, bool)  # The extra place takes the unknown ids.
                listed[self.factors.locate(ITEMS, ids)] = True
                allowed &= listed[:-1] == wanted
        return self._laid_out(allowed)

    @cached_property
    def _all_items(self) -> Candidates:
        return self._laid_out(self.factors.items.known)

    def _laid_out(self, allowed: Any) -> Candidates:
        users, items = self.factors.sides
        return Candidates(items.vectors, items.biases, allowed, _some(users.vectors), self.n_threads)

    @cached_property
    def stranger(self) -> Floats:
        """The query for an unknown user: zeros, so that the item biases rank; without any, the mean user."""
        users = self.factors.users
        if self.factors.biased:
            return np.zeros(self.factors.rank, np.float32)
        return (users.vectors.sum(axis=0, dtype=np.float64) / max(users.known.sum(), 1)).astype(np.float32)

    def recommendations(self, users: Codes, n: int, excluded: Exclusions, candidates: Candidates) -> Batches:
        """Each run of `users` with its hits, whose scores lack `user_offsets`. There is at least one run."""
        side = self.factors.users
        for run in list(slices(len(users), candidates.batch_size(n, self.n_threads))) or [slice(0, 0)]:
            codes = users[run]
            queries, known = side.vectors[codes], side.known[codes] & (codes >= 0)
            if not known.all():
                queries[~known] = self.stranger
            yield run, candidates.top(queries, n, excluded.of(run), self.n_threads)

    def user_offsets(self, users: Codes) -> Doubles:
        """The part of a score that is the same for all of a user's items."""
        return np.add(self.factors.users.biases[users] * (users >= 0), self.factors.mean, dtype=np.float64)

    def neighbors(self, side: int, codes: Codes, n: int) -> Batches:
        """By cosine, leaving out the row itself. A row without a direction has no neighbours and is none."""
        if side not in self._directions:
            rows = self.factors.sides[side]
            vectors, basis = rows.vectors, rows.extras.get("basis")
            if self.factors.rank == 1 and basis is not None:
                # Every cosine would be ±1. The directions of who rated what serve instead, the strong
                # ones most: a column's length is one over its singular value.
                squares = np.einsum("ij,ij->j", basis, basis).clip(1e-30)
                vectors = (basis / squares / np.sqrt(1 + np.arange(len(squares)))).astype(np.float32)
            lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
            unit = vectors / np.where(lengths > 0, lengths, 1).astype(np.float32)[:, None]
            no_biases = np.zeros(len(unit), np.float32)
            self._directions[side] = (
                unit,
                Candidates(unit, no_biases, lengths > 0, _some(unit), self.n_threads),
            )
        unit, candidates = self._directions[side]
        for run in list(slices(len(codes), candidates.batch_size(n, self.n_threads))) or [slice(0, 0)]:
            asked = np.flatnonzero(unit[codes[run]].any(axis=1)).astype(np.int32)
            own, places = codes[run][asked], np.arange(len(asked), dtype=np.int64)
            hits = candidates.top(unit[own], n, Exclusions(places, places + 1, own), self.n_threads)
            yield run, hits._replace(queries=asked[hits.queries], scores=hits.scores.clip(-1, 1))


def as_batch(**columns: Any) -> "pa.RecordBatch":
    import pyarrow as pa

    return pa.RecordBatch.from_arrays([to_arrow(column) for column in columns.values()], list(columns))
