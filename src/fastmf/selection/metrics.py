"""The textbook measures of rating error and of ranking quality."""

import numpy as np
from numpy.typing import NDArray

from fastmf.backends.dense import Codes, Doubles
from fastmf.backends.top import Hits
from fastmf.fitted.seen import Seen

RATING_METRICS = ("rmse", "mae")
RANKING_METRICS = ("precision", "recall", "ndcg", "map", "hit_rate", "coverage")


def rating_metrics(errors: Doubles, weights: NDArray[np.floating] | None = None) -> dict[str, float]:
    return {
        "rmse": float(np.sqrt(np.average(errors**2, weights=weights))),
        "mae": float(np.average(np.abs(errors), weights=weights)),
    }


def per_user_metrics(hits: Hits, users: Codes, relevant: Seen, k: int) -> dict[str, Doubles]:
    """Each measure for each of `users`, who all have relevant items, given their top-k `hits`."""
    right = np.flatnonzero(relevant.has(users[hits.queries], hits.labels))
    queries, ranks = hits.queries[right], hits.ranks[right]

    def per_user(terms: Doubles | None) -> Doubles:
        return np.bincount(queries, terms, len(users)).astype(np.float64)

    n_relevant = relevant.offsets[users + 1] - relevant.offsets[users]
    found, attainable = per_user(None), np.minimum(n_relevant, k)
    found_so_far = np.arange(1, len(queries) + 1) - np.searchsorted(queries, queries)
    ideal = np.cumsum(1 / np.log2(np.arange(attainable.max()) + 2))[attainable - 1]
    return {
        "precision": found / k,
        "recall": found / n_relevant,
        "ndcg": per_user(1 / np.log2(ranks + 1)) / ideal,
        "map": per_user(found_so_far / ranks) / attainable,
        "hit_rate": np.minimum(found, 1),
    }
