"""A model and its results in words, for the commands and the report."""

from typing import Any

import numpy as np

from fastmf.data.interactions import Interactions
from fastmf.models.fitted.model import FittedModel
from fastmf.scoring.metrics import RATING_METRICS


def comparison(results: dict[str, float]) -> list[tuple[str, str, str, str]]:
    """`evaluate`'s results as rows of text: the metric, the model's value, the baseline's, and its name."""
    return [
        (
            name,
            f"{value:#.4g}",
            f"{results[f'baseline_{name}']:#.4g}",
            "biases alone" if name in RATING_METRICS else "popularity",
        )
        for name, value in results.items()
        if not name.startswith("baseline_")
    ]


def how_to_read(model: FittedModel, results: dict[str, float]) -> str:
    if model.IMPLICIT:
        return "Higher is better."
    ranked = any("@" in name for name in results)
    return "Lower errors are better." + ranked * (
        " The rankings (higher is better) ask which items users went on to rate,\n"
        "not how they liked them: the method implicit does far better at that."
    )


def chosen_parameters(model: FittedModel) -> dict[str, Any]:
    """What a fitted model made of each parameter that was "auto"."""
    return {name: getattr(model, f"{name}_") for name, value in model.get_params().items() if value == "auto"}


def model_facts(model: FittedModel) -> dict[str, str]:
    users, items = model._factors.sides
    return {
        "method": repr(model),
        "users": f"{len(users.ids):,} ({users.ids.kind} ids)",
        "items": f"{len(items.ids):,} ({items.ids.kind} ids)",
        "entries": f"{users.counts.sum(dtype=np.int64):,}",
        "who saw what": "left out" if model._seen is None else "included",
        **fit_facts(model),
    }


def fit_facts(model: FittedModel) -> dict[str, str]:
    chosen = {
        name.replace("_", " "): value if isinstance(value, str) else f"{value:.4g}"
        for name, value in chosen_parameters(model).items()
    }
    return {"rank": str(model.rank_), **chosen, "epochs": str(len(model.history_))}


def overlap_warning(model: FittedModel, data: Interactions) -> str:
    """A sentence if the model was fitted on some of these pairs, as far as it can tell; else nothing."""
    if model._seen is None:
        return ""
    step = len(data) // 100_000 + 1
    held = model._holdout(data.take(np.arange(0, len(data), step)) if step > 1 else data)
    pairs = held.relevant
    share = 1 - len(pairs.without(model._seen).items) / len(pairs.items)
    if share < 0.001:
        return ""
    consequence = "the rankings leave those out" if model.IMPLICIT else "the errors flatter the model"
    return f"{share:.1%} of these pairs were in the fit, so {consequence}."
