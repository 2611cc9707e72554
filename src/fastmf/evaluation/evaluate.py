"""How good a model is on held-out data, beside a baseline that gives the numbers a scale."""

from collections.abc import Iterable
from typing import Any

from fastmf._system.checks import check_choice, check_integer
from fastmf._system.threads import on_models_threads
from fastmf.data.read.reading import as_interactions
from fastmf.models.fitted.model import FittedModel
from fastmf.scoring.baselines import biases_only, popularity
from fastmf.scoring.factors import Factors
from fastmf.scoring.holdout import Holdout
from fastmf.scoring.metrics import RANKING_METRICS, RATING_METRICS, rating_metrics

RANKED_USERS = 10_000  # Where an estimate will do, only so many random users are ranked.


def wanted_metrics(metrics: str | Iterable[str] | None, implicit: bool, k: int) -> list[tuple[str, int]]:
    """Each metric's name and its k, which is 0 for a rating error."""
    known = RANKING_METRICS if implicit else RATING_METRICS + RANKING_METRICS
    wanted = []
    for metric in known if metrics is None else [metrics] if isinstance(metrics, str) else metrics:
        name, _, at = str(metric).partition("@")
        check_choice("a metric", name, known)
        if at and name in RATING_METRICS:
            raise ValueError(f"{metric}: {name} is of all held-out entries, and takes no @k")
        length = check_integer(f"the k of {metric}", int(at) if at.isdecimal() else at or k, 1)
        wanted.append((name, length * (name in RANKING_METRICS)))
    return wanted


def measure(factors: Factors, holdout: Holdout, wanted: list[tuple[str, int]]) -> dict[str, float]:
    results: dict[str, float] = {}
    for k in dict.fromkeys(k for _, k in wanted):
        if k:
            per_user, coverage = holdout.rankings(factors, k)
            found = {name: float(values.mean()) for name, values in per_user.items()} | {"coverage": coverage}
        else:
            found = rating_metrics(holdout.errors(factors), holdout.weights)
        results |= {f"{name}@{k}" if k else name: found[name] for name, at in wanted if at == k}
    return results


def with_baselines(factors: Factors, holdout: Holdout, wanted: list[tuple[str, int]]) -> dict[str, float]:
    """`measure`, and the same of each metric's baseline under "baseline_" and its name."""
    results = measure(factors, holdout, wanted)
    for simple, ranks in ((biases_only, False), (popularity, True)):
        if its_metrics := [(name, k) for name, k in wanted if bool(k) == ranks]:
            found = measure(simple(factors), holdout, its_metrics)
            results |= {f"baseline_{name}": value for name, value in found.items()}
    return results


@on_models_threads
def evaluate(
    model: FittedModel,
    data: Any,
    y: Any = None,
    *,
    k: int = 10,
    metrics: str | Iterable[str] | None = None,
    seen: Any = None,
    baseline: bool = True,
) -> dict[str, float]:
    """Measures of `model` on held-out `data`, each also for a baseline under "baseline_" and its name.

    Ratings get "rmse" and "mae", beside a model of biases only. All get "precision@k", "recall@k",
    "ndcg@k", "map@k", "hit_rate@k" and "coverage@k", beside popularity; these rank all of a user's unseen
    items, and every held-out item is relevant. `metrics` names the ones to compute, such as ["rmse"] or
    ["ndcg@20"]. By default the ranking is left out when a rating model has nothing to rank: when it was saved
    without who saw what and `seen` does not supply that, or when it has seen all of `data`.

    >>> import fastmf
    >>> model = fastmf.ALS(rank=2).fit({"user": [1, 1, 2], "item": [7, 9, 7], "rating": [5, 2, 4]})
    >>> fastmf.evaluate(model, {"user": [2], "item": [9], "rating": [2]})["recall@10"]
    1.0
    """
    if not isinstance(model, FittedModel):
        raise TypeError(f"model must be a fastmf factorization model, not {type(model).__name__}")
    factors, data = model._factors, as_interactions(data, y, like=model)
    only_pairs = model.IMPLICIT or model._lacks_ratings(data)
    wanted = wanted_metrics(metrics, only_pairs, k)
    ranking = [metric for metric in wanted if metric[1]]
    optional = metrics is None and not only_pairs
    if optional and seen is None and model._seen is None:
        ranking = []
    holdout = model._holdout(data, None, model._seen_with(seen) if ranking else None)
    if ranking and optional and len(holdout.relevant.items) == 0:
        ranking = []
    rating = [metric for metric in wanted if not metric[1]]
    return (with_baselines if baseline else measure)(factors, holdout, rating + ranking)
