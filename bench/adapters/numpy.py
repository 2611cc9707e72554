"""The plain NumPy baseline, and what needs no library: popularity and reading bytes."""

import time
from itertools import islice

import numpy as np
from threadpoolctl import threadpool_limits

from bench import numpy_baseline, scores
from bench.harness import best_seconds, measured, per_call, per_epoch
from bench.workload import Workload

threadpool_limits(1, "blas")  # The matrices are so small that more threads only slow them.


def als(case):
    ratings, ends = case.ratings(), []
    epochs = numpy_baseline.als(*ratings, case.rank, **scores.PENALTIES)
    with measured() as result:
        for _ in range(case.epochs):
            factors = next(epochs)
            ends.append(time.perf_counter())
    return per_epoch(result, ends) | scores.rating_loss(factors, ratings)


def sgd(case):
    train, test, shape = case.split()
    with measured() as result:
        *_, factors = islice(
            numpy_baseline.sgd(*train, case.rank, **scores.PENALTIES, shape=shape), case.epochs
        )
    return result | scores.rmse(factors.predict(test.user, test.item), train, test) | {"epochs": case.epochs}


def popularity(case):
    train, test = scores.click_split(case)
    with measured() as result:
        counts = np.asarray(train.sum(axis=0)).T
    return result | scores.ndcg(np.ones((train.shape[0], 1), np.float32), counts, train, test)


def load(case, folder):
    return per_call(lambda path: np.fromfile(path, np.uint8), [folder / "model.safetensors"] * 5)


def uses(case, folder):
    users, items = np.load(folder / "factors.npz").values()

    def predict(rows, columns):
        out = np.empty(len(rows), np.float32)
        for start in range(0, len(rows), 4096):  # Pieces stay in cache.
            run = slice(start, start + 4096)
            np.einsum("ij,ij->i", users.take(rows[run], 0), items.take(columns[run], 0), out=out[run])
        return out

    return {"predict": best_seconds(predict, *Workload(case).pairs)}
