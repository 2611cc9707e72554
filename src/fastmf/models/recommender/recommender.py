"""`Recommender`'s parameters, and the steps of its fit."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from fastmf._system.checks import check_choice
from fastmf.fitted.reranker.scorer import Reranker
from fastmf.models.factorization import Factorization, NumberOrAuto
from fastmf.models.implicit.implicit_als import ImplicitALS
from fastmf.models.implicit.objective import ImplicitFactors
from fastmf.models.implicit.training import ImplicitAlternation
from fastmf.models.item_regression import DRIVER_ENTRIES, events_of
from fastmf.models.recommender.inner_fit import inner_fits
from fastmf.models.recommender.inner_split import TASKS, task_for
from fastmf.models.recommender.network_selection import selected_networks
from fastmf.models.recommender.signal_fitting import fit_peers, fit_signals
from fastmf.selection.loop import Loop
from fastmf.selection.training import Job


@dataclass(eq=False, repr=False, kw_only=True)
class Recommender(Factorization):
    """Lists for clicks, plays and purchases, with nothing to tune.

    `ImplicitALS`, `ItemRegression` and, with times, what follows what and what is popular lately propose a
    few hundred candidates for each user. A small network orders them. It learns on a split of the data that
    suits the `task`:

    - "future": what users do after the log ends
    - "next": each user's very next event
    - "missing": pairs that the log lacks, in no order

    "auto" is "future" with times and "missing" without. The other parameters are those of the `ImplicitALS`
    within, and so are `validation`, `callback`, `checkpoint`, `init`, `history_` and the factors.

    >>> import fastmf
    >>> log = {"user": [1, 1, 2, 2, 3], "item": ["tea", "milk", "tea", "milk", "tea"]}
    >>> fastmf.Recommender().fit(log).recommend([3], n=1)["item"].to_pylist()
    ['milk']
    """

    IMPLICIT: ClassVar[bool] = True
    USES_TIMES: ClassVar[bool] = True

    rank: int | Literal["auto"] = field(default="auto", kw_only=False)  # type: ignore[assignment]
    task: Literal["auto", "future", "next", "missing"] = "auto"
    regularization: NumberOrAuto = "auto"
    nonnegative: bool = False
    alpha: NumberOrAuto = "auto"
    confidence: Literal["auto", "binary", "log", "linear"] = "auto"
    damping: NumberOrAuto = "auto"
    solver: Literal["cg", "cholesky"] = "cg"

    @property
    def _als(self) -> ImplicitALS:
        als = ImplicitALS()
        return als.set_params(**{name: getattr(self, name) for name in als.get_params()})

    def _check_parameters(self) -> None:
        self._als._check_parameters()
        check_choice("task", self.task, ("auto", *TASKS))

    def _check_takes_features(self) -> None:
        self._als._check_takes_features()

    def _begin(self, job: Job) -> ImplicitAlternation:
        """The factors stay personal where popularity ranks better: the network weighs the two."""
        choice = self._als._choice(job)
        return ImplicitAlternation(job, choice.rank, choice.objective, self.solver == "cholesky")

    def _learn(self, job: Job, loop: Loop) -> Reranker:
        backend = job.backend.in_memory(DRIVER_ENTRIES, job.seed)
        events = events_of(backend)
        task = task_for(self.task, events)
        factors = super()._learn(job, loop)
        assert isinstance(factors, ImplicitFactors)
        signals = fit_signals(factors, backend, events, job, self.verbose)
        peers = fit_peers(events, events.counts > 0, backend, job.seed)
        inner = inner_fits(job, backend, task, factors, self.epochs, self.verbose)
        return Reranker(signals, peers, *selected_networks(inner, backend.n_threads, self.verbose), task)

    @property
    def regularization_(self) -> float:
        return self._factors_as(ImplicitFactors).objective.regularization

    @property
    def alpha_(self) -> float:
        return self._factors_as(ImplicitFactors).objective.alpha

    @property
    def confidence_(self) -> str:
        return self._factors_as(ImplicitFactors).objective.confidence

    @property
    def damping_(self) -> float:
        return self._factors_as(ImplicitFactors).objective.damping

    @property
    def task_(self) -> str:
        return self._reranker.task

    @property
    def ranking_(self) -> str:
        """What orders the new items: "learned", or the name of the one signal that did better."""
        return self._reranker.network.name

    @property
    def _reranker(self) -> Reranker:
        scorer = self._fitted.scorer
        if not isinstance(scorer, Reranker):
            raise TypeError("this Recommender holds another method's scorer")
        return scorer
