"""A fit on all entries that also tells how good it is, from a trial fit without a few of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastmf._system.limits import usable_memory
from fastmf.backends.base import Backend
from fastmf.data.interactions import Interactions
from fastmf.evaluation.describing import chosen_parameters
from fastmf.evaluation.evaluate import RANKED_USERS, evaluate, with_baselines
from fastmf.models.model import Model
from fastmf.models.training.search import MIN_ENTRIES, holding_out

LARGE = 1_000_000  # entries, from which on a second whole fit is worth saving
SAMPLE = 5_000_000  # entries of a trial that cannot be continued


@dataclass(frozen=True)
class Trial:
    metrics: dict[str, float]
    n_held: int
    share_of_users: float


def headline(model: Model, held: Interactions) -> dict[str, float]:
    """The main metrics beside their baselines."""
    if not model.IMPLICIT:
        return evaluate(model, held, metrics=["rmse", "mae"])
    ranked = model._holdout(held, None, model._seen_with(None)).of_some_users(RANKED_USERS, model._seed())
    return with_baselines(model._factors, ranked, [("ndcg", 10), ("recall", 10)])


def fit_with_trial(
    model: Model,
    backend: Backend,
    max_held: int,
    announce: Callable[[Trial], None],
    *,
    in_memory: bool,
    init: Model | None = None,
    checkpoint: str | None = None,
    **features: Any,
) -> None:
    """Fit `model` on all of `backend`. Before that, `announce` a trial, unless there are too few entries.

    On large data in memory the trial goes on for one epoch on all entries. Otherwise it is `model.fit`.
    """
    count = backend.summary.count
    goes_on = in_memory and count > max(LARGE, 20 * max_held) and init is None and checkpoint is None
    if count >= MIN_ENTRIES:
        size = count if goes_on else int(min(SAMPLE, usable_memory() / 100))
        trial = type(model)(**model.get_params())
        with holding_out(backend, size, max_held, model.IMPLICIT, model._seed()) as (inner, out):
            trial.fit(inner, **features)  # Never from `init`, which may know the held entries by heart.
            held = Interactions(*inner.ids, out.users, out.items, out.values, out.weights)
            if held.weights is None or held.weights.any():
                announce(Trial(headline(trial, held), len(held), inner.shape[0] / backend.shape[0]))
        if goes_on:
            _finish(model, trial, backend, features)
            return
        del trial, inner, out
    model.fit(backend, init=init, checkpoint=checkpoint, **features)


def _finish(model: Model, trial: Model, backend: Backend, features: dict[str, Any]) -> None:
    parameters = model.get_params()
    model.set_params(**chosen_parameters(trial), epochs=1)
    model.fit(backend, init=trial, **features).set_params(**parameters)
    last = trial.history_[-1]
    later = [
        record | {key: record[key] + last[key] for key in ("epoch", "seconds")} for record in model.history_
    ]
    model.history_ = trial.history_ + later
