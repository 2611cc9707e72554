"""How good a model is on held-out data, beside baselines that give the numbers a scale."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fastmf._system.checks import check_choice, check_integer
from fastmf._system.threads import on_models_threads
from fastmf._system.warning import warn
from fastmf.data.interactions import Interactions
from fastmf.data.read.reading import as_interactions
from fastmf.data.read.spark_frames import SparkEntries, is_spark
from fastmf.data.timeline import Timeline
from fastmf.evaluation.describing import Results
from fastmf.evaluation.tally import Judgement, Tally
from fastmf.fitted.arguments import Data
from fastmf.fitted.factors import Factors
from fastmf.fitted.popularity import BoughtBefore, Popularity
from fastmf.fitted.scorer import Scorer
from fastmf.models.base import Model, fitted_model_of
from fastmf.selection.holdout import NOTHING_TO_RANK, Holdout, held_out
from fastmf.selection.metrics import RANKING_METRICS, RATING_METRICS, rating_metrics

RANKED_USERS = 10_000  # Where an estimate will do, only so many random users are ranked.


@dataclass(frozen=True)
class Metric:
    name: str
    k: int  # 0 for a rating error

    @classmethod
    def parse(cls, text: str, known: tuple[str, ...], default_k: int) -> Metric:
        name, _, at = str(text).partition("@")
        check_choice("a metric", name, known)
        k = check_integer(f"the k of {text}", int(at) if at.isdecimal() else at or default_k, 1)
        if name in RANKING_METRICS:
            return cls(name, k)
        if at:
            raise ValueError(f"{text}: {name} is of all held-out entries, and takes no @k")
        return cls(name, 0)

    def __str__(self) -> str:
        return f"{self.name}@{self.k}" if self.k else self.name


def wanted_metrics(metrics: str | Iterable[str] | None, implicit: bool, k: int) -> list[Metric]:
    known = RANKING_METRICS if implicit else RATING_METRICS + RANKING_METRICS
    if isinstance(metrics, str):
        metrics = [metrics]
    return [Metric.parse(text, known, k) for text in (known if metrics is None else metrics)]


def tallies(scorer: Scorer, holdout: Holdout, wanted: list[Metric]) -> dict[str, Tally]:
    results: dict[str, Tally] = {}
    for k in dict.fromkeys(metric.k for metric in wanted):
        if k:
            rankings = holdout.rankings(scorer, k)
            found = {name: Tally(float(each.mean()), len(each)) for name, each in rankings.per_user.items()}
            found["coverage"] = Tally(rankings.coverage, rankings.n_items, shown=rankings.shown)
        else:
            errors = rating_metrics(holdout.errors(scorer), holdout.weights)
            weight = (
                len(holdout.users) if holdout.weights is None else float(holdout.weights.sum(dtype=float))
            )
            found = {"rmse": Tally(errors["rmse"], weight, power=2), "mae": Tally(errors["mae"], weight)}
        results |= {str(metric): found[metric.name] for metric in wanted if metric.k == k}
    return results


def values_of(results: dict[str, Tally]) -> dict[str, float]:
    return {name: tally.value for name, tally in results.items()}


def measure(scorer: Scorer, holdout: Holdout, wanted: list[Metric]) -> dict[str, float]:
    return values_of(tallies(scorer, holdout, wanted))


def ranking_baselines(holdout: Holdout) -> Iterator[tuple[str, Scorer, Holdout]]:
    """Each with the prefix of its results, and the holdout that can judge it."""
    catalog = holdout.catalog
    popular = Popularity.of(catalog.items.counts)
    yield "baseline_", popular, holdout
    if catalog.trend is not None:
        yield "baseline_recent_", Popularity(catalog.trend), holdout
    if holdout.seen is None and catalog.seen is not None:
        timeline = catalog.timeline or Timeline(catalog.seen.offsets, catalog.seen.items)
        with_histories = replace(holdout, catalog=replace(catalog, timeline=timeline))
        yield "baseline_repeat_", BoughtBefore(popular.item_scores), with_histories


def baseline_tallies(scorer: Scorer, holdout: Holdout, wanted: list[Metric]) -> dict[str, Tally]:
    """Those of each metric's baselines, whose names have a prefix."""
    results: dict[str, Tally] = {}
    errors = [metric for metric in wanted if not metric.k]
    rankings = [metric for metric in wanted if metric.k]
    if errors and isinstance(scorer, Factors):
        found = tallies(scorer.biases_only(), holdout, errors)
        results |= {f"baseline_{name}": tally for name, tally in found.items()}
    for prefix, baseline, its_holdout in ranking_baselines(holdout):
        results |= {prefix + name: tally for name, tally in tallies(baseline, its_holdout, rankings).items()}
    return results


