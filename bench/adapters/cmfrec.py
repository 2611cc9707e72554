"""cmfrec, whose installation compiles it for the machine at hand."""

import io
import time
from contextlib import redirect_stdout

from cmfrec import CMF
from threadpoolctl import threadpool_limits

from bench import scores
from bench.harness import measured, per_epoch
from bench.numpy_baseline import Factors

threadpool_limits(1, "blas")  # It calls BLAS from inside its own threads.

LAMBDAS = [scores.PENALTIES["bias_regularization"]] * 2 + [scores.PENALTIES["regularization"]] * 4


class _EpochClock(io.StringIO):
    """It has no callback, but prints a line as each epoch ends."""

    def __init__(self):
        super().__init__()
        self.ends = []

    def write(self, text):
        if "Completed ALS iteration" in text:
            self.ends.append(time.perf_counter())


def _fit(case, matrix, **parameters):
    model = CMF(nthreads=case.threads, use_float=True, precompute_for_predictions=False, **parameters)
    with measured() as result:
        model.fit(matrix)
    return Factors(model.A_, model.B_, model.glob_mean_, model.user_bias_, model.item_bias_), result


def als(case, solver):
    ratings = case.ratings()
    parameters = {
        "k": case.rank,
        "lambda_": LAMBDAS,
        "use_cg": solver == "cg",
        "finalize_chol": False,
    }
    with redirect_stdout(_EpochClock()) as clock:
        factors, result = _fit(case, ratings.matrix(), niter=case.epochs, verbose=True, **parameters)
    return per_epoch(result, clock.ends) | scores.rating_loss(factors, ratings)


def quality(case, **parameters):
    train, test, shape = case.split()
    factors, result = _fit(case, train.matrix(shape), **parameters)
    return result | scores.rmse(factors.predict(test.user, test.item), train, test)


def stopped(case, epochs):
    return quality(case, k=case.rank, lambda_=LAMBDAS, finalize_chol=False, niter=epochs)


def nonnegative(case, epochs):
    # Its biases are then non-negative too, so they cannot follow a centring.
    return quality(case, k=case.rank, nonneg=True, center=False, niter=epochs) | {"epochs": epochs}
