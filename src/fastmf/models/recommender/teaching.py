"""Choosing the ranking function: a trained network, unless one signal does better alone."""

from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np

from fastmf._system.progress import progress
from fastmf.backends.dense import Codes, Doubles, Floats, slices
from fastmf.backends.top import Exclusions
from fastmf.data.matrix import Rows
from fastmf.data.parallel import in_parallel
from fastmf.fitted.reranker.features import BEFORE, Description
from fastmf.fitted.reranker.network import Network
from fastmf.fitted.reranker.peers import Peers
from fastmf.fitted.reranker.scorer import Reranker, solved_vectors
from fastmf.fitted.reranker.signals import TOGETHER, Signals
from fastmf.fitted.scorer import Eligible, Histories, Request
from fastmf.fitted.seen import Seen
from fastmf.models.recommender.inner_split import InnerSplit
from fastmf.models.recommender.lessons import Lessons
from fastmf.models.recommender.network_training import trained_network
from fastmf.selection.search import beats

BATCH = 64  # teachers who are described at once
FEWEST_TEACHERS = 40  # with a hit, from whom a network is trained
ENOUGH_LISTS = 8000  # With fewer teachers, each gives up to four samples of their candidates.
JUDGED_LISTS = 4000
APART = 30.0  # more than scores differ by


class Course:
    """Signals that were fitted on an inner split, and its teachers."""

    def __init__(
        self,
        signals: Signals,
        peers: Peers,
        split: InnerSplit,
        seed: int,
        n_threads: int,
        verbose: bool | None,
    ) -> None:
        self.signals, self.peers, self.split, self.seed = signals, peers, split, seed
        self.n_threads, self.verbose = n_threads, verbose
        self.eligible = Eligible(signals.factors.items.known)
        self.vectors = signals.factors.users.vectors[split.teachers]
        visitors = np.flatnonzero(split.is_basket | ~signals.factors.users.known[split.teachers]).astype(
            np.int32
        )
        if len(visitors):
            self.vectors[visitors] = self._solved(visitors)

    def _solved(self, rows: Codes) -> Floats:
        events = self.split.histories.take(rows)
        had = Seen.of_pairs(events.users, events.items, len(rows))
        n_items = len(self.eligible.mask)
        entries = Rows(had.offsets, had.items, np.ones(len(had.items), np.float32), None, n_items)
        histories = Histories(self.split.teachers[rows], entries, 0.0, events.users, events.items, None)
        return solved_vectors(self.signals.factors, histories, self.n_threads)

    def networks(self) -> tuple[Network, Network | None]:
        """For new items and, with times, for the user's own."""
        blank = Reranker(self.signals, self.peers, Network.linear(np.zeros(1), 0))
        layout = blank.layout(with_repeats=False)
        singles = _single_signals(layout)
        network = self._best(self._lessons(blank, repeats=False), singles)
        if not self.signals.timed:
            return network, None

        layout = blank.layout(with_repeats=True)
        never = _shifted(network, -APART, len(layout.values))
        if not self.split.had.has(self.split.targets.users, self.split.targets.items).any():
            return network, never
        habits = [single for single in _single_signals(layout) if single.name == BEFORE]
        always = [_shifted(single, APART, len(layout.values)) for single in habits]
        as_new = _shifted(network, 0, len(layout.values))
        lessons = self._lessons(Reranker(self.signals, self.peers, network, never), repeats=True)
        return network, self._best(lessons, [as_new, never, *always])

    def _lessons(self, reranker: Reranker, repeats: bool) -> Lessons | None:
        """With `repeats`, the new items keep the scores that `reranker` gives them."""
        n_teachers = len(self.split.teachers)
        # A model that is saved without histories has no peers, so some lessons go without them too.
        rerankers = cycle([*9 * [reranker], reranker.without_histories()])
        jobs = [partial(self._lessons_of, run, next(rerankers), repeats) for run in slices(n_teachers, BATCH)]
        self.signals.sources(self.eligible)
        parts: list[Lessons] = []
        with progress("candidates", len(jobs), " batches", self.verbose) as advance:
            for samples in in_parallel(jobs, self.n_threads):
                parts += samples
                advance(1)
        return Lessons.joined(parts) if sum(map(len, parts)) else None

    def _lessons_of(self, run: slice, reranker: Reranker, repeats: bool) -> list[Lessons]:
        rows = np.arange(run.start, run.stop, dtype=np.int32)
        queries = self.signals.queries(self.split.histories.take(rows), self.vectors[run])
        excluded = Exclusions.none(len(rows)) if repeats else self.split.had.exclusions(rows)
        description = reranker.of_proposed(queries, Request(1, self.eligible, excluded, repeats))
        candidates, is_own = description.reach.candidates, description.reach.places >= 0
        fixed = np.full(candidates.shape, np.nan, np.float32)
        if repeats:
            if not is_own.any():
                return []
            fixed[~is_own] = reranker.network.scores(description.values)[~is_own]
        hits = self.split.targets.has(rows.repeat(candidates.shape[1]), candidates.ravel())
        hits = hits.reshape(candidates.shape)
        if repeats:  # What a basket does not show would pass for new.
            hits[self.split.is_basket[run]] = False
        rng = np.random.default_rng([self.seed, run.start])
        n_samples = np.clip(ENOUGH_LISTS // len(self.split.teachers), 1, 4)
        sample = partial(Lessons.sampled, description.values, hits, candidates >= 0, fixed, rows, rng)
        return [sample() for _ in range(n_samples)]

    def _best(self, lessons: Lessons | None, alternatives: list[Network]) -> Network:
        """The first of `alternatives` is for when nothing is known.

        One network is trained on each half of the teachers and judged on the other half. Their mean is kept.
        """
        if lessons is None:
            return alternatives[0]
        rng = np.random.default_rng(self.seed)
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
            partial(trained_network, lessons, *arguments)
            for arguments in zip(halves, rng.spawn(2), strict=True)
        ]
        even, odd = in_parallel(jobs, self.n_threads)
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
