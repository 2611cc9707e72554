"""Charts of a fitted model. Each draws on `ax`, or on a new pyplot figure, and returns the axes.

>>> import fastmf
>>> from fastmf.evaluation import plots
>>> model = fastmf.ALS(rank=2).fit({"user": [1, 1, 2], "item": [7, 9, 7], "rating": [5, 2, 4]})
>>> plots.learning_curve(model).get_xlabel()
'epoch'
"""

from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from fastmf._system.checks import check_integer
from fastmf.backends.base import ITEMS, USERS
from fastmf.evaluation.evaluate import RANKED_USERS, measure
from fastmf.models.fitted.model import FittedModel
from fastmf.scoring.baselines import biases_only, popularity
from fastmf.scoring.factors import ROLES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MODEL_COLOR, BASELINE_COLOR, VALIDATION_COLOR = "#1f62a8", "#b4b9c0", "#c4571a"
GROUPS = 6


def require_matplotlib() -> None:
    if find_spec("matplotlib") is None:
        raise ImportError("plots and reports need matplotlib: install it with `pip install matplotlib`")


def _prepared(ax: "Axes | None", across: str, up: str) -> "Axes":
    require_matplotlib()
    from matplotlib.ticker import MaxNLocator

    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set(xlabel=across, ylabel=up, axisbelow=True)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", color="#e6e8eb")
    return ax


def _legend(ax: "Axes", handles: list[Any]) -> None:
    ax.legend(
        handles=handles, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0
    )


def learning_curve(model: FittedModel, *, ax: "Axes | None" = None) -> "Axes":
    """The loss after each epoch and, if the fit had validation data, the score on that."""
    if not model.__sklearn_is_fitted__():
        raise model._not_fitted()
    ax, history = _prepared(ax, "epoch", "training loss"), model.history_

    def curve(on: Any, key: str, color: str) -> list[Any]:
        epochs, values = ([record[name] for record in history] for name in ("epoch", key))
        return list(on.plot(epochs, values, ".-", color=color, label=on.get_ylabel()))

    lines = curve(ax, "loss", MODEL_COLOR)
    for key in (key for record in history[:1] for key in record if key.startswith("validation_")):
        second = ax.twinx()
        second.spines["top"].set_visible(False)
        second.set_ylabel(key.replace("_", " "), parse_math=False)
        _legend(ax, lines + curve(second, key, VALIDATION_COLOR))
    return ax


def dimension_strengths(model: FittedModel, *, ax: "Axes | None" = None) -> "Axes":
    """The singular values of U Vᵀ, scaled to what each dimension adds to a score, as a root mean square."""
    users, items = model._factors.sides
    squares = np.linalg.eigvals(users.gram @ items.gram).real.clip(0)
    strengths = np.sqrt(np.sort(squares)[::-1] / users.known.sum() / items.known.sum())
    ax = _prepared(ax, "dimension", "contribution to a score (RMS)")
    width = 0.8 if len(strengths) <= 64 else 1
    ax.bar(np.arange(len(strengths)) + 1, strengths, width, color=MODEL_COLOR, snap=False)
    ax.set_xlim(0.4, max(len(strengths), model.get_params()["rank"]) + 0.6)  # Dropped ones stay empty.
    return ax


def by_user_activity(
    model: FittedModel, data: Any, *, k: int = 10, seen: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """RMSE, or NDCG@k for implicit data, on held-out `data`, by the user's entries in the fit."""
    return _by_count(model, data, USERS, "ndcg", k, seen, ax)


def by_item_popularity(
    model: FittedModel, data: Any, *, k: int = 10, seen: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """RMSE, or recall@k for implicit data, on held-out `data`, by the item's entries in the fit."""
    return _by_count(model, data, ITEMS, "recall", k, seen, ax)


def _by_count(
    model: FittedModel, data: Any, side: int, ranking: str, k: int, seen: Any, ax: "Axes | None"
) -> "Axes":
    factors, implicit = model._factors, model.IMPLICIT
    metric = (ranking, check_integer("k", k, 1)) if implicit else ("rmse", 0)
    name = f"{ranking}@{k}" if implicit else "rmse"
    held = model._holdout(data, None, model._seen_with(seen) if implicit else None)
    if implicit:
        held = held.of_some_users(RANKED_USERS, 0)
        users, items = held.relevant.users, held.relevant.items
        held = replace(held, users=users, items=items, values=np.ones(len(items)), weights=None)
    elif held.weights is not None:
        held = held.take(held.weights > 0)
    codes = held.pairs[side]
    counts = np.where(codes >= 0, factors.sides[side].counts[codes], 0)
    if len(counts) == 0:
        raise ValueError("there is nothing to rank: the held-out data has no item that its user has not seen")

    # Groups of about equally many entries, and one for the ids that the fit never met.
    ordered = np.sort(counts[counts > 0])
    firsts = np.unique(
        np.r_[ordered[np.arange(GROUPS) * len(ordered) // GROUPS] if len(ordered) else [], counts.min()]
    )
    groups = [np.searchsorted(firsts, counts, "right") - 1 == at for at in range(len(firsts))]
    labels = [_span(int(counts[group].min()), int(counts[group].max())) for group in groups]
    parts = [held.take(group) for group in groups]

    better = "higher" if implicit else "lower"
    ax = _prepared(ax, f"the {ROLES[side]}'s entries in the fit", f"{name} ({better} is better)")
    baseline = ("popularity", popularity(factors)) if implicit else ("biases alone", biases_only(factors))
    bars, digits = [], ".3f" if implicit else "#.3g"
    for (label, scored), color, shift in (
        (("model", factors), MODEL_COLOR, -0.2),
        (baseline, BASELINE_COLOR, 0.2),
    ):
        heights = [measure(scored, part, [metric])[name] for part in parts]
        bars.append(ax.bar(np.arange(len(parts)) + shift, heights, 0.4, color=color, label=label))
        ax.bar_label(
            bars[-1], fmt=lambda height: f"{height:{digits}}".removeprefix("0"), fontsize=7, padding=2
        )
    ax.set_xticks(range(len(parts)), labels, fontsize=9)
    ax.margins(y=0.08)
    _legend(ax, bars)
    return ax


def _span(low: int, high: int) -> str:
    return f"{low:,}" if low == high else f"{low:,}–" + "\n" * (high >= 1000) + f"{high:,}"
