"""Entries kept out of a fit, by which its factors are judged."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmf.backends.dense import Doubles
from fastmf.backends.top import Codes, Exclusions
from fastmf.data.ids.index import Ids
from fastmf.data.interactions import Interactions
from fastmf.scoring.factors import Factors
from fastmf.scoring.metrics import per_user_metrics, rating_metrics
from fastmf.scoring.ranking import Ranker
from fastmf.scoring.seen import Seen


@dataclass(frozen=True, eq=False)
class Holdout:
    """Pairs in the model's codes. Ids that it does not know are numbered on from its last one."""

    users: Codes
    items: Codes
    values: NDArray[Any]
    weights: NDArray[np.float32] | None
    shape: tuple[int, int]  # the model's
    implicit: bool
    seen: Seen | None  # left out of the rankings
    n_threads: int
    k: int = 10

    @classmethod
    def of(
        cls, data: Interactions, ids: tuple[Ids, Ids], implicit: bool, seen: Seen | None, n_threads: int
    ) -> "Holdout":
        if implicit:
            data = data.take(data.values > 0)
        if len(data) == 0 or (data.weights is not None and not data.weights.any()):
            raise ValueError("the held-out data has no entries to score")

        def renumbered(known: Ids, own: Ids, codes: Codes, role: str) -> Codes:
            rows = known.locate(own, role)
            rows[rows < 0] = len(known) + np.arange(np.count_nonzero(rows < 0))
            return rows.take(codes)

        users = renumbered(ids[0], data.user_index, data.user_codes, "user")
        items = renumbered(ids[1], data.item_index, data.item_codes, "item")
        return cls(
            users, items, data.values, data.weights, (len(ids[0]), len(ids[1])), implicit, seen, n_threads
        )

    def take(self, entries: NDArray[Any]) -> "Holdout":
        weights = None if self.weights is None else self.weights[entries]
        users, items, values = self.users[entries], self.items[entries], self.values[entries]
        return replace(self, users=users, items=items, values=values, weights=weights)

    def of_some_users(self, limit: int, seed: int) -> "Holdout":
        """The entries of at most `limit` random users, which bounds the cost of ranking."""
        chosen = np.random.default_rng(seed).permutation(np.flatnonzero(np.bincount(self.users)))[:limit]
        return self.take(np.isin(self.users, chosen))

    def known(self, side: int, codes: Codes) -> Codes:
        """The codes with -1 for the ids that the model does not know."""
        return np.where(codes < self.shape[side], codes, np.int32(-1))

    @cached_property
    def pairs(self) -> tuple[Codes, Codes]:
        return self.known(0, self.users), self.known(1, self.items)

    def errors(self, factors: Factors) -> Doubles:
        return factors.predict(*self.pairs, self.n_threads) - self.values

    @cached_property
    def relevant(self) -> Seen:
        """Each user's held-out items, less the seen ones, which no list can hold."""
        relevant = Seen.of_pairs(self.users, self.items, int(self.users.max(initial=0)) + 1)
        return relevant if self.seen is None else relevant.without(self.seen)

    def rankings(self, factors: Factors, k: int | None = None) -> tuple[dict[str, Doubles], float]:
        """Each ranking measure for every user with a relevant item, and the catalogue coverage."""
        users, k = np.flatnonzero(self.relevant.counts).astype(np.int32), k or self.k
        if len(users) == 0:
            raise ValueError(
                "there is nothing to rank: the held-out data has no item that its user has not seen"
            )
        ranker, shown, parts = Ranker(factors, self.n_threads), np.zeros(self.shape[1], bool), []
        codes = self.known(0, users)
        excluded = Exclusions.none(len(users)) if self.seen is None else self.seen.exclusions(codes)
        for run, hits in ranker.recommendations(codes, k, excluded, ranker.candidates()):
            parts.append(per_user_metrics(hits, users[run], self.relevant, k))
            shown[hits.labels] = True
        per_user = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return per_user, float(shown.sum() / factors.items.known.sum())

    @property
    def metric(self) -> str:
        return f"ndcg@{self.k}" if self.implicit else "rmse"

    def measure(self, factors: Factors) -> tuple[float, float]:
        """The `metric`, and the same as a cost to minimize."""
        if self.implicit:
            ndcg = float(self.rankings(factors)[0]["ndcg"].mean())
            return ndcg, -ndcg
        rmse = rating_metrics(self.errors(factors), self.weights)["rmse"]
        return rmse, rmse
