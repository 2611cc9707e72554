"""The rating model that learns its own regularization, noise and rank."""

from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np

from fastmf._system.checks import check_number
from fastmf.backends.base import ITEMS, SIDES
from fastmf.backends.dense import Doubles, slices
from fastmf.backends.top import Codes
from fastmf.data.features.encoding import FeatureEncoder
from fastmf.models.bayesian.caution import choose_caution
from fastmf.models.bayesian.new_rows import row_system
from fastmf.models.bayesian.posterior import N_LEVELS
from fastmf.models.bayesian.stored import StoredBelief
from fastmf.models.bayesian.taste_for_new import POOLING, TasteRanker, has_taste, without_taste
from fastmf.models.bayesian.training import Variational
from fastmf.models.bayesian.who_rated_what import WIDTH
from fastmf.models.fitted.row_system import NewRows, RowSystem
from fastmf.models.fitted.side_features import cold_slopes, stored_encoder
from fastmf.models.fitted.tensor_file import checked
from fastmf.models.model import Model
from fastmf.models.training.base import Job, Training, require_room
from fastmf.scoring.factors import Factors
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
        check_number("training_mean", abs(self._fitted.learned["training_mean"]))
        for side, own in enumerate(self._factors.sides):
            encoder = stored_encoder(self._fitted, side) or FeatureEncoder([])
            StoredBelief.of(self._fitted, side).check(self._trained.rank, encoder)
            checked(own.extras, "basis", np.float32, None, WIDTH)
            checked(own.extras, "totals", np.float32, None, 1)

    def _row_system(self, new: NewRows) -> RowSystem:
        return row_system(self._fitted, new)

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
        fitted, stored = self._trained.sides[side], StoredBelief.of(self._fitted, side)
        known = (codes >= 0)[:, None]
        vectors = fitted.vectors[codes] * known / self._fitted.learned["scale"] ** 0.5
        variances = stored.posterior.blend((fitted.extras["totals"][codes] * known)[:, 0]) @ stored.variances
        return vectors + stored.center[:-1], variances
