"""fastmf, through its public interface. A fit's time includes reading the matrix that it is given."""

import hashlib
import math
import sys
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa

import fastmf
from bench import datasets, scores
from bench.harness import best_seconds, measured, per_call, per_epoch, run_command
from bench.numpy_baseline import Factors
from bench.workload import Workload

CLICK_OBJECTIVE = {
    "alpha": scores.CLICK_ALPHA,
    "regularization": scores.CLICK_REGULARIZATION,
    "confidence": "binary",
}
# Parameters with which no method searches for any.
FIXED = {
    "ALS": scores.PENALTIES,
    "SGD": {"regularization": 0.05},
    "BayesianALS": {},
    "ImplicitALS": CLICK_OBJECTIVE,
}


def _model(case, method, **parameters):
    """The method, once a tiny fit has imported all that it needs."""
    train, test, shape = replace(case, data="tiny").split()
    kind = getattr(fastmf, method)
    tiny = kind(rank=2, epochs=3, n_threads=case.threads, verbose=False, **FIXED[method])
    tiny.fit(train.matrix(shape), validation=test.matrix(shape))
    return kind(**{"n_threads": case.threads, "verbose": False} | parameters)


def _fit(model, matrix, **arguments):
    with measured() as result:
        model.fit(matrix, **arguments)
    return result | {"epochs": len(model.history_)}


def _ends(model):
    return [record["seconds"] for record in model.history_]


def _error(model, train, test):
    return scores.rmse(model.predict(test.user, test.item), train, test)


def _click_loss(model, ratings):
    return scores.click_loss(model.user_factors_, model.item_factors_, ratings)


def als(case, solver):
    ratings = case.ratings()
    model = _model(case, "ALS", rank=case.rank, epochs=case.epochs, solver=solver, **scores.PENALTIES)
    result = _fit(model, ratings.matrix())
    return per_epoch(result, _ends(model)) | scores.rating_loss(Factors.of(model), ratings)


def to_error(case, method, target, **parameters):
    """The time to the first epoch whose test error is at most `target`; measuring the error is left out."""
    train, test, shape = case.split()
    model = _model(case, method, rank=case.rank, **parameters)

    def reached(record):
        return record["validation_rmse"] <= target

    result = _fit(model, train.matrix(shape), validation=test.matrix(shape), callback=reached)
    seconds = _ends(model)[-1] if reached(model.history_[-1]) else math.inf
    return result | {"seconds": seconds} | _error(model, train, test)


def curve(case):
    train, test, shape = case.split()
    model = _model(case, "BayesianALS", rank=case.rank)
    model.fit(train.matrix(shape), validation=test.matrix(shape))
    return [{"seconds": record["seconds"], "rmse": record["validation_rmse"]} for record in model.history_]


def search(case, target, **fixed):
    """The settings of SGD, on a grid, that reach `target` in the fewest epochs or else come nearest."""

    def shortfall(settings):
        result = to_error(case, "SGD", target, **settings, **fixed)
        return max(result["rmse"], target), result["epochs"]

    grid = product((0.02, 0.03, 0.04, 0.06, 0.1), (0.1, 0.15))
    return min(({"regularization": penalty, "learning_rate": rate} for penalty, rate in grid), key=shortfall)


def quality(case, method, **parameters):
    train, test, shape = case.split()
    model = _model(case, method, **parameters)
    result = _fit(model, train.matrix(shape)) | _error(model, train, test)
    if method == "BayesianALS":
        mean, spread = model.predict(test.user, test.item, return_std=True)
        result["90% interval covers"] = float(np.mean(np.abs(test.value - mean) <= 1.6449 * spread))
    return result


def from_file(case, **options):
    train, test, _ = case.split()
    source = datasets.as_text(f"{case.data}-{case.test_share}-train.csv", train, ",")
    options = {"rank": case.rank, "threads": case.threads} | options
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.safetensors"
        words = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        result = run_command([sys.executable, "-m", "fastmf", "train", source, "-o", path, *words])
        return result | _error(fastmf.load(path), train, test)


def epochs(case):
    ratings = case.ratings()
    model = _model(case, "ImplicitALS", rank=case.rank, epochs=case.epochs, **CLICK_OBJECTIVE)
    return per_epoch(_fit(model, ratings.clicks()), _ends(model)) | _click_loss(model, ratings)


def to_loss(case, target):
    ratings = case.ratings()
    model = _model(case, "ImplicitALS", rank=case.rank, epochs=60, **CLICK_OBJECTIVE)
    result = _fit(model, ratings.clicks(), callback=lambda record: record["loss"] <= target)
    result |= _click_loss(model, ratings)
    return result if result["loss"] <= target * (1 + 1e-6) else result | {"seconds": math.inf}


def default_fit(case):
    return _fit(_model(case, "ImplicitALS"), case.ratings().clicks())


def ranking(case):
    train, test = scores.click_split(case)
    model = _model(case, "ImplicitALS")
    return _fit(model, train) | scores.ndcg(model.user_factors_, model.item_factors_, train, test)


