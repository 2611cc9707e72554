"""Entries kept out of a fit, by which a scorer is judged."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastmf.backends.base import ITEMS, USERS, Backend
from fastmf.backends.dense import Codes, Doubles, Floats, Indices, Mask, slices
from fastmf.backends.top import Exclusions
from fastmf.data.interactions import Interactions
from fastmf.fitted.arguments import Data
from fastmf.fitted.catalog import Catalog
from fastmf.fitted.fitted_model import FittedModel
from fastmf.fitted.rules import Rules, exclusions_for
from fastmf.fitted.scorer import Context, Request, Scorer
from fastmf.fitted.seen import Seen
from fastmf.selection.metrics import per_user_metrics, rating_metrics

NOTHING_TO_SCORE = "the held-out data has no entries to score"
NOTHING_KNOWN = "the model knows none of the held-out data's users and none of its items"
NOTHING_TO_RANK = "there is nothing to rank: the held-out data has no item that its user has not seen"


@dataclass(frozen=True, eq=False)
class Rankings:
    per_user: dict[str, Doubles]  # each measure, for every user with a relevant item
    shown: Mask  # the items that are in any list
    n_items: int  # that could be

    @property
    def coverage(self) -> float:
        return int(self.shown.sum()) / self.n_items


@dataclass(frozen=True, eq=False)
class Holdout:
    """Pairs in the catalog's codes. Ids that it does not know are numbered on from its last one."""

    catalog: Catalog
    users: Codes
    items: Codes
    values: NDArray[np.number]
    weights: Floats | None
    seen: Seen | None  # left out of the rankings; with None, having an item again counts too
    n_threads: int
    k: int = 10
    times: NDArray[np.number] | None = None

    @classmethod
    def of(cls, data: Interactions, catalog: Catalog, seen: Seen | None, n_threads: int) -> "Holdout":
        if catalog.implicit:
            data = data.take(data.values > 0)
        if len(data) == 0 or (data.weights is not None and not data.weights.any()):
            raise ValueError(NOTHING_TO_SCORE)
        numbers = []
        for side, ids in enumerate((data.user_index, data.item_index)):
            codes = catalog.locate(side, ids)
            unknown = codes < 0
            codes[unknown] = catalog.shape[side] + np.arange(np.count_nonzero(unknown))
            numbers.append(codes)
        users, items = numbers[USERS].take(data.user_codes), numbers[ITEMS].take(data.item_codes)
        return cls(catalog, users, items, data.values, data.weights, seen, n_threads, times=data.times)

    def take(self, entries: Indices | Mask) -> "Holdout":
        weights = None if self.weights is None else self.weights[entries]
        times = None if self.times is None else self.times[entries]
        users, items, values = self.users[entries], self.items[entries], self.values[entries]
        return replace(self, users=users, items=items, values=values, weights=weights, times=times)

    def of_some_users(self, limit: int, seed: int) -> "Holdout":
        """The entries of at most `limit` random users, which bounds the cost of ranking."""
        present = np.flatnonzero(np.bincount(self.users))
        chosen = np.random.default_rng(seed).permutation(present)[:limit]
        return self.take(np.isin(self.users, chosen))

    def known(self, side: int, codes: Codes) -> Codes:
        """The codes with -1 for the ids that the catalog does not know."""
        return np.where(codes < self.catalog.shape[side], codes, np.int32(-1))

    @cached_property
    def pairs(self) -> tuple[Codes, Codes]:
        return self.known(USERS, self.users), self.known(ITEMS, self.items)

    @property
    def context(self) -> Context:
        return self.catalog.context(self.n_threads)

    def errors(self, scorer: Scorer) -> Doubles:
        predictions = scorer.predict(*self.pairs, replace(self.context, times=self.times))
        return np.subtract(predictions, self.values, dtype=np.float64)

    @cached_property
    def relevant(self) -> Seen:
        """Each user's held-out items, less the seen ones, which no list can hold."""
        relevant = Seen.of_pairs(self.users, self.items, int(self.users.max(initial=0)) + 1)
        return relevant if self.seen is None else relevant.without(self.seen)

    def request(self, users: Codes, k: int) -> Request:
        excluded = Exclusions.none(len(users))
        if self.seen is not None:
            excluded = self.seen.exclusions(np.where(users < len(self.seen.offsets) - 1, users, np.int32(-1)))
        return Request(k, self.catalog.items.eligible, excluded, repeats=self.seen is None)

    def rankings(self, scorer: Scorer, k: int | None = None) -> Rankings:
        k = k or self.k
        users = np.flatnonzero(self.relevant.counts).astype(np.int32)
        if len(users) == 0:
            raise ValueError(NOTHING_TO_RANK)
        codes = self.known(USERS, users)
        request = self.request(users, k)
        shown = np.zeros(self.catalog.shape[ITEMS], bool)
        parts = []
        for run in slices(len(users), scorer.batch_size(ITEMS, k, self.n_threads)):
            hits = scorer.top(codes[run], request.of(run), self.context)
            parts.append(per_user_metrics(hits, users[run], self.relevant, k))
            shown[hits.labels] = True
        per_user = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return Rankings(per_user, shown, int(self.catalog.items.known.sum()))

    def ndcg(self, scorer: Scorer) -> Doubles:
        return self.rankings(scorer).per_user["ndcg"]

    @property
    def metric(self) -> str:
        return f"ndcg@{self.k}" if self.catalog.implicit else "rmse"

    def measure(self, scorer: Scorer) -> tuple[float, float]:
        """The `metric`, and the same as a cost to minimize."""
        if self.catalog.implicit:
            ndcg = float(self.ndcg(scorer).mean())
            return ndcg, -ndcg
        rmse = rating_metrics(self.errors(scorer), self.weights)["rmse"]
        return rmse, rmse


