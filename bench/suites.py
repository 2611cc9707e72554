"""The comparisons. Each yields titles and rows for one `Case`."""

import tempfile
from dataclasses import replace
from pathlib import Path

from bench.datasets import REAL

METHODS = ("ALS", "SGD", "BayesianALS", "ImplicitALS")
SUITES = {}


def suite(data=("10m",), ranked=True):
    """Register a suite with its usual data, and whether it follows --rank."""

    def register(function):
        SUITES[function.__name__] = function, data, ranked
        return function

    return register


@suite()
def als(case):
    """ALS per epoch, and the loss, beside cmfrec and NumPy."""
    rows = {name: case.run(f"{name}.als", solver="cg") for name in ("fastmf", "cmfrec")}
    yield f"seconds per epoch, and the loss after {case.epochs}", rows | {"NumPy": case.run("numpy.als")}


@suite()
def cholesky(case):
    """The same with the exact solver, beside cmfrec's."""
    rows = {name: case.run(f"{name}.als", solver="cholesky") for name in ("fastmf", "cmfrec")}
    yield f"seconds per epoch, and the loss after {case.epochs}", rows


@suite()
def sgd(case):
    """Time to the test error of tuned LIBMF, and to that of NumPy's SGD."""
    tuned = {}
    if peer := case.run("libmf.sgd", **case.tuned("libmf", case.key)):
        target = peer["rmse"]
        tuned = case.tuned("fastmf", case.key, target=target)
        rows = {
            "fastmf SGD": case.run("fastmf.to_error", method="SGD", target=target, **tuned),
            "fastmf BayesianALS": case.run("fastmf.to_error", method="BayesianALS", target=target),
            "SGD(), whole fit": case.run("fastmf.quality", method="SGD", rank=case.rank),
            "BayesianALS(), whole fit": case.run("fastmf.quality", method="BayesianALS", rank=case.rank),
            "LIBMF": peer,
        }
        yield "time to tuned LIBMF's test error (the first SGD is tuned too)", rows
    if peer := case.run("numpy.sgd"):
        ours = case.run("fastmf.to_error", method="SGD", target=peer["rmse"], **tuned)
        yield "time to the NumPy SGD's test error", {"fastmf SGD": ours, "NumPy": peer}


@suite()
def nonnegative(case):
    """Time to the test error of tuned LIBMF with non-negative factors, and cmfrec's first epochs."""
    key = f"{case.key}, non-negative"
    if peer := case.run("libmf.sgd", nonnegative=True, **case.tuned("libmf", key, nonnegative=True)):
        rows = {}
        for name, biases in (("fastmf SGD", True), ("fastmf SGD, biases=False", False)):
            options = {"target": peer["rmse"], "nonnegative": True, "biases": biases}
            tuned = case.tuned("fastmf", f"{key}, biases={biases}", **options)
            rows[name] = case.run("fastmf.to_error", method="SGD", **options, **tuned)
        yield (
            "time to LIBMF's test error",
            rows | {"LIBMF": peer, "cmfrec": case.run("cmfrec.nonnegative", epochs=2)},
        )


@suite()
def csv(case):
    """From a text file to a saved model, start-up included, beside mf-train."""
    settings = case.tuned("libmf", case.key)
    case = replace(case, test_share=0.01)  # The file holds nearly all the rows.
    rows = {"fastmf defaults": case.run("fastmf.from_file")}
    if peer := case.run("libmf.from_file", **settings):
        epochs = case.run("fastmf.to_error", method="BayesianALS", target=peer["rmse"])["epochs"]
        ours = case.run("fastmf.from_file", epochs=epochs, holdout=0)
        rows[f"fastmf --epochs {epochs} --holdout 0"] = ours
        tuned = case.tuned("fastmf", case.key, target=peer["rmse"])
        epochs = case.run("fastmf.to_error", method="SGD", target=peer["rmse"], **tuned)["epochs"]
        rows["fastmf --method sgd, tuned"] = case.run(
            "fastmf.from_file", method="sgd", epochs=epochs, holdout=0, **tuned
        )
    yield "wall time from text to a saved model", rows | {"mf-train, tuned": peer}


