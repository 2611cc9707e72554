"""Choosing implicit ALS's λ, alpha, confidence and damping by how well held-out interactions are ranked."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fastmf._system.progress import progress
from fastmf.backends.base import USERS
from fastmf.backends.cpu import CpuBackend
from fastmf.backends.dense import Doubles
from fastmf.backends.equations import Equations, with_bias
from fastmf.data.matrix import Matrix, Rows
from fastmf.fitted.popularity import Popularity
from fastmf.models.implicit.objective import CONFIDENCES, Objective
from fastmf.models.implicit.training import ImplicitAlternation
from fastmf.selection.holdout import Holdout
from fastmf.selection.loop import Loop
from fastmf.selection.search import MIN_ENTRIES, beats, follow_path, holding_out
from fastmf.selection.training import Job

SAMPLE_ENTRIES = 1_500_000
SAMPLE_ROWS = 40_000  # items, and half the users, that a search works with
JUDGES = 8000  # users whose rankings are scored
LIST_LENGTH = 20  # longer than lists in use, which makes the score less noisy


@dataclass(frozen=True)
class Given:
    """The parameters, with None for "auto"."""

    confidence: str | None
    alpha: float | None
    regularization: float | None
    damping: float | None
    nonnegative: bool


@dataclass(frozen=True)
class Setting:
    """Parameters in a form that carries over between data of any size. What was given overrides them.

    The emphasis is the mean of c − 1. The strength is λ over σ₁(1 + emphasis)^0.7, with σ₁ the largest
    singular value of the 0/1 matrix: near 1 no dimension survives.
    """

    confidence: str = "binary"
    emphasis: float = 3.0
    strength: float = 0.15
    damping: float = 0.0


LIKE_POPULARITY = Setting(emphasis=300.0, strength=2.0)  # for data too sparse for anything else


class Search:
    def __init__(self, given: Given, inner: CpuBackend) -> None:
        self.given = given
        rows = inner.rows(USERS)
        self.mean_emphasis = {}  # at an alpha of 1
        for name in CONFIDENCES:
            emphases = Equations(with_bias([0], 0), name).entry_terms(rows, None)[0]
            self.mean_emphasis[name] = float(emphases.mean()) or 1.0
        # σ₁ as if only the rows' counts mattered
        lengths = [float(np.linalg.norm(counts)) for counts in inner.counts]
        self.top = lengths[0] * lengths[1] / max(len(rows.indices), 1)

    def objective(self, setting: Setting, growth: float = 1.0) -> Objective:
        """`growth` is how many times more entries there are than the search saw."""
        given = self.given
        confidence = given.confidence or setting.confidence
        mean = self.mean_emphasis[confidence]
        alpha = setting.emphasis / mean if given.alpha is None else given.alpha
        regularization = given.regularization
        if regularization is None:
            regularization = setting.strength * self.top * growth**0.5 * (1 + alpha * mean) ** 0.7
        damping = setting.damping if given.damping is None else given.damping
        return Objective(confidence, alpha, regularization, given.nonnegative, damping)

    def best(self, training: ImplicitAlternation, holdout: Holdout, advance: Callable[..., None]) -> Setting:
        """The setting that ranks `holdout` best, found one part at a time."""

        def scores(setting: Setting) -> Doubles:
            training.objective = self.objective(setting)
            training.revive()
            Loop().run(training, 2 if training.losses else 4)
            advance(1)
            return holdout.ndcg(training.view())

        given, best = self.given, Setting()
        if given.regularization is None:
            strength = follow_path(lambda x: -scores(replace(best, strength=x)).mean(), 0.6, 0.7, 14, 0.03)
            best = replace(best, strength=strength)
        if given.alpha is None:
            emphasis = follow_path(lambda x: -scores(replace(best, emphasis=x)).mean(), 1, 3, 6, 0.04)
            best = replace(best, emphasis=emphasis)
        all_free = given.regularization is None and given.alpha is None
        if not all_free and given.confidence is not None:  # Nothing is left to compare it with.
            return best
        best_scores = scores(best)
        if given.confidence is None:
            for confidence in CONFIDENCES[1:]:
                tried = scores(replace(best, confidence=confidence))
                if beats(tried, best_scores, standard_errors=3):
                    best, best_scores = replace(best, confidence=confidence), tried
        # LIKE_POPULARITY cannot be scored in a few epochs: dimensions that it will remove still rank items.
        popular = Popularity.of(holdout.catalog.items.counts)
        if all_free and not beats(best_scores, holdout.ndcg(popular), standard_errors=1):
            return LIKE_POPULARITY
        return best


def popular_part(matrix: Matrix) -> Matrix:
    """Without the items past the SAMPLE_ROWS most popular. They would cost time and top no list."""
    rows = matrix.by_user
    if rows.n_columns <= SAMPLE_ROWS:
        return matrix
    counts = np.bincount(rows.indices, minlength=rows.n_columns)
    kept = np.sort(np.argsort(-counts, kind="stable")[:SAMPLE_ROWS])
    codes = np.full(rows.n_columns, -1, np.int32)
    codes[kept] = np.arange(len(kept))
    entries = np.flatnonzero(codes[rows.indices] >= 0)
    offsets = np.searchsorted(entries, rows.offsets)
    weights = None if rows.weights is None else rows.weights[entries]
    part = Rows(offsets, codes[rows.indices[entries]], rows.values[entries], weights, len(kept))
    return Matrix(matrix.users, matrix.items.subset(kept), part)


def choose_objective(job: Job, rank: int, given: Given, verbose: bool | None) -> Objective:
    backend, summary = job.backend, job.backend.summary
    if given.confidence is None and summary.low == summary.high:
        given = replace(given, confidence="binary")
    if given.damping is None and (given.alpha is not None or given.regularization is not None):
        given = replace(given, damping=0.0)
    if None not in vars(given).values():
        return Objective(**vars(given))

    n_users = int(np.count_nonzero(backend.counts[USERS]))
    matrix = backend.sample(min(SAMPLE_ENTRIES, 2 * SAMPLE_ROWS * summary.count // n_users), job.seed)
    backend.release()
    sample = CpuBackend(popular_part(matrix), backend.n_threads)
    if sample.summary.count < MIN_ENTRIES:
        return Search(given, sample).objective(Setting())
    with (
        holding_out(sample, summary.count, summary.count, True, job.seed) as (inner, holdout),
        progress("choosing parameters", None, " steps", verbose) as advance,
    ):
        holdout = replace(holdout.of_some_users(JUDGES, job.seed), k=LIST_LENGTH)
        search = Search(given, inner)
        first = search.objective(Setting())
        training = ImplicitAlternation(Job(inner, job.seed), min(rank, *inner.shape), first, exact=False)
        setting = search.best(training, holdout, advance)
        growth = summary.count / len(matrix.by_user.indices) * sample.summary.count / inner.summary.count
        return search.objective(setting, growth)
