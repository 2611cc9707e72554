"""Choosing the ranking function: a trained network, unless one signal does better alone."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastmf.backends.dense import Doubles, Floats
from fastmf.data.parallel import in_parallel
from fastmf.fitted.reranker.features import BEFORE, Description
from fastmf.fitted.reranker.network import Network
from fastmf.fitted.reranker.signals import TOGETHER
from fastmf.models.recommender.lessons import Lessons
from fastmf.models.recommender.network_training import trained_network
from fastmf.models.recommender.rehearsal import Rehearsal
from fastmf.selection.search import beats

FEWEST_TEACHERS = 40  # with a hit, from whom a network is trained
JUDGED_LISTS = 4000
APART = 30.0  # more than scores differ by


def taught_networks(
    rehearsals: list[Rehearsal], n_threads: int, verbose: bool | None
) -> tuple[Network, Network | None]:
    """For new items and, with times, for the user's own."""

    def lessons(network: Network | None) -> list[Lessons]:
        return [part for rehearsal in rehearsals for part in rehearsal.lessons(network, n_threads, verbose)]

    untaught, seed = rehearsals[0].reranker, rehearsals[0].seed
    network = _best(lessons(None), _single_signals(untaught.layout(with_repeats=False)), seed, n_threads)
    if not untaught.signals.timed:
        return network, None

    layout = untaught.layout(with_repeats=True)
    as_new, never = (_shifted(network, shift, len(layout.values)) for shift in (0, -APART))
    if not any(rehearsal.split.has_repeats for rehearsal in rehearsals):
        return network, never
    habits = [single for single in _single_signals(layout) if single.name == BEFORE]
    always = [_shifted(single, APART, len(layout.values)) for single in habits]
    return network, _best(lessons(network), [as_new, never, *always], seed, n_threads)


def _best(parts: list[Lessons], alternatives: list[Network], seed: int, n_threads: int) -> Network:
    """The first of `alternatives` is for when nothing is known.

    One network is trained on each half of the teachers and judged on the other half. Their mean is kept.
    """
    if not any(parts):
        return alternatives[0]
    lessons = Lessons.joined(parts)
    parts.clear()  # They would double the memory.
    lessons.teachers[:] = np.unique(lessons.teachers, return_inverse=True)[1]
    rng = np.random.default_rng(seed)
    judges = lessons.take(rng.permutation(len(lessons))[:JUDGED_LISTS])
    features = np.ascontiguousarray(judges.features.transpose(2, 0, 1))

    def per_teacher(scores: Floats) -> Doubles:
        teachers = np.unique(judges.teachers, return_inverse=True)[1]
        return np.bincount(teachers, judges.ndcg(scores)) / np.bincount(teachers)

    results = [per_teacher(network.scores(features)) for network in alternatives]
    best = int(np.argmax([result.mean() for result in results]))
    instructive = np.unique(lessons.teachers[(lessons.hits & lessons.taught).any(axis=1)])
    is_odd = instructive % 2 == 1
    if 2 * min(is_odd.sum(), (~is_odd).sum()) < FEWEST_TEACHERS:
        return alternatives[best]

    halves = (np.flatnonzero(lessons.teachers % 2 == parity) for parity in (0, 1))
    jobs = [
        partial(trained_network, lessons, *arguments) for arguments in zip(halves, rng.spawn(2), strict=True)
    ]
    even, odd = in_parallel(jobs, n_threads)
    unbiased = np.where(judges.teachers[:, None] % 2 == 1, even.scores(features), odd.scores(features))
    if beats(results[best], per_teacher(unbiased), standard_errors=1):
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
