"""LIBMF, through its `mf-train`, which should be built with AVX and OpenMP."""

import os
import subprocess
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
from pyarrow import csv

from bench import datasets, scores
from bench.harness import process_counter, run_command
from bench.numpy_baseline import Factors


def _text_files(case):
    train, test, _ = case.split()
    name = f"{case.data}-{case.test_share}"
    return datasets.as_text(f"{name}-train.txt", train, " "), datasets.as_text(f"{name}-test.txt", test, " ")


def _command(case, regularization, learning_rate, epochs, nonnegative=False):
    options = {"-k": case.rank, "-s": case.threads, "-l2": regularization, "-r": learning_rate, "-t": epochs}
    return [str(word) for word in (case.libmf.resolve(), *sum(options.items(), ()), *["--nmf"] * nonnegative)]


def _error(case, model):
    """The test error of a saved model: five lines of header, then a line per user and per item."""
    train, test, shape = case.split()
    table = csv.read_csv(
        model, csv.ReadOptions(skip_rows=5, autogenerate_column_names=True), csv.ParseOptions(delimiter=" ")
    )
    vectors = np.stack([np.float32(column) for column in table.columns[2 : 2 + case.rank]], axis=1)
    sides = np.split(vectors, [train.shape[0]])
    users, items = (np.pad(side, ((0, n - len(side)), (0, 0))) for side, n in zip(sides, shape, strict=True))
    predicted = Factors(users, items, 0.0, *map(np.zeros, shape)).predict(test.user, test.item)
    known = np.isin(test.user, train.user) & np.isin(test.item, train.item)
    return scores.rmse(np.where(known, predicted, train.value.mean()), train, test)


def sgd(case, **settings):
    """The time from the end of reading the file to the end of the last epoch."""
    train, _ = _text_files(case)
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.txt"
        with subprocess.Popen([*_command(case, **settings), train, model], stdout=subprocess.PIPE) as process:
            # It goes through the file twice, and says nothing when it is done.
            while (
                process.poll() is None
                and process_counter("rchar", "io", process.pid) < 2 * train.stat().st_size
            ):
                time.sleep(0.005)
            began = time.perf_counter()
            for _ in process.stdout:
                seconds, peak = time.perf_counter() - began, process_counter("VmHWM", "status", process.pid)
        result = {"seconds": seconds, "peak MB": peak * 1024 / 1e6}
        return result | _error(case, model) | {"epochs": settings["epochs"]}


def from_file(case, **settings):
    train, _ = _text_files(case)
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.txt"
        return run_command([*_command(case, **settings), "--quiet", train, model]) | _error(case, model)


def search(case, nonnegative=False):
    """The fewest epochs that come within 0.05% of the best test error on a grid."""
    train, test = _text_files(case)
    trials = []
    for regularization, learning_rate in product((0.035, 0.045, 0.05, 0.07, 0.1, 0.15), (0.07, 0.1)):
        command = [
            *_command(case, regularization, learning_rate, 40, nonnegative),
            "-p",
            test,
            train,
            os.devnull,
        ]
        errors = np.loadtxt(subprocess.check_output(command).splitlines(), skiprows=1, usecols=2)
        trials += [(epoch, error, regularization, learning_rate) for epoch, error in enumerate(errors, 1)]
    good_enough = 1.0005 * min(trial[1] for trial in trials)
    epochs, _, regularization, learning_rate = min(trial for trial in trials if trial[1] <= good_enough)
    return {"regularization": regularization, "learning_rate": learning_rate, "epochs": epochs}
