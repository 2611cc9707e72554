"""Cross-validation over a grid of parameters."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from fastmf._system.checks import check_choice, check_integer
from fastmf._system.progress import progress
from fastmf._system.threads import blas_limit, on_models_threads
from fastmf.backends.base import ITEMS, USERS
from fastmf.backends.cpu import CpuBackend
from fastmf.data.interactions import Interactions
from fastmf.data.read.reading import as_interactions
from fastmf.evaluation.evaluate import RANKED_USERS, measure, wanted_metrics
from fastmf.evaluation.warm_path import WarmPath, can_follow, without_auto
from fastmf.models.model import Model
from fastmf.scoring.factors import Factors
from fastmf.scoring.holdout import Holdout
from fastmf.scoring.seen import Seen

if TYPE_CHECKING:
    import pyarrow as pa

Kind = TypeVar("Kind", bound=Model)

SMALL = 300_000  # With fewer entries one fit cannot keep several threads busy.
# A warm fit stops when an epoch takes less than ROUGH off the loss; within CLOSE of the best score, FINE.
ROUGH, FINE, CLOSE = 2e-3, 4e-4, 0.01


@dataclass(frozen=True, eq=False)
class Tuning(Generic[Kind]):
    """What `tune` found. `best_score` is the mean of `metric` over the folds."""

    best_model: Kind
    best_params: dict[str, Any]
    best_score: float
    metric: str
    table: "pa.Table"


class Fold:
    """One fold's training entries, built once, and the held-out ones that score every fit of them."""

    def __init__(
        self, model: Model, data: Interactions, held: Any, metric: tuple[str, int], seed: int, threads: int
    ) -> None:
        matrix = data.take(~held).to_matrix(model._duplicates, threads)
        self.backend = CpuBackend(replace(matrix, by_item=CpuBackend(matrix, threads).rows(ITEMS)), threads)
        if self.backend.summary.weight == 0:
            raise ValueError("there is nothing to fit: a fold leaves no entry with any weight")
        rows, (name, k) = self.backend.rows(USERS), metric
        seen = Seen(rows.offsets, rows.indices)
        self.holdout = Holdout.of(data.take(held), self.backend.ids, model.IMPLICIT, seen, threads)
        if k and name != "coverage":
            self.holdout = self.holdout.of_some_users(RANKED_USERS, seed)
        self.metric = metric

    def cost(self, factors: Factors) -> float:
        """The score, negated if it is of a ranking, where more is better."""
        (score,) = measure(factors, self.holdout, [self.metric]).values()
        return -score if self.metric[1] else score


