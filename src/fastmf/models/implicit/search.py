"""Choosing implicit ALS's λ, alpha and confidence by how well held-out interactions are ranked."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastmf._system.progress import progress
from fastmf.backends.base import USERS
from fastmf.backends.cpu import CpuBackend
from fastmf.backends.dense import Doubles
from fastmf.backends.equations import Equations, with_bias
from fastmf.data.matrix import Matrix, Rows
from fastmf.models.implicit.training import CONFIDENCES, ImplicitAlternation, Objective
from fastmf.models.training.base import Job
from fastmf.models.training.search import MIN_ENTRIES, beats, follow_path, holding_out
from fastmf.scoring.baselines import popularity
from fastmf.scoring.holdout import Holdout

SAMPLE_ENTRIES = 1_500_000
SAMPLE_ROWS = 40_000  # items, and half the users, that a search works with
JUDGES = 8000  # users whose rankings are scored
LIST_LENGTH = 20  # longer than lists in use, which makes the score less noisy
FIRST_EMPHASIS = 3.0
CAUTIOUS = 300.0, 2.0  # an emphasis and a strength that rank much as popularity does, for very sparse data


class Search:
    """A setting is a confidence, an emphasis and a strength, which carry over between data of any size.

    The emphasis is the mean of c − 1. The strength is λ over σ₁(1 + emphasis)^0.7, with σ₁ the largest
    singular value of the 0/1 matrix: near 1 no dimension survives. What the user gave overrides them.
    """

    def __init__(self, given: dict[str, Any], inner: CpuBackend) -> None:
        self.given, rows = given, inner.rows(USERS)
        self.means = {
            name: float(Equations(with_bias([0], 0), name).entry_terms(rows, None)[0].mean()) or 1.0
            for name in CONFIDENCES
        }
        # σ₁ as if only the rows' counts mattered
        self.top = float(
            np.prod([np.linalg.norm(counts) for counts in inner.counts]) / max(len(rows.indices), 1)
        )

    def objective(self, confidence: str, emphasis: float, strength: float, growth: float = 1.0) -> Objective:
        """`growth` is how many times more entries there are than the search saw."""
        alpha = self.given.get("alpha", emphasis / self.means[confidence])
        regularization = strength * self.top * growth**0.5 * (1 + alpha * self.means[confidence]) ** 0.7
        return Objective(
            confidence, alpha, self.given.get("regularization", regularization), self.given["nonnegative"]
        )

    def best(self, training: ImplicitAlternation, holdout: Holdout, advance: Any) -> tuple[str, float, float]:
        """The setting that ranks `holdout` best, found one part at a time."""

        def scores(*setting: Any) -> Doubles:
            training.objective = self.objective(*setting)
            for epoch in range(2 if training.losses else 4):
                training.losses.append(training.epoch(revive=epoch == 0))
            advance(1)
            return holdout.rankings(training.view())[0]["ndcg"]

        confidence, emphasis, strength = self.given.get("confidence", "binary"), FIRST_EMPHASIS, 0.6
        if "regularization" not in self.given:
            strength = follow_path(lambda s: -scores(confidence, emphasis, s).mean(), strength, 0.7, 14, 0.03)
        if "alpha" not in self.given:
            emphasis = follow_path(lambda e: -scores(confidence, e, strength).mean(), 1, 3, 6, 0.04)
        free = self.given.keys().isdisjoint(("regularization", "alpha"))
        if not free and "confidence" in self.given:  # Nothing is left to compare it with.
            return confidence, emphasis, strength
        best = scores(confidence, emphasis, strength)
        for other in () if "confidence" in self.given else CONFIDENCES[1:]:
            if beats(tried := scores(other, emphasis, strength), best, standard_errors=3):
                confidence, best = other, tried
        # CAUTIOUS itself cannot be scored in a few epochs: dimensions that it will remove still rank items.
        if free and not beats(best, holdout.rankings(popularity(training.view()))[0]["ndcg"], 1):
            return self.given.get("confidence", "binary"), *CAUTIOUS
        return confidence, emphasis, strength


def popular_part(matrix: Matrix) -> Matrix:
    """Without the items past the SAMPLE_ROWS most popular. They would cost time and top no list."""
    rows = matrix.by_user
    if rows.n_columns <= SAMPLE_ROWS:
        return matrix
    kept = np.sort(
        np.argsort(-np.bincount(rows.indices, minlength=rows.n_columns), kind="stable")[:SAMPLE_ROWS]
    )
    codes = np.full(rows.n_columns, -1, np.int32)
    codes[kept] = np.arange(len(kept))
    entries = np.flatnonzero(codes[rows.indices] >= 0)
    weights = None if rows.weights is None else rows.weights[entries]
    offsets, indices = np.searchsorted(entries, rows.offsets), codes[rows.indices[entries]]
    part = Rows(offsets, indices, rows.values[entries], weights, len(kept))
    return Matrix(matrix.users, matrix.items.subset(kept), part)


def search_objective(job: Job, rank: int, given: dict[str, Any], verbose: bool | None) -> Objective:
    """`given` holds the fields of `Objective` that are not "auto"."""
    backend, count = job.backend, job.backend.summary.count
    size = min(SAMPLE_ENTRIES, 2 * SAMPLE_ROWS * count // int(np.count_nonzero(backend.counts[USERS])))
    matrix = backend.sample(size, job.seed)
    backend.release()
    sample, growth = CpuBackend(popular_part(matrix), backend.n_threads), count / len(matrix.by_user.indices)
    if sample.summary.count < MIN_ENTRIES:
        return Search(given, sample).objective(given.get("confidence", "binary"), FIRST_EMPHASIS, 0.15)
    with (
        holding_out(sample, count, count, True, job.seed) as (inner, holdout),
        progress("choosing parameters", None, " steps", verbose) as advance,
    ):
        holdout = replace(holdout.of_some_users(JUDGES, job.seed), k=LIST_LENGTH)
        search = Search(given, inner)
        first, useful_rank = search.objective("binary", 1, 1), min(rank, *inner.shape)
        training = ImplicitAlternation(Job(inner, job.seed, None), useful_rank, first, exact=False)
        setting = search.best(training, holdout, advance)
        return search.objective(*setting, growth=growth * sample.summary.count / inner.summary.count)
