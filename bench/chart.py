"""The README's chart of test error against training time: python -m bench.chart MF_TRAIN OUTPUT.svg"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

from bench.harness import Case


def main(mf_train, output):
    case = Case("10m", 32, threads=2, epochs=0, peers=("libmf", "cmfrec"), libmf=Path(mf_train), search=False)
    tuned = case.tuned("libmf", case.key)
    curves = {
        "fastmf, nothing tuned": case.run("fastmf.curve"),
        "LIBMF, tuned": [case.run("libmf.sgd", **tuned | {"epochs": n}) for n in (2, 4, 8, 16, 30, 50)],
        "cmfrec, λ = 15": [case.run("cmfrec.stopped", epochs=n) for n in (2, 4, 8, 16)],
    }
    figure = Figure(figsize=(6.4, 2.9), layout="constrained")
    ax = figure.subplots()
    for (label, points), color in zip(curves.items(), ("#1f62a8", "#c4571a", "#7b828b"), strict=True):
        seconds, errors = ([point[name] for point in points] for name in ("seconds", "rmse"))
        ax.plot(seconds, errors, ".-", color=color, label=label)
    ax.set(xlabel="seconds on 2 threads (7.7 M generated ratings, rank 32)", ylabel="test RMSE", xlim=0)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    figure.savefig(output, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
