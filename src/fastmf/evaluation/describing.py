"""A model and its results in words, for the commands and the report."""

from dataclasses import dataclass

import numpy as np

from fastmf.fitted.factors import factors_of
from fastmf.models.base import Model
from fastmf.selection.metrics import RATING_METRICS

RANKING_BASELINES = {
    "baseline_": "popularity",
    "baseline_recent_": "popular lately",
    "baseline_repeat_": "bought before",
}


@dataclass(frozen=True)
class Comparison:
    """One of `evaluate`'s metrics, beside each of its baselines by name."""

    metric: str
    value: float
    baselines: dict[str, float]

    def rows(self) -> list[tuple[str, str, str, str]]:
        """The metric, the model's value, a baseline's and its name. The first two stand once."""
        rows = [("", "", f"{value:#.4g}", name) for name, value in self.baselines.items()]
        return [(self.metric, f"{self.value:#.4g}", *rows[0][2:]), *rows[1:]]

    def __str__(self) -> str:
        baselines = ", ".join(f"{name} {value:#.4g}" for name, value in self.baselines.items())
        return f"{self.metric} {self.value:#.4g} ({baselines})"


def comparisons(results: dict[str, float]) -> list[Comparison]:
    found = []
    for metric, value in results.items():
        if not metric.startswith("baseline_"):
            names = {"baseline_": "biases alone"} if metric in RATING_METRICS else RANKING_BASELINES
            baselines = {
                name: results[key + metric] for key, name in names.items() if key + metric in results
            }
            found.append(Comparison(metric, value, baselines))
    return found


def comparison_rows(results: dict[str, float]) -> list[tuple[str, str, str, str]]:
    return [row for comparison in comparisons(results) for row in comparison.rows()]


def how_to_read(model: Model, results: dict[str, float]) -> str:
    if model.IMPLICIT:
        return "Higher is better."
    if not any("@" in name for name in results):
        return "Lower errors are better."
    return (
        "Lower errors are better. The rankings (higher is better) ask which items users went on to rate,\n"
        "not how they liked them: the method recommender does far better at that."
    )


def model_facts(model: Model) -> dict[str, str]:
    catalog = model._fitted.catalog
    return {
        "method": repr(model),
        "users": f"{len(catalog.user_index):,} ({catalog.user_index.kind} ids)",
        "items": f"{len(catalog.item_index):,} ({catalog.item_index.kind} ids)",
        "entries": f"{catalog.users.counts.sum(dtype=np.int64):,}",
        "who saw what": "left out" if catalog.seen is None else "included",
        **fit_facts(model),
    }


def fit_facts(model: Model) -> dict[str, str]:
    """The rank, what became of each parameter that was "auto", and the number of epochs."""
    facts = {}
    factors = factors_of(model._fitted.scorer)
    if factors is not None:
        facts["rank"] = str(factors.rank)
    for name, value in model.get_params().items():
        if value == "auto":
            chosen = getattr(model, f"{name}_")
            facts[name.replace("_", " ")] = chosen if isinstance(chosen, str) else f"{chosen:.4g}"
    if model.history_:
        facts["epochs"] = str(len(model.history_))
    return facts
