"""How good a fit will be, from a trial fit that lacks a few of the entries."""

from dataclasses import dataclass, replace

import numpy as np

from fastmf._system.limits import usable_memory
from fastmf.backends.base import ITEMS, USERS, Backend
from fastmf.backends.cpu import CpuBackend, sampled_users
from fastmf.data.interactions import Interactions
from fastmf.evaluation.evaluate import RANKED_USERS, Metric, with_baselines
from fastmf.fitted.arguments import Features
from fastmf.fitted.seen import Seen
from fastmf.models.base import Model
from fastmf.models.recommender.inner_split import task_for
from fastmf.selection.holdout import held_out
from fastmf.selection.search import MIN_ENTRIES, holding_out

# A trial has a tenth of the entries, by whole users, but no fewer and no more than these.
LEAST_ENTRIES, MOST_ENTRIES = 1_000_000, 5_000_000

# For each task, how its events are held out, and what they are called.
SPLITS = {
    "future": ("time", "events, the latest"),
    "next": ("last", "events, each user's last"),
    "missing": ("random", "events"),
}


@dataclass(frozen=True)
class Trial:
    metrics: dict[str, float]
    n_held: int
    held: str  # what those are
    share_of_users: float


def headline(model: Model, held: Interactions) -> dict[str, float]:
    """The main metrics beside their baselines."""
    fitted = model._fitted
    holdout = held_out(held, fitted, model._threads, exclude_seen=model.IMPLICIT)
    if not model.IMPLICIT:
        return with_baselines(fitted.scorer, holdout, [Metric("rmse", 0), Metric("mae", 0)])
    ranked = holdout.of_some_users(RANKED_USERS, model._seed())
    return with_baselines(fitted.scorer, ranked, [Metric("ndcg", 10), Metric("recall", 10)])


def events_of_some_users(backend: Backend, max_events: int, seed: int) -> Interactions:
    """Each event of a pair has an equal share of its value."""
    assert isinstance(backend, CpuBackend)
    assert backend.timeline is not None
    users = sampled_users(backend.timeline.counts, max_events, seed).astype(np.int32)
    events, rows = backend.timeline.take(users), backend.rows(USERS).take(users)
    # Sorted by user and item, the distinct pairs are the rows' entries.
    pairs = events.users.astype(np.int64) << 32 | events.items
    _, entries, repeats = np.unique(pairs, return_inverse=True, return_counts=True)
    values = (rows.values / repeats)[entries]
    weights = None if rows.weights is None else rows.weights[entries]
    ids = backend.ids[USERS].subset(users), backend.ids[ITEMS]
    return Interactions(*ids, events.users, events.items, values, weights, events.times, is_implicit=True)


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
    trial = replace(model)
    if model.IMPLICIT and backend.timeline is not None:
        by, held_name = SPLITS[task_for(getattr(model, "task", "auto"), backend.timeline)]
        events = events_of_some_users(backend, size, model._seed())
        kept, held = events.split(min(0.1, max_held / len(events)), by, model._seed())
        had = Seen.of_pairs(kept.user_codes, kept.item_codes, kept.shape[USERS])
        if had.has(held.user_codes, held.item_codes).all():  # Nothing new is left to rank.
            return None
        trial.fit(kept, user_features=user_features, item_features=item_features)
        return Trial(headline(trial, held), len(held), held_name, kept.shape[USERS] / backend.shape[USERS])
    with holding_out(backend, size, max_held, model.IMPLICIT, model._seed()) as (inner, out):
        if out.weights is not None and not out.weights.any():
            return None
        trial.fit(inner, user_features=user_features, item_features=item_features)
        held = Interactions(*inner.ids, out.users, out.items, out.values, out.weights)
        return Trial(headline(trial, held), len(held), "entries", inner.shape[USERS] / backend.shape[USERS])
