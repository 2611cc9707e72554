"""Where users wait, beside the peers, in one table. The arguments choose among its parts.

No default was tuned on the set "tall". The first run of `growth` also generates 100 M entries.
"""

from functools import partial

import click

from bench import ranking
from bench.harness import Case, show
from bench.scale import in_new_process

SETS = ("10m", "tall")


def case(data, rank, epochs=4):
    return Case(data, rank, ranking.THREADS, epochs, ("cmfrec", "irspack"), libmf=None, search=False)


def beside(ours, theirs, wanted, quality):
    if theirs is None:
        raise click.ClickException("cmfrec, irspack and implicit must be installed: `make bench` does it")
    return {
        "seconds": ours["seconds"],
        "the peer's": theirs["seconds"],
        "ratio": theirs["seconds"] / ours["seconds"],
        "wanted": f"at least {wanted}",
        "quality, and the peer's": f"{quality} {float(ours[quality]):.5g}, {float(theirs[quality]):.5g}",
    }


def epochs():
    for data in SETS:
        for rank, wanted in ((24, 15), (100, 10)):
            ours, theirs = (case(data, rank).run(f"{name}.als", solver="cg") for name in ("fastmf", "cmfrec"))
            yield f"ALS epoch, rank {rank}, {data}; cmfrec", beside(ours, theirs, wanted, "loss")
        for rank in (48, 128):
            ours, theirs = (case(data, rank).run(f"{name}.epochs") for name in ("fastmf", "irspack"))
            yield f"ImplicitALS epoch, rank {rank}, {data}; irspack", beside(ours, theirs, 8, "loss")


def defaults():
    for data in SETS:
        theirs = case(data, 32).run("cmfrec.stopped", epochs=10)
        for method, parameters in (("BayesianALS", {}), ("ALS", {"rank": 48}), ("SGD", {"rank": 48})):
            ours = case(data, 32).run("fastmf.quality", method=method, **parameters)
            job = f"{method}({parameters.get('rank', '')}), {data}; cmfrec, rank 32, 10 epochs"
            yield job, beside(ours, theirs, 8, "rmse")


def gowalla():
    theirs = in_new_process(ranking.timed_lists, ranking.implicit_lists)
    for method, wanted in (("ImplicitALS", 3), ("Recommender", 1)):
        ours = in_new_process(ranking.timed_lists, partial(ranking.fastmf_lists, method))
        yield (
            f"{method}() and 20 items for everyone, Gowalla; implicit",
            beside(ours, theirs, wanted, "recall"),
        )
    for call, row in in_new_process(ranking.one_user_calls).items():
        yield f"Recommender.{call} for one user, Gowalla", row | {"wanted": "under 0.0005 s"}


def growth():
    for method in ("ALS", "ImplicitALS"):
        small, large = (case(data, 32).run("fastmf.per_entry", method=method) for data in ("10m", "100m"))
        row = {"ratio": large / small, "wanted": "at most 1.2"}
        yield f"{method} epoch, rank 32: the time per entry on 100m over that on 10m", row


PARTS = {part.__name__: part for part in (epochs, defaults, gowalla, growth)}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
def main(parts):
    rows = {job: row for name in parts or PARTS for job, row in PARTS[name]()}
    show(f"Job; peer ({ranking.THREADS} threads)", rows)


if __name__ == "__main__":
    main()
