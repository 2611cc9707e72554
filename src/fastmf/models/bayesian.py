"""The rating model that learns its own regularization, noise and rank."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, overload

import numpy as np

from fastmf._system.checks import check_number
from fastmf.backends.base import ITEMS, SIDES
from fastmf.backends.dense import Doubles, padded, padded_width, slices
from fastmf.backends.equations import add_neighbors
from fastmf.backends.top import Codes
from fastmf.data.feature_encoding import FeatureEncoder
from fastmf.models.caution import choose_caution
from fastmf.models.model import Job, Model
from fastmf.models.model_file import checked
from fastmf.models.posterior import N_LEVELS, Posterior, noise_per_coordinate, recenter
from fastmf.models.row_system import NewRows, RowSystem
from fastmf.models.side_features import cold_slopes, stored_encoder
from fastmf.models.taste_for_new import (
    POOLING,
    TasteRanker,
    has_taste,
    last_coordinates,
    narrowed,
    without_taste,
)
from fastmf.models.training import Training, require_room
from fastmf.models.units import Units
from fastmf.models.variational import Variational
from fastmf.models.who_rated_what import GROUPS, WIDTH, features_of
from fastmf.scoring.factors import ROLES, Factors
from fastmf.scoring.ranking import Ranker


@dataclass(eq=False, repr=False)
class BayesianALS(Model):
    """`ALS`'s model by variational Bayes, with nothing to tune.

    The noise and each dimension's prior are learned from the data, and so is a prior mean for each row,
    from who rated what and from any side features. `rank` is only an upper limit: dimensions are added
    while the data supports them and dropped when it does not, and `rank_` says how many are left.
    `epochs=None` runs until the predictions settle.

    >>> import fastmf
    >>> ratings = {"user": ["ann", "ann", "bo"], "item": [17, 42, 17], "rating": [5, 2, 4]}
    >>> mean, std = fastmf.BayesianALS().fit(ratings).predict(["bo"], [42], return_std=True)
    >>> bool(2 <= mean[0] <= 5 and std[0] > 0)
    True
    """

    rank: int = 64

    def _check_takes_features(self) -> None:
        pass

    def _begin(self, job: Job) -> Training:
        require_room(job.backend, min(self.rank, *job.backend.shape), extra_floats=3 * WIDTH + N_LEVELS)
        return Variational(job, self.rank, choose_caution(job, self.rank, self.verbose))

    @property
    def noise_(self) -> float:
        """The standard deviation of a rating of average weight about its true value."""
        learned = self._fitted.learned
        return float(learned["scale"] * (learned["noise"] / learned["unit"]) ** 0.5)

    @property
    def _trained(self) -> Factors:
        return without_taste(self._fitted)

    @property
    def _ranker(self) -> Ranker:
        if has_taste(self._fitted) and self.n_threads not in self._rankers:
            self._rankers = {self.n_threads: TasteRanker(self._fitted, self._threads)}
        return super()._ranker

    def _about(self, side: int, name: str) -> Any:
        return self._fitted.learned[f"{ROLES[side]}.{name}"]

    def _posterior(self, side: int) -> Posterior:
        return Posterior(*(self._about(side, name) for name in ("levels", "prior_variances", "variances")))

    def _check_learned(self) -> None:
        super()._check_learned()
        if has_taste(self._fitted) and not (
            self._fitted.learned[POOLING] > 0 and cold_slopes(self._fitted, ITEMS)["rows"][0, -2] > 0
        ):
            raise ValueError("the dimension of new items is out of range")
        self._check_numbers(
            "unit", "noise", "caution", "user.typical_count", "item.typical_count", positive=True
        )
        self._check_numbers("tried", "tried_entries", POOLING)
        learned, size = self._fitted.learned, self._trained.rank + 1
        check_number("training_mean", abs(learned["training_mean"]))
        for side, own in enumerate(self._factors.sides):
            encoder = stored_encoder(self._fitted, side) or FeatureEncoder([])
            width = padded_width(WIDTH + encoder.width)
            for name, shape in {
                "levels": [N_LEVELS],
                "prior_variances": [size],
                "variances": [N_LEVELS, size],
                "slopes": [width, size],
                "cold_slopes": [1, size],
                "basis_slopes": [width, WIDTH],
                "ridges": [len(GROUPS) + len(encoder.groups), size],
            }.items():
                checked(learned, f"{ROLES[side]}.{name}", np.float64, *shape)
            checked(own.extras, "basis", np.float32, None, WIDTH)
            checked(own.extras, "totals", np.float32, None, 1)

    def _row_system(self, new: NewRows) -> RowSystem:
        side, rows, learned = new.side, new.rows, self._fitted.learned
        units = Units(learned["training_mean"], learned["scale"])
        own, other = self._posterior(side), self._posterior(1 - side)
        centers = self._about(side, "cold_slopes")[0], self._about(1 - side, "cold_slopes")[0]
        last = partial(last_coordinates, self._fitted, new) if has_taste(self._fitted) else None
        fixed = units.entering(narrowed(new.other) if last else new.other, new.neighbors, biased=True)
        recenter(fixed, *centers[::-1], undo=True)

        extras = {name: array[new.neighbors] for name, array in new.other.extras.items()}
        sums = add_neighbors(rows, padded(extras["basis"]), False, new.n_threads)
        features = features_of(sums, rows.counts, self._about(side, "typical_count"))
        if "features" in new.own.extras:
            features = padded(np.concatenate([features, new.features], axis=1))
        levels = add_neighbors(rows, other.blend(extras["totals"][:, 0]), True, new.n_threads)
        noise = noise_per_coordinate(learned["noise"], learned["caution"], len(own.prior_variances) - 1)
        equations = own.equations(other, noise, levels, features, self._about(side, "slopes"))
        basis = features @ self._about(side, "basis_slopes")
        kept = {"totals": levels.sum(axis=1, keepdims=True), "basis": basis}
        return RowSystem(replace(equations, **units.reading(new.origin)), fixed, units, kept, centers, last)

    @overload
    def predict(
        self, users: Any, items: Any = None, *, unknown: str = ..., return_std: Literal[False] = ...
    ) -> Doubles: ...
    @overload
    def predict(
        self, users: Any, items: Any = None, *, unknown: str = ..., return_std: Literal[True]
    ) -> tuple[Doubles, Doubles]: ...
    def predict(
        self, users: Any, items: Any = None, *, unknown: str = "fallback", return_std: bool = False
    ) -> Any:
        """As for the other models. With `return_std`, also the standard deviation of a new rating about each
        prediction: the noise, and what is not known of the user and of the item."""
        pairs = self._locate_pairs(users, items, unknown)
        means = self._factors.predict(*pairs, self._threads)
        if not return_std:
            return means
        stds = np.empty(len(means))
        for run in slices(len(means), 1 << 14):
            (u, u_var), (v, v_var) = (self._beliefs(side, pairs[side][run]) for side in SIDES)
            products = u**2 * v_var[:, :-1] + v**2 * u_var[:, :-1] + u_var[:, :-1] * v_var[:, :-1]
            variances = products.sum(axis=1) + u_var[:, -1] + v_var[:, -1]
            stds[run] = np.sqrt(self.noise_**2 + self._fitted.learned["scale"] ** 2 * variances)
        return means, stds

    def _beliefs(self, side: int, codes: Codes) -> tuple[Doubles, Doubles]:
        """The rows' vectors and the variances of (vector, bias), in training units."""
        fitted, posterior, known = self._trained.sides[side], self._posterior(side), (codes >= 0)[:, None]
        vectors = fitted.vectors[codes] * known / self._fitted.learned["scale"] ** 0.5
        variances = posterior.blend((fitted.extras["totals"][codes] * known)[:, 0]) @ posterior.variances
        return vectors + self._about(side, "cold_slopes")[0, :-1], variances
