"""How good a fit will be, from a trial fit that lacks a few of the entries."""

from dataclasses import dataclass, replace

from fastmf._system.limits import usable_memory
from fastmf.backends.base import USERS, Backend
from fastmf.data.interactions import Interactions
from fastmf.evaluation.evaluate import RANKED_USERS, Metric, with_baselines
from fastmf.fitted.arguments import Features
from fastmf.models.base import Model
from fastmf.selection.holdout import held_out
from fastmf.selection.search import MIN_ENTRIES, holding_out

# A trial has a tenth of the entries, by whole users, but no fewer and no more than these.
LEAST_ENTRIES, MOST_ENTRIES = 1_000_000, 5_000_000


@dataclass(frozen=True)
class Trial:
    metrics: dict[str, float]
    n_held: int
    share_of_users: float


def headline(model: Model, held: Interactions) -> dict[str, float]:
    """The main metrics beside their baselines."""
    fitted = model._fitted
    holdout = held_out(held, fitted, model._threads, exclude_seen=model.IMPLICIT)
    if not model.IMPLICIT:
        return with_baselines(fitted.scorer, holdout, [Metric("rmse", 0), Metric("mae", 0)])
    ranked = holdout.of_some_users(RANKED_USERS, model._seed())
    return with_baselines(fitted.scorer, ranked, [Metric("ndcg", 10), Metric("recall", 10)])


def run_trial(
    model: Model,
    backend: Backend,
    max_held: int,
    user_features: Features | None = None,
    item_features: Features | None = None,
) -> Trial | None:
    """Of a copy of `model`. None if there are too few entries to tell anything."""
    count = backend.summary.count
    if count < MIN_ENTRIES:
        return None
    size = min(max(count // 10, LEAST_ENTRIES), MOST_ENTRIES, int(usable_memory() / 100))
    with holding_out(backend, size, max_held, model.IMPLICIT, model._seed()) as (inner, out):
        if out.weights is not None and not out.weights.any():
            return None
        trial = replace(model).fit(inner, user_features=user_features, item_features=item_features)
        held = Interactions(*inner.ids, out.users, out.items, out.values, out.weights)
        return Trial(headline(trial, held), len(held), inner.shape[USERS] / backend.shape[USERS])