def validation_for(data: Interactions, catalog: Catalog, backend: Backend) -> Holdout:
    """What a fit on `backend` is judged by after each epoch."""
    rows = backend.seen_by(data.user_index) if catalog.implicit else None
    seen = None if rows is None else Seen(rows.offsets, rows.indices)
    holdout = Holdout.of(data, catalog, seen, backend.n_threads)
    if not (np.minimum(*holdout.pairs) >= 0).any():
        raise ValueError("validation has no pair whose user and item are both in the data")
    return holdout


def left_out_by(model: FittedModel, exclude_seen: bool, seen: Data | None) -> tuple[Catalog, Seen | None]:
    """The catalog that `recommend` goes by with these two arguments, and what it leaves out."""
    rules = Rules(exclude_seen=exclude_seen, seen=seen)
    catalog = rules.with_histories(model)
    left_out = None
    if exclude_seen and seen is None and catalog.seen is not None:
        left_out = catalog.seen
    elif exclude_seen:
        left_out = Seen.excluded_by(exclusions_for(catalog.user_index.sorted, rules.seen_pairs(catalog)))
    return catalog, left_out


def held_out(
    data: Interactions, model: FittedModel, n_threads: int, exclude_seen: bool, seen: Data | None = None
) -> Holdout:
    """What a fitted model is judged by. Its rankings are those of `recommend` with the same two arguments."""
    catalog, left_out = left_out_by(model, exclude_seen, seen)
    if left_out is not None and seen is not None:  # It may also tell what the unknown users have seen.
        unknown = data.user_index.subset(np.flatnonzero(catalog.locate(USERS, data.user_index) < 0))
        theirs = Seen.excluded_by(exclusions_for(unknown.sorted, Rules(seen=seen).seen_pairs(catalog)))
        offsets = np.append(left_out.offsets, left_out.offsets[-1] + theirs.offsets[1:])
        left_out = Seen(offsets, np.append(left_out.items, theirs.items))
    holdout = Holdout.of(data, catalog, left_out, n_threads)
    if max(codes.max() for codes in holdout.pairs) < 0:
        raise ValueError(NOTHING_KNOWN)
    return holdout
