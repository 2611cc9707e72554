"""Charts of a fitted model. Each draws on `ax`, or on a new pyplot figure, and returns the axes.

>>> import fastmf
>>> from fastmf.evaluation import plots
>>> model = fastmf.ALS(rank=2).fit({"user": [1, 1, 2], "item": [7, 9, 7], "rating": [5, 2, 4]})
>>> plots.learning_curve(model).get_xlabel()
'epoch'
"""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from fastmf._system.checks import check_integer
from fastmf.backends.base import ITEMS, ROLES, USERS
from fastmf.backends.dense import Codes, Indices
from fastmf.data.read.reading import as_interactions
from fastmf.evaluation.evaluate import RANKED_USERS, Metric, measure
from fastmf.fitted.arguments import Data
from fastmf.fitted.factors import Factors, factors_of
from fastmf.fitted.popularity import Popularity
from fastmf.fitted.scorer import Scorer
from fastmf.models.base import Model
from fastmf.selection.holdout import NOTHING_TO_RANK, Holdout, held_out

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


def _legend(ax: "Axes", handles: Sequence[object]) -> None:
    ax.legend(
        handles=handles, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0
    )


def learning_curve(model: Model, *, ax: "Axes | None" = None) -> "Axes":
    """The loss after each epoch and, if the fit had validation data, the score on that."""
    history = model.history_
    ax = _prepared(ax, "epoch", "training loss")

    def curve(on: "Axes", key: str, color: str) -> list[object]:
        epochs = [record["epoch"] for record in history]
        values = [record[key] for record in history]
        return list(on.plot(epochs, values, ".-", color=color, label=on.get_ylabel()))

    lines = curve(ax, "loss", MODEL_COLOR)
    for key in (key for record in history[:1] for key in record if key.startswith("validation_")):
        second = ax.twinx()
        second.spines["top"].set_visible(False)
        second.set_ylabel(key.replace("_", " "), parse_math=False)
        _legend(ax, lines + curve(second, key, VALIDATION_COLOR))
    return ax


def dimension_strengths(model: Model, *, ax: "Axes | None" = None) -> "Axes":
    """The singular values of U Vᵀ, scaled to what each dimension adds to a score, as a root mean square."""
    factors = factors_of(model._fitted.scorer)
    if factors is None:
        raise TypeError(f"{type(model).__name__} has no dimensions")
    users, items = factors.sides
    squares = np.linalg.eigvals(users.gram @ items.gram).real.clip(0)
    strengths = np.sqrt(
        np.sort(squares)[::-1] / np.count_nonzero(users.counts) / np.count_nonzero(items.counts)
    )
    ax = _prepared(ax, "dimension", "contribution to a score (RMS)")
    width = 0.8 if len(strengths) <= 64 else 1
    ax.bar(np.arange(len(strengths)) + 1, strengths, width, color=MODEL_COLOR, snap=False)
    limit = model.get_params()["rank"]  # The places of dropped dimensions stay empty.
    ax.set_xlim(0.4, max(len(strengths), 0 if limit == "auto" else limit) + 0.6)
    return ax


def by_user_activity(
    model: Model,
    data: Data,
    *,
    k: int = 10,
    seen: Data | None = None,
    exclude_seen: bool = True,
    ax: "Axes | None" = None,
) -> "Axes":
    """RMSE, or NDCG@k for implicit data, on held-out `data`, by the user's entries in the fit."""
    return _by_count(model, _held(model, data, seen, exclude_seen), USERS, "ndcg", k, ax)


def by_item_popularity(
    model: Model,
    data: Data,
    *,
    k: int = 10,
    seen: Data | None = None,
    exclude_seen: bool = True,
    ax: "Axes | None" = None,
) -> "Axes":
    """RMSE, or recall@k for implicit data, on held-out `data`, by the item's entries in the fit."""
    return _by_count(model, _held(model, data, seen, exclude_seen), ITEMS, "recall", k, ax)


def _held(model: Model, data: Data, seen: Data | None, exclude_seen: bool) -> Holdout:
    """The held-out entries that count."""
    entries = as_interactions(data, like=model)
    if not model.IMPLICIT:
        held = held_out(entries, model._fitted, model._threads, exclude_seen=False)
        return held if held.weights is None else held.take(held.weights > 0)
    held = held_out(entries, model._fitted, model._threads, exclude_seen, seen).of_some_users(RANKED_USERS, 0)
    relevant = held.relevant
    if len(relevant.items) == 0:
        raise ValueError(NOTHING_TO_RANK)
    ones = np.ones(len(relevant.items))
    return replace(held, users=relevant.users, items=relevant.items, values=ones, weights=None, times=None)


def _groups(counts: Codes) -> Indices:
    """Groups of about equally many entries, and one for the ids that the fit never met."""
    ordered = np.sort(counts[counts > 0])
    firsts = ordered[np.arange(GROUPS) * len(ordered) // GROUPS] if len(ordered) else ordered
    return np.searchsorted(np.union1d(firsts, [counts.min()]), counts, "right") - 1


def _by_count(model: Model, held: Holdout, side: int, ranking: str, k: int, ax: "Axes | None") -> "Axes":
    scorer, catalog = model._fitted.scorer, model._fitted.catalog
    codes = held.pairs[side]
    counts = np.where(codes >= 0, catalog.sides[side].counts[codes], 0)
    numbers = _groups(counts)
    groups = [numbers == number for number in np.unique(numbers)]
    labels = [_span(int(counts[group].min()), int(counts[group].max())) for group in groups]
    parts = [held.take(group) for group in groups]

    scorers: dict[str, Scorer] = {"model": scorer}
    if isinstance(scorer, Factors) and not model.IMPLICIT:
        metric, better, digits = Metric("rmse", 0), "lower", "#.3g"
        scorers["biases alone"] = scorer.biases_only()
    else:
        metric, better, digits = Metric(ranking, check_integer("k", k, 1)), "higher", ".3f"
        scorers["popularity"] = Popularity.of(catalog.items.counts)
    ax = _prepared(ax, f"the {ROLES[side]}'s entries in the fit", f"{metric} ({better} is better)")
    bars = []
    for label, color, shift in zip(scorers, (MODEL_COLOR, BASELINE_COLOR), (-0.2, 0.2), strict=True):
        heights = [measure(scorers[label], part, [metric])[str(metric)] for part in parts]
        bars.append(ax.bar(np.arange(len(parts)) + shift, heights, 0.4, color=color, label=label))
        texts = [f"{height:{digits}}".removeprefix("0") for height in heights]
        ax.bar_label(bars[-1], texts, fontsize=7, padding=2)
    ax.set_xticks(range(len(parts)), labels, fontsize=9)
    ax.margins(y=0.08)
    _legend(ax, bars)
    return ax


def _span(low: int, high: int) -> str:
    return f"{low:,}" if low == high else f"{low:,}–" + "\n" * (high >= 1000) + f"{high:,}"
