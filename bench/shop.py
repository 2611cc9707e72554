"""What a shop needs: `python -m bench.shop [rules] [cold] [carts]`. Serving is in `bench.serving`."""

import sys
import time
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse as sp

import fastmf
from bench.ranking import DATA, by_time, gowalla, retail


def cpu_seconds(call):
    """The least of three runs."""
    seconds = []
    for _ in range(3):
        start = time.process_time()
        call()
        seconds.append(time.process_time() - start)
    return min(seconds)


def rules():
    """The ten best on Gowalla, under each rule."""
    data = fastmf.read(gowalla()[0])
    rng, items = np.random.default_rng(0), data.item_ids
    for method, users in ((fastmf.ImplicitALS, data.user_ids), (fastmf.Recommender, data.user_ids[::10])):
        recommend = partial(method().fit(data).recommend, users)
        pairs = pd.DataFrame({"user": users.repeat(100), "item": rng.choice(items, 100 * len(users))})
        cases = {
            "deny 100 each, a frame": {"deny": pairs},
            "deny 100 each, a dict": {"deny": pairs.groupby("user")["item"].agg(list).to_dict()},
            "deny each one's best 100": {"deny": recommend(n=100).select(["user", "item"])},
            "allow 100 each": {"allow": pairs},
            "allow half for all": {"allow": items[::2]},
        }
        for n_groups in (100, 5):
            groups = pd.DataFrame({"item": items, "group": rng.integers(n_groups, size=len(items))})
            cases[f"2 each of {n_groups} groups"] = {"groups": groups, "per_group": 2}
        plain = cpu_seconds(recommend)
        print(f"{method.__name__}: plain lists for {len(users):,} users take {plain:.2f} CPU seconds")
        for name, given in cases.items():
            print(f"  {name:<26}{cpu_seconds(partial(recommend, **given)) / plain:5.2f} times that")


def as_matrix(log, users, items):
    pairs = log[log.user.isin(users) & log.item.isin(items)].drop_duplicates(["user", "item"])
    places = users.get_indexer(pairs.user), items.get_indexer(pairs.item)
    return sp.csr_array((np.ones(len(pairs)), places), (len(users), len(items)))


def ndcg(lists, relevant):
    """Of (user, 10) positions among the columns of the 0/1 matrix `relevant`."""
    gains = 1 / np.log2(np.arange(2, 12))
    ideal = gains.cumsum()[relevant.sum(axis=1).astype(int).clip(max=10) - 1]
    return np.mean(np.take_along_axis(relevant, lists, axis=1) @ gains / ideal)


def cold():
    """Online Retail without a random fifth of its items, which are then ranked among themselves."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    log = retail()
    texts = pd.read_csv(DATA / "online-retail/transactions.csv.gz").query("CustomerID > 0 and Quantity > 0")
    texts = texts.groupby("StockCode").Description.first()
    vectors = TfidfVectorizer().fit_transform(texts)
    for seed in (0, 3, 4):
        is_cold = np.random.default_rng(seed).random(len(texts)) < 0.2
        new = texts.index[is_cold]
        train, test = log[~log.item.isin(new)], log[log.item.isin(new)]
        users = pd.Index(np.intersect1d(train.user.unique(), test.user.unique()))
        relevant = as_matrix(test, users, new).toarray()
        scores = (as_matrix(train, users, texts.index) @ vectors @ vectors[is_cold].T).toarray()
        baseline = ndcg(np.argsort(-scores, axis=1)[:, :10], relevant)
        line = f"seed {seed}, NDCG@10: TF-IDF {baseline:.3f}"
        for method in (fastmf.ImplicitALS, fastmf.Recommender):
            model = method().fit(train, item_features=texts.reset_index())
            lists = new.get_indexer(model.recommend(users, allow=new)["item"].to_pylist()).reshape(-1, 10)
            found = ndcg(lists, relevant)
            line += f", {method.__name__} {found:.3f} ({found / baseline:.2f} times)"
        print(line)


def carts():
    """Invoices as users. Each later one with two items or more has a random item hidden, eight times."""
    train, test = by_time(retail(user="InvoiceNo"))
    test = test[~test.user.isin(train.user)].drop_duplicates(["user", "item"])
    rng = np.random.default_rng(0)
    invoices = [items for items in test.groupby("user").item.agg(list) if len(items) > 1]
    places = [(items, at) for items in invoices for at in rng.integers(len(items), size=8)]
    hidden, shown = (
        [items[at] for items, at in places],
        [items[:at] + items[at + 1 :] for items, at in places],
    )
    for method in (fastmf.ImplicitALS, fastmf.ItemRegression, fastmf.Recommender):
        model = method().fit(train)
        lists = (model.recommend_for(cart)["item"].to_pylist() for cart in shown)
        hits = [item in listed for item, listed in zip(hidden, lists, strict=True)]
        print(f"{method.__name__}: hit@10 {np.mean(hits):.3f} on {len(invoices):,} carts")


if __name__ == "__main__":
    parts = {"rules": rules, "cold": cold, "carts": carts}
    for name in sys.argv[1:] or parts:
        parts[name]()
