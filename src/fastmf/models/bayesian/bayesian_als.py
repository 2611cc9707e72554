"""The rating model that learns its own regularization, noise and rank."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, overload

from fastmf._system.threads import on_models_threads
from fastmf.backends.dense import Doubles
from fastmf.data.read.spark_frames import is_spark
from fastmf.fitted.arguments import Data, IdList, Unknown
from fastmf.models.bayesian.factors import BayesianFactors
from fastmf.models.bayesian.inflation import choose_inflation
from fastmf.models.bayesian.training import Variational
from fastmf.models.bayesian.variances import N_LEVELS
from fastmf.models.bayesian.who_rated_what import WIDTH
from fastmf.models.factorization import Factorization
from fastmf.selection.training import Job, Training, require_room


@dataclass(eq=False, repr=False)
class BayesianALS(Factorization):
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
        return Variational(job, self.rank, choose_inflation(job, self.rank, self.verbose))

    @property
    def noise_(self) -> float:
        """The standard deviation of a rating of average weight about its true value."""
        return self._factors_as(BayesianFactors).noise_deviation

    @overload
    def predict(
        self,
        users: IdList | Data,
        items: IdList | None = None,
        *,
        unknown: Unknown = ...,
        return_std: Literal[False] = ...,
    ) -> Doubles: ...
    @overload
    def predict(
        self,
        users: IdList | Data,
        items: IdList | None = None,
        *,
        unknown: Unknown = ...,
        return_std: Literal[True],
    ) -> tuple[Doubles, Doubles]: ...
    @on_models_threads
    def predict(
        self,
        users: IdList | Data,
        items: IdList | None = None,
        *,
        unknown: Unknown = "fallback",
        return_std: bool = False,
    ) -> Doubles | tuple[Doubles, Doubles]:
        """As for the other models. With `return_std`, also the standard deviation of a new rating about each
        prediction: the noise, and what is not known of the user and of the item."""
        if items is None and is_spark(users):
            names = ["prediction", "std"] if return_std else ["prediction"]
            return self._predict_on_spark(users, names, unknown=unknown, return_std=return_std)
        factors = self._factors_as(BayesianFactors)
        pairs = self._pairs(users, items, unknown)
        means = factors.predict(*pairs, self._fitted.context(self._threads))
        return (means, factors.deviations(*pairs)) if return_std else means