class Search:
    """The cost of each of `models` on each fold, infinite until it is known."""

    def __init__(self, models: list[Any], cv: int, seed: int) -> None:
        self.models, self.seed, self.costs = models, seed, np.full((len(models), cv), np.inf)
        self.stopped = False
        self.chosen: dict[int, Model] = {}  # with "auto" as the first fold settled it
        groups: dict[Any, list[int]] = {}
        same_epochs = len({model.epochs for model in models}) == 1  # A warm start would hide their effect.
        for at, model in enumerate(models):
            key = repr(replace(model, regularization=0)) if same_epochs and can_follow(model) else at
            groups.setdefault(key, []).append(at)
        # The positions of models that can go on from one another, by falling λ.
        self.paths = [
            sorted(group, key=lambda at: -models[at].regularization) if group[1:] else group
            for group in groups.values()
        ]

    def may_win(self, at: int) -> bool:
        """Whether this setting came near the best on the first fold."""
        best = self.costs[:, 0].min()
        return bool(self.costs[at, 0] <= best + CLOSE * abs(best))

    def _stops(self, record: Any = None) -> bool:
        return self.stopped

    def run(self, number: int, fold: Fold, advance: Callable[..., None]) -> None:
        for path in self.paths:
            own_seed = self.models[path[0]].random_state
            warm = WarmPath(fold.backend, self.seed if own_seed is None else own_seed)
            for step, at in enumerate(path):
                if self.stopped:
                    return
                if len(path) == 1:
                    factors = replace(self.models[at]).fit(fold.backend, callback=self._stops)._factors
                else:
                    # The first fold can only go by how the previous λ did.
                    careful = self.may_win(at if number else path[step - 1])
                    anew = careful or number == 0
                    model = without_auto(self.models[at], warm.job) if anew else self.chosen[at]
                    self.chosen.setdefault(at, model)
                    factors = warm.fit(model, FINE if careful else ROUGH, self._stops)
                self.costs[at, number] = fold.cost(factors)
                advance(1)

    def run_all(self, fold: Callable[[int, int], Fold], threads: int, small: bool, advance: Any) -> None:
        """`fold(number, threads)` builds a fold. After the first, `small` ones run side by side."""
        cv = self.costs.shape[1]
        together = min(threads, cv - 1) if small else 1
        for number in range(1 if together > 1 else cv):
            self.run(number, fold(number, threads), advance)
        if together > 1:
            with ThreadPoolExecutor(together) as pool:
                try:
                    list(pool.map(lambda n: self.run(n, fold(n, threads // together), advance), range(1, cv)))
                finally:
                    self.stopped = True  # After Ctrl-C or an error, the others end with their current epoch.


def _values(name: str, values: Any) -> list[Any]:
    listed = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    plain = [value.item() if isinstance(value, np.generic) else value for value in listed]
    if not plain:
        raise ValueError(f"{name} has no values to try")
    return plain


def _column(values: list[Any]) -> "pa.Array":
    import pyarrow as pa

    text = any(isinstance(value, str) for value in values)  # "auto" may stand among numbers.
    return pa.array([str(value) for value in values] if text else values)


@on_models_threads
def tune(
    model: Kind, data: Any, cv: int = 5, metric: str | None = None, refit: bool = True, **grid: Any
) -> Tuning[Kind]:
    """Cross-validate every combination of the parameter values in `grid`, on `cv` folds of the pairs.

    `metric` is one of `evaluate`'s: by default "rmse", or "ndcg@10" for `ImplicitALS`. The result has
    `best_params`, `best_score`, `best_model` (fitted on all of `data` if `refit`) and `table`, an Arrow
    table with a row per combination: its parameters, and the metric's mean and "_std" over the folds.
    `model` is left as it is.

    Within a fold, `ALS` and `ImplicitALS` fits that differ only in `regularization` go on from one another,
    and those far from the best stop early, so their scores are near those of separate fits, not equal.
    Those also keep the first fold's choice of an "auto" `alpha` or `confidence`. Rankings are scored on at
    most 10,000 random users per fold.

    >>> import fastmf
    >>> ratings = [(user, item, user * item % 5) for user in range(20) for item in range(10)]
    >>> result = fastmf.tune(fastmf.ALS(), ratings, rank=[1, 8], regularization=[1, 100])
    >>> result.best_params, result.table.column_names
    ({'rank': 8, 'regularization': 1}, ['rank', 'regularization', 'rmse', 'rmse_std'])
    """
    import pyarrow as pa

    if not isinstance(model, Model):
        raise TypeError(f"model must be a fastmf factorization model such as ALS(), not {model!r}")
    check_integer("cv", cv, 2)
    check_choice("refit", refit, (False, True))
    default = "ndcg" if model.IMPLICIT else "rmse"
    ((name, k),) = wanted_metrics([default if metric is None else metric], model.IMPLICIT, 10)
    settings = [
        dict(zip(grid, values, strict=True)) for values in product(*map(_values, grid, grid.values()))
    ]
    models = [replace(model).set_params(**setting | {"verbose": False}) for setting in settings]
    for candidate in models:
        candidate._check_parameters()

    seed = model._seed()
    model._require_values(data := as_interactions(data))
    folds, search = data.folds(cv, seed), Search(models, cv, seed)
    costs = search.costs

    def fold(number: int, threads: int) -> Fold:
        return Fold(model, data, folds == number, (name, k), seed, threads)

    with blas_limit(1), progress("cross-validation", costs.size, " fits", model.verbose) as advance:
        search.run_all(fold, model._threads, len(data) <= SMALL, advance)

    best, label = int(costs.mean(axis=1).argmin()), f"{name}@{k}" if k else name
    scores = np.abs(costs).mean(axis=1)
    columns = {parameter: _column([setting[parameter] for setting in settings]) for parameter in grid}
    table = pa.table(columns | {label: scores, f"{label}_std": costs.std(axis=1)})
    best_model = replace(model).set_params(**settings[best])
    if refit:
        best_model.fit(data)
    return Tuning(best_model, settings[best], float(scores[best]), label, table)
