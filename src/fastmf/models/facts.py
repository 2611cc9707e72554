"""A fitted model in words, for the commands, the report and notebooks."""

import numpy as np

from fastmf.fitted.factors import factors_of
from fastmf.models.base import Model


def model_facts(model: Model) -> dict[str, str]:
    catalog = model._fitted.catalog
    return {
        "method": repr(model),
        "users": f"{len(catalog.user_index):,} ({catalog.user_index.kind} ids)",
        "items": f"{len(catalog.item_index):,} ({catalog.item_index.kind} ids)",
        "entries": f"{catalog.users.counts.sum(dtype=np.int64):,}",
        "who saw what": "left out" if catalog.seen is None else "included",
        **fit_facts(model),
        **feature_facts(model),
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


def feature_facts(model: Model) -> dict[str, str]:
    return {
        f"{role} features": "; ".join(f"{column}: {use}" for column, use in uses.items())
        for role, uses in model.feature_use_.items()
    }
