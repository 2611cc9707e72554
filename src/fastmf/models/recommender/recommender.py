"""`Recommender`'s parameters, and the steps of its fit."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np

from fastmf._system.checks import check_choice
from fastmf.backends.base import ITEMS, USERS
from fastmf.backends.cpu import CpuBackend
from fastmf.backends.dense import Mask
from fastmf.data.matrix import Matrix
from fastmf.data.timeline import Timeline
from fastmf.fitted.reranker.item_statistics import ItemStatistics
from fastmf.fitted.reranker.likeness import Likeness
from fastmf.fitted.reranker.network import Network
from fastmf.fitted.reranker.peers import Peers
from fastmf.fitted.reranker.scorer import Reranker
from fastmf.fitted.reranker.signals import Signals
from fastmf.fitted.scorer import Context, Update
from fastmf.models.factorization import Factorization, NumberOrAuto
from fastmf.models.implicit.implicit_als import ImplicitALS
from fastmf.models.implicit.objective import ImplicitFactors
from fastmf.models.implicit.training import ImplicitAlternation
from fastmf.models.item_regression import DRIVER_ENTRIES, Ridge, events_of, regress_items
from fastmf.models.recommender.inner_split import TASKS, entries_of, inner_split, task_for
from fastmf.models.recommender.teaching import Course
from fastmf.models.recommender.transitions import Transitions
from fastmf.selection.loop import Loop
from fastmf.selection.training import Job

RIDGE = Ridge(neighbors=112, regularization=40, dropout=1.3)
INNER_EPOCHS = 5
UNMET_SHARE = 0.1


def _unmet(job: Job) -> Mask:
    """Some of the items with features. Kept out of the inner fit, they teach how to rank new items."""
    unmet, described = np.zeros(job.backend.shape[ITEMS], bool), job.features[ITEMS]
    if described is not None:
        codes = described.rows_among(job.backend.ids[ITEMS]).codes
        unmet[np.random.default_rng(job.seed).permutation(codes)[: int(UNMET_SHARE * len(codes))]] = True
    return unmet


def _peers(events: Timeline, suitable: Mask, backend: CpuBackend, seed: int) -> Peers:
    """The latest users first, or else in a random order."""
    users = np.random.default_rng(seed).permutation(np.flatnonzero(suitable)).astype(np.int32)
    if events.times is not None:
        users = users[np.argsort(-events.times[events.offsets[users + 1] - 1], kind="stable")]
    return Peers.of(events, users, backend.shape[ITEMS], backend.n_threads)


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
        signals = self._signals(factors, backend, events, job)
        peers = _peers(events, events.counts > 0, backend, job.seed)
        return Reranker(signals, peers, *self._networks(job, backend, events, task, factors), task)

    def _signals(self, factors: ImplicitFactors, backend: CpuBackend, events: Timeline, job: Job) -> Signals:
        """Their likeness is blank until the features are folded in, as they are after every fit."""
        n_items = backend.shape[ITEMS]
        tables = [regress_items(backend, RIDGE, self.verbose)]
        backend.release()
        if events.times is not None:
            transitions = Transitions(events, n_items, backend.n_threads, self.verbose)
            tables += [transitions.within(20, backward=0.4, n=64), transitions.within(2, backward=0, n=32)]
        likeness = None if job.features[ITEMS] is None else Likeness.blank(n_items)
        return Signals(factors, tables, ItemStatistics.of(events, n_items), likeness)

    def _networks(
        self, job: Job, backend: CpuBackend, events: Timeline, task: str, final: ImplicitFactors
    ) -> tuple[Network, Network | None]:
        """The signals are fitted once more, from nothing: `init` may have seen what is held out."""
        unmet = _unmet(job)
        split = inner_split(events, task, np.random.default_rng(job.seed), unmet)
        kept = events.where(split.kept)
        inner = CpuBackend(
            Matrix(*backend.ids, entries_of(kept, events, backend.rows(USERS))), backend.n_threads
        )
        if inner.shape != job.backend.shape:  # The rows of the users' features are not those of a sample.
            job = replace(job, features=(None, job.features[ITEMS]))
        training = ImplicitAlternation(
            replace(job, backend=inner, init=None), final.rank, final.objective, exact=False
        )
        epochs = min(self.epochs or INNER_EPOCHS, INNER_EPOCHS)
        factors = Loop(label="inner fit", verbose=self.verbose).fit(training, epochs)
        assert isinstance(factors, ImplicitFactors)
        signals = self._signals(factors, inner, kept, job)
        described = job.features[ITEMS]
        if described is not None:
            # An item that first came in the held-out part is sure to be chosen there, unlike a new one.
            listed = unmet | (signals.statistics.users > 0)
            update = Update.of_items(described.rows_among(backend.ids[ITEMS], listed), backend.shape)
            signals = signals.folded_in(update, Context(kept.take, backend.n_threads))
        may_be_peer = kept.counts > 0
        may_be_peer[split.teachers[split.is_basket]] = False  # They would find their whole selves.
        peers = _peers(kept, may_be_peer, inner, job.seed)
        return Course(signals, peers, split, job.seed, backend.n_threads, self.verbose).networks()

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
