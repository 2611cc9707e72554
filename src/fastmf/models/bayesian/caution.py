"""A guard for heavy-tailed values, on whose largest a Gaussian model would spend whole dimensions."""

import numpy as np

from fastmf._system.progress import progress
from fastmf.models.bayesian.training import Variational
from fastmf.models.training.base import Job
from fastmf.models.training.search import MIN_ENTRIES, beats, holding_out

HEAVY = 6  # kurtosis. A Gaussian has 3, and rating scales have 2 to 5.
CAUTIONS = (1, 2, 4, 32, 65536)


def choose_caution(job: Job, rank: int, verbose: bool | None) -> float:
    """How many times the noise the vectors should assume: 1, unless more predicts an inner holdout better."""
    summary = job.backend.summary
    if summary.kurtosis < HEAVY or summary.count < MIN_ENTRIES:
        return 1.0
    if job.init is not None and job.init.learned.get("caution", 1) > 1:
        return float(job.init.learned["caution"])
    squares = {}
    with (
        holding_out(job.backend, 2_000_000, 200_000, False, job.seed) as (inner, holdout),
        progress("heavy tails: choosing caution", len(CAUTIONS), " fits", verbose) as advance,
    ):
        weights = 1 if holdout.weights is None else holdout.weights
        for caution in CAUTIONS:
            training = Variational(Job(inner, job.seed, None), rank, caution)
            while not training.converged and len(training.losses) < training.MAX_EPOCHS:
                training.step()
            squares[caution] = weights * holdout.errors(training.result(final=True).factors) ** 2
            advance(1)
            if squares[caution].mean() < 0.5 * np.mean(weights) * holdout.values.var():
                return float(caution)  # The large values are signal, and are predicted.
    # A few entries decide these errors, so take the safest within a standard error of the best.
    best = min(squares.values(), key=np.mean)
    return float(max(caution for caution, own in squares.items() if not beats(-best, -own, 1)))
