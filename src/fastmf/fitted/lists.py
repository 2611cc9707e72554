"""Recommendations and neighbours as Arrow tables, from any scorer: ids in, batches of bounded size out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fastmf._system.checks import check_integer
from fastmf._system.progress import progress
from fastmf.backends.base import ITEMS, ROLES, USERS
from fastmf.backends.dense import Codes, slices
from fastmf.backends.top import Exclusions
from fastmf.data.arrays import to_arrow
from fastmf.data.ids.arrays import IdArray, normalized
from fastmf.fitted.arguments import IdList
from fastmf.fitted.fitted_model import FittedModel
from fastmf.fitted.rules import Rules
from fastmf.fitted.scorer import Context, Histories, Request

if TYPE_CHECKING:
    import pyarrow as pa

Batches = Iterator["pa.RecordBatch"]


def as_batch(**columns: object) -> "pa.RecordBatch":
    import pyarrow as pa

    return pa.RecordBatch.from_arrays([to_arrow(column) for column in columns.values()], list(columns))


def as_table(batches: Batches) -> "pa.Table":
    import pyarrow as pa

    return pa.Table.from_batches(list(batches))


@dataclass(frozen=True, eq=False)
class Lists:
    model: FittedModel
    n_threads: int
    verbose: bool | None = False

    def for_users(self, users: IdList | None, n: int, rules: Rules, unknown: str) -> Batches:
        """user, item, score, rank. The arguments are checked before the first batch is asked for."""
        catalog, scorer = self.model.catalog, self.model.scorer
        codes, ids = self._asked(USERS, users, unknown)
        context = Context(rules.with_histories(self.model).past, self.n_threads)
        excluded = rules.excluded(catalog, codes, ids)
        request = Request(check_integer("n", n, 1), rules.eligible(catalog), excluded, not rules.exclude_seen)
        allowed = rules.allowed(catalog, ids)

        def batches() -> Batches:
            for run in self._runs("recommend", USERS, ITEMS, len(codes), n):
                if allowed is None:
                    hits = scorer.top(codes[run], request.of(run), context)
                else:
                    candidates = allowed.of(np.arange(run.start, run.stop, dtype=np.int32))
                    hits = scorer.best_among(codes[run], candidates, request.of(run), context)
                owners = ids.take(hits.queries + np.int32(run.start))
                items = catalog.item_index.take(hits.labels)
                scores = hits.scores.astype(np.float64, copy=False)
                yield as_batch(user=owners, item=items, score=scores, rank=hits.ranks)

        return batches()

    def for_basket(self, basket: Histories, n: int, rules: Rules) -> Batches:
        """item, score, rank"""
        catalog, rows = self.model.catalog, basket.rows
        rules.require_same_for_all()
        excluded = Exclusions(rows.offsets[:1], rows.offsets[1:], rows.indices)
        request = Request(check_integer("n", n, 1), rules.eligible(catalog), excluded)
        context = self.model.context(1)
        if len(rows.indices):
            hits = self.model.scorer.top_for(basket, request, context)
        else:
            hits = self.model.scorer.top(basket.users, request, context)
        scores = hits.scores.astype(np.float64, copy=False)
        yield as_batch(item=catalog.item_index.take(hits.labels), score=scores, rank=hits.ranks)

    def neighbors(self, side: int, asked: IdList | None, n: int) -> Batches:
        """user or item, neighbor, score, rank"""
        roster = self.model.catalog.sides[side]
        codes = self._asked(side, asked, "error")[0]
        places = np.arange(len(codes), dtype=np.int64)
        request = Request(check_integer("n", n, 1), roster.eligible, Exclusions(places, places + 1, codes))
        context = self.model.context(self.n_threads)
        for run in self._runs("neighbours", side, side, len(codes), n):
            hits = self.model.scorer.neighbors(side, codes[run], request.of(run), context)
            owners = {ROLES[side]: roster.ids.take(codes[run][hits.queries])}
            yield as_batch(
                **owners, neighbor=roster.ids.take(hits.labels), score=hits.scores, rank=hits.ranks
            )

    def reasons(self, history: Histories, item: int | str, n: int) -> Batches:
        """item, value, contribution and, from a scorer that has several, signal"""
        import pyarrow as pa

        catalog = self.model.catalog
        code = int(catalog.locate(ITEMS, [item], "error")[0])
        parts = self.model.scorer.explain(history, code, self.model.context(1))
        order = np.argsort(-parts.contributions, kind="stable")[: check_integer("n", n, 1)]
        items = catalog.item_index.take(parts.items[order].clip(0))
        columns = {"item": items, "value": parts.values[order], "contribution": parts.contributions[order]}
        if parts.signals is not None:
            columns["item"] = items.take(pa.array(np.arange(len(order)), mask=parts.items[order] < 0))
            columns["signal"] = pa.array(parts.signals, pa.string()).take(order)
        yield as_batch(**columns)

    def _asked(self, side: int, ids: IdList | None, unknown: str) -> tuple[Codes, IdArray]:
        """The codes and the ids of those asked about, or of all."""
        catalog = self.model.catalog
        if ids is None:
            everyone = catalog.sides[side].ids
            return catalog.locate(side, everyone, unknown), everyone.sorted
        asked = normalized(ids, ROLES[side])
        return catalog.locate(side, asked, unknown), asked

    def _runs(self, label: str, asking: int, listed: int, count: int, n: int) -> Iterator[slice]:
        """At least one, so that an empty result still has its columns."""
        size = self.model.scorer.batch_size(listed, n, self.n_threads)
        with progress(label, count, f" {ROLES[asking]}s", count > 1000 and self.verbose) as advance:
            for run in slices(count, size) if count else [slice(0, 0)]:
                yield run
                advance(run.stop - run.start)
