"""fastmf's three main kernels by themselves, beside what the machine can do at all.

The arithmetic limit is NumPy's float32 matrix product. The memory limit is a pass that only adds up the two
vectors that each entry touches, which is the least that any epoch must read.
"""

import numpy as np

import fastmf
from bench.adapters.fastmf import FIXED
from bench.harness import best_seconds, per_call
from fastmf._system.threads import blas_limit
from fastmf.backends.base import SIDES
from fastmf.backends.top import Candidates, Exclusions
from fastmf.selection.training import Job


def shares(case):
    square = np.ones((3072, 3072), np.float32)
    peak = 2 * len(square) ** 3 / best_seconds(np.matmul, square, square)
    job = Job(fastmf.ALS(n_threads=case.threads)._backend(case.ratings().matrix()), 0, None)
    backend, rows = job.backend, {"matrix product": {"GFLOPS": peak / 1e9}}

    def row(seconds, operations):
        rate = operations / seconds
        return {"seconds": seconds, "GFLOPS": rate / 1e9, "share of arithmetic": rate / peak}

    with blas_limit(1):
        als, sgd = (getattr(fastmf, name)(case.rank, **FIXED[name])._begin(job) for name in ("ALS", "SGD"))
        reading = sum(best_seconds(backend.add_neighbors, s, als.sides[1 - s].vectors) for s in SIDES)
        # Per entry and dimension. ALS: three products and two sums, on both sides. SGD: a product, two steps.
        for name, training, operations in ("row solver", als, 20), ("SGD", sgd, 8):
            seconds = per_call(lambda one: one.losses.append(one.epoch()), [training] * 3)["seconds"]
            rows[name] = row(seconds, operations * case.rank * backend.summary.count)
            rows[name]["share of memory"] = reading / seconds

        items = np.random.default_rng(0).standard_normal((backend.shape[1], case.rank), np.float32)
        items /= np.linalg.norm(items, axis=1, keepdims=True)  # No bound can skip any of these.
        queries, biases = items[:1024], np.zeros(len(items), np.float32)
        candidates = Candidates(items, biases, biases == 0, queries, case.threads)
        seconds = best_seconds(candidates.top, queries, 10, Exclusions.none(len(queries)), case.threads)
        rows["top 10"] = row(seconds, 2 * len(queries) * items.size)
    return rows
