"""Choosing the ranking function: a trained network, unless one signal does better alone."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastmf.backends.dense import Doubles, Floats
from fastmf.data.parallel import in_parallel
from fastmf.fitted.reranker.features import BEFORE, Description
from fastmf.fitted.reranker.network import Network
from fastmf.fitted.reranker.signals import TOGETHER
from fastmf.models.recommender.inner_fit import InnerFit
from fastmf.models.recommender.network_training import trained_network
from fastmf.models.recommender.training_lists import TrainingLists
from fastmf.selection.search import beats

FEWEST_QUERIES = 40  # with a hit, from whom a network is trained
JUDGED_LISTS = 4000
APART = 30.0  # more than scores differ by


def selected_networks(
    inner_fits: list[InnerFit], n_threads: int, verbose: bool | None
) -> tuple[Network, Network | None]:
    """For new items and, with times, for the user's own."""

    def lists_for(network: Network | None) -> list[TrainingLists]:
        return [
            part for inner_fit in inner_fits for part in inner_fit.training_lists(network, n_threads, verbose)
        ]

    untrained, seed = inner_fits[0].reranker, inner_fits[0].seed
    network = _best(lists_for(None), _single_signals(untrained.layout(with_repeats=False)), seed, n_threads)
    if not untrained.signals.timed:
        return network, None

    layout = untrained.layout(with_repeats=True)
    as_new, never = (_shifted(network, shift, len(layout.values)) for shift in (0, -APART))
    if not any(inner_fit.split.has_repeats for inner_fit in inner_fits):
        return network, never
    habits = [single for single in _single_signals(layout) if single.name == BEFORE]
    always = [_shifted(single, APART, len(layout.values)) for single in habits]
    return network, _best(lists_for(network), [as_new, never, *always], seed, n_threads)


def _best(parts: list[TrainingLists], alternatives: list[Network], seed: int, n_threads: int) -> Network:
    """The first of `alternatives` is for when nothing is known.

    One network is trained on each half of the queries and judged on the other half. Their mean is kept.
    """
    if not any(parts):
        return alternatives[0]
    training_set = TrainingLists.joined(parts)
    parts.clear()  # They would double the memory.
    training_set.users[:] = np.unique(training_set.users, return_inverse=True)[1]
    rng = np.random.default_rng(seed)
    judged = training_set.take(rng.permutation(len(training_set))[:JUDGED_LISTS])
    features = np.ascontiguousarray(judged.features.transpose(2, 0, 1))

    def per_user(scores: Floats) -> Doubles:
        users = np.unique(judged.users, return_inverse=True)[1]
        return np.bincount(users, judged.ndcg(scores)) / np.bincount(users)

    results = [per_user(network.scores(features)) for network in alternatives]
    best = int(np.argmax([result.mean() for result in results]))
    with_hits = np.unique(training_set.users[(training_set.hits & training_set.trainable).any(axis=1)])
    is_odd = with_hits % 2 == 1
    if 2 * min(is_odd.sum(), (~is_odd).sum()) < FEWEST_QUERIES:
        return alternatives[best]

    halves = (np.flatnonzero(training_set.users % 2 == parity) for parity in (0, 1))
    jobs = [
        partial(trained_network, training_set, *arguments)
        for arguments in zip(halves, rng.spawn(2), strict=True)
    ]
    even, odd = in_parallel(jobs, n_threads)
    unbiased = np.where(judged.users[:, None] % 2 == 1, even.scores(features), odd.scores(features))
    if beats(results[best], per_user(unbiased), standard_errors=1):
        return alternatives[best]
    return Network.sum_of([even, odd], 1 / 2)


def _single_signals(layout: Description) -> list[Network]:
    """Each with popularity, the first feature, to break its ties. The item regression comes first."""
    singles = []
    for feature in layout.rank_alone:
        slopes = np.zeros(len(layout.values))
        slopes[[0, *layout.break_ties]] = 1e-4
        slopes[feature] = 1
        singles.append(Network.linear(slopes, 0, layout.signals[feature]))
    return sorted(singles, key=lambda single: single.name != TOGETHER)


def _shifted(network: Network, shift: float, n_features: int) -> Network:
    """The same function plus `shift`, for so many features."""
    first_layer = np.pad(network.first_layer, [(0, 0), (0, n_features - network.first_layer.shape[1])])
    parts = [replace(network, first_layer=first_layer), Network.linear(np.zeros(n_features), shift)]
    return replace(Network.sum_of(parts), name=network.name)
