"""The comparisons. Each yields titles and rows for one `Case`."""

import tempfile
from dataclasses import replace
from pathlib import Path

from bench.datasets import REAL
from bench.harness import beside_best

METHODS = ("ALS", "SGD", "BayesianALS", "ImplicitALS")
UNTUNED = ("1k", "1m", "catalog", "whale")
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
    """Top-N beside implicit and faiss, checked against brute force; loading."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def rows(job, *peers, **options):
            return {name: case.run(f"{name}.{job}", folder=folder, **options) for name in ("fastmf", *peers)}

        users, items = case.run("fastmf.save_trained", folder=folder)
        users = min(users, 1_500_000_000 // items)  # Keeps the slowest peer to seconds.
        for n, count in ((10, users), (min(1000, items // 2), users // 10)):
            yield f"top {n} for {count:,} users", rows("recommend", "implicit", "faiss", users=count, n=n)
        yield "loading the model, beside reading its bytes", rows("load", "numpy")


@suite(UNTUNED)
def fits(case):
    """Whole fits of a few epochs, with untuned parameters, beside the fastest peer."""

    def compared(ours, peers, measure="loss"):
        peers = {name: peer for name, peer in peers.items() if peer}
        seconds = {name: peer.get("whole fit", peer["seconds"]) for name, peer in peers.items()}
        row = beside_best(ours.get("whole fit", ours["seconds"]), seconds)
        return row | (
            {"loss or error ÷ its": ours[measure] / peers[row["best peer"]][measure]} if peers else {}
        )

    clicks = {
        "irspack": case.run("irspack.epochs"),
        "implicit": case.run("implicit.epochs", count=case.epochs),
    }
    clicks["implicit"] = clicks["implicit"] and clicks["implicit"][1]
    rows = {
        "ALS": compared(case.run("fastmf.als", solver="cg"), {"cmfrec": case.run("cmfrec.als", solver="cg")}),
        "ImplicitALS": compared(case.run("fastmf.epochs"), clicks),
    }
    if peer := case.run("libmf.sgd", regularization=0.05, learning_rate=0.1, epochs=2 * case.epochs):
        ours = case.run("fastmf.to_error", method="SGD", target=peer["rmse"], regularization=0.05)
        rows[f"SGD, to the error after {2 * case.epochs}"] = compared(ours, {"LIBMF": peer}, "rmse")
    yield f"{case.epochs} epochs, set-up included", rows


@suite(UNTUNED)
def uses(case):
    """Each thing that a fitted model does, beside the fastest of implicit, faiss and NumPy."""
    with tempfile.TemporaryDirectory() as name:
        case.run("fastmf.save_trained", folder=Path(name))
        names = "fastmf", "implicit", "faiss", "numpy"
        times = {library: case.run(f"{library}.uses", folder=Path(name)) or {} for library in names}
    rows = {
        job: beside_best(ours, {peer: jobs[job] for peer, jobs in times.items() if job in jobs})
        for job, ours in times.pop("fastmf").items()
    }
    yield "the best of a few calls", rows


@suite(("10m", "wide"))
def hardware(case):
    """How near the row solver, SGD and top-N come to the machine's limits."""
    yield "shares of the limits", case.run("fastmf_kernels.shares")


@suite(("1m", "10m", "100m"))
def growth(case):
    """Time and memory of each method, to compare between data of different sizes."""
    rows = {method: case.run("fastmf.growth", method=method) for method in METHODS}
    yield f"{case.epochs} epochs, then the top 10 for everyone", rows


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