@suite(REAL, ranked=False)
def quality(case):
    """Test error with default settings, beside Surprise, cmfrec and myFM."""
    methods = ("BayesianALS", "ALS", "SGD")
    rows = {f"fastmf {method}": case.run("fastmf.quality", method=method) for method in methods}
    peers = {name: case.run(f"{name.lower()}.quality") for name in ("Surprise", "cmfrec", "myFM")}
    yield "fit time and test error", rows | peers


@suite()
def implicit(case):
    """ImplicitALS per epoch and to a given loss, beside irspack and implicit."""
    peer_epoch, peer_fit = case.run("implicit.epochs", count=15) or (None, None)
    rows = {"fastmf": case.run("fastmf.epochs"), "irspack CG": case.run("irspack.epochs")}
    yield "seconds per epoch", rows | {"implicit": peer_epoch}
    if peer_fit:
        ours = case.run("fastmf.to_loss", target=peer_fit["loss"])
        yield "time to implicit's loss after 15 epochs", {"fastmf": ours, "implicit": peer_fit}


@suite(ranked=False)
def automatic(case):
    """ImplicitALS(), search included, beside one default fit of implicit."""
    yield "a whole default fit", {name: case.run(f"{name}.default_fit") for name in ("fastmf", "implicit")}


@suite(REAL[:2], ranked=False)
def ranking(case):
    """NDCG@10 on ratings taken as clicks, beside popularity, implicit and tuned irspack."""
    rows = {
        "fastmf": case.run("fastmf.ranking"),
        "irspack, best of 50 trials": case.run("irspack.ranking", **case.tuned("irspack", case.data)),
        "implicit": case.run("implicit.ranking"),
        "popularity": case.run("numpy.popularity"),
    }
    yield "fit time and ranking quality", rows


@suite()
def recommend(case):
    """Top-N, one user, fold-in and loading, beside implicit and faiss."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def rows(job, *peers, **options):
            return {name: case.run(f"{name}.{job}", folder=folder, **options) for name in ("fastmf", *peers)}

        users, items = case.run("fastmf.save_trained", folder=folder)
        users = min(users, 1_500_000_000 // items)  # Keeps the slowest peer to seconds.
        for n, count in ((10, users), (min(1000, items // 2), users // 10)):
            yield f"top {n} for {count:,} users", rows("recommend", "implicit", "faiss", users=count, n=n)
        yield "top 10 for one user", rows("recommend_one", "implicit", users=200)
        yield "top 10 for a new user's basket", rows("basket", "implicit", users=200)
        yield "adding one new user to the model", rows("fold_in", "implicit", users=30)
        yield "loading the model, beside reading its bytes", rows("load", "numpy")


@suite()
def memory(case):
    """A fit's peak memory beyond its input."""
    fits = [(method, "Interactions") for method in METHODS]
    fits += [("ALS", "a frame"), ("ALS", "a frame with weights")]
    rows = {
        f"{method} from {source}": case.run("fastmf.memory", method=method, source=source)
        for method, source in fits
    }
    yield "peak memory of a fit", rows


@suite()
def threads(case):
    """Speed-up over one thread; the same bits on any number."""
    for method in METHODS:
        counts = {f"fastmf on {case.threads}": case.threads, "on 1": 1, "on 5": 5}
        rows = {
            name: replace(case, threads=n).run("fastmf.threads", method=method) for name, n in counts.items()
        }
        yield f"{method}, seconds per epoch by threads", rows


@suite(REAL[:1], ranked=False)
def tune(case):
    """A 5-fold search over 12 settings, beside 60 separate fits."""
    yield (
        "cross-validation",
        {"fastmf tune": case.run("fastmf.tune"), "60 fits": case.run("fastmf.separate_fits")},
    )