def save_trained(case, folder):
    """Write the model, and its factors for the peers, so that all rank the same vectors."""
    model = _model(case, "ImplicitALS", rank=case.rank, epochs=10, **CLICK_OBJECTIVE)
    model.fit(case.ratings().clicks()).save(folder / "model.safetensors")
    np.savez(folder / "factors.npz", model.user_factors_, model.item_factors_)
    return len(model.user_factors_), len(model.item_factors_)


def _trained(folder):
    model = fastmf.load(folder / "model.safetensors")
    model.recommend([0])
    return model


def recommend(case, folder, users, n):
    model = _trained(folder)
    with measured() as result:
        table = model.recommend(np.arange(users), n=n)
    first = table[: 100 * n]
    lists = np.split(first["item"].to_numpy(), np.flatnonzero(first["rank"].to_numpy() == 1)[1:])
    seen = case.ratings().clicks()
    return result | scores.agreement(lists, model.user_factors_, model.item_factors_, seen, n)


def uses(case, folder):
    model, work = _trained(folder), Workload(case)
    model.similar_items([0])

    def newcomers(rows):
        rows = rows.tocoo()
        return pa.table({"user": rows.row + work.seen.shape[0], "item": rows.col})

    own_rows = pa.table({"user": np.full(work.row.nnz, work.user), "item": work.row.indices})
    jobs = {
        "predict": (model.predict, *work.pairs),
        "top 10": (model.recommend, work.users),
        "top 1,000": (model.recommend, work.few_users, work.long_list),
        "neighbours": (model.similar_items, work.items),
        "evaluate": (fastmf.evaluate, model, work.test),
        "fold in 1,000 users": (model.fold_in, newcomers(work.rows)),
        "save": (model.save, folder / "again.safetensors"),
        "load": (fastmf.load, folder / "again.safetensors"),
        "one user's top 10": (model.recommend, [work.user]),
        "one basket": (model.recommend_for, work.row.indices),
        "one item's neighbours": (model.similar_items, [work.item]),
        "fold in one user": (model.fold_in, newcomers(work.row)),
        "explain": (model.explain, work.user, work.item, own_rows),
        "export": (fastmf.export, model),
    }
    return {name: best_seconds(*job) for name, job in jobs.items()}


def load(case, folder):
    return per_call(fastmf.load, [folder / "model.safetensors"] * 5)


def memory(case, method, source):
    columns = case.ratings()._asdict()
    entries = len(columns["value"])
    if source == "a frame with weights":
        columns["sample_weight"] = np.random.default_rng(0).uniform(0.5, 2, entries).astype(np.float32)
    model = _model(case, method, rank=case.rank, epochs=3, **FIXED[method])
    data = fastmf.read(pa.table(columns)) if source == "Interactions" else pa.table(columns)
    with measured() as result:
        model.fit(data)
    factors = 4 * case.rank * (len(model.user_ids_) + len(model.item_ids_))
    return result | {"bytes per entry, less factors": (result["peak MB"] * 1e6 - factors) / entries}


def growth(case, method):
    table = pa.table(case.ratings()._asdict())
    model = _model(case, method, rank=case.rank, epochs=case.epochs, **FIXED[method])
    result = _fit(model, table)
    with measured() as ranking:
        rows = sum(map(len, model.iter_recommend()))
    return result | {"entries": len(table), "top 10, seconds": ranking["seconds"], "rows": rows}


def per_entry(case, method):
    """An epoch's seconds for each entry."""
    matrix = case.ratings().matrix()
    model = _model(case, method, rank=case.rank, epochs=case.epochs, **FIXED[method])
    return per_epoch(_fit(model, matrix), _ends(model))["seconds"] / matrix.nnz


def threads(case, method):
    model = _model(case, method, rank=case.rank, epochs=case.epochs, **FIXED[method])
    result = per_epoch(_fit(model, case.ratings().matrix()), _ends(model))
    return result | {"factors' hash": hashlib.sha256(model.user_factors_.tobytes()).hexdigest()[:8]}


GRID = {"rank": [16, 32], "regularization": [2.0, 4.0, 8.0, 16.0, 32.0, 64.0]}
FOLDS = 5


def tune(case):
    model, data = _model(case, "ALS"), fastmf.read(case.ratings().matrix())
    fastmf.tune(model, datasets.load("tiny").matrix(), cv=2, rank=[2, 3])
    with measured() as result:
        fastmf.tune(model, data, cv=FOLDS, **GRID)
    return result


def separate_fits(case):
    model, ratings = _model(case, "ALS"), case.ratings()
    fold = np.random.default_rng(0).integers(FOLDS, size=len(ratings.value))
    with measured() as result:
        for held_out in range(FOLDS):
            train, test = ratings.take(fold != held_out), ratings.take(fold == held_out)
            for values in product(*GRID.values()):
                model.set_params(**dict(zip(GRID, values, strict=True))).fit(train.matrix(ratings.shape))
                _error(model, train, test)
    return result
