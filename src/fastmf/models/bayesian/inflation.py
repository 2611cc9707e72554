"""A guard for entries that the model would trust too much, and spend whole dimensions on.

Those are the largest of heavy-tailed values, and the heaviest where weights say what matters, such as what is
recent, and not what is precise.
"""

import numpy as np

from fastmf._system.progress import progress
from fastmf.models.bayesian.factors import BayesianFactors
from fastmf.models.bayesian.training import Variational
from fastmf.selection.loop import Loop
from fastmf.selection.search import MIN_ENTRIES, beats, holding_out
from fastmf.selection.training import Job

HEAVY = 6  # kurtosis. A Gaussian has 3, and rating scales have 2 to 5.
UNEVEN = 1.2  # `Summary.unevenness`. Equal weights have 1, and weights uniform from 0 to 1 have 1.33.
INFLATIONS = (1, 1.4, 2, 4, 32, 65536)
EPOCHS = 25  # at most, for a candidate


def choose_inflation(job: Job, rank: int, verbose: bool | None) -> float:
    """How many times the noise the vectors should assume: 1, unless more predicts an inner holdout better."""
    summary = job.backend.summary
    if (summary.kurtosis < HEAVY and summary.unevenness < UNEVEN) or summary.weighed < MIN_ENTRIES:
        return 1.0
    if (
        job.init is not None
        and isinstance(job.init.scorer, BayesianFactors)
        and job.init.scorer.inflation > 1
    ):
        return job.init.scorer.inflation
    squares = {}
    with (
        holding_out(job.backend, 2_000_000, 200_000, False, job.seed) as (inner, holdout),
        progress("choosing the noise's inflation", len(INFLATIONS), " fits", verbose) as advance,
    ):
        weights = 1 if holdout.weights is None else holdout.weights
        for inflation in INFLATIONS:
            training = Variational(Job(inner, job.seed), rank, inflation)
            Loop().run(training, EPOCHS, until=lambda fit, losses: fit.converged)
            squares[inflation] = weights * holdout.errors(training.result(final=True)) ** 2
            advance(1)
            if squares[inflation].mean() < 0.5 * np.mean(weights) * holdout.values.var():
                return float(inflation)  # Most of the variance is predicted, so what it trusts is signal.
            best = min(squares.values(), key=np.mean)
            if beats(-best, -squares[inflation], 3):
                break
    # A few entries decide these errors, so take the safest within a standard error of the best.
    return float(max(inflation for inflation, own in squares.items() if not beats(-best, -own, 1)))
