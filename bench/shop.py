"""What a shop needs: `python -m bench.shop [rules]`."""

import sys
import time

import numpy as np
import pandas as pd

import fastmf
from bench import datasets

DATA = datasets.MOVIETWEETINGS.parents[1]


def cpu_seconds(call):
    """The least of three runs."""
    seconds = []
    for _ in range(3):
        start = time.process_time()
        call()
        seconds.append(time.process_time() - start)
    return min(seconds)


def rules():
    """Everyone's ten best on Gowalla, under each rule."""
    data = fastmf.read(DATA / "gowalla/train.parquet")
    rng = np.random.default_rng(0)
    items = data.item_ids
    for model in (fastmf.ImplicitALS(epochs=4, alpha=10, regularization=10, damping=0),):
        model.fit(data)
        pairs = pd.DataFrame({"user": data.user_ids.repeat(100)})
        pairs["item"] = rng.choice(items, len(pairs))
        cases = {
            "deny 100 each, a frame": {"deny": pairs},
            "deny 100 each, a dict": {"deny": pairs.groupby("user")["item"].agg(list).to_dict()},
            "deny each one's best 100": {"deny": model.recommend(n=100).select(["user", "item"])},
            "allow 100 each": {"allow": pairs},
            "allow half for all": {"allow": items[::2]},
        }
        for n_groups in (100, 5):
            groups = pd.DataFrame({"item": items, "group": rng.integers(n_groups, size=len(items))})
            cases[f"2 each of {n_groups} groups"] = {"groups": groups, "per_group": 2}
        plain = cpu_seconds(model.recommend)
        print(f"{type(model).__name__}: plain lists take {plain:.2f} CPU seconds")
        for name, given in cases.items():
            seconds = cpu_seconds(lambda model=model, given=given: model.recommend(**given))
            print(f"  {name:<26}{seconds / plain:5.2f} times that")


if __name__ == "__main__":
    parts = {"rules": rules}
    for name in sys.argv[1:] or parts:
        parts[name]()