def with_baselines(scorer: Scorer, holdout: Holdout, wanted: list[Metric]) -> dict[str, float]:
    return values_of(tallies(scorer, holdout, wanted) | baseline_tallies(scorer, holdout, wanted))


def overlap_of(holdout: Holdout) -> float:
    """The share of these very pairs that the model was fitted on, as far as it can tell."""
    if holdout.catalog.seen is None:
        return 0.0
    some = slice(None, None, 1 + len(holdout.users) // 100_000)
    users, items = np.ascontiguousarray(holdout.users[some]), np.ascontiguousarray(holdout.items[some])
    return float(holdout.catalog.seen.has(users, items).mean())


def overlap_warning(share: float, implicit: bool) -> str:
    """A sentence, or nothing. People buy things again, so for events only nearly all mean a mistake."""
    if share < (0.99 if implicit else 0.001):
        return ""
    consequence = "they say little of the lists" if implicit else "the errors flatter the model"
    return f"{share:.1%} of these pairs were in the fit, so {consequence}"


def judged(scorer: Scorer, wanted: list[Metric], baseline: bool, holdout: Holdout) -> Judgement:
    """By those of the metrics for which `holdout` has cases."""
    if any(metric.k for metric in wanted) and len(holdout.relevant.items) == 0:
        wanted = [metric for metric in wanted if not metric.k]
    if holdout.weights is not None and not holdout.weights.any():
        wanted = [metric for metric in wanted if metric.k]
    measures = tallies(scorer, holdout, wanted)
    if baseline:
        measures |= baseline_tallies(scorer, holdout, wanted)
    return Judgement(measures, Tally(overlap_of(holdout), len(holdout.users)))


@on_models_threads
def evaluate(
    model: Model,
    data: Data,
    y: ArrayLike | None = None,
    *,
    k: int = 10,
    metrics: str | Iterable[str] | None = None,
    seen: Data | None = None,
    exclude_seen: bool = True,
    baseline: bool = True,
) -> dict[str, float]:
    """Measures of `model` on held-out `data`, each also for a baseline under "baseline_" and its name.

    Ratings get "rmse" and "mae", beside a model of biases only. All get "precision@k", "recall@k",
    "ndcg@k", "map@k", "hit_rate@k" and "coverage@k", beside popularity; these rank all of a user's unseen
    items, and every held-out item is relevant. With `exclude_seen=False` having an item again counts too.
    "baseline_recent_" is what was popular lately, for a model of events with times. "baseline_repeat_" is
    what the user had before, with `exclude_seen=False`.

    `metrics` names the ones to compute, such as ["rmse"] or ["ndcg@20"]. By default the ranking is left out
    when a rating model has nothing to rank: when it was saved without who saw what and `seen` does not supply
    that, or when it has seen all of `data`.

    >>> import fastmf
    >>> model = fastmf.ALS(rank=2).fit({"user": [1, 1, 2], "item": [7, 9, 7], "rating": [5, 2, 4]})
    >>> fastmf.evaluate(model, {"user": [2], "item": [9], "rating": [2]})["recall@10"]
    1.0
    """
    fitted = fitted_model_of(model)
    held: Interactions | SparkEntries
    if is_spark(data) and y is None:
        held = SparkEntries.of(data, like=fitted.catalog.layout)
    else:
        held = as_interactions(data, y, like=fitted.catalog)
    only_pairs = model.IMPLICIT or model._lacks_ratings(held)
    wanted = wanted_metrics(metrics, only_pairs, k)
    errors = [metric for metric in wanted if not metric.k]
    rankings = [metric for metric in wanted if metric.k]
    rankings_optional = metrics is None and not only_pairs
    if rankings_optional and exclude_seen and seen is None and fitted.catalog.seen is None:
        rankings = []
    if not rankings:
        exclude_seen, seen = False, None
    judge = partial(judged, fitted.scorer, errors + rankings, baseline)
    if isinstance(held, SparkEntries):
        from fastmf.evaluation.spark_evaluation import judged_on_spark

        judgement = judged_on_spark(held, fitted, exclude_seen, seen, judge)
    else:
        judgement = judge(held_out(held, fitted, model._threads, exclude_seen, seen))
    if rankings and not rankings_optional and str(rankings[0]) not in judgement.measures:
        raise ValueError(NOTHING_TO_RANK)
    if overlap := overlap_warning(judgement.overlap.value, model.IMPLICIT):
        warn(overlap)
    return Results(values_of(judgement.measures))
