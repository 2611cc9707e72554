"""Fitting the signals that go with some factors, on the whole log or on a part of it."""

import numpy as np

from fastmf.backends.base import ITEMS
from fastmf.backends.cpu import CpuBackend
from fastmf.backends.dense import Mask
from fastmf.data.timeline import Timeline
from fastmf.fitted.reranker.item_statistics import ItemStatistics
from fastmf.fitted.reranker.likeness import Likeness
from fastmf.fitted.reranker.peers import Peers
from fastmf.fitted.reranker.signals import Signals
from fastmf.fitted.solvable import SolvableFactors
from fastmf.models.item_regression import Ridge, regress_items
from fastmf.models.recommender.transitions import Transitions
from fastmf.selection.training import Job

RIDGE = Ridge(neighbors=112, regularization=25, dropout=1.3)


def fit_signals(
    factors: SolvableFactors, backend: CpuBackend, events: Timeline, job: Job, verbose: bool | None
) -> Signals:
    """Their likeness is blank until the features are folded in, as they are after every fit."""
    n_items = backend.shape[ITEMS]
    tables = [regress_items(backend, RIDGE, verbose)]
    backend.release()
    if events.times is not None:
        transitions = Transitions(events, n_items, backend.n_threads, verbose)
        tables += [transitions.within(20, backward=0.4, n=64), transitions.within(2, backward=0, n=32)]
    likeness = None if job.features[ITEMS] is None else Likeness.blank(n_items)
    return Signals(factors, tables, ItemStatistics.of(events, n_items), likeness)


def fit_peers(events: Timeline, suitable: Mask, backend: CpuBackend, seed: int) -> Peers:
    """The latest users first, or else in a random order."""
    users = np.random.default_rng(seed).permutation(np.flatnonzero(suitable)).astype(np.int32)
    if events.times is not None:
        users = users[np.argsort(-events.times[events.offsets[users + 1] - 1], kind="stable")]
    return Peers.of(events, users, backend.shape[ITEMS], backend.n_threads)
